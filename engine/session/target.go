package session

import (
	"fmt"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// lastingShare is how much of a run a limit must last to be named at its end.
const lastingShare = 0.2

// A targetObserver remembers what is known of one target between snapshots.
type targetObserver struct {
	TargetState
	explainer   explainer
	checkpoints checkpoints
	limits      map[search.LimitKind]limitHistory
	recorded    time.Duration         // the measured time that limits cover
	cache       map[int]cachedVerdict // by step
}

// A limitHistory is how long a kind of limit has lasted, and its latest wording under the
// highest wanted rate: once a spike is over, the figures no longer show the limit.
type limitHistory struct {
	duration time.Duration
	limit    search.Limit
	wanted   float64
	from, to time.Duration // the measured time that the wording describes
}

// A cachedVerdict spares judging a step again while nothing about it changes.
type cachedVerdict struct {
	objective  string
	duration   time.Duration
	requests   stats.Requests
	deliveries stats.Deliveries
	verdict    search.StepVerdict
}

// recordLimit attributes the time since the last snapshot to t.Limit, diagnosed between from and now.
func (t *targetObserver) recordLimit(from, now time.Duration, wanted float64) {
	if t.limits == nil {
		t.limits = map[search.LimitKind]limitHistory{}
	}
	h := t.limits[t.Limit.Kind]
	if h.duration += now - t.recorded; wanted >= h.wanted {
		h.limit, h.wanted, h.from, h.to = t.Limit, wanted, from, now
	}
	t.limits[t.Limit.Kind], t.recorded = h, now
}

// lastingLimit returns what held the run back for over lastingShare of it. A limit of this machine
// takes priority, since it taints the other figures. A search that was most of the run supplies its own.
func (t *targetObserver) lastingLimit(target engine.TargetSnapshot, result *search.Result) search.Limit {
	if result != nil && result.Verdict != "" && !result.Stopped && target.Measured < 2*result.Elapsed {
		if kind := result.Limit.Kind; kind == search.MachineLimit || kind == search.KnobLimit {
			return result.Limit
		}
		return search.Limit{}
	}
	longest := t.limits[search.MachineLimit]
	lasts := func(h limitHistory) bool { return h.duration.Seconds() > lastingShare*target.Measured.Seconds() }
	if !lasts(longest) {
		for _, kind := range []search.LimitKind{search.TargetLimit, search.KnobLimit, search.CeilingLimit} {
			if h := t.limits[kind]; h.duration > longest.duration {
				longest = h
			}
		}
	}
	if !lasts(longest) || longest.limit.Kind == search.TargetLimit && longest.wanted > 0 && keptUp(target) {
		return search.Limit{}
	}
	return longest.dated(target.Measured)
}

// keptUp reports whether a schedule was served in full with no backlog: while its slow
// replies are still on their way, a healthy target looks as if it fell short.
func keptUp(t engine.TargetSnapshot) bool {
	total := t.Paced()
	return len(t.Steps) == 1 && t.PacedThroughput()*t.Measured.Seconds() >= 0.99*float64(total.Requests.Due) &&
		t.Connections.Failed == 0 && total.Latency.Percentile(99) < 2*total.Service.Percentile(99)
}

// dated says which moment the figures in a limit's text describe, and how long it lasted if not throughout.
func (h limitHistory) dated(measured time.Duration) search.Limit {
	who, why, _ := strings.Cut(h.limit.Text, ": ")
	if why == "" || !strings.HasPrefix(who, "Limited by") {
		return h.limit
	}
	// A limit takes some seconds to show, so its duration is given only if it is clearly not the run's,
	// and covers the figures beside it.
	if h.duration < measured*2/3 && h.duration >= h.to-h.from {
		who += " for about " + clock(h.duration)
	}
	switch {
	case strings.ContainsAny(why, "0123456789"):
		h.limit.Text = fmt.Sprintf("%s: from %s to %s, %s", who, clock(h.from), clock(h.to), why)
	case h.duration < measured*2/3:
		h.limit.Text = fmt.Sprintf("%s, until %s: %s", who, clock(h.to), why)
	}
	return h.limit
}

func clock(d time.Duration) string { return units.Duration(d.Round(time.Second)) }

// noLosses judges the steps of a run that has no objective.
var noLosses, _ = search.ParseObjective("errors<1%,lost<1%")

func (t *targetObserver) judgeSteps(target engine.TargetSnapshot, objective search.Objective, result *search.Result) {
	if len(objective) == 0 {
		objective = noLosses
	}
	known, text := t.cache, objective.String()
	t.Verdicts, t.cache = make([]search.StepVerdict, len(target.Steps)), make(map[int]cachedVerdict, len(target.Steps))
	t.Best = -1
	for i, step := range target.Steps {
		cached := cachedVerdict{text, step.Duration, step.Stats.Requests, step.Stats.Deliveries, known[step.ID].verdict}
		if cached != known[step.ID] || step.Disturbed || cached.requests.Open()+cached.deliveries.Open() > 0 {
			cached.verdict = objective.JudgeStep(step, target.Measured)
		}
		t.cache[step.ID], t.Verdicts[i] = cached, cached.verdict
		if cached.verdict.Outcome != search.Pass || result != nil && len(result.Trials) > 0 && step.ID != result.Step {
			continue
		}
		if t.Best < 0 || outdoes(target, step, target.Steps[t.Best]) {
			t.Best = i
		}
	}
}

// outdoes reports whether step has the higher throughput. A step of under a second is too noisy, so it
// never beats a longer one.
func outdoes(target engine.TargetSnapshot, step, other engine.Step) bool {
	if brief, otherBrief := step.Span() < time.Second, other.Span() < time.Second; brief != otherBrief {
		return otherBrief
	}
	// Endless streams and idle connections have no throughput, so compare their number.
	work, otherWork := target.Work(step), target.Work(other)
	if work+otherWork == 0 || target.Total.Latency.Count() == 0 {
		return step.Connections > other.Connections
	}
	return work > otherWork
}
