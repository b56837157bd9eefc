// Package search judges a run: it holds figures against an objective, names what limits
// the load, and looks for the highest load at which the objective is met.
package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// An Objective is what a service must achieve. The empty one asks for nothing.
type Objective []term

// An Outcome says whether an objective holds.
type Outcome string

// The outcomes. Undecided is for want of an objective, or of anything to judge.
const (
	Undecided Outcome = ""
	Pass      Outcome = "pass"
	Fail      Outcome = "fail"
)

// A Verdict is an objective held against some figures.
type Verdict struct {
	Outcome Outcome
	Checks  []Check // one for each term
}

// A Check is the verdict on one term.
type Check struct {
	Term    string  `json:"term"`   // such as "p99<20ms"
	Actual  string  `json:"actual"` // such as "p99 14 ms"
	Outcome Outcome `json:"outcome"`
}

// Latency returns the objective's first bound on a percentile, if it has one.
func (o Objective) Latency() (percent float64, limit time.Duration, ok bool) {
	for _, t := range o {
		if t.Metric == percentile && t.Operation == "" {
			return t.Percent, seconds(t.Limit), true
		}
	}
	return 0, 0, false
}

// Figures are what an objective is held against.
type Figures struct {
	stats.Stats
	Throughput  float64
	Operations  []engine.Row
	Connections int      // that were open at once
	Timers      []string // the names of those in Stats
	// OfJourneys says that Stats counts journeys, while its latencies are of requests.
	OfJourneys bool
	Journeys   []engine.Row
}

// WholeRun returns the figures of a target's run so far.
func WholeRun(t engine.TargetSnapshot) Figures {
	return Figures{
		Stats: t.Paced(), Throughput: t.PacedThroughput(), Operations: t.Operations, Connections: t.PeakConnections,
		Timers: t.Timers, OfJourneys: t.Journeys != nil, Journeys: t.JourneyRows(),
	}
}

// Since returns what the figures have gained over an earlier reading, but for their throughput.
func (f Figures) Since(earlier Figures) Figures {
	since := func(now, then []engine.Row) []engine.Row {
		now = slices.Clone(now)
		for i, row := range then[:min(len(then), len(now))] {
			now[i].Stats = now[i].Stats.Since(row.Stats)
		}
		return now
	}
	f.Stats, f.Operations, f.Journeys = f.Stats.Since(earlier.Stats), since(f.Operations, earlier.Operations), since(f.Journeys, earlier.Journeys)
	return f
}

// of narrows the figures to a journey, an operation or a timer, unless the name is empty or
// that of the only operation.
func (f Figures) of(name string) Figures {
	if name == "" {
		return f
	}
	part := func(figures stats.Stats, ofJourneys bool) Figures {
		return Figures{Stats: figures, Throughput: f.Throughput * float64(figures.Requests.OK) / float64(max(f.Requests.OK, 1)), OfJourneys: ofJourneys}
	}
	named := func(row engine.Row) bool { return strings.EqualFold(row.Name, name) }
	if i := slices.IndexFunc(f.Journeys, named); i >= 0 {
		return part(f.Journeys[i].Stats, true)
	}
	if i := slices.IndexFunc(f.Operations, named); i >= 0 {
		return part(f.Operations[i].Stats, false)
	}
	if i := f.timerIndex(name); i >= 0 {
		// A request that was never answered, or brought nothing to time, is later than any limit.
		// Silence is sampled by time, so requests have no rank in it.
		var timed stats.Stats
		if f.Timers[i] != stats.Silence {
			timed.Requests = f.Requests
			timed.Requests.OK, timed.Requests.TimedOut = f.Requests.OK-f.Eventless, f.Requests.TimedOut+f.Eventless
		}
		if i < len(f.Stats.Timers) {
			timed.Latency = f.Stats.Timers[i]
		}
		return Figures{Stats: timed, OfJourneys: f.OfJourneys}
	}
	if len(f.Operations) == 0 && !f.OfJourneys {
		return f
	}
	var sum stats.Stats // of the requests that have this name in several journeys
	for _, row := range f.Operations {
		if slices.ContainsFunc(f.Journeys, func(j engine.Row) bool { return strings.EqualFold(row.Name, j.Name+"/"+name) }) {
			sum.Add(row.Stats)
		}
	}
	return part(sum, false)
}

func (f Figures) timerIndex(name string) int {
	return slices.IndexFunc(f.Timers, func(timer string) bool { return strings.EqualFold(timer, name) })
}

// Judge holds the objective against some figures. The terms that it implies are
// among the checks only when they fail.
func (o Objective) Judge(f Figures) Verdict {
	return o.judge(f, func(term) Figures { return f })
}

func (o Objective) judge(run Figures, figures func(term) Figures) Verdict {
	var verdict Verdict
	for i, t := range o.withImplied(run) {
		if check := t.check(figures(t)); i < len(o) || check.Outcome == Fail {
			verdict.add(check)
		}
	}
	return verdict
}

// withImplied adds the terms that every objective implies: that no operation mostly fails, and that
// most sessions stay connected and most deliveries arrive. A bound on gaps also bounds the silence of
// long streams. An objective can allow each in a term of its own.
func (o Objective) withImplied(run Figures) Objective {
	const most = 0.5
	if len(o) == 0 {
		return o
	}
	all := o.unlessBounded(term{Metric: droppedShare, Limit: most, Inclusive: true}).
		unlessBounded(term{Metric: lostShare, Limit: most, Inclusive: true})
	for _, t := range o {
		if strings.EqualFold(t.Operation, stats.Gap) && !o.Names(stats.Silence) && run.hasLongStreams() {
			t.Operation, t.Limit = stats.Silence, max(t.Limit, shortestStall.Seconds())
			all = append(slices.Clip(all), t)
		}
	}
	operations := slices.Concat(run.Operations, run.Journeys)
	lenient := slices.ContainsFunc(o, func(t term) bool { return t.Metric == errorShare && t.Operation == "" && t.Limit >= most })
	for _, row := range operations {
		if len(operations) > 1 && !lenient && row.Stats.Requests.Errors() > 0 {
			all = all.unlessBounded(term{Operation: row.Name, Metric: errorShare, Limit: most, Inclusive: true})
		}
	}
	return all
}

// Names reports whether a term is about this operation or timer.
func (o Objective) Names(name string) bool {
	return slices.ContainsFunc(o, func(t term) bool { return strings.EqualFold(t.Operation, name) })
}

// unlessBounded adds a term, unless the objective has one for the same figure.
func (o Objective) unlessBounded(more term) Objective {
	if slices.ContainsFunc(o, func(t term) bool { return t.Metric == more.Metric && strings.EqualFold(t.Operation, more.Operation) }) {
		return o
	}
	return append(slices.Clip(o), more)
}

// Reaches reports whether a throughput meets the objective's least rate, if it has one.
func (o Objective) Reaches(rate float64) bool {
	return !slices.ContainsFunc(o, func(t term) bool { return t.Metric == throughput && t.Operation == "" && !t.admits(rate) })
}

// CheckNames refuses a term whose name is that of nothing in a run, or of two things.
func (o Objective) CheckNames(targets ...protocol.Description) error {
	var names, timers, ambiguous []string
	for _, about := range targets {
		names, timers = append(names, about.Operations...), append(timers, about.Timers...)
		for _, j := range about.Journeys {
			names = append(names, j.Name)
			if op := indexFold(about.Operations, j.Name); op >= 0 && (op != j.First || j.End > j.First+1) {
				ambiguous = append(ambiguous, j.Name)
			}
			for _, operation := range about.Operations[j.First:j.End] {
				if own, shared := strings.CutPrefix(operation, j.Name+"/"); shared && indexFold(names, own) < 0 {
					names = append(names, own)
				}
			}
		}
	}
	for _, t := range o {
		switch name := t.Operation; {
		case indexFold(ambiguous, name) >= 0:
			return fmt.Errorf("%q names both a journey and a request: rename one", t)
		case t.Metric == droppedShare && !slices.ContainsFunc(targets, func(about protocol.Description) bool { return about.Sessions }):
			return fmt.Errorf("%q is for connections that are sessions: here a dropped one shows in errors", t)
		case name == "", indexFold(names, name) >= 0:
		case indexFold(timers, name) < 0:
			return fmt.Errorf("%q names no operation of this run: it has %s", t, redact.Cut(strings.Join(slices.Concat(names, timers), ", "), 200))
		case !t.Metric.isLatency():
			return fmt.Errorf("%q names a timer, which has only percentiles, mean and max", t)
		}
	}
	return nil
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (v *Verdict) add(check Check) {
	v.Checks = append(v.Checks, check)
	if v.Outcome != Fail {
		v.Outcome = cmp.Or(check.Outcome, v.Outcome)
	}
}

// Failures lists the figures that missed, such as "p99 31 ms, errors 4%".
func (v Verdict) Failures() string {
	var missed []string
	for _, check := range v.Checks {
		if check.Outcome == Fail {
			missed = append(missed, check.Actual)
		}
	}
	return strings.Join(missed, ", ")
}

// String returns the objective as it is typed.
func (o Objective) String() string {
	terms := make([]string, len(o))
	for i, t := range o {
		terms[i] = t.String()
	}
	return strings.Join(terms, ",")
}

// withErrorLimit adds the limit on errors that an objective has unless it says otherwise.
func (o Objective) withErrorLimit() Objective {
	return o.unlessBounded(term{Metric: errorShare, Limit: 0.01})
}

// withoutFloor leaves out a least rate, which says nothing about a single step.
func (o Objective) withoutFloor() Objective {
	return slices.DeleteFunc(slices.Clone(o), func(t term) bool { return t.Metric == throughput })
}

func seconds(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
