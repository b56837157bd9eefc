package search

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/knee/knee/engine"
)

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
	if r.By != engine.Rate {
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

// review fails the passes whose requests have timed out since, and reports whether
// there were any. A few that hang can hide among those in flight in a short step.
// It also strikes out the steps that turn out to have lacked an agent.
func (r *searcher) review() (changed bool) {
	objective := r.finding.Objective.withoutFloor()
	for i, target := range r.latest.Targets {
		for _, step := range target.Steps {
			t, figures := r.resultOf(step), step.Settled
			if t == nil {
				continue
			}
			t.overruled = t.overruled || step.Disturbed
			figures.Requests.Unsent = 0 // the next load withdrew those, whether late or not
			if !t.passed || figures.Unanswered() == 0 {
				continue
			}
			if verdict := objective.Judge(figures, 0); verdict.Outcome == Fail {
				t.passed, t.target, t.text, changed = false, i, verdict.Failures(), true
				t.blame = func(engine.Snapshot) Limit { return targetLimit(t.text) }
			}
		}
	}
	return changed
}

// resultOf returns nil for a step that was no trial, or no longer stands alone.
func (r *searcher) resultOf(step engine.Step) *result {
	at := slices.IndexFunc(r.results, func(t *result) bool { return t.step == step.ID })
	if at < 0 || step.Merged {
		return nil
	}
	return r.results[at]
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
	case r.By == engine.Rate && r.base.Rate < lowRate:
		value = r.base.Rate
	case r.By == engine.Rate:
		value = firstRate
	case r.MaxRate > 0 && r.base.WantedRate() == 0:
		value = r.floor()
	default:
		value = max(10, r.floor())
	}
	return min(value, r.ceiling)
}

// floor is the lowest value that is tried.
func (r *searcher) floor() float64 {
	if r.By == engine.Rate {
		return min(1, r.base.Rate)
	}
	return min(r.base.Get(r.By), cmp.Or(r.From, math.Inf(1)))
}

// highest returns the greatest value that makes a valid load within MaxRate.
func (r *searcher) highest() float64 {
	if r.By == engine.Rate {
		return min(cmp.Or(r.MaxRate, math.Inf(1)), engine.Rate.Max())
	}
	return float64(sort.Search(int(r.By.Max()), func(n int) bool {
		load := r.base.With(r.By, float64(n+1))
		return load.Validate() != nil || r.MaxRate > 0 && load.WantedRate() > r.MaxRate
	}))
}

// round keeps three digits, so that the answer claims no more than was measured.
func (r *searcher) round(value float64) float64 {
	if r.By != engine.Rate && value < 1000 {
		return math.Round(value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}
