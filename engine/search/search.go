package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	maxTrials  = 64 // twice what the longest steady search takes
	firstRate  = 40
	firstCount = 10
	lowRate    = 10 // at which the unloaded latency is measured
)

// A Config describes a search for the highest load at which every target meets an objective.
type Config struct {
	By        engine.Knob // Rate, Users or Connections
	Objective Objective   // if empty, one is derived from the latency at low load
	From      float64     // the first value tried; 0 picks one
	// MaxRate and MaxUsers are never passed; 0 is no ceiling.
	MaxRate  float64
	MaxUsers int
}

// An Answer is how a search came out. It is empty while the search goes on.
type Answer string

// The answers of a search.
const (
	Found   Answer = "found"
	AtLeast Answer = "at_least" // a ceiling, a knob, this machine or the end of the run came first
	None    Answer = "none"     // no load was confirmed
)

// A Result is what a search knows so far, and in the end its answer.
type Result struct {
	By        engine.Knob
	Objective Objective
	Derived   bool // the objective came from the latency at low load

	Verdict Answer
	// Capacity is the value of the knob that a long hold confirmed, and FailedAt the
	// lowest at which a target failed. Each is 0 while there is none.
	Capacity, FailedAt float64
	Step               int     // the ID of that hold's step
	Throughput         float64 // in it, of the slowest target
	// Margin is the share by which the knee of a Found may lie above Capacity.
	Margin  float64
	Limit   Limit // what ended the climb
	Stopped bool  // cancelled, or the run ended first
	// Required says that the run was made for this search and nobody stopped it, so that it must have an answer.
	Required bool
	// Unrecovered says that it gave up waiting for the target after an overload.
	Unrecovered bool
	// Text says what the search is doing, and in the end gives its answer.
	Text string

	Trials  []Trial // oldest first
	Elapsed time.Duration
}

// A Trial is one load that a search has tried, and the verdict on its step.
type Trial struct {
	Step       int
	Value      float64 // of the knob
	Throughput float64 // of the slowest target
	StepVerdict
	Target int // the one that failed
}

// judge takes the verdict from the step's records in a snapshot, if they are still there.
func (t *Trial) judge(objective Objective, now engine.Snapshot) {
	next := Trial{Step: t.Step, Value: t.Value, Throughput: math.Inf(1), StepVerdict: StepVerdict{Outcome: Pass}}
	for i, target := range now.Targets {
		step, ok := stepOf(target, t.Step)
		if !ok {
			return
		}
		_, throughput, _ := step.Point()
		next.Throughput = min(next.Throughput, throughput)
		switch verdict := objective.JudgeStep(step, target.Measured); {
		case next.Outcome == Fail:
		case verdict.Outcome != Pass:
			next.StepVerdict, next.Target = verdict, i
		case next.Outcome == Pass && next.Text != "" && verdict.Text != "":
			next.Text += " and " + verdict.Text
		case next.Outcome == Pass:
			next.Text += verdict.Text
		}
	}
	*t = next
}

func stepOf(t engine.TargetSnapshot, id int) (engine.Step, bool) {
	at, found := slices.BinarySearchFunc(t.Steps, id, func(step engine.Step, id int) int { return cmp.Compare(step.ID, id) })
	if !found || t.Steps[at].Merged {
		return engine.Step{}, false
	}
	return t.Steps[at], true
}

// Reviewed returns the result with its trials judged as their steps now stand.
func (r Result) Reviewed(now engine.Snapshot) Result {
	r.Trials = slices.Clone(r.Trials)
	for i := range r.Trials {
		r.Trials[i].judge(r.Objective, now)
	}
	return r
}

// Unconfirmed reports whether a step is a pass at a load that the search found to fail.
func (r *Result) Unconfirmed(step int) bool {
	return r != nil && r.FailedAt > 0 && slices.ContainsFunc(r.Trials, func(t Trial) bool {
		return t.Step == step && t.Outcome == Pass && t.Value >= r.FailedAt
	})
}

// Missed reports whether the search found no load that meets the objective, its least
// rate included. One that was stopped has missed only if all that it tried failed.
func (r Result) Missed() bool {
	if r.Capacity == 0 {
		return r.Required || len(r.Trials) > 0 && (!r.Stopped || !slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.Outcome != Fail }))
	}
	return !r.Objective.Reaches(r.succeeded())
}

// succeeded returns the successes per second at the capacity. A rate that was reached
// counts in full, since a measurement of it is always off by a few requests.
func (r Result) succeeded() float64 {
	if r.By == engine.Rate && r.Throughput >= reachedShare*r.Capacity {
		return r.Capacity
	}
	return r.Throughput
}

// Validate refuses a search that cannot work on a load, saying how to fix it.
func (c Config) Validate(load engine.Load) error {
	switch {
	case c.By != engine.Rate && c.By != engine.Users && c.By != engine.Connections:
		return errors.New("a search goes by rate, users or connections")
	case c.By == engine.Rate && load.Get(engine.Users) == 0:
		return errors.New("with no users there is no rate to search: set users, or search by connections")
	case c.By != engine.Rate && c.MaxRate > 0 && load.With(c.By, 1).WantedRate() > c.MaxRate:
		return fmt.Errorf("even the lowest number of %s passes --max-rate: raise it", c.By)
	case c.By != engine.Rate && c.MaxUsers > 0 && c.First(load).Get(c.By) > float64(c.MaxUsers):
		return errors.New("a search by connections begins with one for each user, which passes --max-users: raise it, or set fewer users")
	case slices.ContainsFunc(c.Objective, func(t term) bool { return t.Metric == throughput && t.Operation != "" }):
		return errors.New("a search holds a least rate against its whole answer: leave out the operation's name")
	}
	return c.First(load).Validate(0)
}

// First returns the low load at which the search begins.
func (c Config) First(load engine.Load) engine.Load {
	value := 1.0
	switch {
	case c.By == engine.Rate:
		value = min(lowRate, cmp.Or(c.From, lowRate), cmp.Or(c.MaxRate, lowRate))
	case c.By == engine.Connections && load.Users != engine.Auto:
		value = max(load.Get(engine.Users), 1) // fewer would only make the users queue
	}
	load.Ramping, load.Purpose = false, engine.Transition
	return load.With(c.By, value)
}

// Run searches until it has an answer, ctx ends or the run does. It tells progress what
// it is doing, and leaves the run at the capacity or, without one, at a load that passed.
func (c Config) Run(ctx context.Context, controller engine.Controller, progress func(Result)) Result {
	s := &searcher{Config: c, ctx: ctx, controller: controller, progress: progress, began: time.Now()}
	s.result = Result{By: c.By, Objective: c.Objective}
	s.search()
	s.conclude()
	if s.ceiling > 0 {
		load := s.base
		if s.pass != nil {
			load = load.With(c.By, cmp.Or(s.result.Capacity, min(2*s.light(), s.pass.Value)))
		}
		load.Purpose = engine.Plain
		_ = controller.SetLoad(load) // after the end of the run this fails, and nothing is lost
	}
	return s.result
}

// A searcher is a search under way.
type searcher struct {
	Config
	ctx        context.Context
	controller engine.Controller
	progress   func(Result)
	began      time.Time
	result     Result
	// err is what cut the search short. Once it is set, nothing waits or changes the load.
	err error

	base     engine.Load // with the knob at its low value
	ceiling  float64
	latest   engine.Snapshot
	unloaded []stats.Histogram // each target's latency at low load
	trials   []*trial
	bracket

	recovered     bool          // since the last trial
	longestOutage time.Duration // after an overload
}

var (
	errUnsteady   = errors.New("the results contradict each other")
	errNoRecovery = errors.New("the target did not recover")
)

func (s *searcher) search() {
	for s.begin(); s.err == nil; s.review() {
		switch next := s.next(); {
		case s.mayHaveBacklog(next.value) && (next.value > 0 || s.answer != nil):
			if s.recover(); next.value == 0 && s.err != nil {
				s.err = nil // the answer is known, and the target's recovery cannot change it
				return
			}
		case next.value > 0 && len(s.trials) == maxTrials:
			s.err = errUnsteady
		case next.value > 0:
			s.try(next)
		case s.openTrials() && (s.answer != nil || s.constant != nil):
			s.poll(pollEvery)
		default:
			return
		}
	}
}

// mayHaveBacklog reports whether the last trial could burden one at the next value.
func (s *searcher) mayHaveBacklog(next float64) bool {
	if len(s.trials) == 0 || s.recovered {
		return false
	}
	last := s.trials[len(s.trials)-1]
	return last.Outcome == Fail || next > 0 && next < last.Value
}

// highest returns the greatest value that makes a valid load within the ceilings.
func (s *searcher) highest() float64 {
	if s.By == engine.Rate {
		return min(cmp.Or(s.MaxRate, math.Inf(1)), engine.Rate.Max())
	}
	return float64(sort.Search(cmp.Or(s.MaxUsers, int(s.By.Max())), func(n int) bool {
		load := s.base.With(s.By, float64(n+1))
		return load.Validate(s.MaxRate) != nil
	}))
}
