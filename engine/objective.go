package engine

import "time"

// An Objective is what a service must achieve. The empty one asks for nothing.
type Objective []Term

// A Metric is what a term of an objective bounds.
type Metric string

// The metrics. Throughput has a floor, and the others a ceiling.
const (
	Percentile Metric = "percentile"
	Mean       Metric = "mean"
	ErrorShare Metric = "errors"
	LostShare  Metric = "lost"
	Throughput Metric = "rate"
)

// A Term is one condition of an objective.
type Term struct {
	Metric  Metric
	Percent float64 // which percentile; 100 is the maximum
	// Limit is in seconds, as a share from 0 to 1, or per second.
	Limit float64
	// Inclusive lets the limit itself pass.
	Inclusive bool
}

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
		if t.Metric == Percentile {
			return t.Percent, seconds(t.Limit), true
		}
	}
	return 0, 0, false
}

func seconds(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
