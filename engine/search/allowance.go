package search

import (
	"math"
	"slices"
	"time"
)

// A target can take more than its steady rate for a while: a limiter has an allowance for
// bursts, and a queue has room. An overload uses that up, so what the target then serves is
// its steady rate. From there on it can save only what it is not asked for, and a load above
// that rate is borrowed until the target has served more than it could have saved.

// steadyRate returns the successes a second of the overloaded target, or 0 if none is known.
// It is the better of the last two overloads, since a stall may have caused one. An overload
// is left out if the target has kept up more since.
func steadyRate(trials []*trial) (rate float64) {
	overloads := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
		return !t.overloaded() || slices.ContainsFunc(trials, func(other *trial) bool {
			return other.keptUp > t.served*(1+leastNoise) && other.Step > t.Step
		})
	})
	for _, t := range overloads[max(len(overloads)-2, 0):] {
		rate = max(rate, t.served)
	}
	return rate
}

// steadyLoad returns the load that asks for the steady rate, where that is the likely knee. It
// is not if the target collapsed, or has since held more.
func (s *searcher) steadyLoad() float64 {
	if fail := s.fail; fail != nil && fail.overloaded() && !fail.collapsed {
		if load := max(s.round(fail.Value*max(fail.served, s.steady)/fail.offered), s.floor()); s.held == nil || s.held.Value <= load {
			return load
		}
	}
	return math.Inf(1)
}

// unborrowed returns as much of a trial's load as the target has shown that it can keep up.
func (s *searcher) unborrowed(t *trial) float64 {
	if s.steady == 0 || t.Throughput <= s.steady {
		return t.Value
	}
	return t.Value * s.steady / t.Throughput
}

// sinceOverload returns the successes since the last overload, and the seconds that they must
// cover: since then, and the longest that the objective lets a queue be.
func (s *searcher) sinceOverload() (successes, span float64) {
	if s.overload == nil {
		return 0, 1
	}
	w := between(s.overload.last, s.latest, s.overload.Target)
	return float64(w.paced.Replies), (w.span + s.patience()).Seconds()
}

// outlasting reports whether a trial is using up the target's savings, and can do so in time.
func (s *searcher) outlasting(t *trial) bool {
	steady := s.steady * (1 + leastNoise)
	successes, span := s.sinceOverload()
	saved := steady*span - successes
	return saved > 0 && saved < (t.Throughput-steady)*(longestHold-t.length).Seconds() && t.length < longestHold
}

// leastHold is two minutes for a target that has stopped serving for a while, as one does
// whose quota is used up. A whole minute of the quota then lies within a hold.
func (s *searcher) leastHold() time.Duration {
	if s.longestOutage > 2*time.Second {
		return max(2*time.Minute, 3*s.longestOutage)
	}
	return shortestHold
}
