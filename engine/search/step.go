package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A StepVerdict says how a step went.
type StepVerdict struct {
	Outcome Outcome
	// Text is why it failed, or else its figure for the objective, such as "p99 14 ms".
	Text string
}

// JudgeStep says whether a step met the objective, kept up with what fell due and had its
// connections. It goes by the step's record alone. While requests are open, the step fails
// if it would even should they all succeed now, and passes if it would even should none.
// now is the run's measured time.
func (o Objective) JudgeStep(step engine.Step, now time.Duration) StepVerdict {
	if _, _, ok := step.Point(); !ok || len(o) == 0 || step.Disturbed {
		return StepVerdict{}
	}
	o = o.withoutFloor()
	if step.RowsDropped && slices.ContainsFunc(o, func(t term) bool { return t.Operation != "" && figuresOf(step).timerIndex(t.Operation) < 0 }) {
		return StepVerdict{}
	}
	age := max(now-step.Start-step.Duration, 0)
	if step.OfJourneys {
		age = 0 // their users may be thinking
	}
	var reasons []string
	if best := o.judgeRecord(step, func(s stats.Stats) stats.Stats { return succeeding(s, age) }); best.Outcome == Fail {
		reasons = append(reasons, cmp.Or(o.judgeRecord(step, asRecorded).Failures(), best.Failures()+" or more"))
		if o.judgeRecord(step, refusals).Outcome == Fail {
			reasons[0] += inBrackets(step.Cause)
		}
	}
	// Beside error replies the figure would not be the step's throughput.
	if shortfall(step) > 0 && (len(reasons) == 0 || step.Settled.Requests.Failed == 0) {
		reasons = append(reasons, "only "+units.Rate(answered(step))+" answered")
	}
	if step.Unopened*100 > step.Connections && !step.Moving {
		reasons = append(reasons, "only "+units.Count(step.Connections)+" connections open"+inBrackets(step.Cause))
	}
	if step.LoggedOut*100 > step.Users && step.Load.Rate == 0 {
		reasons = append(reasons, units.Count(step.LoggedOut)+" users cannot log in")
	}
	switch worst := o.judgeRecord(step, timingOut); {
	case len(reasons) > 0:
		return StepVerdict{Fail, strings.Join(reasons, ", ")}
	case worst.Outcome == Fail, worst.Outcome == Undecided && step.Connections == 0:
		return StepVerdict{}
	case step.Load.Purpose != engine.Trial && slices.ContainsFunc(o, func(t term) bool { return t.Operation != "" && t.check(figuresOf(step)).Outcome == Undecided }):
		return StepVerdict{} // a search goes on from such a probe, and asks for samples only in its hold
	}
	headline := term{Metric: percentile, Percent: 99}
	if at := slices.IndexFunc(o, func(t term) bool { return t.Metric.isLatency() }); at >= 0 {
		headline = o[at]
	}
	if figuresOf(step).of(headline.Operation).Latency.Count() == 0 {
		return StepVerdict{Outcome: Pass}
	}
	return StepVerdict{Pass, headline.check(figuresOf(step)).Actual}
}

// ReachedIn reports whether a step meets the objective's least rates, named ones included.
func (o Objective) ReachedIn(step engine.Step) bool {
	figures := figuresOf(step)
	_, figures.Throughput, _ = step.Point()
	return !slices.ContainsFunc(o, func(t term) bool { return t.Metric == throughput && t.check(figures).Outcome == Fail })
}

func figuresOf(step engine.Step) Figures {
	return Figures{
		Stats: step.Settled, Operations: step.Operations, Connections: step.Connections,
		Timers: step.Timers, OfJourneys: step.OfJourneys, Journeys: step.Journeys,
	}
}

// judgeRecord takes shares from the whole step and latencies from its settled part, as the
// tables do. assume says how the open requests end.
func (o Objective) judgeRecord(step engine.Step, assume func(stats.Stats) stats.Stats) Verdict {
	settled := figuresOf(step)
	settled.Stats, settled.Operations, settled.Journeys = assume(settled.Stats), slices.Clone(step.Operations), slices.Clone(step.Journeys)
	for _, rows := range [][]engine.Row{settled.Operations, settled.Journeys} {
		for i, row := range rows {
			rows[i].Stats = assume(row.Stats)
		}
	}
	whole := settled
	whole.Stats = withHeldStreams(assume(stats.Stats{Requests: step.Stats.Requests, Deliveries: step.Stats.Deliveries, Dropped: step.Stats.Dropped}), step)
	return o.judge(settled, func(t term) Figures {
		if t.Metric.isShare() {
			return whole
		}
		return settled
	})
}

func asRecorded(s stats.Stats) stats.Stats { return s }

// refusals keeps only the error replies and the dropped connections.
func refusals(s stats.Stats) stats.Stats {
	return stats.Stats{Requests: stats.Requests{OK: s.Requests.OK, Failed: s.Requests.Failed}, Dropped: s.Dropped}
}

// unknown counts the requests whose outcome is not known, and never will be if cancelled.
func unknown(r stats.Requests) int64 { return max(r.Open(), 0) + r.Cancelled }

func succeeding(s stats.Stats, latency time.Duration) stats.Stats {
	s.Latency = s.Latency.With(max(s.Requests.Open(), s.Deliveries.Open()), latency).With(s.Requests.Cancelled, 0)
	s.Timers = slices.Clone(s.Timers)
	for i, timer := range s.Timers {
		s.Timers[i] = timer.With(unknown(s.Requests), 0)
	}
	s.Requests.OK += unknown(s.Requests)
	s.Deliveries.Received += s.Deliveries.Open()
	return s
}

func timingOut(s stats.Stats) stats.Stats {
	s.Requests.TimedOut += unknown(s.Requests)
	s.Deliveries.Lost += s.Deliveries.Open()
	return s
}

// answered is a step's throughput with its error replies added.
func answered(step engine.Step) float64 {
	_, throughput, _ := step.Point()
	return throughput + float64(step.Settled.Requests.Failed)/step.Span().Seconds()
}

// shortfall returns the share of a schedule that a step left to a growing backlog, or 0
// if that is under 1% or too few requests to tell.
func shortfall(step engine.Step) float64 {
	if step.Load.WantedRate() == 0 || step.Merged {
		return 0
	}
	span, due := step.Span(), float64(step.Settled.Requests.Due)
	backlog := func(s stats.Stats) float64 { return float64(s.Requests.Due) * (1 - 1/(1+s.LatencySlope(span))) }
	var inOperations float64
	rows := step.Operations
	if step.OfJourneys {
		rows = step.Journeys
	}
	for _, row := range rows {
		inOperations += backlog(row.Stats)
	}
	missing := min(due-answered(step)*span.Seconds(), max(backlog(step.Settled), inOperations))
	slack := 1 + math.Sqrt(due)/2
	if step.Load.Poisson {
		slack *= 4
	}
	if missing < max(0.01*due, slack) {
		return 0
	}
	return missing / due
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
