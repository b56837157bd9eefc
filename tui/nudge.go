package tui

import (
	"math"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/tui/internal/draw"
)

const (
	slowestNudge   = 0.1 // a nudge never reaches 0, which means full speed
	firstSpawnRate = 1000
	firstRate      = 100
)

// nudgeStops are the values of one decade at which a nudge stops, about a quarter apart.
var nudgeStops = []float64{10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100}

// nudge moves the picked knob in a direction: to the next stop, or by a factor above 1.
func (d *dashboard) nudge(direction int, factor float64) {
	step := func(from float64) float64 {
		if factor > 1 {
			return from * math.Pow(factor, float64(direction))
		}
		return nextStop(from, direction)
	}
	from := d.load().Get(d.knob)
	var to float64
	switch d.knob {
	case engine.Rate:
		unit := pick(d.perMinute, 60.0, 1)
		to = max(step(d.rateToNudge()*unit), slowestNudge) / unit
	case engine.SpawnRate:
		if from == 0 && direction > 0 {
			d.say(draw.Muted, "the spawn rate is already as fast as possible")
			return
		}
		to = pick(from == 0, firstSpawnRate, max(step(from), slowestNudge))
	default:
		if targets := d.targets(); len(targets) > 0 && targets[0].Actual.Growing && d.knob != engine.Pipeline {
			from = float64(targets[0].Actual.Users)
		}
		to = wholeStep(from, step(from), direction, pick(d.knob == engine.Users, 0.0, 1))
	}
	if to != from || d.load().Get(d.knob) != from {
		d.showError(d.run.Set(session.Setting{Knob: d.knob, Value: to}))
	}
}

// rateToNudge is the wanted rate or, in a closed loop, the one achieved.
func (d *dashboard) rateToNudge() float64 {
	if wanted := d.load().WantedRate(); wanted > 0 {
		return wanted
	}
	if targets := d.targets(); len(targets) > 0 && targets[0].Rate > 0 {
		return targets[0].Rate
	}
	return firstRate
}

// wholeStep rounds a count and makes sure that it moves.
func wholeStep(from, to float64, direction int, least float64) float64 {
	if direction > 0 {
		return max(math.Round(to), from+1)
	}
	return max(min(math.Round(to), from-1), least)
}

func nextStop(from float64, direction int) float64 {
	if from <= 0 {
		return 0
	}
	past := from * (1 + 1e-6*float64(direction))
	decade := math.Pow(10, math.Floor(math.Log10(past))-1)
	for i, stop := range nudgeStops[1:] {
		if stop*decade > past {
			return pick(direction > 0, stop, nudgeStops[i]) * decade
		}
	}
	return from
}
