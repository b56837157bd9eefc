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
	// anyNoise lets a probe pass whatever its noise.
	anyNoise = 1
	// usualMargin is how far above the answer the knee may lie without a word about it.
	usualMargin = 0.10
)

// A nextTrial is the load to try next. Its value is 0 when the search is over.
type nextTrial struct {
	value float64
	// maxNoise is the noise at which the trial may end as a pass, so probes lengthen as the
	// bracket narrows. 0 makes it a hold.
	maxNoise float64
}

// next doubles the load until one fails, narrows the gap, makes sure of the failure, and holds a safe load.
func (s *searcher) next() nextTrial {
	fail, pass := s.fail, s.pass
	switch {
	case fail == nil && pass == nil:
		return nextTrial{s.start(), anyNoise}
	case fail == nil && s.above(pass) > pass.Value:
		return nextTrial{s.above(pass), anyNoise}
	case fail == nil && !pass.hold:
		return nextTrial{value: pass.Value}
	case fail == nil:
		return nextTrial{value: s.underCeiling()}
	case fail.Value <= s.floor(), s.constant != nil, s.held != nil && s.held.unsampled != "":
		return nextTrial{}
	case s.mayBeStall():
		return nextTrial{fail.Value, anyNoise}
	case pass == nil && s.By == engine.Rate && lowRate < fail.Value && fail.Value < 8*lowRate:
		return nextTrial{s.round(min(lowRate, s.steadyLoad)), anyNoise} // low enough to show errors that load does not cause, and soon
	case pass == nil:
		return nextTrial{max(s.round(min(fail.Value/4, s.steadyLoad)), s.floor()), anyNoise}
	}
	gap := precision
	if pass.hold {
		gap = max(gap, pass.noise)
	}
	if middle := s.round(min(math.Sqrt(pass.Value*fail.Value), s.steadyLoad*(1-leastNoise))); middle > pass.Value*math.Sqrt(1+gap) && middle < fail.Value {
		return nextTrial{middle, max(middle/pass.Value-1, precision)}
	}
	if !s.longEnough(pass) || !pass.hold && min(pass.noise, pass.maxNoise) > precision {
		return nextTrial{pass.Value, precision}
	}
	aim := s.safe
	if o := s.overload; o != nil && o.collapsed && !slices.ContainsFunc(s.trials, func(t *trial) bool { return t.hold && t.Step > o.Step }) {
		aim = s.lessNoise(pass.Value, pass.noise) // a hold shows whether the pass came from an allowance
	}
	if near := s.justAbove(aim); near > 0 {
		return nextTrial{value: near}
	}
	if s.answer == nil || s.answer.Value < aim*(1-pass.noise/2) && s.answer.Value*(1+usualMargin) < s.bound() {
		return nextTrial{value: aim}
	}
	return nextTrial{}
}

// underCeiling returns a load to hold after the ceiling has held, or 0. That hold may have drawn on an
// allowance if the target once served less, and the answer then lies at what it served.
func (s *searcher) underCeiling() float64 {
	value := s.round(s.safe*(1-leastNoise/2) - s.unit()/2)
	if s.pass.unsampled != "" || s.answer != nil && s.answer.Value >= value || value < s.floor() {
		return 0
	}
	return value
}

// mayBeStall reports whether the only failure is the last trial, a quick probe that the target
// kept up with. It is tried again, since a stall would otherwise cost a whole search below it.
func (s *searcher) mayBeStall() bool {
	return len(s.failures) == 1 && s.fail == s.trials[len(s.trials)-1] && !s.fail.overloaded() && s.fail.maxNoise == anyNoise
}

// justAbove returns the load to hold so that two failures lie close above an answer, or 0.
func (s *searcher) justAbove(answer float64) float64 {
	likelyToFail := min(s.pastNoise(), s.round(s.steadyLoad*(1+precision)+s.unit()/2))
	near := min(max(s.round(answer*(0.99+usualMargin)-s.unit()/2), likelyToFail), s.ceiling)
	// The probes' failures may share a cause that is gone, such as a cold start.
	checked := slices.ContainsFunc(s.failures, func(t *trial) bool { return t.Value <= near && t.maxNoise == 0 })
	if checked && len(s.failures) > 1 && s.failures[1].Value <= near || s.blame(s.fail).Kind == KnobLimit {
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
