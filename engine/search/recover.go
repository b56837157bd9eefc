package search

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	longestRecovery = time.Minute
	// longestBlindRecovery bounds the wait when no load has passed yet, so that
	// there is nothing to recover to.
	longestBlindRecovery = 4 * time.Second
)

// recover holds a light load after a failure until the backlog is gone and the
// target answers as it did before, so that the next step inherits neither.
func (r *searcher) recover(ctx context.Context) error {
	failed := r.unsettled
	if failed == nil {
		return nil
	}
	r.unsettled = nil
	r.report("Waiting for the target to recover from " + r.amount(failed.value))
	pass, _ := r.bracket()
	if r.By == engine.Rate && failed.admitted > 0 {
		// A rest would only refill a limiter's allowance, and flatter the next step.
		if recovered, err := r.rest(ctx, r.leastAdmitted()*0.95, pass, 4*searchPoll); recovered || err != nil {
			return err
		}
	}
	if pass == nil {
		_, err := r.rest(ctx, failed.value/4, nil, longestBlindRecovery)
		return err
	}
	light := pass.value / 4
	if r.By != engine.Rate && r.base.SpawnRate > 0 {
		light = pass.value // spawning them all again would take as long as the search so far
	}
	for start := r.latest.Measured; r.latest.Measured-start < longestRecovery; {
		if recovered, err := r.rest(ctx, light, pass, longestRecovery); err != nil {
			return err
		} else if !recovered {
			break
		}
		if strong, err := r.bears(ctx, pass); strong || err != nil {
			return err
		}
		r.cooldown = max(2*r.cooldown, 3*time.Second)
	}
	return errNoRecovery
}

// leastAdmitted is a limiter's steady rate: its allowance for bursts only adds to that.
func (r *searcher) leastAdmitted() float64 {
	least := math.Inf(1)
	for _, t := range r.results {
		if t.admitted > 0 {
			least = min(least, t.admitted)
		}
	}
	return least
}

// bears tries most of a rate that has passed. A target that has collapsed can look
// well under a light load, and still be a fraction of its former self.
func (r *searcher) bears(ctx context.Context, pass *result) (bool, error) {
	if r.By != engine.Rate {
		return true, nil
	}
	if err := r.idle(ctx, r.cooldown); err != nil {
		return false, err
	}
	load := r.base.With(engine.Rate, r.round(pass.value*0.75))
	load.Settle = neverSettles
	if err := r.set(ctx, load); err != nil {
		return false, err
	}
	if err := r.idle(ctx, searchPoll+2*slices.Max(pass.latency)); err != nil {
		return false, err
	}
	before := r.latest
	if err := r.idle(ctx, 3*searchPoll); err != nil {
		return false, err
	}
	for i := range r.latest.Targets {
		w := between(before, r.latest, i)
		if fallsShort(w.gained.Replies, 0.8*min(load.Rate, pass.rate)*w.span.Seconds(), load.Poisson) {
			return false, nil
		}
	}
	return true, nil
}

func (r *searcher) rest(ctx context.Context, value float64, pass *result, longest time.Duration) (recovered bool, err error) {
	load := r.base.With(r.By, min(max(r.round(value), r.floor()), r.ceiling))
	load.Settle = neverSettles
	if err := r.ease(ctx, load); err != nil {
		return false, err
	}
	for start := r.latest.Measured; r.latest.Measured-start < longest && !recovered; {
		before := r.latest
		if err := r.idle(ctx, 2*searchPoll); err != nil {
			return false, err
		}
		if err := r.gather(ctx, 2); err != nil {
			return false, err
		}
		recovered = true
		for i := range r.latest.Targets {
			recovered = recovered && r.healthy(between(before, r.latest, i), pass, r.latest.Measured-start)
		}
	}
	return recovered, nil
}

// healthy asks for the latency of before. A target may also have grown slower for
// good, as when it fills up, so after a while the objective is enough.
func (r *searcher) healthy(w stretch, pass *result, waited time.Duration) bool {
	usual := 2 * r.unloaded[w.index].Percentile(90)
	if pass != nil {
		usual = max(usual, pass.latency[w.index])
	}
	median := w.gained.Latency.Percentile(50)
	_, limit, _ := r.finding.Objective.Latency()
	refusing := r.finding.Objective.withoutFloor().Judge(stats.Stats{Requests: w.gained.Requests}, 0).Outcome == Fail
	return !refusing && (median <= usual+time.Millisecond || waited > longestRecovery/6 && (limit == 0 || median < limit))
}
