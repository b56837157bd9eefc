package engine

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/internal/stats"
	"github.com/knee/knee/internal/units"
)

const (
	longestRecovery = time.Minute
	// longestBlindRecovery bounds the wait when no load has passed yet, so that
	// there is nothing to recover to.
	longestBlindRecovery = 4 * time.Second
	longestBaseline      = 30 * time.Second
	leastDerivedLimit    = 10 * time.Millisecond
)

// poll takes the next snapshot of a run that is going, and says if it waited out a pause.
func (r *searcher) poll(ctx context.Context) (paused bool, err error) {
	for {
		select {
		case <-ctx.Done():
			return paused, ctx.Err()
		case <-time.After(searchPoll):
		}
		switch now := r.controller.Snapshot(); {
		case now.Phase == Draining || now.Phase == Done:
			return paused, errEnded
		case now.Phase == Running && !now.Load.Paused:
			r.latest = now
			return paused, nil
		}
		paused = true
	}
}

// set begins a step, and waits until the snapshots show it.
func (r *searcher) set(ctx context.Context, load Load) error {
	now := r.controller.Snapshot()
	previous := currentStep(now.Targets[0]).ID
	if r.By != Rate && load.SpawnRate > 0 && load.Get(r.By) < now.Load.Get(r.By) {
		// Users who lingered at the spawn rate would fail a step that has no part in them.
		if err := r.controller.SetLoad(load.With(SpawnRate, 0)); err != nil {
			return err
		}
		previous = currentStep(r.controller.Snapshot().Targets[0]).ID
	}
	if err := r.controller.SetLoad(load); err != nil {
		return err
	}
	for r.latest = r.controller.Snapshot(); currentStep(r.latest.Targets[0]).ID == previous; {
		if _, err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

// begin measures the latency at low load. It says how long a step takes to settle,
// and what the objective should be if none was given.
func (r *searcher) begin(ctx context.Context) error {
	r.report("Measuring the latency at low load")
	if _, err := r.poll(ctx); err != nil {
		return err
	}
	r.base = r.First(r.latest.Load)
	r.base.Gliding, r.base.Settle = false, 0
	r.ceiling = r.highest()
	for {
		climbs, err := r.measureUnloaded(ctx)
		if err != nil {
			return err
		}
		if !climbs || r.By != Rate || r.base.Rate <= 1 {
			break
		}
		r.base.Rate = max(r.base.Rate/4, 1)
		if err := r.ease(ctx, r.base.With(Rate, r.base.Rate/10)); err != nil {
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

// gather waits until every target has ended some more requests.
func (r *searcher) gather(ctx context.Context, requests int64) error {
	start := r.latest
	return r.await(ctx, longestBaseline/2, func(i int, t Target) bool {
		gained := between(start, r.latest, i).gained.Requests
		return gained.OK+gained.Errors() >= requests || t.ListenOnly || r.base.Get(Users) == 0
	})
}

// ease sets a light load, and waits until what earlier steps sent has ended, as the
// time-out sees to.
func (r *searcher) ease(ctx context.Context, load Load) error {
	if err := r.set(ctx, load); err != nil {
		return err
	}
	return r.await(ctx, longestRecovery, func(_ int, t Target) bool {
		return t.Total.Requests.Open() <= currentStep(t).Stats.Requests.Open()
	})
}

// await polls until all targets are ready, or the time has passed.
func (r *searcher) await(ctx context.Context, longest time.Duration, ready func(int, Target) bool) error {
	for start := r.latest.Measured; r.latest.Measured-start < longest; {
		all := true
		for i, t := range r.latest.Targets {
			all = all && ready(i, t)
		}
		if all {
			break
		}
		if _, err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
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
	if r.By == Rate && failed.admitted > 0 {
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
	if r.By != Rate && r.base.SpawnRate > 0 {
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
	if r.By != Rate {
		return true, nil
	}
	if err := r.idle(ctx, r.cooldown); err != nil {
		return false, err
	}
	load := r.base.With(Rate, r.round(pass.value*0.75))
	load.Settle = time.Hour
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

func (r *searcher) idle(ctx context.Context, d time.Duration) error {
	return r.await(ctx, d, func(int, Target) bool { return false })
}

func (r *searcher) rest(ctx context.Context, value float64, pass *result, longest time.Duration) (recovered bool, err error) {
	load := r.base.With(r.By, min(max(r.round(value), r.floor()), r.ceiling))
	load.Settle = time.Hour // this is no point of the curve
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

func (r *searcher) amount(value float64) string {
	switch {
	case r.By == Rate:
		return units.Rate(value)
	case value == 1:
		return "1 " + strings.TrimSuffix(r.By.String(), "s")
	}
	return units.Number(value) + " " + r.By.String()
}
