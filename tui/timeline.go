package tui

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

type zoom int

const (
	secondACell zoom = iota
	fiveSecondsACell
	wholeRun
	zooms
)

// shortestSpan is what a chart covers in the first seconds of a run.
const shortestSpan = 3 * time.Second

// A timeline maps the history to columns, with the newest sample in the last.
// It moves only when a sample arrives, so a chart is sent once a second.
type timeline struct {
	end, perColumn time.Duration
	columns        int
}

// timeline returns the one for a chart that is so many cells wide.
func (d *dashboard) timeline(cells int) timeline {
	line := timeline{columns: cells * draw.DotsAcross, perColumn: time.Second / draw.DotsAcross}
	if history := d.targets()[0].History; len(history) > 0 {
		line.end = history[len(history)-1].At
	}
	switch d.zoom {
	case secondACell: // until the run is long enough for that, it is stretched over the chart
		line.perColumn = min(line.perColumn, max(line.end, shortestSpan)/time.Duration(max(line.columns, 1)))
	case fiveSecondsACell:
		line.perColumn *= 5
	case wholeRun:
		line.perColumn = max(line.end, time.Second) / time.Duration(max(line.columns, 1))
	}
	return line
}

func (l timeline) column(at time.Duration) int {
	return l.columns - 1 - int(math.Round(float64(l.end-at)/float64(l.perColumn)))
}

// A point is a value that held for a span of time. NaN is a gap.
type point struct {
	at, span time.Duration
	value    float64
}

// A blend says how several points in one column are combined, and how the columns between points are filled.
type blend int

const (
	peaks   blend = iota // the maximum, so that no spike is lost; interpolated
	average              // the mean; interpolated
	stairs               // the mean; flat between points
)

// series returns a value for each column, from points that are oldest first.
func (l timeline) series(count int, pointAt func(int) point, how blend) []float64 {
	series := slices.Repeat([]float64{math.NaN()}, l.columns)
	first := sort.Search(count, func(i int) bool { return l.column(pointAt(i).at) >= 0 })
	previous, last, merged := math.NaN(), -1, 0.0
	for i := first; i < count; i++ {
		p := pointAt(i)
		from, to := l.column(p.at-p.span), min(l.column(p.at), l.columns-1)
		switch {
		case math.IsNaN(p.value), to < 0:
		case to == last && how == peaks:
			series[to] = max(series[to], p.value)
		case to == last:
			merged++
			series[to] += (p.value - series[to]) / merged
		default:
			level := how == stairs || math.IsNaN(previous) || math.IsInf(previous+p.value, 0)
			for x := max(min(from+1, to), 0); x <= to; x++ {
				series[x] = pick(level || x == to, p.value, previous+(p.value-previous)*float64(x-from)/float64(to-from))
			}
			last, merged = to, 1
		}
		previous = p.value
	}
	return series
}

func (l timeline) of(history []session.Sample, how blend, value func(session.Sample) float64) []float64 {
	return l.series(len(history), func(i int) point {
		return point{history[i].At, history[i].Span, value(history[i])}
	}, how)
}

// extent returns the least and the greatest finite value; with none, low is above high.
func extent(all ...[]float64) (low, high float64) {
	low = math.Inf(1)
	for _, series := range all {
		for _, value := range series {
			if !math.IsNaN(value) && !math.IsInf(value, 0) {
				low, high = min(low, value), max(high, value)
			}
		}
	}
	return low, high
}

// labelLine ends a line with its target's initial, where no colour tells two apart.
func (d *dashboard) labelLine(plot draw.Plot, series []float64, label string) {
	if !d.paired() || d.Theme.Coloured() {
		return
	}
	for x, value := range slices.Backward(series) {
		if !math.IsNaN(value) {
			plot.Set(x/draw.DotsAcross, plot.RowOf(value), []rune(label)[0], draw.Bold)
			return
		}
	}
}

// markChanges draws a guide where a knob was turned and marks it on the axis,
// with the new value if labelled.
func (d *dashboard) markChanges(plot draw.Plot, line timeline, axis *draw.Axis, labelled bool) {
	const guidesApart = 5
	history, lastGuide := d.targets()[0].History, math.MaxInt
	for i := len(history) - 1; i > 0 && line.column(history[i].At) >= 0; i-- {
		x := (line.column(history[i].At-history[i].Span) + 1) / draw.DotsAcross
		if !history[i].Changed || x < 0 {
			continue
		}
		label := draw.Accent.Text("▲" + d.describeChange(history[i-1].Load, history[i].Load))
		if !labelled || label.Width() == 1 || x+label.Width() >= axis.W || !axis.Label(x, label) {
			axis.Tick(x, '┴', draw.Accent)
		}
		if x <= lastGuide-guidesApart {
			plot.Part(x, 0, 1, plot.H).Underlay('┊', draw.Frame)
			lastGuide = x
		}
	}
}

var tickSpacings = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute,
	10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour,
}

// labelTimes writes how long ago the columns were.
func (l timeline) labelTimes(axis *draw.Axis) {
	const leastCellsApart = 14
	at, _ := slices.BinarySearch(tickSpacings, leastCellsApart*draw.DotsAcross*l.perColumn)
	spacing := tickSpacings[min(at, len(tickSpacings)-1)]
	axis.Label(axis.W, draw.Muted.Text("now"))
	for ago := spacing; l.column(l.end-ago) >= 2*draw.DotsAcross; ago += spacing {
		axis.Centred(l.column(l.end-ago)/draw.DotsAcross, draw.Muted.Text("-"+units.Duration(ago)))
	}
}

// splitChart frames a chart and its legend. Every chart over time has a legend
// of the same width, so that their time axes line up.
func (d *dashboard) splitChart(a draw.Area, heading draw.Line) (chart, legend draw.Area, line timeline) {
	chart = a.Box(heading)
	width := pick(a.W >= 100, 34, 22)
	if d.paired() {
		width = pick(a.W >= 100, 44, 40)
	}
	legend = chart.CutRight(width)
	if chart.CutRight(2); chart.W < 2*draw.AxisWidth {
		return draw.Area{}, a.Inset(2, 1), d.timeline(0)
	}
	return chart, legend, d.timeline(chart.W - draw.AxisWidth)
}
