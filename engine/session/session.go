package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/stats"
)

// tick is how often the state is refreshed.
const tick = 250 * time.Millisecond

// Config describes what a session does beyond watching.
type Config struct {
	About
	// Engine is the controller's own configuration, of which the session reads the limits.
	Engine    engine.Config
	Objective search.Objective
	// Ramp ends the run when it ends, unless the engine has a duration or a request limit.
	Ramp ramp.Ramp
	// Search starts at once, and ends the run when it has its answer. It uses the engine's MaxRate and
	// MaxUsers, and Objective if it has none.
	Search *search.Config
	// Described holds the workloads' descriptions, from before the run.
	Described []protocol.Description
	Targets   []TargetConfig // in the order of the targets; may be shorter
}

// A TargetConfig adds to what the controller knows of a target.
type TargetConfig struct {
	Label   string
	Watcher Watcher // may be nil
}

// A Watcher samples a target from outside the load. Only Watch may block.
type Watcher interface {
	// Readings returns the latest, which are shared.
	Readings() []stats.Reading
	// Problems says why sources have never answered.
	Problems() []string
	// Watch adds a source, written as for --watch.
	Watch(source string) error
}

// First returns the load with which the controller should start.
func (c Config) First(load engine.Load) engine.Load {
	if c.Search != nil {
		return c.search(*c.Search).First(load)
	}
	load, _, _ = c.Ramp.At(load, 0)
	return load
}

// Sweeps reports whether the run is a sweep, with nothing after it.
func (c Config) Sweeps() bool {
	return c.Ramp.Sweeps() && c.Engine.Duration <= c.Ramp.Duration() && (c.Engine.Duration > 0 || c.Engine.Requests == 0)
}

func (c Config) search(s search.Config) search.Config {
	if len(s.Objective) == 0 {
		s.Objective = c.Objective
	}
	s.MaxRate, s.MaxUsers = c.Engine.MaxRate, c.Engine.MaxUsers
	return s
}

// A Session is a Run in this process.
type Session struct {
	controller engine.Controller
	config     Config
	state      atomic.Pointer[State]
	done       chan struct{}
	wake       chan struct{}

	mu          sync.Mutex
	load        engine.Load // as last set
	observer    observer
	ramp        *activeRamp
	search      *activeSearch
	result      *search.Result
	interrupted bool
	ending      bool
}

// Start begins watching a run, and driving its ramp or search.
func Start(controller engine.Controller, config Config) *Session {
	config.Live = liveOptionsOf(config.Described)
	s := &Session{controller: controller, config: config, done: make(chan struct{}), wake: make(chan struct{}, 1)}
	s.observer = observer{configs: config.Targets, started: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := controller.Snapshot()
	s.load = first.Load
	if config.Search != nil {
		s.startSearch(*config.Search, true)
	} else if len(config.Ramp) > 0 {
		s.ramp = &activeRamp{ramp: config.Ramp, endsRun: config.Engine.Duration == 0 && config.Engine.Requests == 0}
	}
	s.publish(first)
	go s.watch()
	return s
}

func (s *Session) watch() {
	defer close(s.done)
	for {
		wait, over := s.advance()
		if over {
			break
		}
		select {
		case <-time.After(wait):
		case <-s.wake:
		}
	}
	s.endSearch()
	last := s.controller.Stop(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(last)
}

// advance takes a snapshot and moves the ramp. It returns how long to wait for the
// next, or that the run is over.
func (s *Session) advance() (wait time.Duration, over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.controller.Snapshot()
	if now.Phase == engine.Done {
		s.ending = true
		return 0, true
	}
	wait = tick
	if s.ramp != nil && !s.ending {
		wait = s.advanceRamp(now)
		now.Load = s.load
	}
	s.publish(now)
	return max(min(wait, s.observer.untilTick(now)), time.Millisecond), false
}

func (s *Session) publish(now engine.Snapshot) {
	objective := s.config.Objective
	if s.result != nil {
		if len(s.result.Objective) > 0 { // which the search may have added to
			objective = s.result.Objective
		}
		if now.Phase == engine.Done {
			s.result = new(s.result.Reviewed(now))
		}
	}
	state := s.observer.observe(now, objective, s.result)
	if state.Invalid != "" && !s.ending {
		s.finish()
	}
	state.About, state.Interrupted = s.config.About, s.interrupted
	if state.Duration, state.Requests = s.config.Engine.Duration, s.config.Engine.Requests; state.InTurns {
		state.Duration *= time.Duration(len(state.Targets))
	}
	if s.ramp != nil {
		state.Ramp = s.ramp.state(now)
		if s.ramp.endsRun {
			state.Duration = s.ramp.ramp.Duration()
		}
		state.Sweep = state.Duration > 0 && s.config.Sweeps() && s.ramp.ramp.Sweeps()
	}
	s.state.Store(&state)
}

// State implements Run.
func (s *Session) State() State { return *s.state.Load() }

// Done implements Run.
func (s *Session) Done() <-chan struct{} { return s.done }

// Set implements Run.
func (s *Session) Set(settings ...Setting) error {
	return s.change(func() error {
		load, objective := s.load, s.config.Objective
		load.Ramping, load.Purpose = false, engine.Plain
		for _, setting := range settings {
			if setting.Option != "" {
				if err := s.setOption(setting, &load, &objective); err != nil {
					return err
				}
				continue
			}
			if err := setting.validate(); err != nil {
				return err
			}
			if setting.StopSpawning {
				load = s.held(load)
				s.ramp.release(engine.Users)
				s.ramp.release(engine.Connections)
				continue
			}
			load = setting.apply(load)
		}
		if err := s.setLoad(load); err != nil {
			return err
		}
		if s.search != nil {
			s.search.abandon()
		}
		if slices.ContainsFunc(settings, func(setting Setting) bool { return setting.Option == Objective }) {
			s.setObjective(objective)
		}
		for _, setting := range settings {
			if setting.Option == "" {
				s.ramp.release(setting.Knob)
			} else if setting.Option == Think && load.ThinkMax > 0 {
				s.ramp.release(engine.Rate)
			}
		}
		return nil
	})
}

// held returns load with users and connections fixed at the counts spawned so far.
func (s *Session) held(load engine.Load) engine.Load {
	now := s.controller.Snapshot()
	if load.Connections != engine.Auto {
		load.Connections = now.Spawned.Connections
	}
	if load.Users != engine.Auto || load.Connections == engine.Auto && load.Rate == 0 {
		load.Users = now.Spawned.Users
	}
	return load
}

// Pause implements Run.
func (s *Session) Pause(paused bool) error {
	return s.change(func() error {
		if s.load.Paused == paused {
			return nil
		}
		load := s.load
		load.Paused = paused
		return s.setLoad(load)
	})
}

// change makes a change to a run that is going, and shows it at once.
func (s *Session) change(apply func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending {
		return engine.ErrEnded
	}
	if err := apply(); err != nil {
		return err
	}
	if now := s.controller.Snapshot(); now.Phase != engine.Done {
		s.publish(now)
	}
	s.nudge()
	return nil
}

func (s *Session) setLoad(load engine.Load) error {
	if err := s.controller.SetLoad(load); err != nil {
		return err
	}
	s.observer.changed = s.observer.changed || !load.Ramping || load.Paused != s.load.Paused
	s.load = load
	return nil
}

func (s *Session) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Stop implements Run.
func (s *Session) Stop(ctx context.Context) State { return s.stop(ctx, false) }

// Interrupt is Stop for a run that its user did not mean to end here.
func (s *Session) Interrupt(ctx context.Context) State { return s.stop(ctx, true) }

func (s *Session) stop(ctx context.Context, interrupted bool) State {
	s.mu.Lock()
	if !s.ending {
		s.interrupted = interrupted
		s.search.endedByHand()
	}
	s.ending = true
	s.mu.Unlock()
	s.controller.Stop(ctx)
	s.nudge()
	<-s.done
	return s.State()
}

// finish ends the run from within the session, whose lock is held.
func (s *Session) finish() {
	s.ending = true
	go s.stop(context.Background(), false)
}
