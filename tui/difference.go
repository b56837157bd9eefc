package tui

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/stats/interval"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

const (
	differenceRisk = 0.01 // as in the summary
	// recentNoise is how many seconds of history estimate the noise. The recent window alone
	// is too short for that.
	recentNoise = 20
)

func (d *dashboard) differenceHead() draw.Line {
	second := d.targets()[1]
	return pick(len(second.Name) <= 3, second.name().Add(draw.Muted, " adds"), second.ink.Text("adds"))
}

// difference formats the latency that the second target adds, with its margin of error. A difference
// within the noise shows as 0 ± the margin, and one without an interval as a dash.
func (d *dashboard) difference(columns []traffic, figure latencyFigure, whole bool) draw.Line {
	if figure.ofSample == nil {
		return nothing
	}
	var runs [2]interval.Measurement
	for i, t := range d.targets() {
		runs[i].Value = inSeconds(figure.read(columns[i].Stats))
		for _, s := range slices.Backward(t.History) {
			if !whole && (s.Changed || len(runs[i].Blocks) == recentNoise) {
				break
			}
			if s.Latency.Known {
				runs[i].Blocks = append(runs[i].Blocks, inSeconds(figure.ofSample(s.Latency), true))
			}
		}
	}
	gap, change := runs[1].Value-runs[0].Value, interval.Blocks(runs[0], runs[1], session.BlockCount, differenceRisk)
	low, high := change.Difference.Low, change.Difference.High
	reach := max(gap-low, high-gap)
	inUnits := func(seconds float64) string { return units.Latency(time.Duration(math.Round(math.Abs(seconds) * 1e9))) }
	switch {
	case !change.Known || math.IsNaN(reach) || math.IsInf(reach, 0):
		return nothing
	case reach >= math.Abs(gap):
		return draw.Muted.Text("0 ±" + inUnits(max(-low, high)))
	}
	return draw.Bold.Text(pick(gap < 0, "-", "+")+inUnits(gap)).Add(draw.Muted, fmt.Sprintf(" ±%.0f%%", math.Ceil(100*reach/math.Abs(gap))))
}

// A latencyFigure takes one latency from some figures and, if the history has it, from a sample.
type latencyFigure struct {
	read     func(stats.Stats) (latency time.Duration, known bool)
	ofSample func(stats.Summary) time.Duration
}

func atPercentile(percent float64) latencyFigure {
	figure := latencyFigure{read: func(s stats.Stats) (time.Duration, bool) { return s.Percentile(percent) }}
	if i := slices.Index(stats.Percentiles[:], percent); i >= 0 {
		figure.ofSample = func(s stats.Summary) time.Duration { return s.Ranked[i] }
	}
	return figure
}

var (
	mean = latencyFigure{
		read:     func(s stats.Stats) (time.Duration, bool) { return s.Latency.Mean(), s.Latency.Count() > 0 },
		ofSample: func(s stats.Summary) time.Duration { return s.Mean },
	}
	least = latencyFigure{read: func(s stats.Stats) (time.Duration, bool) { return s.Latency.Min(), s.Latency.Count() > 0 }}
)
