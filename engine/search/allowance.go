package search

import (
	"math"
	"slices"
	"time"
)

// A target can take more than its steady rate for a while: a token bucket has tokens, and a
// queue has room. An overload uses up this allowance, so the target then serves its steady rate.
// The allowance refills only by what the target is not asked for. A pass above the steady rate
// therefore proves nothing until the target has served more than could have refilled.

// steadyRate returns the successes a second of the overloaded target, or 0 if none is known.
// It is the better of the last two overloads, since a stall may have caused one. An overload
// is left out if the target has sustained a higher rate since.
func steadyRate(trials []*trial) (rate float64) {
	overloads := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
		return !t.overloaded() || slices.ContainsFunc(trials, func(other *trial) bool {
			return other.sustained > t.served*(1+leastNoise) && other.Step > t.Step
		})
	})
	for _, t := range overloads[max(len(overloads)-2, 0):] {
		rate = max(rate, t.served)
	}
	return rate
}

// loadAtSteadyRate returns the load that asks for the steady rate, which is the likely knee. It
// returns +Inf if there was no overload, the target collapsed, or a higher load has been held.
func (s *searcher) loadAtSteadyRate() float64 {
	if fail := s.fail; fail != nil && fail.overloaded() && !fail.collapsed {
		if load := max(s.round(fail.Value*max(fail.served, s.steadyRate)/fail.offered), s.floor()); s.held == nil || s.held.Value <= load {
			return load
		}
	}
	return math.Inf(1)
}

// sustainable scales a trial's load down to the steady rate, if it was served faster than that.
func (s *searcher) sustainable(t *trial) float64 {
	if s.steadyRate == 0 || t.Throughput <= s.steadyRate {
		return t.Value
	}
	return t.Value * s.steadyRate / t.Throughput
}

// sinceOverload returns the successes since the last overload, and the seconds since then. Those
// include the latency limit, since a passing target may have that much work still queued.
func (s *searcher) sinceOverload() (successes, span float64) {
	if s.overload == nil {
		return 0, 1
	}
	w := between(s.overload.last, s.latest, s.overload.Target)
	return float64(w.paced.Replies), (w.span + s.latencyLimit()).Seconds()
}

// drainsAllowance reports whether a trial should go on because the target may still be serving
// it from its allowance, which would run out within the longest hold.
func (s *searcher) drainsAllowance(t *trial) bool {
	steady := s.steadyRate * (1 + leastNoise)
	successes, span := s.sinceOverload()
	saved := steady*span - successes
	return saved > 0 && saved < (t.Throughput-steady)*(longestHold-t.length).Seconds() && t.length < longestHold
}

// leastHold is two minutes for a target that has stopped serving for a while, as one does
// whose quota per minute is used up. A hold then covers one whole window of the quota.
func (s *searcher) leastHold() time.Duration {
	if s.longestOutage > 2*time.Second {
		return max(2*time.Minute, 3*s.longestOutage)
	}
	return shortestHold
}
