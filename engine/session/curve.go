package session

import (
	"cmp"
	"math"
	"slices"
)

// A CurvePoint is what decides whether a step is joined to its neighbours on the curve.
type CurvePoint struct {
	Pacing  Pacing
	Demand  float64 // the wanted rate or, in a closed loop, the requests that users keep going
	Seconds float64
	Tail    float64 // its latency at the objective's percentile
	Failed  bool
	Best    bool
	// Unconfirmed marks a search's short pass above its answer.
	Unconfirmed bool
}

// Pacing tells apart the kinds of load, whose latencies at one throughput differ.
type Pacing struct {
	Rate, Poisson, Interval bool
	Think                   float64
}

// Curves returns the lines through some points, as indexes in order of demand. Each kind
// of load has its own. Of the steps at about one load a line takes the best or else the
// longest, and past a failure it only rises, so that it is no scribble at the knee.
func Curves(points []CurvePoint) (lines [][]int) {
	const alike = 1.04
	order := make([]int, len(points))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(points[a].Demand, points[b].Demand) })
	weight := func(p CurvePoint) float64 {
		if p.Best {
			return math.Inf(1)
		}
		return p.Seconds
	}
	for _, i := range order {
		p := points[i]
		at := slices.IndexFunc(lines, func(line []int) bool { return points[line[0]].Pacing == p.Pacing })
		switch {
		case p.Unconfirmed:
		case at < 0:
			lines = append(lines, []int{i})
		default:
			last := &lines[at][len(lines[at])-1]
			switch before := points[*last]; {
			case p.Demand < alike*before.Demand && p.Failed == before.Failed:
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
