package session

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

// tellingShare is how much of a run a limit must last to be named at its end.
const tellingShare = 0.2

// A tracker remembers what is known of one target between snapshots.
type tracker struct {
	TargetState
	limits map[search.LimitKind]spell
	judged map[int]judgement // by step
}

// A spell is how long a kind of limit has lasted, and its latest wording under the
// highest wanted rate: once a spike is over, the figures no longer show the limit.
type spell struct {
	time.Duration
	limit  search.Limit
	wanted float64
}

// A judgement spares judging a step again while nothing about it changes.
type judgement struct {
	basis   judged
	outcome search.Outcome
}

type judged struct {
	objective  string
	duration   time.Duration
	requests   stats.Requests
	deliveries stats.Deliveries
}

func (t *tracker) consult(source Source, target engine.TargetSnapshot) {
	if source.Readings != nil {
		t.Readings = slices.Concat(t.Readings, source.Readings())
	}
	if source.Advise != nil {
		totals := protocol.Totals{Measured: target.Measured, Stats: target.Total, Connections: target.PeakConnections}
		for _, counter := range target.Counters {
			totals.Counters = append(totals.Counters, counter.Value)
		}
		t.Advice = source.Advise(totals)
	}
}

// tally books the time since the last snapshot to the present limit.
func (t *tracker) tally(measured time.Duration, wanted float64) {
	if t.limits == nil {
		t.limits = map[search.LimitKind]spell{}
	}
	for _, s := range t.limits {
		measured -= s.Duration
	}
	s := t.limits[t.Limit.Kind]
	if s.Duration += measured; wanted >= s.wanted {
		s.limit, s.wanted = t.Limit, wanted
	}
	t.limits[t.Limit.Kind] = s
}

// lastingLimit returns what held the run back for a telling part of it. This machine
// comes first, since it taints the other figures. A search knows what ended it.
func (t *tracker) lastingLimit(measured time.Duration, finding *search.Result) search.Limit {
	if finding != nil && finding.Verdict != "" && !finding.Stopped {
		if kind := finding.Limit.Kind; kind == search.MachineLimit || kind == search.KnobLimit {
			return finding.Limit
		}
		return search.Limit{}
	}
	other := t.limits[search.KnobLimit]
	if target := t.limits[search.TargetLimit]; target.Duration > other.Duration {
		other = target
	}
	for _, s := range []spell{t.limits[search.MachineLimit], other} {
		if s.Seconds() > tellingShare*measured.Seconds() {
			return s.limit
		}
	}
	return search.Limit{}
}

func (t *tracker) judgeSteps(steps []engine.Step, objective search.Objective, finding *search.Result) {
	known, text := t.judged, objective.String()
	t.Steps, t.Best, t.judged = make([]search.Outcome, len(steps)), -1, make(map[int]judgement, len(steps))
	t.Interludes = make([]bool, len(steps))
	var best float64
	for i, step := range steps {
		j := known[step.ID]
		if basis := (judged{text, step.Duration, step.Settled.Requests, step.Settled.Deliveries}); basis != j.basis {
			j = judgement{basis, objective.JudgeStep(step)}
		}
		t.judged[step.ID], t.Steps[i] = j, j.outcome
		if finding != nil {
			t.Steps[i], t.Interludes[i] = tried(*finding, step, j.outcome), interlude(finding.Trials, step)
		}
		if _, rate, _ := step.Point(); t.Steps[i] == search.Pass && !t.Interludes[i] && !outdone(finding, step) && (t.Best < 0 || rate > best) {
			t.Best, best = i, rate
		}
	}
}

// tried lets a search, which looks harder, overrule how a step seems to have gone.
func tried(finding search.Result, step engine.Step, seems search.Outcome) search.Outcome {
	for _, trial := range finding.Trials {
		if trial.Step == step.ID {
			return trial.Outcome
		}
	}
	return seems
}

func interlude(trials []search.Trial, step engine.Step) bool {
	next := slices.IndexFunc(trials, func(t search.Trial) bool { return t.Step >= step.ID })
	spawning := step.Moving && !step.Load.Ramping
	return next >= 0 && trials[next].Step != step.ID && !step.Merged && (next > 0 || spawning)
}

// outdone reports whether a search went on from a step to a higher load that passed.
// Near the knee more users get no more throughput, and the best step should be its answer.
func outdone(finding *search.Result, step engine.Step) bool {
	return finding != nil && slices.ContainsFunc(finding.Trials, func(t search.Trial) bool {
		return t.Step == step.ID && t.Value < finding.Capacity
	})
}
