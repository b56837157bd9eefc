package search

import (
	"context"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	longestBaseline   = 30 * time.Second
	leastDerivedLimit = 10 * time.Millisecond
)

// begin measures the latency at low load. It says how long a step takes to settle,
// and what the objective should be if none was given.
func (r *searcher) begin(ctx context.Context) error {
	r.report("Measuring the latency at low load")
	if _, err := r.poll(ctx); err != nil {
		return err
	}
	r.base = r.First(r.latest.Load)
	r.base.Ramping, r.base.Settle = false, 0
	r.ceiling = r.highest()
	for {
		climbs, err := r.measureUnloaded(ctx)
		if err != nil {
			return err
		}
		if !climbs || r.By != engine.Rate || r.base.Rate <= 1 {
			break
		}
		r.base.Rate = max(r.base.Rate/4, 1)
		if err := r.ease(ctx, r.base.With(engine.Rate, r.base.Rate/10)); err != nil {
			return err
		}
	}
	if len(r.Objective) == 0 {
		r.finding.Objective, r.finding.Derived = deriveObjective(r.unloaded), true
	}
	return nil
}

// measureUnloaded reports whether even this load made the latency climb.
func (r *searcher) measureUnloaded(ctx context.Context) (climbs bool, err error) {
	samples := int64(8)
	if len(r.Objective) == 0 {
		samples = 24
	}
	if err := r.ease(ctx, r.base); err != nil {
		return false, err
	}
	start := r.latest
	if err := r.gather(ctx, samples/2); err != nil {
		return false, err
	}
	middle := r.latest
	if err := r.gather(ctx, samples/2); err != nil {
		return false, err
	}
	r.unloaded = nil
	for i := range r.latest.Targets {
		first, second := between(start, middle, i).gained.Latency, between(middle, r.latest, i).gained.Latency
		climbs = climbs || second.Min() > first.Max() && second.Mean() > first.Mean()*5/4+searchPoll
		if first.Mean() < 2*second.Mean() { // or else the target was cold, or still catching up
			second.Add(first)
		}
		r.unloaded = append(r.unloaded, second)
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
