package keys

import (
	"math"

	"github.com/knee/knee/protocols/internal/splitmix"
)

// normal uses Marsaglia's polar method.
func normal(s *splitmix.Rand) float64 {
	for {
		x, y := 2*s.Float64()-1, 2*s.Float64()-1
		if square := x*x + y*y; square > 0 && square < 1 {
			return x * math.Sqrt(-2*math.Log(square)/square)
		}
	}
}

// zipf gives rank k the weight k^-exponent, by rejection-inversion (Hörmann and
// Derflinger). rand.Zipf cannot do an exponent of 1 or less, which caches have.
type zipf struct {
	first, last, exponent float64
	low, span             float64 // the range of the weight's integral that is sampled
	sure                  float64 // a point at most this far below its rank is accepted without the test
}

// newZipf draws the ranks from first, which is at least 1, to last.
func newZipf(first, last, exponent float64) zipf {
	z := zipf{first: first, last: last, exponent: exponent}
	z.low = z.area(first+0.5) - 1
	z.span = z.area(last+0.5) - z.low
	z.sure = first + 1 - z.point(z.area(first+1.5)-z.weight(first+1))
	return z
}

// weight is relative to that of the first rank, so that high ranks keep their precision.
func (z *zipf) weight(x float64) float64 { return math.Pow(x/z.first, -z.exponent) }

// area is the integral of the weight from the first rank to x.
func (z *zipf) area(x float64) float64 {
	log := math.Log(x / z.first)
	if rise := 1 - z.exponent; rise != 0 {
		return z.first * math.Expm1(rise*log) / rise
	}
	return z.first * log
}

// point is the inverse of area.
func (z *zipf) point(area float64) float64 {
	area /= z.first
	if rise := 1 - z.exponent; rise != 0 {
		return z.first * math.Exp(math.Log1p(max(rise*area, -1))/rise)
	}
	return z.first * math.Exp(area)
}

func (z *zipf) rank(random *splitmix.Rand) uint64 {
	for {
		area := z.low + z.span*random.Float64()
		x := z.point(area)
		rank := min(max(math.Round(x), z.first), z.last)
		if rank-x <= z.sure || area >= z.area(rank+0.5)-z.weight(rank) {
			return uint64(rank)
		}
	}
}
