package search

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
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
	Term    string // such as "p99<20ms"
	Actual  string // such as "p99 14 ms"
	Outcome Outcome
}

// Latency returns the objective's first bound on a percentile, if it has one.
func (o Objective) Latency() (percent float64, limit time.Duration, ok bool) {
	for _, t := range o {
		if t.Metric == percentile {
			return t.Percent, seconds(t.Limit), true
		}
	}
	return 0, 0, false
}

// Judge holds the objective against some figures and the throughput that came with them.
func (o Objective) Judge(s stats.Stats, rate float64) Verdict {
	var verdict Verdict
	for _, t := range o {
		verdict.add(t.check(s, rate))
	}
	return verdict
}

// JudgeStep says whether a step met the objective and kept up with what fell due.
func (o Objective) JudgeStep(step engine.Step) Outcome {
	figures, rate, ok := step.Point()
	if !ok {
		return Undecided
	}
	outcome := o.withoutFloor().Judge(figures, rate).Outcome
	if outcome == Pass && step.Load.WantedRate() > 0 {
		due := float64(figures.Requests.Due)
		if !step.Moving && !step.Merged {
			due = step.Load.WantedRate() * (step.Duration - step.Settling).Seconds()
		}
		// The replies to a slow target's first requests arrive after the settling time.
		due *= 1 - max(figures.Service.Min()-step.Settling, 0).Seconds()/(step.Duration-step.Settling).Seconds()
		if fallsShort(figures.Replies+figures.Requests.Failed, due, step.Load.Poisson) {
			return Fail
		}
	}
	return outcome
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
	if slices.ContainsFunc(o, func(t term) bool { return t.Metric == errorShare }) {
		return o
	}
	return append(o, term{Metric: errorShare, Limit: 0.01})
}

// withoutFloor leaves out a least rate, which says nothing about a single step.
func (o Objective) withoutFloor() Objective {
	return slices.DeleteFunc(slices.Clone(o), func(t term) bool { return t.Metric == throughput })
}

func seconds(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
