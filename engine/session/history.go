package session

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	fineSamples = 600  // the newest, which are never merged
	maxSamples  = 1200 // above this, older samples are merged
)

// A history keeps a run's time series in bounded memory. Its slices are only ever
// appended to or replaced, so states share them.
type history struct {
	origin    time.Duration
	from      engine.Snapshot // where the next sample begins
	last      engine.Snapshot
	demands   []demand
	changed   bool
	grain     time.Duration // the longest that merging makes a sample
	generator []GeneratorSample
	targets   []series
}

type series struct {
	samples []Sample
	// latencies holds each sample's histogram, packed, so that merged samples have
	// true percentiles.
	latencies [][]byte
}

// A demand adds up the requests that the load asks of a target during one sample.
type demand struct {
	requests float64
	until    time.Duration // in the target's measured time
}

// add integrates the wanted rate over the steps. A step keeps only the last load of a smooth ramp, so
// there the previous snapshot's load is used.
func (d *demand) add(target engine.TargetSnapshot, before engine.Load) {
	for _, step := range slices.Backward(target.Steps) {
		load := step.Load
		if load.Ramping && before.Ramping {
			load = before
		}
		overlap := min(step.Start+step.Duration, target.Measured) - max(step.Start, d.until)
		d.requests += load.WantedRate() * max(overlap, 0).Seconds()
		if step.Start <= d.until {
			break
		}
	}
	d.until = target.Measured
}

func newHistory(zero engine.Snapshot) history {
	n := len(zero.Targets)
	return history{origin: zero.Age, from: zero, last: zero, grain: 2 * time.Second, demands: make([]demand, n), targets: make([]series, n)}
}

func (h *history) observe(now engine.Snapshot) {
	for i, target := range now.Targets {
		h.demands[i].add(target, h.last.Load)
		if now.Phase == engine.WarmingUp && !h.last.Load.Paused {
			h.demands[i].requests += h.last.Load.WantedRate() * (now.Age - h.last.Age).Seconds()
		}
	}
	switch now.Phase {
	case engine.Draining:
		// The history's clock stops with the load; what comes later goes to the last sample.
		h.last.Age += now.Measured - h.last.Measured
		h.last.Measured = now.Measured
	case engine.Done:
		h.finish(now)
	default:
		h.last = now
		if (now.Age-h.origin)/time.Second > (h.from.Age-h.origin)/time.Second {
			h.add(now, now.Age-h.from.Age)
		}
	}
}

// finish adds what is left, to the sample before if it is too short to stand alone.
func (h *history) finish(now engine.Snapshot) {
	span := h.last.Age - h.from.Age + now.Measured - h.last.Measured
	if now.Measured == 0 {
		return
	}
	now.Targets = slices.Clone(now.Targets)
	for i := range now.Targets {
		now.Targets[i].Actual = h.last.Targets[i].Actual
	}
	h.add(now, span)
	if n := len(h.generator); n > 1 && span < time.Second/2 {
		h.merge(func(i int) bool { return i == n-2 })
	}
}

func (h *history) add(now engine.Snapshot, span time.Duration) {
	at := h.from.Age + span - h.origin
	g := now.Generator
	own := GeneratorSample{At: at, Span: span, Memory: g.Memory, Goroutines: g.Goroutines, Threads: g.Threads, Files: g.Files}
	own.CPU, own.Busiest = g.Since(h.from.Generator, now.Age-h.from.Age)
	h.generator = append(h.generator, own)

	for i, target := range now.Targets {
		sample, latency := difference(h.from.Targets[i], target, span)
		sample.At, sample.Load, sample.Changed = at, now.Load, h.changed
		if span > 0 {
			sample.Wanted = h.demands[i].requests / span.Seconds()
		}
		h.demands[i].requests = 0
		h.targets[i].add(sample, latency)
	}
	h.from, h.changed = now, false
	for len(h.generator) > maxSamples {
		h.compact()
	}
}

func difference(then, now engine.TargetSnapshot, span time.Duration) (Sample, stats.Histogram) {
	gained := now.Total.Since(then.Total)
	sample := Sample{
		Span: span, Rate: stats.Rate(gained.Replies, span), Requests: gained.Requests, Deliveries: gained.Deliveries, Delivered: gained.Delivered,
		Actual: now.Actual, Resting: now.Resting, Readings: now.Readings, Opened: now.Connections.Opened - then.Connections.Opened,
		BytesSent: now.BytesSent - then.BytesSent, BytesReceived: now.BytesReceived - then.BytesReceived,
	}
	if now.Journeys != nil {
		sample.Rate = stats.Rate(now.Paced().Replies-then.Paced().Replies, span)
	}
	for i, counter := range now.Counters {
		if i < len(then.Counters) {
			counter.Value -= then.Counters[i].Value
		}
		sample.Counters = append(sample.Counters, counter.Value)
	}
	return sample, gained.Latency
}

func (s *series) add(sample Sample, latency stats.Histogram) {
	sample.Latency = stats.Stats{Requests: sample.Requests, Deliveries: sample.Deliveries, Latency: latency}.Summary()
	packed, _ := latency.MarshalBinary() // cannot fail
	s.samples, s.latencies = append(s.samples, sample), append(s.latencies, packed)
}

func (s *series) figures(i int) stats.Stats {
	figures := stats.Stats{Requests: s.samples[i].Requests, Deliveries: s.samples[i].Deliveries}
	_ = figures.Latency.UnmarshalBinary(s.latencies[i]) // packed by add
	return figures
}

// compact merges adjacent old samples up to grain, and doubles grain if that frees too little.
func (h *history) compact() {
	old, before := h.generator, len(h.generator)
	h.merge(func(i int) bool {
		return i+1 < before-fineSamples && old[i].Span+old[i+1].Span < h.grain+time.Second/2
	})
	if before-len(h.generator) < maxSamples/20 {
		h.grain *= 2
	}
}

// merge joins each sample that withNext picks to the one after it.
func (h *history) merge(withNext func(i int) bool) {
	var generator []GeneratorSample
	targets := make([]series, len(h.targets))
	for i := 0; i < len(h.generator); i++ {
		if !withNext(i) {
			generator = append(generator, h.generator[i])
			for t, s := range h.targets {
				targets[t].samples = append(targets[t].samples, s.samples[i])
				targets[t].latencies = append(targets[t].latencies, s.latencies[i])
			}
			continue
		}
		generator = append(generator, h.generator[i].join(h.generator[i+1]))
		for t, s := range h.targets {
			figures := s.figures(i)
			figures.Add(s.figures(i + 1))
			sample := s.samples[i].join(s.samples[i+1])
			sample.Requests, sample.Deliveries = figures.Requests, figures.Deliveries
			targets[t].add(sample, figures.Latency)
		}
		i++
	}
	h.generator, h.targets = generator, targets
}

func average(a float64, aSpan time.Duration, b float64, bSpan time.Duration) float64 {
	return (a*aSpan.Seconds() + b*bSpan.Seconds()) / (aSpan + bSpan).Seconds()
}

func (s GeneratorSample) join(next GeneratorSample) GeneratorSample {
	next.CPU = average(s.CPU, s.Span, next.CPU, next.Span)
	next.Busiest = average(s.Busiest, s.Span, next.Busiest, next.Span)
	next.Span += s.Span
	return next
}

// join leaves requests, deliveries and latency to the caller, who has the histograms.
func (s Sample) join(next Sample) Sample {
	next.Wanted = average(s.Wanted, s.Span, next.Wanted, next.Span)
	next.Rate = average(s.Rate, s.Span, next.Rate, next.Span)
	next.Span += s.Span
	next.Changed = next.Changed || s.Changed
	next.BytesSent += s.BytesSent
	next.BytesReceived += s.BytesReceived
	next.Opened += s.Opened
	next.Delivered += s.Delivered
	next.Counters = slices.Clone(next.Counters)
	for i := range min(len(s.Counters), len(next.Counters)) {
		next.Counters[i] += s.Counters[i]
	}
	return next
}
