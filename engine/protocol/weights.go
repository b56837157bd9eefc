package protocol

import (
	"math/rand/v2"
	"slices"
)

// Weights chooses among the requests of a mix. It holds their running totals.
type Weights []float64

// Add appends the weight of the next request.
func (w *Weights) Add(weight float64) { *w = append(*w, w.Total()+weight) }

// Total is the sum of the weights.
func (w Weights) Total() float64 {
	if len(w) == 0 {
		return 0
	}
	return w[len(w)-1]
}

// Draw sets r.Op, unless there is only one request to choose.
func (w Weights) Draw(r *Request, random *rand.Rand) {
	if len(w) > 1 {
		// 1-x is never 0, so a request of weight 0 is never drawn.
		op, _ := slices.BinarySearch(w, (1-random.Float64())*w.Total())
		r.Op = uint16(op)
	}
}
