package cli

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

type starter func(job) (engine.Controller, error)

// startTurns gives each of a job's targets a run of its own, one after the other.
func startTurns(ctx context.Context, start starter, whole job) (*turns, error) {
	t := &turns{start: start, whole: whole, load: whole.Config.Load, over: make(chan struct{})}
	for _, workload := range whole.Config.Workloads {
		d := workload.Describe()
		t.past.Targets = append(t.past.Targets, engine.TargetSnapshot{
			URL: d.URL, Protocol: d.Protocol, Summary: d.Summary, FanOut: d.FanOut, ListenOnly: d.ListenOnly,
		})
	}
	var err error
	if t.current, err = start(t.part()); err != nil {
		return nil, err
	}
	ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go t.pass(ctx)
	return t, nil
}

// turns is a Controller over several runs in a row. To its callers they are one
// run, in which only one target at a time is measured.
type turns struct {
	start  starter
	whole  job
	cancel func()
	over   chan struct{} // closed when no further turn will start

	mu      sync.Mutex
	turn    int
	current engine.Controller // nil between turns, and after the last
	past    engine.Snapshot   // of the turns that have ended
	load    engine.Load
	// measuring says that the current turn was past its warm-up when last seen.
	measuring bool
}

func (t *turns) part() job {
	part := t.whole
	part.Plan = part.Plan.Only(t.turn)
	part.Config.Workloads, part.Config.Load = part.Config.Workloads[t.turn:t.turn+1], t.load
	return part
}

// pass starts each turn when the one before it has ended.
func (t *turns) pass(ctx context.Context) {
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
	ended.Actual, ended.Readings = engine.Actual{}, gaps(ended.Readings)
	if t.turn++; t.turn == len(t.past.Targets) || last.Failure != "" || ctx.Err() != nil {
		t.past.Phase = engine.Done
		t.mu.Unlock()
		return nil
	}
	t.measuring = false
	part := t.part()
	t.mu.Unlock()

	started, err := t.start(part)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && t.load != part.Config.Load {
		err = started.SetLoad(t.load)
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
	t.measuring = !early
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

// during blanks a target's readings outside its turn, when they would dilute its means.
func (t *turns) during(turn int, readings func() []stats.Reading) func() []stats.Reading {
	return func() []stats.Reading {
		t.mu.Lock()
		defer t.mu.Unlock()
		if min(t.turn, len(t.past.Targets)-1) == turn && t.measuring { // the last turn has the closing sample
			return readings()
		}
		return gaps(readings())
	}
}

func gaps(readings []stats.Reading) []stats.Reading {
	readings = slices.Clone(readings)
	for i := range readings {
		readings[i].Gap = true
	}
	return readings
}

func (t *turns) SetLoad(load engine.Load) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := load.Validate()
	if t.current != nil {
		err = t.current.SetLoad(load)
	}
	if err == nil {
		t.load = load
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
