package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// StartTurns gives each of the targets a run of its own, one after the other. start is
// given the target's index, and config with only that target's workload.
func StartTurns(config engine.Config, start func(int, engine.Config) (engine.Controller, error)) (engine.Controller, error) {
	t := &turns{start: start, config: config, over: make(chan struct{})}
	for _, workload := range config.Workloads {
		d := workload.Describe()
		t.past.Targets = append(t.past.Targets, engine.TargetSnapshot{
			URL: d.URL, Protocol: d.Protocol, Summary: d.Summary, FanOut: d.FanOut, ListenOnly: d.ListenOnly, Resting: true,
		})
	}
	var err error
	if t.current, err = start(0, t.part()); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(context.Background())
	go t.run(ctx)
	return t, nil
}

// turns is a Controller over several runs in a row. To its callers they are one
// run, in which only one target at a time is measured.
type turns struct {
	start  func(int, engine.Config) (engine.Controller, error)
	cancel func()
	over   chan struct{} // closed when no further turn will start

	mu      sync.Mutex
	turn    int
	current engine.Controller // nil between turns, and after the last
	past    engine.Snapshot   // of the turns that have ended
	config  engine.Config     // with the load as last set
}

func (t *turns) part() engine.Config {
	part := t.config
	part.Workloads = part.Workloads[t.turn : t.turn+1]
	return part
}

// run starts each turn when the one before it has ended.
func (t *turns) run(ctx context.Context) {
	defer close(t.over)
	for current := t.current; current != nil; current = t.next(ctx, current.Stop(ctx)) {
		for current.Snapshot().Phase != engine.Done {
			select {
			case <-ctx.Done():
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}
}

// next records a turn's last snapshot, and starts the following turn if there is one.
func (t *turns) next(ctx context.Context, last engine.Snapshot) engine.Controller {
	t.mu.Lock()
	t.past, t.current = t.merged(last), nil
	ended := &t.past.Targets[t.turn]
	ended.Actual = engine.Actual{}
	if t.turn++; t.turn == len(t.past.Targets) || last.Failure != "" || ctx.Err() != nil {
		t.past.Phase = engine.Done
		t.mu.Unlock()
		return nil
	}
	ended.Resting = true
	part := t.part()
	t.mu.Unlock()

	started, err := t.start(t.turn, part)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && t.config.Load != part.Load {
		err = started.SetLoad(t.config.Load)
	}
	if t.current = started; err != nil && ctx.Err() == nil {
		t.past.Failure = err.Error()
	}
	if started == nil {
		t.past.Phase = engine.Done
	}
	return started
}

// merged returns the whole run's snapshot, given the current turn's.
func (t *turns) merged(now engine.Snapshot) engine.Snapshot {
	targets := slices.Clone(t.past.Targets)
	early := now.Phase == engine.Preparing || now.Phase == engine.Connecting || now.Phase == engine.WarmingUp
	switch {
	case early && t.turn > 0:
		// The run is long past its start, and a later warm-up must stay out of its figures.
		now.Phase, now.Measured = engine.Running, 0
	case len(now.Targets) > 0:
		targets[t.turn] = now.Targets[0]
	}
	if now.Phase == engine.Done || now.Phase == engine.Draining && t.turn < len(targets)-1 {
		now.Phase = engine.Running
	}
	now.Targets = targets
	now.Age += t.past.Age
	now.Measured += t.past.Measured
	now.Generator.CPU += t.past.Generator.CPU
	now.Agents = withPastTurns(now.Agents, t.past.Agents)
	now.Generator.Busy = slices.Clone(now.Generator.Busy)
	for i, busy := range t.past.Generator.Busy {
		if i == len(now.Generator.Busy) {
			now.Generator.Busy = append(now.Generator.Busy, 0)
		}
		now.Generator.Busy[i] += busy
	}
	return now
}

// withPastTurns adds to each agent what it did in earlier turns.
func withPastTurns(agents, past []stats.Agent) []stats.Agent {
	agents = slices.Clone(agents)
	for _, before := range past {
		at := slices.IndexFunc(agents, func(a stats.Agent) bool { return a.Name == before.Name })
		if at < 0 {
			agents = append(agents, before)
			continue
		}
		agent := &agents[at]
		agent.Total = agent.Total.Clone()
		agent.Total.Add(before.Total)
		agent.Generator.CPU += before.Generator.CPU
	}
	return agents
}

func (t *turns) SetLoad(load engine.Load) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := load.Validate(t.config.MaxRate)
	if t.current != nil {
		err = t.current.SetLoad(load)
	}
	if err == nil {
		t.config.Load = load
	}
	return err
}

func (t *turns) Snapshot() engine.Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current == nil {
		return t.past
	}
	return t.merged(t.current.Snapshot())
}

func (t *turns) Stop(ctx context.Context) engine.Snapshot {
	t.cancel()
	<-t.over
	t.mu.Lock()
	current := t.current
	t.mu.Unlock()
	if current == nil {
		return t.Snapshot()
	}
	last := current.Stop(ctx)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		t.past, t.current = t.merged(last), nil
		t.past.Phase = engine.Done
	}
	return t.past
}
