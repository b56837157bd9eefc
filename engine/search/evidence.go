package search

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// Both come from simulating one worker with exponential service times.
const (
	// swingMargin, over the root of the samples, is the share of a queue's swing
	// that a step must leave to spare, for the answer to lean to neither side.
	swingMargin = 10
	// steadySamples are enough to place the knee of a swinging queue within 5%.
	steadySamples = 6400
)

// tolerableGrowth is the share of what falls due that a passing step may leave to a backlog.
const tolerableGrowth = 0.005

// Evidence is what a trial has seen of one target.
type evidence struct {
	stretch
	course    course
	objective Objective
	// figures are of the requests that fell due since the step settled, with those
	// that are long overdue counted as unanswered.
	figures stats.Stats
	// ended is the same without the overdue, which are slow for certain but may yet succeed.
	ended   stats.Stats
	final   bool // the trial can wait for them no longer
	samples float64
	planned float64 // the samples that the whole trial should bring
	growth  float64 // of the backlog, as a share of what fell due
}

func (t *trial) examine(w stretch, c course) evidence {
	e := evidence{stretch: w, course: c, objective: t.objective, figures: currentStep(w.now).Settled}
	e.ended, e.final = e.figures, w.span >= t.longest
	e.countOverdue()
	e.samples = float64(e.figures.Latency.Count() + e.figures.Unanswered() + e.figures.Requests.Failed)
	e.planned = max(t.samples, e.samples*t.hold.Seconds()/w.span.Seconds(), e.samples)
	if w.wanted() > 0 {
		e.growth = max(c.growth(float64(max(w.gained.Requests.Due, w.gained.Deliveries.Expected))), c.climb(w.span))
	}
	return e
}

// countOverdue does not wait for the time-out, which outlasts most steps: of what is
// still open, only so much can be young enough to come in time.
func (e *evidence) countOverdue() {
	_, limit, _ := e.objective.Latency()
	patience := max(limit, 2*e.figures.Latency.Max(), searchPoll)
	if limit == 0 {
		patience = max(patience, 2*e.gained.Latency.Max(), time.Second)
	}
	overdue := func(open, due int64) int64 {
		young := float64(due) * patience.Seconds() / e.span.Seconds()
		return max(open-int64(young+3*math.Sqrt(young))-1, 0)
	}
	s := &e.figures
	s.Requests.TimedOut += overdue(s.Requests.Open(), s.Requests.Due)
	s.Deliveries.Lost += overdue(s.Deliveries.Expected-s.Deliveries.Received-s.Deliveries.Lost, s.Deliveries.Expected)
}

// idle reports whether the load only holds connections.
func (e evidence) idle() bool { return e.now.ListenOnly || e.after.Load.Get(engine.Users) == 0 }

// verdict ranks the overdue among the latencies, and does not call them errors or lost.
func (e evidence) verdict() Verdict {
	var verdict Verdict
	for _, t := range e.objective {
		figures := e.figures
		if t.Metric == errorShare || t.Metric == lostShare {
			figures = e.ended
		}
		verdict.add(t.check(figures, e.rate()))
	}
	return verdict
}

// overdue returns the share that is overdue if the step would fail should those never come.
func (e evidence) overdue() float64 {
	if e.objective.Judge(e.figures, e.rate()).Outcome != Fail {
		return 0
	}
	return float64(e.figures.Unanswered()-e.ended.Unanswered()) / e.samples
}

func (e evidence) behind() bool {
	return fallsShort(e.gained.Replies+e.gained.Requests.Failed, e.wanted()*e.span.Seconds(), e.after.Load.Poisson)
}

// failure says why the step fails as things stand, or is empty.
func (e evidence) failure() string {
	verdict, dropped := e.verdict(), e.now.Connections.Dropped-e.then.Connections.Dropped
	overdue := e.overdue()
	var why string
	if verdict.Outcome == Fail {
		why = verdict.Failures()
		if e.gained.Requests.Failed+e.gained.Requests.TimedOut > 0 {
			why += e.commonestCause()
		}
	}
	switch {
	case e.behind() && why != "":
		return why + ", only " + units.Rate(e.rate()) + " answered"
	case e.behind():
		return "only " + units.Rate(e.rate()) + " answered"
	case why != "":
		return why
	case e.growth > tolerableGrowth:
		return "a backlog growing by " + units.Rate(e.growth*e.wanted())
	case e.after.Load.Get(engine.Users) < e.after.Load.Get(engine.Connections) && dropped*100 > int64(e.now.Actual.Connections):
		return units.Count(dropped) + " connections dropped" + e.commonestCause()
	case overdue > 0 && e.final:
		return units.Percent(overdue) + " overdue"
	case verdict.Outcome == Undecided && !e.idle() && overdue == 0:
		return "no answer"
	}
	return ""
}

// doubt says why a step that met the objective does not count. A queue near its
// limit swings slowly, so a few thousand samples mostly miss its worst, and taking
// them at their word would overstate the capacity.
func (e evidence) doubt(usual time.Duration) string {
	percent, limit, ok := e.objective.Latency()
	if !ok || e.wanted() == 0 {
		return ""
	}
	if e.figures.Latency.Percentile(percent)+time.Duration(swingMargin*float64(e.swing(usual))/math.Sqrt(e.samples)) < limit {
		return ""
	}
	return e.summary() + ", too near the limit for a queue that swings so much"
}

// swing is the part of the latency's tail that queueing explains, as opposed to a
// few slow requests, which leave the median alone.
func (e evidence) swing(usual time.Duration) time.Duration {
	percent, _, _ := e.objective.Latency()
	median := e.figures.Latency.Percentile(50)
	return min(e.figures.Latency.Percentile(percent)-median, 4*(median-usual))
}

// uncertainty is the share by which an answer that rests on this step may be off
// for want of samples, or 0 if that is no more than the search promises anyway.
func (e evidence) uncertainty(usual time.Duration) float64 {
	_, limit, ok := e.objective.Latency()
	if !ok || e.wanted() == 0 || e.samples >= steadySamples || e.swing(usual) < limit/10 {
		return 0
	}
	return 0.05 * math.Sqrt(steadySamples/e.samples)
}

func (e evidence) summary() string {
	for i, check := range e.verdict().Checks {
		if m := e.objective[i].Metric; check.Outcome == Pass && (m == percentile || m == mean) {
			return check.Actual
		}
	}
	if e.figures.Latency.Count() == 0 {
		return ""
	}
	return term{Metric: percentile, Percent: 99}.check(e.figures, 0).Actual
}

// hopeless reports whether the step would fail even if the rest of it were perfect.
func (e evidence) hopeless() bool {
	if e.course.refusing && e.course.drained < shortestHold {
		return false // what it admits is yet to be seen
	}
	if e.behind() && e.growth > 0.25 || e.wanted() > 0 && e.course.climb(e.span) > 0.02 {
		return true
	}
	return slices.ContainsFunc(e.objective, func(t term) bool {
		switch t.Metric {
		case percentile:
			return e.slowerThan(seconds(t.Limit)) > (1-t.Percent/100)*e.planned
		case mean:
			return e.figures.Latency.Mean().Seconds()*e.samples > t.Limit*e.planned
		case errorShare:
			return float64(e.ended.Requests.Errors()) > t.Limit*e.planned
		}
		return float64(e.ended.Deliveries.Lost) > t.Limit*e.planned
	})
}

func (e evidence) slowerThan(limit time.Duration) float64 {
	return float64(e.figures.Latency.CountAbove(limit) + e.figures.Unanswered())
}

// marginal reports whether chance or one pause could explain a failure. A long hold
// has had its share of chance.
func (e evidence) marginal(l length) bool {
	_, limit, ok := e.objective.Latency()
	switch {
	case e.course.silent:
		return true
	case l == confirming:
		return !ok || e.course.jump > limit*3/4 || e.refused() && e.admitted() == 0
	}
	return (!ok || e.slowerThan(limit) <= e.samples/2) && e.figures.Requests.ErrorShare() <= 0.1 &&
		!e.behind() && e.course.climb(e.span) == 0
}

// blame names what failed the step. Later steps are evidence too, so it takes
// them from a later snapshot.
func (e evidence) blame(later engine.Snapshot) Limit {
	e.now.Steps = later.Targets[e.index].Steps
	if limit := e.outOfSockets(); limit.Kind != NoLimit {
		return limit
	}
	if e.refused() {
		return e.target()
	}
	if limit := cmp.Or(e.silentAgent(), e.outOfCPU(), e.lateForObjective()); limit.Kind != NoLimit {
		return limit
	}
	// Latency is service time and waiting; a knob can answer only for the waiting.
	served := stats.Stats{Latency: e.figures.Service, Requests: stats.Requests{OK: e.figures.Requests.OK}}
	if e.objective.Judge(served, 0).Outcome == Fail {
		return cmp.Or(e.starved(), e.target())
	}
	return cmp.Or(e.knob(), e.starved(), e.target())
}

// refused reports whether the target's own error replies are enough to fail the step.
func (e evidence) refused() bool {
	replies := stats.Stats{Requests: stats.Requests{OK: e.figures.Requests.OK, Failed: e.figures.Requests.Failed}}
	return e.objective.Judge(replies, 0).Outcome == Fail
}

// admitted returns the rate of successes if the target behaves as a limiter does:
// it refuses some requests and answers the rest in good time.
func (e evidence) admitted() float64 {
	if _, limit, ok := e.objective.Latency(); !e.refused() || e.growth > 0 || ok && e.slowerThan(limit) > e.samples/100 {
		return 0
	}
	if e.course.drained < shortestHold {
		return e.rate()
	}
	return float64(e.course.admitted) / e.course.drained.Seconds()
}

// lateForObjective blames this machine if the step would have passed without its
// lateness. That counts twice: what delays a send delays reading the reply as well.
func (e evidence) lateForObjective() Limit {
	for _, t := range e.objective {
		if t.Metric != percentile && t.Metric != mean {
			continue
		}
		latency, _, _ := t.measure(e.figures, 0)
		lateness := e.lateness(cmp.Or(t.Percent, 90))
		if latency >= t.Limit && lateness.Seconds() > t.Limit/4 && latency-2*lateness.Seconds() < t.Limit {
			return lateLimit(lateness)
		}
	}
	return e.late()
}
