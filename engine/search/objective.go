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
	Connections int // that were open at once
}

// WholeRun returns the figures of a target's run so far.
func WholeRun(t engine.TargetSnapshot) Figures {
	return Figures{t.Total, t.Throughput(), t.Operations, t.PeakConnections}
}

// of narrows the figures to one operation, unless its name is empty or they have only one.
func (f Figures) of(operation string) Figures {
	if operation == "" || len(f.Operations) == 0 {
		return f
	}
	for _, row := range f.Operations {
		if strings.EqualFold(row.Name, operation) {
			share := float64(row.Stats.Requests.OK) / float64(max(f.Requests.OK, 1))
			return Figures{Stats: row.Stats, Throughput: f.Throughput * share}
		}
	}
	return Figures{}
}

// Judge holds the objective against some figures. The terms that it implies are
// among the checks only when they fail.
func (o Objective) Judge(f Figures) Verdict {
	return o.judge(f.Operations, func(term) Figures { return f })
}

func (o Objective) judge(operations []engine.Row, figures func(term) Figures) Verdict {
	var verdict Verdict
	for i, t := range o.withImplied(operations) {
		if check := t.check(figures(t)); i < len(o) || check.Outcome == Fail {
			verdict.add(check)
		}
	}
	return verdict
}

// withImplied adds what goes without saying: that no operation mostly fails, and that
// most sessions stay connected. An objective can allow either in a term of its own.
func (o Objective) withImplied(operations []engine.Row) Objective {
	const most = 0.5
	if len(o) == 0 {
		return o
	}
	all := o.unlessBounded(term{Metric: droppedShare, Limit: most, Inclusive: true})
	lenient := slices.ContainsFunc(o, func(t term) bool { return t.Metric == errorShare && t.Operation == "" && t.Limit >= most })
	for _, row := range operations {
		if len(operations) > 1 && !lenient && row.Stats.Requests.Errors() > 0 {
			all = all.unlessBounded(term{Operation: row.Name, Metric: errorShare, Limit: most, Inclusive: true})
		}
	}
	return all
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

// CheckNames refuses a term that names none of a run's operations.
func (o Objective) CheckNames(operations []string) error {
	for _, t := range o {
		if t.Operation != "" && !slices.ContainsFunc(operations, func(name string) bool { return strings.EqualFold(name, t.Operation) }) {
			return fmt.Errorf("%q names no operation of this run: it has %s", t, redact.Cut(strings.Join(operations, ", "), 200))
		}
	}
	return nil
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
