package draw

import "math"

// A Scale maps values to an axis whose ends are round numbers.
type Scale struct {
	Low, High float64
	log       bool
}

// Linear returns a scale from 0 to a little over peak.
func Linear(peak float64) Scale {
	if !(peak > 0) || math.IsInf(peak, 0) {
		peak = 0.9
	}
	return Scale{High: roundUp(peak*1.04, 1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8)}
}

// Logarithmic returns a scale of at least a factor of five around two positive values.
func Logarithmic(low, high float64) Scale {
	low = 1 / roundUp(1/low, 1, 2, 5)
	return Scale{Low: low, High: roundUp(max(high*1.02, low*4.99), 1, 2, 5), log: true}
}

// roundUp returns the least of the steps, in any decade, that is not below value.
func roundUp(value float64, steps ...float64) float64 {
	decade := math.Pow(10, math.Floor(math.Log10(value)))
	for _, step := range steps {
		if step*decade >= value*(1-1e-9) {
			return step * decade
		}
	}
	return 10 * decade
}

// Share returns how far along the axis a value lies, from 0 to 1. NaN stays NaN.
func (s Scale) Share(value float64) float64 {
	value = min(max(value, s.Low), s.High)
	if s.log {
		return math.Log(value/s.Low) / math.Log(s.High/s.Low)
	}
	return (value - s.Low) / (s.High - s.Low)
}

// Ticks returns round values to label, about most of them, those that matter more first.
func (s Scale) Ticks(most int) []float64 {
	ticks := []float64{s.High, s.Low}
	if s.log {
		return append(ticks, s.logTicks(most)...)
	}
	for parts := min(most-1, 8); parts > 1; parts-- {
		step := s.High / float64(parts)
		if math.Abs(roundUp(step, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)/step-1) > 1e-6 {
			continue
		}
		for i := 1; i < parts; i++ {
			ticks = append(ticks, float64(i)*step)
		}
		break
	}
	return ticks
}

func (s Scale) logTicks(most int) (ticks []float64) {
	steps := []float64{1}
	if 3*math.Log10(s.High/s.Low) < float64(most) {
		steps = append(steps, 2, 5)
	}
	for _, step := range steps {
		for tick := roundUp(s.Low/step*1.01, 1) * step; tick < s.High*0.99; tick *= 10 {
			ticks = append(ticks, tick)
		}
	}
	return ticks
}
