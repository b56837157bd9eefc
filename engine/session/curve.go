package session

import (
	"cmp"
	"math"
	"slices"

	"github.com/knee/knee/engine"
)

// A CurvePoint is what decides whether a step is joined to its neighbours on the curve.
type CurvePoint struct {
	Load    engine.Load // with the users and connections that the step had
	FanOut  bool
	Seconds float64
	Tail    float64 // its latency at the objective's percentile
	Failed  bool
	Best    bool
	// Unconfirmed marks a search's short pass above its answer.
	Unconfirmed bool
}

// demand is the wanted rate or, in a closed loop, the requests that users keep going.
func (p CurvePoint) demand() float64 {
	demand := cmp.Or(p.Load.WantedRate(), p.Load.Get(engine.Users)*p.Load.Get(engine.Pipeline))
	if p.FanOut {
		return demand * p.Load.Get(engine.Connections)
	}
	return demand
}

// Curves returns the lines to draw through points, as indexes in order of demand, one line for each
// kind of pacing. Of steps at about the same load it takes the best, or else the longest. After a
// failure it skips points with lower latency, which would zigzag at the knee.
func Curves(points []CurvePoint) (lines [][]int) {
	const alike = 1.04
	order := make([]int, len(points))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(points[a].demand(), points[b].demand()) })
	weight := func(p CurvePoint) float64 {
		if p.Best {
			return math.Inf(1)
		}
		return p.Seconds
	}
	for _, i := range order {
		p := points[i]
		at := slices.IndexFunc(lines, func(line []int) bool {
			return points[line[0]].Load.Pacing() == p.Load.Pacing() && points[line[0]].Load.ThinkMax == p.Load.ThinkMax
		})
		switch {
		case p.Unconfirmed:
		case at < 0:
			lines = append(lines, []int{i})
		default:
			last := &lines[at][len(lines[at])-1]
			switch before := points[*last]; {
			case p.demand() < alike*before.demand() && p.Failed == before.Failed:
				if weight(p) > weight(before) {
					*last = i
				}
			case !before.Failed || p.Tail >= before.Tail || p.Best:
				lines[at] = append(lines[at], i)
			}
		}
	}
	return lines
}
