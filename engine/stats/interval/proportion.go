package interval

import "math"

// A Count is a proportion, such as the errors among a block's requests.
type Count struct{ Some, Of float64 }

// A Proportion is the count of a whole run or of all repeats, and the same for each block or repeat.
type Proportion struct {
	Count
	Parts []Count
}

// Value returns the share, from 0 to 1, or NaN of nothing.
func (c Count) Value() float64 { return c.Some / c.Of }

// Shares compares two proportions by Newcombe's method. Bursty errors reduce the effective sample size
// of both sides, since a burst could as well have hit the other.
func Shares(a, b Proportion, alpha float64) Change {
	if a.Of == 0 || b.Of == 0 {
		return Change{}
	}
	pa, pb, bursts := a.Value(), b.Value(), max(a.dispersion(), b.dispersion())
	margins := func(times float64) (below, above float64) {
		x, y := a.bounds(alpha, times/bursts), b.bounds(alpha, times/bursts)
		return math.Hypot(pb-y.Low, x.High-pa), math.Hypot(y.High-pb, pa-x.Low)
	}
	below, above := margins(1)
	return Change{Known: true, Difference: Range{pb - pa - below, pb - pa + above}, reach: func(times float64) float64 { return max(margins(times)) }}
}

// dispersion returns the overdispersion of the parts, relative to a binomial, and at least 1.
func (s Proportion) dispersion() float64 {
	p, squares, freedom := s.Value(), 0.0, -1.0
	for _, part := range s.Parts {
		if expected := part.Of * p * (1 - p); expected > 0 {
			excess := part.Some - part.Of*p
			squares, freedom = squares+excess*excess/expected, freedom+1
		}
	}
	if freedom <= 0 {
		return 1
	}
	return max(squares/freedom, 1)
}

// bounds is the Wilson score interval, with the sample size multiplied by times.
func (c Count) bounds(alpha, times float64) Range {
	p, n, z := c.Value(), c.Of*times, math.Sqrt2*math.Erfcinv(alpha)
	middle, margin := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return Range{min((middle-margin)/(1+z*z/n), p), max((middle+margin)/(1+z*z/n), p)}
}
