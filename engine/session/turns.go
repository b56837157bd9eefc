package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// turnPoll is a prime number of milliseconds, so that polls do not lock on to one phase of a schedule.
const turnPoll = 23 * time.Millisecond

// StartTurns gives each of two targets a run of its own, and loads one at a time. They alternate
// in turns of about the given length, so that drift hits both; with 0 each has one turn. start
// is given the target's index, and config with only that target's workload.
func StartTurns(config engine.Config, length time.Duration, start func(int, engine.Config) (engine.Controller, error)) (engine.Controller, error) {
	t := &turns{start: start, length: length, config: config, over: make(chan struct{})}
	for _, workload := range config.Workloads {
		d := workload.Describe()
		t.changes = append(t.changes, d.Change)
		t.past.Targets = append(t.past.Targets, engine.TargetSnapshot{
			URL: d.URL, Protocol: d.Protocol, Summary: d.Summary, FanOut: d.FanOut, ListenOnly: d.ListenOnly, Resting: true,
		})
	}
	if err := t.begin(0); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(context.Background())
	go t.run(ctx)
	return t, nil
}

// turns is a Controller over two runs. To its callers they are one run, in which only
// one target at a time is measured.
type turns struct {
	start  func(int, engine.Config) (engine.Controller, error)
	length time.Duration
	cancel func()
	over   chan struct{} // closed when no further turn will start
	// changes are each target's Change, kept since Describe must not be called during Prepare.
	changes []func(protocol.Changes) (func(), error)

	mu      sync.Mutex
	runs    [2]turnRun
	turn    int
	active  bool            // a turn is under way
	resting bool            // its load has stopped, and it is draining
	began   engine.Snapshot // of its run, as it began
	past    engine.Snapshot // of the whole, as the last turn ended
	config  engine.Config   // with the load as last set
}

// A turnRun is one target's run.
type turnRun struct {
	engine.Controller // nil until its first turn
	turns             int
	agents            []stats.Agent // as its last turn ended
	done              bool
}

// begin starts a target's run, or resumes it.
func (t *turns) begin(turn int) (err error) {
	t.mu.Lock()
	run, part := t.runs[turn].Controller, t.config
	t.mu.Unlock()
	began := engine.Snapshot{Targets: make([]engine.TargetSnapshot, 1)}
	if run == nil {
		part.Workloads = part.Workloads[turn : turn+1]
		if run, err = t.start(turn, part); err != nil {
			return err
		}
	} else {
		began = run.Snapshot()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs[turn].Controller = run
	t.turn, t.active, t.resting, t.began = turn, true, false, began
	if t.runs[turn].turns++; began.Load.Resting || t.config.Load != part.Load {
		if err = run.SetLoad(t.config.Load); errors.Is(err, engine.ErrEnded) {
			return nil // its snapshot says why
		}
	}
	return err
}

// run passes the turn back and forth, until both runs have ended.
func (t *turns) run(ctx context.Context) {
	defer close(t.over)
	var before engine.Snapshot
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(turnPoll):
		}
		now := t.runs[t.turn].Snapshot()
		if !t.advance(before, now) {
			before = now
			continue
		}
		if now.Failure != "" || t.runs[1-t.turn].done {
			break
		}
		if err := t.begin(1 - t.turn); err != nil {
			t.mu.Lock()
			t.past.Failure = err.Error()
			t.mu.Unlock()
			break
		}
	}
	t.stop(ctx)
}

// advance stops the load when a turn has lasted long enough, and ends the turn once its
// requests have ended. It reports whether it did that.
func (t *turns) advance(before, now engine.Snapshot) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case now.Phase == engine.Done, t.resting && before.Load.Resting && quiet(before, now):
		t.end(now)
		return true
	case !t.resting && t.lasted(now):
		load := t.config.Load
		load.Paused, load.Resting = true, true
		t.resting = t.runs[t.turn].SetLoad(load) == nil
	}
	return false
}

func quiet(before, now engine.Snapshot) bool {
	total := now.Targets[0].Total
	return now.Phase == engine.Running && now.Age > before.Age && now.Measured == before.Measured && total.Requests.Open() <= 0 && total.Deliveries.Open() == 0
}

// lasted reports whether to switch targets. A target runs until it is half a turn ahead, which gives
// the order ABBA and cancels a steady drift. The turn is extended while a break would change the
// figures, by letting a backlog drain or cutting slow work short.
func (t *turns) lasted(now engine.Snapshot) bool {
	const (
		mostOpen   = 0.02  // of the turn's requests
		mostGrowth = 0.002 // of latency, in seconds a second
		thinks     = 20    // think times that must fit in a turn
	)
	other, load := t.past.Targets[1-t.turn], t.config.Load
	span := now.Measured - t.began.Measured
	if t.length == 0 || t.runs[1-t.turn].done || now.Phase != engine.Running || load.Paused ||
		now.Measured < other.Measured+t.length/2 || span < t.length/2 || load.Rate == 0 && span < thinks*load.ThinkMax ||
		t.config.Duration > 0 && t.config.Duration-now.Measured < t.length/4 {
		return false
	}
	target := now.Targets[0]
	gained := target.Paced().Since(t.began.Targets[0].Paced())
	return gained.Requests.Due > 0 && target.Total.Requests.Held == 0 && !target.LastStep().Moving &&
		(target.Journeys == nil || target.Actual.Waiting == 0) &&
		float64(target.Paced().Requests.Open()) <= mostOpen*float64(gained.Requests.Due) &&
		float64(target.Total.Deliveries.Open()) <= mostOpen*float64(gained.Deliveries.Expected) &&
		(load.WantedRate() == 0 || gained.LatencySlope(span) < mostGrowth)
}

// end records the last snapshot of a turn.
func (t *turns) end(last engine.Snapshot) {
	t.past, t.active = t.merged(last), false
	t.runs[t.turn].agents, t.runs[t.turn].done = last.Agents, last.Phase == engine.Done
	ended := &t.past.Targets[t.turn]
	ended.Actual, ended.Resting = engine.Actual{}, !t.runs[1-t.turn].done
}

// merged returns the whole run's snapshot, given that of the run whose turn it is.
func (t *turns) merged(now engine.Snapshot) engine.Snapshot {
	targets, other := slices.Clone(t.past.Targets), t.runs[1-t.turn]
	early := now.Phase == engine.Preparing || now.Phase == engine.Connecting || now.Phase == engine.WarmingUp
	switch {
	case early && t.turn > 0:
		// The run is long past its start, and a later warm-up must stay out of its figures.
		now.Phase, now.Measured = engine.Running, 0
	case len(now.Targets) > 0:
		targets[t.turn] = now.Targets[0]
		targets[t.turn].Turns = t.runs[t.turn].turns
	}
	if now.Phase == engine.Done || now.Phase == engine.Draining && !other.done {
		now.Phase = engine.Running
	}
	now.Targets, now.Load = targets, t.config.Load
	now.Age += t.past.Age - t.began.Age
	now.Measured += t.past.Measured - t.began.Measured
	now.Generator.CPU += t.past.Generator.CPU - t.began.Generator.CPU
	now.Agents = withPastTurns(now.Agents, other.agents)
	busy := make([]time.Duration, max(len(now.Generator.Busy), len(t.past.Generator.Busy)))
	copy(busy, t.past.Generator.Busy)
	for i, spent := range now.Generator.Busy {
		if busy[i] += spent; i < len(t.began.Generator.Busy) {
			busy[i] -= t.began.Generator.Busy[i]
		}
	}
	now.Generator.Busy = busy
	return now
}

// withPastTurns adds to each agent what it did for the other target.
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
	// A change that the waiting target refuses would otherwise end the run at its next turn.
	for _, change := range t.changes {
		if err == nil && change != nil && load.Changes != t.config.Load.Changes {
			_, err = change(load.Changes)
		}
	}
	if err == nil && t.active && !t.resting {
		err = t.runs[t.turn].SetLoad(load)
	}
	if err == nil {
		t.config.Load = load
	}
	return err
}

func (t *turns) Snapshot() engine.Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.active {
		t.past.Load = t.config.Load
		return t.past
	}
	return t.merged(t.runs[t.turn].Snapshot())
}

func (t *turns) Stop(ctx context.Context) engine.Snapshot {
	t.cancel()
	<-t.over
	return t.stop(ctx)
}

// stop ends both runs. The one at rest has no requests open, so its figures stand.
func (t *turns) stop(ctx context.Context) engine.Snapshot {
	t.mu.Lock()
	current, other := t.runs[t.turn].Controller, t.runs[1-t.turn].Controller
	t.mu.Unlock()
	last := current.Stop(ctx)
	if other != nil {
		other.Stop(ctx)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.active {
		t.past, t.active = t.merged(last), false
	}
	t.past.Phase = engine.Done
	return t.past
}
