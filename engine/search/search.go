package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	precision = 0.03 // how close a search brings the two ends of its bracket
	maxTrials = 64   // twice what the longest steady search takes
	// maxSpoiled is how many long holds may fail by the fault of this machine.
	maxSpoiled = 3
	firstRate  = 40
	lowRate    = 10 // at which the unloaded latency is measured
)

// A Config describes a search, which looks for the highest load at which every target meets an objective.
type Config struct {
	By        engine.Knob // engine.Rate, engine.Users or engine.Connections
	Objective Objective   // if empty, one is derived from the latency at low load
	From      float64     // the first value tried; 0 picks one
	MaxRate   float64     // a wanted rate that is never passed; 0 is no ceiling
}

// An Answer is how a search came out. It is empty while the search goes on.
type Answer string

// The verdicts of a search.
const (
	Found   Answer = "found"
	AtLeast Answer = "at_least" // the ceiling, a knob, this machine or the end of the run came first
	None    Answer = "none"     // no load passed
)

// A Result is what a search knows so far, and in the end its answer.
type Result struct {
	By        engine.Knob
	Objective Objective
	Derived   bool // the objective came from the latency at low load

	Verdict Answer
	// Capacity is the highest value of the knob that passed, and FailedAt the lowest
	// at which a target failed. Each is 0 while there is none.
	Capacity, FailedAt float64
	Rate               float64 // achieved at Capacity
	Limit              Limit   // what ended the climb
	Stopped            bool    // cancelled, or the run ended first
	// Text says what the search is doing, and in the end gives its answer.
	Text string

	Trials  []Trial // oldest first
	Elapsed time.Duration
}

// A Trial is one load that a search has judged.
type Trial struct {
	Step    int     // the ID of its step
	Value   float64 // of the knob
	Rate    float64 // achieved
	Outcome Outcome
	Text    string // such as "p99 14 ms", or why it failed
}

// Missed reports whether no load that was judged met the objective, its least rate included.
func (f Result) Missed() bool {
	return len(f.Trials) > 0 && (f.Verdict == None || slices.ContainsFunc(f.Objective, func(t term) bool {
		return t.Metric == throughput && !t.admits(f.succeeded())
	}))
}

// succeeded returns the successes per second at the capacity. A rate that was reached
// counts in full, since a measurement of it is always off by a few requests.
func (f Result) succeeded() float64 {
	if f.By == engine.Rate && f.Rate >= reachedShare*f.Capacity {
		return f.Capacity
	}
	return f.Rate
}

// Validate refuses a search that cannot work on a load, saying how to fix it.
func (s Config) Validate(load engine.Load) error {
	switch {
	case s.By != engine.Rate && s.By != engine.Users && s.By != engine.Connections:
		return errors.New("a search goes by rate, users or connections")
	case s.By == engine.Rate && load.Get(engine.Users) == 0:
		return errors.New("with no users there is no rate to search: set users, or search by connections")
	case s.By != engine.Rate && s.MaxRate > 0 && load.With(s.By, 1).WantedRate() > s.MaxRate:
		return fmt.Errorf("even the lowest number of %s passes --max-rate: raise it", s.By)
	}
	return s.First(load).Validate()
}

// First returns the low load at which the search begins.
func (s Config) First(load engine.Load) engine.Load {
	value := 1.0
	switch {
	case s.By == engine.Rate:
		value = min(lowRate, cmp.Or(s.From, lowRate), cmp.Or(s.MaxRate, lowRate))
	case s.By == engine.Connections && load.Users != engine.Follow:
		value = max(load.Get(engine.Users), 1) // fewer would only make the users queue
	}
	return load.With(s.By, value)
}

// Run searches until it has an answer, ctx ends or the run does. It tells progress
// what it is doing, and leaves the run at the best load found, or just under a rate that is the knee.
func (s Config) Run(ctx context.Context, c engine.Controller, progress func(Result)) Result {
	r := &searcher{Config: s, controller: c, progress: progress, began: time.Now()}
	r.finding = Result{By: s.By, Objective: s.Objective}
	err := r.search(ctx)
	r.conclude(err)
	if value := r.finding.Capacity; value > 0 {
		if s.By == engine.Rate && r.finding.Verdict == Found {
			value = r.round(value * (1 - precision)) // a hair too high, and the queue would grow for ever
		}
		// After the end of the run this fails, and nothing is lost.
		_ = c.SetLoad(r.base.With(s.By, value))
	} else if len(r.results) > 0 {
		_ = c.SetLoad(r.base.With(s.By, r.floor()))
	}
	return r.finding
}

// A searcher is a search under way.
type searcher struct {
	Config
	controller engine.Controller
	progress   func(Result)
	began      time.Time

	base      engine.Load
	latest    engine.Snapshot
	unloaded  []stats.Histogram // each target's latency at low load
	results   []*result
	unsettled *result // a failure that the target has yet to recover from
	ceiling   float64
	// cooldown is how long the target has been seen to stay weak after it looked well.
	cooldown time.Duration
	finding  Result
}

var (
	errUnsteady   = errors.New("the results contradict each other")
	errMachine    = errors.New("this machine spoils the long holds")
	errNoRecovery = errors.New("the target did not recover")
)

func (r *searcher) search(ctx context.Context) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	for {
		r.review()
		value, length := r.next()
		if value == 0 {
			return nil
		}
		if len(r.results) >= maxTrials {
			return errUnsteady
		}
		if r.spoiled() {
			return errMachine
		}
		// A target that does not recover may never have been well.
		if err := r.try(ctx, value, length); err != nil && (!errors.Is(err, errNoRecovery) || !r.review()) {
			return err
		}
	}
}

// spoiled reports whether this machine has just failed one long hold too many. Its
// pauses come at any load, so stepping down further would only take time.
func (r *searcher) spoiled() bool {
	count, last := 0, false
	for _, t := range r.results {
		if last = t.length == confirming && !t.passed && t.blame(r.latest).Kind == MachineLimit; last {
			count++
		}
	}
	return last && count >= maxSpoiled
}
