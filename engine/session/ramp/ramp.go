// Package ramp says what load is wanted at each moment of a run. The
// engine knows nothing of it: a session sets that load, as a user might.
package ramp

import (
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine"
)

// glide is how often a smooth ramp changes the load.
const glide = 100 * time.Millisecond

// A Ramp moves knobs over time, one stage after another.
type Ramp []Stage

// A Stage holds or moves some knobs for a time. They stay where it leaves them.
type Stage struct {
	Name     string // may be empty
	Duration time.Duration
	Moves    []KnobChange
}

// A KnobChange takes a knob evenly from one value to another, or holds it if they are equal.
type KnobChange struct {
	Knob     engine.Knob
	From, To float64
}

// Duration returns how long the ramp takes, in measured time.
func (r Ramp) Duration() time.Duration {
	var total time.Duration
	for _, stage := range r {
		total += stage.Duration
	}
	return total
}

// Knobs lists the knobs that the ramp sets.
func (r Ramp) Knobs() []engine.Knob {
	return slices.DeleteFunc(engine.Knobs(), func(k engine.Knob) bool {
		return !slices.ContainsFunc(r, func(s Stage) bool { return s.sets(k) })
	})
}

func (s Stage) sets(k engine.Knob) bool {
	return slices.ContainsFunc(s.Moves, func(m KnobChange) bool { return m.Knob == k })
}

func (s Stage) glides() bool {
	return slices.ContainsFunc(s.Moves, func(m KnobChange) bool { return m.From != m.To })
}

// Without returns the ramp with one knob left alone.
func (r Ramp) Without(k engine.Knob) Ramp {
	r = slices.Clone(r)
	for i := range r {
		r[i].Moves = slices.DeleteFunc(slices.Clone(r[i].Moves), func(m KnobChange) bool { return m.Knob == k })
	}
	return r
}

// At returns base as the ramp wants it after some time, the index of the stage,
// which is len(r) past the end, and how long that load holds.
func (r Ramp) At(base engine.Load, elapsed time.Duration) (load engine.Load, stage int, holds time.Duration) {
	for i, s := range r {
		if elapsed >= s.Duration {
			base, elapsed = s.at(base, 1), elapsed-s.Duration
			continue
		}
		start, end := time.Duration(0), s.Duration
		if s.glides() {
			start = elapsed.Truncate(glide)
			end = min(start+glide, end)
		}
		// The value at the middle of an interval sends as many requests as the line would.
		base.Ramping = s.glides()
		return s.at(base, (start+end).Seconds()/2/s.Duration.Seconds()), i, end - elapsed
	}
	base.Ramping = false
	return base, len(r), 0
}

func (s Stage) at(load engine.Load, share float64) engine.Load {
	for _, m := range s.Moves {
		value := m.From*(1-share) + m.To*share
		switch {
		case m.From == m.To:
			value = m.To
		case m.Knob == engine.Rate || m.Knob == engine.SpawnRate:
			// For these knobs 0 means unlimited, so a slope to or from 0 stays just above it.
			if low, high := min(m.From, m.To), max(m.From, m.To); low == 0 {
				value = max(value, min(1, high/100))
			}
		}
		load = load.With(m.Knob, value)
	}
	return load
}

// Loads returns the load at the start and at the end of each stage.
func (r Ramp) Loads(base engine.Load) (loads []engine.Load) {
	for _, s := range r {
		loads = append(loads, s.at(base, 0), s.at(base, 1))
		base = s.at(base, 1)
	}
	return loads
}

// Validate refuses a ramp that would take base to a load that is not valid.
func (r Ramp) Validate(base engine.Load, maxRate float64) error {
	for i, load := range r.Loads(base) {
		if err := load.Validate(maxRate); err != nil {
			return fmt.Errorf("at %q: %w", r[i/2], err)
		}
	}
	return nil
}

// Sweeps reports whether a ramp is a sweep: a single slope, or equally long stairs with no load
// repeated. Any other ramp is taken as a test that must pass.
func (r Ramp) Sweeps() bool {
	slope := func(m KnobChange) bool { return m.From != m.To }
	for i, stage := range r {
		repeats := slices.ContainsFunc(r[:i], func(earlier Stage) bool { return slices.Equal(earlier.Moves, stage.Moves) })
		if repeats || len(stage.Moves) == 0 || stage.Duration != r[0].Duration || slices.ContainsFunc(stage.Moves, slope) != (len(r) == 1) {
			return false
		}
	}
	return len(r) > 0
}
