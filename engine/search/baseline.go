package search

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const leastDerivedLimit = 10 * time.Millisecond

// begin measures the latency at low load. It says how long a step takes to settle,
// and what the objective should be if none was given.
func (s *searcher) begin() {
	s.report("Measuring the latency at low load")
	if s.poll(pollEvery); s.err != nil {
		return
	}
	s.base = s.First(s.latest.Load)
	s.ceiling = s.highest()
	for s.measureUnloaded() && s.By == engine.Rate && s.base.Rate > 1 {
		s.base.Rate = max(s.base.Rate/4, 1)
		s.setLight(s.base.Rate / 10)
	}
	if s.checkStreams(); s.err != nil {
		return
	}
	if len(s.Objective) == 0 {
		s.result.Objective, s.result.Derived = deriveObjective(s.unloaded), true
	}
	if s.By == engine.Connections && slices.ContainsFunc(s.latest.Targets, func(t engine.TargetSnapshot) bool { return t.Sessions }) {
		s.result.Objective = s.result.Objective.unlessBounded(term{Metric: droppedShare, Limit: 0.01})
	}
}

// measureUnloaded reports whether even this load made the latency climb.
func (s *searcher) measureUnloaded() (climbs bool) {
	samples := int64(8)
	if len(s.Objective) == 0 {
		samples = 24
	}
	s.setLight(s.base.Get(s.By))
	start := s.latest
	s.idle(s.journeyLength()) // so that the sample has every request of a journey
	s.sample(samples / 2)
	middle := s.latest
	s.sample(samples / 2)
	s.unloaded = nil
	for i := range s.latest.Targets {
		first, second := between(start, middle, i).gained.Latency, between(middle, s.latest, i).gained.Latency
		climbs = climbs || second.Min() > first.Max() && second.Mean() > first.Mean()*5/4+pollEvery
		if first.Mean() < 2*second.Mean() { // or else the target was cold, or still catching up
			second.Add(first)
		}
		s.unloaded = append(s.unloaded, second)
	}
	return climbs
}

// deriveObjective allows five times the unloaded p90, rounded up to 1, 2 or 5.
func deriveObjective(unloaded []stats.Histogram) Objective {
	var latency time.Duration
	for _, h := range unloaded {
		latency = max(latency, h.Percentile(90))
	}
	limit := leastDerivedLimit
	for i := 0; limit < 5*latency; i++ {
		limit = limit * [...]time.Duration{4, 5, 4}[i%3] / 2
	}
	return Objective{{Metric: percentile, Percent: 99, Limit: limit.Seconds()}}.withErrorLimit()
}
