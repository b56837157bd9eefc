package search

import (
	"cmp"
	"context"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const leastDerivedLimit = 10 * time.Millisecond

// begin measures the latency at low load. It says how long a step takes to settle,
// and what the objective should be if none was given.
func (s *searcher) begin(ctx context.Context) error {
	s.report("Measuring the latency at low load")
	if _, err := s.poll(ctx); err != nil {
		return err
	}
	s.base = s.First(s.latest.Load)
	s.ceiling = s.highest()
	for {
		climbs, err := s.measureUnloaded(ctx)
		if err != nil {
			return err
		}
		if err := s.checkStreams(ctx); err != nil {
			return err
		}
		if !climbs || s.By != engine.Rate || s.base.Rate <= 1 {
			break
		}
		s.base.Rate = max(s.base.Rate/4, 1)
		if err := s.ease(ctx, s.base.Rate/10); err != nil {
			return err
		}
	}
	if len(s.Objective) == 0 {
		s.result.Objective, s.result.Derived = deriveObjective(s.unloaded), true
	}
	if s.By == engine.Connections {
		s.result.Objective = s.result.Objective.unlessBounded(term{Metric: droppedShare, Limit: 0.01})
	}
	return nil
}

// measureUnloaded reports whether even this load made the latency climb.
func (s *searcher) measureUnloaded(ctx context.Context) (climbs bool, err error) {
	samples := int64(8)
	if len(s.Objective) == 0 {
		samples = 24
	}
	if err := s.ease(ctx, s.base.Get(s.By)); err != nil {
		return false, err
	}
	start := s.latest
	// Every request of a journey should have a part in it.
	if err := cmp.Or(s.idle(ctx, s.journeyLength()), s.gather(ctx, samples/2)); err != nil {
		return false, err
	}
	middle := s.latest
	if err := s.gather(ctx, samples/2); err != nil {
		return false, err
	}
	s.unloaded = nil
	for i := range s.latest.Targets {
		first, second := between(start, middle, i).gained.Latency, between(middle, s.latest, i).gained.Latency
		climbs = climbs || second.Min() > first.Max() && second.Mean() > first.Mean()*5/4+pollEvery
		if first.Mean() < 2*second.Mean() { // or else the target was cold, or still catching up
			second.Add(first)
		}
		s.unloaded = append(s.unloaded, second)
	}
	return climbs, nil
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
