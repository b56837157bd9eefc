package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/knee/knee/internal/stats"
)

const (
	precision = 0.03 // how close a search brings the two ends of its bracket
	firstRate = 40
	lowRate   = 10 // at which the unloaded latency is measured
)

// A Search looks for the highest load at which every target meets an objective.
type Search struct {
	By        Knob      // Rate, Users or Connections
	Objective Objective // if empty, one is derived from the latency at low load
	From      float64   // the first value tried; 0 picks one
	MaxRate   float64   // a wanted rate that is never passed; 0 is no ceiling
}

// A SearchVerdict is how a search came out. It is empty while the search goes on.
type SearchVerdict string

// The verdicts of a search.
const (
	Found   SearchVerdict = "found"
	AtLeast SearchVerdict = "at_least" // the ceiling, a knob, this machine or the end of the run came first
	None    SearchVerdict = "none"     // no load passed
)

// A Finding is what a search knows so far, and in the end its answer.
type Finding struct {
	By        Knob
	Objective Objective
	Derived   bool // the objective came from the latency at low load

	Verdict SearchVerdict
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

// Missed reports whether no load met the objective, its least rate included.
func (f Finding) Missed() bool {
	achieved := f.Rate
	if f.By == Rate {
		achieved = f.Capacity
	}
	return f.Verdict == None || slices.ContainsFunc(f.Objective, func(t Term) bool {
		return t.Metric == Throughput && !t.admits(achieved)
	})
}

// Validate refuses a search that cannot work on a load, saying how to fix it.
func (s Search) Validate(load Load) error {
	switch {
	case s.By != Rate && s.By != Users && s.By != Connections:
		return errors.New("a search goes by rate, users or connections")
	case s.By == Rate && load.Get(Users) == 0:
		return errors.New("with no users there is no rate to search: set users, or search by connections")
	case s.By != Rate && s.MaxRate > 0 && load.With(s.By, 1).WantedRate() > s.MaxRate:
		return fmt.Errorf("even the lowest number of %s passes --max-rate: raise it", s.By)
	}
	return s.First(load).Validate()
}

// First returns the low load at which the search begins.
func (s Search) First(load Load) Load {
	value := 1.0
	switch {
	case s.By == Rate:
		value = min(lowRate, cmp.Or(s.From, lowRate), cmp.Or(s.MaxRate, lowRate))
	case s.By == Connections && load.Users != Follow:
		value = max(load.Get(Users), 1) // fewer would only make the users queue
	}
	return load.With(s.By, value)
}

// Run searches until it has an answer, ctx ends or the run does. It tells progress
// what it is doing, and leaves the run at the best load found.
func (s Search) Run(ctx context.Context, c Controller, progress func(Finding)) Finding {
	r := &searcher{Search: s, controller: c, progress: progress, began: time.Now()}
	r.finding = Finding{By: s.By, Objective: s.Objective}
	err := r.search(ctx)
	r.conclude(err)
	if r.finding.Capacity > 0 {
		// After the end of the run this fails, and nothing is lost.
		_ = c.SetLoad(r.base.With(s.By, r.finding.Capacity))
	} else if len(r.results) > 0 {
		_ = c.SetLoad(r.base.With(s.By, r.floor()))
	}
	return r.finding
}

// A searcher is a search under way.
type searcher struct {
	Search
	controller Controller
	progress   func(Finding)
	began      time.Time

	base      Load
	latest    Snapshot
	unloaded  []stats.Histogram // each target's latency at low load
	results   []*result
	unsettled *result // a failure that the target has yet to recover from
	ceiling   float64
	// cooldown is how long the target has been seen to stay weak after it looked well.
	cooldown time.Duration
	finding  Finding
}

var (
	errEnded      = errors.New("the run ended")
	errNoRecovery = errors.New("the target did not recover")
)

func (r *searcher) search(ctx context.Context) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	for {
		value, length := r.next()
		if value == 0 {
			return nil
		}
		if err := r.try(ctx, value, length); err != nil {
			return err
		}
	}
}

// bracket returns the lowest failure that stands and the highest pass below it.
// Either may be nil. What was last seen at a value is what counts.
func (r *searcher) bracket() (pass, fail *result) {
	for _, t := range r.results {
		if !t.overruled && !t.passed && (fail == nil || t.value < fail.value) {
			fail = t
		}
	}
	for _, t := range r.results {
		if !t.overruled && t.passed && (fail == nil || t.value < fail.value) && (pass == nil || t.value > pass.value) {
			pass = t
		}
	}
	return pass, fail
}

// next picks the load to try and for how long, or 0 when the answer is known.
func (r *searcher) next() (float64, length) {
	pass, fail := r.bracket()
	switch {
	case pass == nil && fail == nil:
		return r.start(), climbing
	case fail != nil && fail.marginal && !fail.repeated:
		return fail.value, max(fail.length, repeating)
	case fail != nil && fail.length == confirming:
		return r.stepDown(fail), confirming
	case pass == nil && fail.value > r.floor():
		return max(r.round(fail.value/2), r.floor()), climbing
	case pass == nil:
		return 0, 0
	case fail == nil && r.above(pass) > pass.value:
		return r.above(pass), climbing
	case fail != nil && r.middle(pass, fail) > 0:
		return r.middle(pass, fail), bisecting
	case fail != nil && !fail.repeated:
		// However bad it looked, one failure may have been a stall.
		return fail.value, repeating
	case pass.length != confirming:
		return pass.value, confirming
	}
	return 0, 0
}

// stepDown goes on after a load has failed the long hold. Short steps have misled
// the search, so from here on only long ones count, in strides that grow.
func (r *searcher) stepDown(fail *result) float64 {
	var held *result
	failures := 0
	for _, t := range r.results {
		switch {
		case t.length != confirming || t.overruled || t == fail:
		case !t.passed:
			failures++
		case held == nil || t.value > held.value:
			held = t
		}
	}
	switch {
	case held != nil:
		return r.middle(held, fail)
	case fail.value <= r.floor():
		return 0
	}
	value := fail.value / min(math.Pow(1+precision*0.9, math.Exp2(float64(max(failures-1, 0)))), 4)
	if r.By != Rate {
		value = math.Floor(value)
	}
	return max(r.round(value), r.floor())
}

// record adds a result, and overrules the earlier ones that it contradicts.
func (r *searcher) record(latest *result) {
	for _, t := range r.results {
		switch {
		case t.overruled:
		case t.value == latest.value:
			t.overruled, latest.repeated = true, !t.passed
		case t.passed && latest.passed:
			// A long hold says nothing for a higher load that passed only a short one.
			t.overruled = latest.length == confirming && t.value > latest.value
		case t.passed:
			t.overruled = t.value > latest.value
		case t.admitted > 0 && math.Abs(latest.admitted/t.admitted-1) < 0.05:
			r.overruleBursts(latest.admitted)
		}
	}
	r.results = append(r.results, latest)
	if !latest.passed {
		r.unsettled = latest
	}
}

// overruleBursts is for a limiter that has twice admitted the same rate: a short
// step above that passed on its allowance for bursts.
func (r *searcher) overruleBursts(admitted float64) {
	for _, t := range r.results {
		if t.passed && t.length != confirming && t.rate > 1.05*admitted {
			t.overruled = true
		}
	}
}

// middle returns the value halfway between, or 0 if they are close enough.
func (r *searcher) middle(pass, fail *result) float64 {
	value := r.round(math.Sqrt(pass.value * fail.value))
	if fail.value <= pass.value*(1+precision) || value <= pass.value || value >= fail.value {
		return 0
	}
	return value
}

// above doubles a load that passed, as far as the ceiling allows.
func (r *searcher) above(pass *result) float64 {
	value := min(2*pass.value, r.ceiling)
	if r.MaxRate > 0 && r.base.With(r.By, value).WantedRate() == 0 && pass.rate > 0 {
		// In a closed loop the rate is the target's doing, and at most proportional.
		value = min(value, math.Floor(pass.value*r.MaxRate/pass.rate))
	}
	return value
}

func (r *searcher) start() float64 {
	value := r.From
	switch {
	case value > 0:
	case r.By == Rate && r.base.Rate < lowRate:
		value = r.base.Rate
	case r.By == Rate:
		value = firstRate
	case r.MaxRate > 0 && r.base.WantedRate() == 0:
		value = r.floor()
	default:
		value = max(defaultUsers, r.floor())
	}
	return min(value, r.ceiling)
}

// floor is the lowest value that is tried.
func (r *searcher) floor() float64 {
	if r.By == Rate {
		return min(1, r.base.Rate)
	}
	return min(r.base.Get(r.By), cmp.Or(r.From, math.Inf(1)))
}

// highest returns the greatest value that makes a valid load within MaxRate.
func (r *searcher) highest() float64 {
	if r.By == Rate {
		return min(cmp.Or(r.MaxRate, math.Inf(1)), knobs[Rate].max)
	}
	return float64(sort.Search(int(knobs[r.By].max), func(n int) bool {
		load := r.base.With(r.By, float64(n+1))
		return load.Validate() != nil || r.MaxRate > 0 && load.WantedRate() > r.MaxRate
	}))
}

// round keeps three digits, so that the answer claims no more than was measured.
func (r *searcher) round(value float64) float64 {
	if r.By != Rate && value < 1000 {
		return math.Round(value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}
