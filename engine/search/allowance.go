package search

import (
	"cmp"
	"slices"
	"time"
)

// A target can take more than its steady rate for a while: a limiter has an allowance for
// bursts, and a queue has room. An overload uses that up, so what the target then serves is
// its steady rate. From there on it can save only what it is not asked for, and a load above
// that rate counts once the target has served more than it could have saved.

// steadyRate returns the successes a second of the overloaded target, or 0 if none is known.
// It is the better of the two lightest overloads, since a stall may have caused one.
func (s *searcher) steadyRate() (rate float64) {
	overloads := slices.DeleteFunc(slices.Clone(s.trials), func(t *trial) bool { return t.Outcome != Fail || !t.overloaded || t.overruled })
	slices.SortStableFunc(overloads, func(a, b *trial) int { return cmp.Compare(a.Value, b.Value) })
	for _, t := range overloads[:min(len(overloads), 2)] {
		rate = max(rate, t.served)
	}
	return rate
}

// sinceOverload returns the successes since the last failure, and the time that they must
// cover: since then, and the longest that the objective lets a queue be.
func (s *searcher) sinceOverload() (successes float64, span time.Duration) {
	last := s.lastFailure
	if last == nil {
		return 0, 0
	}
	now := s.latest.Targets[last.Target]
	return float64(now.Paced().Replies - last.repliesAtEnd), now.Measured - last.end + s.patience()
}

// borrowed reports whether a trial's throughput may have come out of an allowance. One in
// which the target refused some requests has shown the end of that.
func (s *searcher) borrowed(t *trial) bool {
	steady, within := s.steadyRate(), 0.99
	if t.Throughput < 0.99*t.offered {
		within = 1.01
	}
	return steady > 0 && t.Throughput > within*steady && t.sustained <= (1+precision)*steady
}

// outlasts returns how long the target's savings could keep up a throughput.
func (s *searcher) outlasts(throughput float64) time.Duration {
	steady := s.steadyRate()
	switch {
	case throughput <= 0.99*steady || steady == 0:
		return 0
	case throughput <= steady:
		return forever
	}
	successes, span := s.sinceOverload()
	return seconds(min(max(steady*span.Seconds()-successes, 0)/(throughput-steady), 1e6))
}

// sustainable lowers a value to just under the steady rate where no hold could outlast
// the savings, or where the target has just failed to serve more. like is a trial at a
// similar load, which says how many requests a value makes.
func (s *searcher) sustainable(like *trial, value float64) float64 {
	steady := s.steadyRate()
	if steady == 0 || like.offered == 0 || like.collapsed {
		return value
	}
	perValue := like.offered / like.Value
	if !(like.overloaded && like.served < 1.05*steady) && s.outlasts(value*perValue) <= shortestHold {
		return value
	}
	for _, t := range s.result.Objective {
		if t.Metric == errorShare && t.Operation == "" && s.lastFailure.refused {
			steady /= max(1-t.Limit, 0.01)
		}
	}
	return max(min(value, s.under(s.round(steady/perValue))), s.floor())
}
