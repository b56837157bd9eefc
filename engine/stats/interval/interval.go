// Package interval computes confidence intervals for the difference between two measurements.
// docs/comparing.md describes the method.
package interval

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

const (
	// FewestBlocks is the least number of blocks that gives an interval.
	FewestBlocks = 4
	// resolution is the width of a histogram's bucket, below which no ratio can be told from 1.
	resolution = 0.008
	// mostCorrelation caps the autocorrelation, or a trend such as a growing backlog would count as
	// unlimited noise.
	mostCorrelation = 0.6
)

// A Range is an interval. Either end may be infinite.
type Range struct{ Low, High float64 }

// A Change bounds how a figure went from A to B. The zero value knows nothing.
type Change struct {
	Known      bool
	Difference Range // of B − A
	Ratio      Range // of B / A; not set for shares

	// reach is the interval's half-width if times as much had been measured.
	reach func(times float64) float64
}

// Measurable reports whether the change is beyond the noise.
func (c Change) Measurable() bool { return c.Known && (c.Difference.Low > 0 || c.Difference.High < 0) }

// Longer returns how many times as much must be measured for the noise to fall below gap,
// which is the logarithm of a ratio or a difference of shares. It is 0 if 100 times would not do.
func (c Change) Longer(gap float64) float64 {
	for _, times := range []float64{2, 3, 5, 10, 20, 50, 100} {
		if c.reach != nil && c.reach(times) <= gap {
			return times
		}
	}
	return 0
}

// A Measurement is a positive figure of a whole run, and its value in each block of the run's time.
// +Inf is beyond measure, and NaN marks a block that has no value.
type Measurement struct {
	Value  float64
	Blocks []float64
}

// Blocks compares two runs by paired blocks, so that what they share at each point, such as a ramp or
// the machine's drift, cancels. alpha is the significance level.
func Blocks(a, b Measurement, most int, alpha float64) Change {
	scale := logScale(slices.Concat(a.Blocks, b.Blocks, []float64{a.Value, b.Value}))
	count := min(len(a.Blocks), len(b.Blocks), most)
	var x, y, gains []float64
	for i := range count {
		if first, second := part(a.Blocks, i, count, scale), part(b.Blocks, i, count, scale); !math.IsNaN(second - first) {
			x, y, gains = append(x, first), append(y, second), append(gains, second-first)
		}
	}
	n := float64(len(gains))
	if n < FewestBlocks {
		return Change{}
	}
	r := min(max(correlation(gains), 0), mostCorrelation)
	spread := student(alpha, n-1) * math.Sqrt(variance(gains)/n*(1+r)/(1-r))
	return around(scale, a.Value, b.Value, mean(gains), variance(x), variance(y), func(times float64) float64 { return spread / math.Sqrt(times) })
}

// part returns the mean of the scaled values in the i-th of count equal parts.
func part(values []float64, i, count int, scale func(float64) float64) float64 {
	values = slices.Clone(values[i*len(values)/count : (i+1)*len(values)/count])
	return mean(scaled(slices.DeleteFunc(values, math.IsNaN), scale))
}

// Repeats compares the medians of repeated runs, by Welch's method. A side with one run
// is taken to vary as the other does.
func Repeats(a, b []float64, alpha float64) Change {
	na, nb := float64(len(a)), float64(len(b))
	if min(na, nb) < 1 || max(na, nb) < 2 {
		return Change{}
	}
	scale := logScale(slices.Concat(a, b))
	x, y := scaled(a, scale), scaled(b, scale)
	va, vb := variance(x)/na, variance(y)/nb
	freedom := max(na, nb) - 1
	switch {
	case na == 1:
		va = variance(y)
	case nb == 1:
		vb = variance(x)
	case va+vb > 0:
		freedom = (va + vb) * (va + vb) / (va*va/(na-1) + vb*vb/(nb-1))
	}
	return around(scale, Median(a), Median(b), mean(y)-mean(x), va, vb, func(times float64) float64 {
		return student(alpha, (freedom+1)*times-1) * math.Sqrt((va+vb)/times)
	})
}

// around returns an interval that covers both the whole run's change and the mean change of its parts,
// plus the margin. The two differ when one part, such as a stall, dominates.
func around(scale func(float64) float64, a, b, meanGain, noiseA, noiseB float64, spread func(times float64) float64) Change {
	logA, logB := scale(a), scale(b)
	gain, margin := logB-logA, math.Hypot(spread(1), resolution)
	ofB := 0.5
	if noiseA+noiseB > 0 {
		ofB = noiseB / (noiseA + noiseB)
	}
	// To turn a bound on the ratio into a difference, split it between A and B by their variances.
	difference := func(end float64) float64 {
		return math.Exp(logB+(end-gain)*ofB) - math.Exp(logA-(end-gain)*(1-ofB))
	}
	low, high := min(gain, meanGain)-margin, max(gain, meanGain)+margin
	c := Change{true, Range{difference(low), difference(high)}, Range{math.Exp(low), math.Exp(high)}, func(times float64) float64 {
		return math.Hypot(spread(times), resolution) + math.Abs(gain-meanGain)/math.Sqrt(times)
	}}
	if math.IsInf(b, 1) || a == 0 {
		c.Ratio.High = math.Inf(1)
	}
	if math.IsInf(a, 1) || b == 0 {
		c.Ratio.Low = 0
	}
	if math.IsInf(b, 1) {
		c.Difference.High = math.Inf(1)
	}
	if math.IsInf(a, 1) {
		c.Difference.Low = math.Inf(-1)
	}
	return c
}

// Between compares two figures that are each known to lie in a range.
func Between(a, b Range) Change {
	ratio := Range{b.Low / a.High, b.High / a.Low}
	if math.IsNaN(ratio.Low + ratio.High) {
		return Change{}
	}
	return Change{Known: true, Difference: Range{b.Low - a.High, b.High - a.Low}, Ratio: ratio}
}

// OfRepeats returns the 95% interval of a positive figure that was measured several times.
func OfRepeats(values []float64) (low, high float64, ok bool) {
	n := float64(len(values))
	if n < 2 || slices.Min(values) <= 0 || math.IsInf(slices.Max(values), 1) {
		return 0, 0, false
	}
	logs := scaled(values, math.Log)
	margin, middle := student(0.05, n-1)*math.Sqrt(variance(logs)/n), Median(values)
	return min(math.Exp(mean(logs)-margin), middle), max(math.Exp(mean(logs)+margin), middle), true
}

// logScale returns the logarithm, with 0 and +Inf ten times beyond the other values.
func logScale(values []float64) func(float64) float64 {
	least, most := math.Inf(1), 0.0
	for _, value := range values {
		if value > 0 && !math.IsInf(value, 1) {
			least, most = min(least, value), max(most, value)
		}
	}
	if most == 0 {
		least, most = 1, 1
	}
	return func(value float64) float64 { return math.Log(min(max(value, least/10), most*10)) }
}

func scaled(values []float64, scale func(float64) float64) []float64 {
	made := make([]float64, len(values))
	for i, value := range values {
		made[i] = scale(value)
	}
	return made
}

// Median returns the middle of some values, or NaN of none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func mean(values []float64) float64 {
	var sum float64
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// products sums the products of the deviations that lie lag apart.
func products(values []float64, lag int) (sum float64) {
	middle := mean(values)
	for i := lag; i < len(values); i++ {
		sum += (values[i] - middle) * (values[i-lag] - middle)
	}
	return sum
}

func variance(values []float64) float64 { return products(values, 0) / float64(len(values)-1) }

// correlation is the lag-1 autocorrelation, corrected for small-sample bias.
func correlation(values []float64) float64 {
	if products(values, 0) == 0 {
		return 0
	}
	r := products(values, 1) / products(values, 0)
	return r + (1+3*r)/float64(len(values))
}

// student returns the two-sided critical value of Student's t.
func student(chance, freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, chance)
	return math.Sqrt(freedom * (1 - x) / x)
}

// Widened widens the interval for figures with a relative error of share. a is A's value.
func (c Change) Widened(share, a float64) Change {
	c.Ratio = Range{c.Ratio.Low / (1 + share), c.Ratio.High * (1 + share)}
	c.Difference = Range{a * (c.Ratio.Low - 1), a * (c.Ratio.High - 1)}
	return c
}
