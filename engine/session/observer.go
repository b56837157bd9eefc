package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

const shortestWindow, longestWindow = 3 * time.Second, 30 * time.Second // of the live figures

// An observer turns snapshots into states.
type observer struct {
	configs []TargetConfig
	started time.Time
	changed bool // a knob was set since the last snapshot

	seq     uint64
	epoch   epoch
	origin  time.Duration     // the age at which the figures last began from zero
	recent  []engine.Snapshot // one a tick, over the window
	steady  time.Duration     // the age since which no knob was set
	history history
	targets []targetObserver
}

// An epoch is a part of the run whose figures start from zero.
type epoch int

const (
	starting epoch = iota
	warmingUp
	measured
)

func measuring(p engine.Phase) bool {
	return p == engine.Running || p == engine.Draining || p == engine.Done
}

// untilTick keeps the ticks in step with the figures, so that samples are whole seconds.
func (o *observer) untilTick(now engine.Snapshot) time.Duration {
	if o.epoch == starting {
		return tick / 5
	}
	return tick - (now.Age-o.origin)%tick
}

func (o *observer) observe(now engine.Snapshot, objective search.Objective, result *search.Result) State {
	o.enter(now)
	if o.changed {
		o.steady, o.history.changed, o.changed = now.Age, true, false
	}
	o.seq++
	state := State{Seq: o.seq, Started: o.started, Snapshot: now.RunSnapshot, Objective: objective, Search: result}
	now.Targets = slices.Clone(now.Targets)
	for i := range now.Targets {
		var config TargetConfig
		if i < len(o.configs) {
			config = o.configs[i]
		}
		o.targets[i].explainer.read(now, i, config.Watcher)
		o.targets[i].Label, o.targets[i].Name = config.Label, cmp.Or(config.Label, string(rune('A'+i)))
		o.track(i, now, objective)
		o.targets[i].judgeSteps(now.Targets[i], objective, result)
		o.targets[i].explain(now, result)
	}
	if o.epoch != starting {
		o.history.observe(now)
		o.remember(now)
	}
	state.Generator = o.history.generator
	for i := range now.Targets {
		t := &o.targets[i]
		t.History = o.history.targets[i].samples
		if o.epoch == measured {
			t.checkpoints.observe(now.Targets[i])
		}
		if now.Phase == engine.Done && now.Targets[i].Measured > 0 {
			t.Blocks = t.checkpoints.blocks(now.Targets[i])
		}
		lasting := t.lastingLimit(now.Targets[i], result)
		// A closed loop that ends past its knee says so, however briefly it was there.
		endsHeldBack := result == nil && now.Load.WantedRate() == 0 && t.Limit.Kind == search.TargetLimit
		if now.Phase == engine.Done && (lasting.Kind != search.NoLimit || !endsHeldBack) {
			t.Limit = lasting
		}
		state.Targets = append(state.Targets, t.TargetState)
		state.Saturated = state.Saturated || lasting.Kind == search.MachineLimit
		state.Invalid = cmp.Or(state.Invalid, t.Invalid)
	}
	if state.Invalid != "" {
		state.withholdLatency()
	}
	return state
}

// enter starts afresh when the figures do: at the warm-up, and after it.
func (o *observer) enter(now engine.Snapshot) {
	epoch := starting
	switch {
	case now.Phase == engine.Running && now.Measured == 0:
		epoch = o.epoch // specs take effect slightly later, so the clock has yet to start
	case measuring(now.Phase):
		epoch = measured
	case now.Phase == engine.WarmingUp:
		epoch = warmingUp
	}
	if epoch == o.epoch && len(o.targets) == len(now.Targets) {
		return
	}
	zero := engine.Snapshot{RunSnapshot: engine.RunSnapshot{Age: now.Age - now.Measured, Load: now.Load}, Targets: make([]engine.TargetSnapshot, len(now.Targets))}
	if len(o.recent) > 0 {
		// These go on counting through the end of the warm-up.
		last := o.recent[len(o.recent)-1]
		zero.Generator, zero.Agents = last.Generator, last.Agents
		for i, t := range last.Targets[:min(len(last.Targets), len(zero.Targets))] {
			zero.Targets[i].Connections = t.Connections
		}
	}
	o.epoch, o.origin, o.steady = epoch, zero.Age, zero.Age
	o.recent, o.history = []engine.Snapshot{zero}, newHistory(zero)
	if epoch == starting {
		o.recent[0].Generator, o.recent[0].Agents = now.Generator, now.Agents
	}
	o.targets = make([]targetObserver, len(now.Targets))
}

func (o *observer) remember(now engine.Snapshot) {
	if last := o.recent[len(o.recent)-1]; (now.Age-o.origin)/tick > (last.Age-o.origin)/tick {
		o.recent = append(o.recent, now)
	}
	for len(o.recent) > 1 && now.Age-o.recent[0].Age > liveWindow(now)-tick/2 {
		o.recent = slices.Delete(o.recent, 0, 1)
	}
}

// liveWindow is longer for a target that takes seconds at best, whose replies come in waves.
func liveWindow(now engine.Snapshot) time.Duration {
	span := shortestWindow
	for _, t := range now.Targets {
		span = max(span, 3*t.Total.Service.Min().Truncate(time.Second))
	}
	return min(span, longestWindow)
}

func (o *observer) track(i int, now engine.Snapshot, objective search.Objective) {
	t, target := &o.targets[i], now.Targets[i]
	t.TargetSnapshot, t.Invalid = target, cmp.Or(t.Invalid, target.Invalid)
	t.Overall = objective.Judge(search.WholeRun(target))

	// While the run drains, freeze the live figures, unless a busy shard reported its last second or more late.
	unseen := target.Measured - o.recent[len(o.recent)-1].Targets[i].Measured
	if ended := now.Phase == engine.Draining || now.Phase == engine.Done; ended && t.Window > 0 && unseen < time.Second {
		return
	}
	then := o.recent[0].Targets[i]
	t.Recent, t.Window = target.Total.Since(then.Total), target.Measured-then.Measured
	if now.Phase == engine.WarmingUp {
		t.Window = now.Age - o.recent[0].Age
	}
	live := search.Figures{Stats: t.Recent}
	if len(objective) > 0 || target.Journeys != nil {
		live = search.WholeRun(target).Since(search.WholeRun(then))
	}
	if t.Rate = stats.Rate(live.Replies, t.Window); now.Load.Paused {
		t.Rate = 0
	}
	if live.Throughput = t.Rate; target.Journeys != nil {
		t.RecentOperations, t.RecentJourneys = live.Operations, live.Journeys
	}
	t.Live = objective.Judge(live)

	t.Limit = search.Limit{}
	at, from := slices.IndexFunc(o.recent, func(s engine.Snapshot) bool { return s.Age >= o.steady }), target.Measured
	if at >= 0 && now.Age-o.recent[at].Age >= time.Second {
		t.Limit, from = search.Diagnose(o.recent[at], now, i), o.recent[at].Targets[i].Measured
	}
	t.recordLimit(from, target.Measured, now.Load.WantedRate())
}
