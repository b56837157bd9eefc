package search

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/knee/knee/engine"
)

const (
	// precision is how close the search brings a pass and a failure, where noise allows.
	precision = 0.045
	// stride is the first step away from a load that has misled the search.
	stride = 0.06
	// usualMargin is how far above the answer the knee may lie without a word about it.
	usualMargin = 0.10
)

// A plan is the next trial. Its value is 0 when there is none.
type plan struct {
	value float64
	// within is the noise at which the trial may end as a pass, so probes lengthen as the
	// bracket narrows. 0 makes it a hold.
	within float64
}

// next doubles the load until one fails, bisects, makes sure of the failure, and holds a safe load.
func (s *searcher) next() plan {
	const rough = 1
	fail, pass := s.fail, s.pass
	switch {
	case fail == nil && pass == nil:
		return plan{s.start(), rough}
	case fail == nil && s.above(pass) > pass.Value:
		return plan{s.above(pass), rough}
	case fail == nil && !pass.hold:
		return plan{value: pass.Value}
	case fail == nil, fail.Value <= s.floor(), s.constant != nil, s.held != nil && s.held.unsampled != "":
		return plan{}
	case len(s.failures) == 1 && fail == s.trials[len(s.trials)-1] && !fail.overloaded && fail.within == rough:
		return plan{fail.Value, 0.99 * rough} // one stall would otherwise cost a whole search below it
	case s.best == nil:
		return plan{s.below(fail, 0.75), rough}
	case pass == nil:
		return plan{s.below(fail, min(stride*math.Exp2(float64(s.misled-1)), 0.75)), precision}
	}
	if middle := s.round(math.Sqrt(pass.Value * fail.Value)); fail.Value > pass.Value*(1+s.resolution()) && pass.Value < middle && middle < fail.Value {
		return plan{middle, max(middle/pass.Value-1, precision)}
	}
	if !pass.hold && min(pass.noise, pass.within) > precision {
		return plan{pass.Value, precision}
	}
	aim := s.safe
	if s.held == nil {
		aim = max(aim, s.vouched(pass.Value, pass.noise)) // the hold will show whether the pass was borrowed
	}
	if near := s.justAbove(aim); near > 0 {
		return plan{value: near}
	}
	if s.answer == nil || s.answer.Value < aim*(1-pass.noise/2) && s.answer.Value*(1+usualMargin) < s.bound() {
		return plan{value: aim}
	}
	return plan{}
}

// resolution is the width of a bracket that is not worth halving.
func (s *searcher) resolution() float64 {
	if s.pass.hold {
		return max(s.pass.noise, precision)
	}
	return precision
}

// justAbove returns the load to hold so that two failures lie close above an answer, or 0.
func (s *searcher) justAbove(answer float64) float64 {
	near := min(max(s.round(answer*(0.99+usualMargin)-s.unit()/2), s.pastNoise()), s.ceiling)
	for slices.ContainsFunc(s.trials, func(t *trial) bool { return t.hold && t.Outcome == Pass && t.Value >= near && t.Step > s.fail.Step }) {
		// It passed on a borrowed allowance, which a higher load uses up sooner.
		if near = s.round(near*(1+stride) + s.unit()/2); near > s.ceiling {
			return 0
		}
	}
	// Failures from before the best pass may share a cause that is gone, such as a cold start.
	fresh := slices.ContainsFunc(s.failures, func(t *trial) bool { return t.Value <= near && t.Step > s.pass.Step })
	if fresh && len(s.failures) > 1 && s.failures[1].Value <= near || s.blame(s.fail).Kind == KnobLimit {
		return 0
	}
	return near
}

// above doubles a load that passed, as far as the ceiling allows.
func (s *searcher) above(pass *trial) float64 {
	value := min(s.round(2*pass.Value), s.ceiling)
	if s.MaxRate > 0 && s.base.With(s.By, value).WantedRate() == 0 && pass.offered > 0 {
		// Users whom the ceiling holds back would put no more load on the target.
		value = min(value, math.Floor(pass.Value*s.MaxRate/pass.offered))
	}
	return value
}

// below returns a load that is lower than a failure by a share, and that asks for less
// than the target then served. What a limiter served is its limit, so no more is taken off.
func (s *searcher) below(fail *trial, share float64) float64 {
	if fail.overloaded && !fail.collapsed {
		if fail.refused && s.best != nil {
			share = stride
		}
		share = max(share, 1-(1-leastNoise)*max(fail.served, s.steady)/fail.offered)
	}
	return max(min(s.round(fail.Value*(1-share)), fail.Value-s.unit()), s.floor())
}

func (s *searcher) start() float64 {
	value := s.From
	switch {
	case value > 0:
	case s.By == engine.Rate && s.base.Rate < lowRate:
		value = s.base.Rate
	case s.By == engine.Rate:
		value = firstRate
	case s.MaxRate > 0 && s.base.WantedRate() == 0:
		value = s.floor()
	default:
		value = max(firstCount, s.floor())
	}
	return min(value, s.ceiling)
}

// floor is the lowest value that is tried.
func (s *searcher) floor() float64 {
	if s.By == engine.Rate {
		return min(1, s.base.Rate)
	}
	return min(s.base.Get(s.By), cmp.Or(s.From, math.Inf(1)))
}

// unit is the least change of the knob.
func (s *searcher) unit() float64 {
	if s.By == engine.Rate {
		return 0
	}
	return 1
}

// round keeps three digits, so that the answer claims no more than was measured.
func (s *searcher) round(value float64) float64 {
	if s.By != engine.Rate && value < 1000 {
		return math.Round(value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}
