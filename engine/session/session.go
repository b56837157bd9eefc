package session

import (
	"context"
	"errors"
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

// ErrEnded refuses a change to a run that is over.
var ErrEnded = engine.ErrEnded

// Config describes what a session does beyond watching.
type Config struct {
	Objective search.Objective
	// Ramp ends the run when it ends, unless Duration or Requests is set.
	Ramp ramp.Ramp
	// Search starts at once, and ends the run when it has its answer. Objective and
	// the ceilings stand in for its own.
	Search   *search.Config
	MaxRate  float64
	MaxUsers int
	// InTurns says that the targets are loaded one after the other, which rules out a search.
	InTurns bool

	// Duration and Requests repeat the controller's own limits.
	Duration time.Duration
	Requests int64

	Targets []Source // in the order of the targets; may be shorter
}

// A Source adds to what the controller knows of a target. Any function may be
// nil, and none may block.
type Source struct {
	Advise   func(protocol.Totals) []string
	Invalid  func(protocol.Totals) string
	Readings func() []stats.Reading
}

// First returns the load with which the controller should start.
func (c Config) First(load engine.Load) engine.Load {
	if c.Search != nil {
		return c.search(*c.Search).First(load)
	}
	load, _, _ = c.Ramp.At(load, 0)
	return load
}

func (c Config) search(s search.Config) search.Config {
	if len(s.Objective) == 0 {
		s.Objective = c.Objective
	}
	s.MaxRate, s.MaxUsers = c.MaxRate, c.MaxUsers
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
	s := &Session{controller: controller, config: config, done: make(chan struct{}), wake: make(chan struct{}, 1)}
	s.observer = observer{sources: config.Targets, started: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := controller.Snapshot()
	s.load = first.Load
	if config.Search != nil {
		s.startSearch(*config.Search, true)
	} else if len(config.Ramp) > 0 {
		s.ramp = &activeRamp{ramp: config.Ramp, endsRun: config.Duration == 0 && config.Requests == 0}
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
		if len(objective) == 0 {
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
	state.Duration, state.Requests, state.Interrupted = s.config.Duration, s.config.Requests, s.interrupted
	if s.ramp != nil {
		state.Ramp = s.ramp.state(now)
		if s.ramp.endsRun {
			state.Duration, state.Sweep = s.ramp.ramp.Duration(), sweeps(s.ramp.ramp)
		}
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
		load := s.load
		load.Ramping, load.Purpose = false, engine.Plain
		for _, setting := range settings {
			if err := setting.validate(); err != nil {
				return err
			}
			if setting.Hold {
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
		for _, setting := range settings {
			s.ramp.release(setting.Knob)
		}
		return nil
	})
}

// held returns a load that wants the users and connections that spawning has come to.
func (s *Session) held(load engine.Load) engine.Load {
	now := s.controller.Snapshot()
	if load.Connections != engine.Follow {
		load.Connections = now.Spawned.Connections
	}
	if load.Users != engine.Follow || load.Connections == engine.Follow && load.Rate == 0 {
		load.Users = now.Spawned.Users
	}
	return load
}

func (s Setting) validate() error {
	switch {
	case s.Knob < engine.Users || s.Knob > engine.Rate:
		return errors.New("there is no such knob")
	case s.Share && (s.Knob != engine.Users || !(s.Value > 0 && s.Value <= 1)):
		return errors.New("only users can be a share of the connections, above 0% and up to 100%")
	case s.Value == engine.Follow && (s.Knob == engine.Users || s.Knob == engine.Connections):
	case !(s.Value >= 0):
		return errors.New(s.Knob.String() + " must not be negative")
	}
	return nil
}

func (s Setting) apply(load engine.Load) engine.Load {
	if !s.Share {
		return load.With(s.Knob, s.Value)
	}
	load = load.With(engine.Connections, load.Get(engine.Connections))
	load.Users, load.UserShare = engine.Follow, s.Value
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
	s.interrupted = s.interrupted || interrupted && !s.ending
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
