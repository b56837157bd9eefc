package engine

import "time"

// A Ramp moves knobs over time, one stage after another.
type Ramp []Stage

// A Stage holds or moves some knobs for a time. They stay where it leaves them.
type Stage struct {
	Name     string // may be empty
	Duration time.Duration
	Moves    []Move
}

// A Move takes a knob evenly from one value to another, or holds it if they are equal.
type Move struct {
	Knob     Knob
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
