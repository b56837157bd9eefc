package search

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// A length says how thoroughly a load is tried.
type length int

const (
	climbing length = iota
	bisecting
	repeating
	confirming
)

var lengths = [...]struct {
	settle, hold, longest time.Duration
	// tail is how many samples should lie beyond the objective's percentile.
	tail float64
}{
	climbing:   {200 * time.Millisecond, 600 * time.Millisecond, 20 * time.Second, 1},
	bisecting:  {400 * time.Millisecond, 1200 * time.Millisecond, 30 * time.Second, 1},
	repeating:  {400 * time.Millisecond, 2 * time.Second, 30 * time.Second, 3},
	confirming: {500 * time.Millisecond, 6 * time.Second, 2 * time.Minute, 8},
}

const (
	// shortestHold gives even a hopeless step its point on the curve.
	shortestHold = 400 * time.Millisecond
	// spareTime is how far into a search a long hold may go on for more samples. It
	// leaves room for one step down within the minute.
	spareTime = 45 * time.Second
)

// A result is what one trial showed.
type result struct {
	value   float64
	length  length
	step    int
	passed  bool
	rate    float64
	text    string
	latency []time.Duration // each target's median
	// uncertainty is the share by which too few samples may have put a pass off.
	uncertainty float64

	target   int  // the one that failed
	marginal bool // a failure that chance or one pause could explain
	// admitted is the rate that a limiter let through while it refused the rest.
	admitted float64
	blame    func(now engine.Snapshot) Limit

	repeated  bool // the value had failed before
	overruled bool // by a later trial
}

// A trial holds one load, and judges it as the figures come in.
type trial struct {
	length       length
	objective    Objective
	settle, hold time.Duration
	longest      time.Duration
	spare        time.Duration   // how long it may go on for the sake of more samples
	samples      float64         // needed
	first, last  engine.Snapshot // since the step settled
	usual        []time.Duration // each target's median at low load
	courses      []course        // for each target
}

// try holds a load until it has passed or failed, and records that.
func (r *searcher) try(ctx context.Context, value float64, l length) error {
	if err := r.recover(ctx); err != nil {
		return err
	}
	r.report(r.describe(value, l))
	outcome, err := r.hold(ctx, value, l)
	for outcome == nil && err == nil {
		outcome, err = r.hold(ctx, value, l)
	}
	if err != nil {
		return err
	}
	outcome.value, outcome.length = value, l
	r.record(outcome)
	return nil
}

// hold returns nil if a pause or a lost agent spoiled the step.
func (r *searcher) hold(ctx context.Context, value float64, l length) (*result, error) {
	t := r.newTrial(l)
	load := r.base.With(r.By, value)
	load.Settle = t.settle
	if failed, err := r.reach(ctx, load); failed != nil || err != nil {
		return failed, err
	}
	for id := currentStep(r.latest.Targets[0]).ID; ; {
		if paused, err := r.poll(ctx); paused || err != nil {
			return nil, err
		}
		step := currentStep(r.latest.Targets[0])
		if step.ID != id {
			return nil, nil
		}
		if step.Duration < t.settle {
			continue
		}
		t.observe(r.latest)
		if outcome := t.judge(); outcome != nil {
			return outcome, nil
		}
	}
}

func (r *searcher) newTrial(l length) *trial {
	plan := lengths[l]
	t := &trial{length: l, objective: r.finding.Objective.withoutFloor(), samples: 20 * plan.tail}
	for _, bound := range t.objective {
		if bound.Metric == percentile && bound.Percent < 100 {
			t.samples = max(t.samples, plan.tail/(1-bound.Percent/100)-1e-6)
		}
	}
	// A step has settled once its own replies are coming in.
	var latency time.Duration
	for _, unloaded := range r.unloaded {
		latency = max(latency, unloaded.Percentile(90))
		t.usual = append(t.usual, unloaded.Percentile(50))
	}
	if pass, _ := r.bracket(); pass != nil && r.base.WantedRate() == 0 {
		latency = max(latency, 2*slices.Max(pass.latency))
	}
	t.settle = max(plan.settle, 2*latency, r.stragglers()) + r.base.ThinkMax
	t.hold = max(plan.hold, time.Duration(2+l)*latency, r.base.ThinkMax)
	if r.base.Rate == 0 {
		t.hold = max(t.hold, r.base.Interval) // every user gets a turn
	}
	t.longest = max(plan.longest, t.hold)
	if l == confirming {
		t.spare = spareTime - time.Since(r.began)
	}
	return t
}

// stragglers returns how long the slowest replies of the passing steps took, all but too
// few to matter. Until that has passed, those of a new step look like a growing backlog.
func (r *searcher) stragglers() (slowest time.Duration) {
	for _, target := range r.latest.Targets {
		var passed stats.Histogram
		for _, step := range target.Steps {
			if t := r.resultOf(step); t != nil && t.passed {
				passed.Add(step.Settled.Latency)
			}
		}
		slowest = max(slowest, passed.Percentile(100*(1-tolerableGrowth)))
	}
	return slowest
}

func (t *trial) observe(now engine.Snapshot) {
	if t.courses == nil {
		t.first, t.last, t.courses = now, now, make([]course, len(now.Targets))
	}
	for i := range now.Targets {
		t.courses[i].add(between(t.last, now, i))
	}
	t.last = now
}

// judge returns nil while it is too early to say.
func (t *trial) judge() *result {
	first, last := t.first, t.last
	held := last.Measured - first.Measured
	if held < shortestHold {
		return nil
	}
	outcome := &result{passed: true, step: currentStep(last.Targets[0]).ID, rate: math.Inf(1)}
	complete := true
	for i := range last.Targets {
		e := t.examine(between(first, last, i), t.courses[i])
		enough := held >= t.longest || held >= t.hold && (e.samples >= t.samples || e.idle())
		if why := e.failure(); why != "" && (enough || e.hopeless()) {
			return &result{
				step: outcome.step, rate: e.rate(), text: why, target: i,
				marginal: e.marginal(t.length), admitted: e.admitted(), blame: e.blame,
			}
		}
		if why := e.doubt(t.usual[i]); why != "" && enough {
			return &result{step: outcome.step, rate: e.rate(), text: why, target: i, marginal: t.length != confirming || e.course.silent, blame: e.blame}
		}
		outcome.uncertainty = max(outcome.uncertainty, e.uncertainty(t.usual[i]))
		complete = complete && enough && e.overdue() == 0 && (outcome.uncertainty == 0 || held >= t.spare)
		outcome.rate = min(outcome.rate, e.rate())
		outcome.latency = append(outcome.latency, e.figures.Latency.Percentile(50))
		outcome.text = joinFigures(outcome.text, e.summary())
	}
	if !complete {
		return nil
	}
	return outcome
}

func joinFigures(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return fmt.Sprintf("%s and %s", first, second)
}
