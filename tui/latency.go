package tui

import (
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// charted says how the chart draws each of stats.Percentiles. Where lines meet, the one
// with the higher layer shows.
var charted = [len(stats.Percentiles)]struct {
	ink      draw.Ink
	layer    int
	forPairs bool // still drawn when there are two targets
}{{draw.Good, 2, true}, {draw.First, 1, false}, {draw.Warn, 3, true}, {draw.Tail, 0, false}}

func percentileInk(percent float64) draw.Ink {
	if i := slices.Index(stats.Percentiles[:], percent); i >= 0 {
		return charted[i].ink
	}
	return draw.Tail
}

// inSeconds makes a latency a value to plot: infinite for requests that got no reply.
func inSeconds(value time.Duration, known bool) float64 {
	switch {
	case !known:
		return math.NaN()
	case value == stats.Never:
		return math.Inf(1)
	}
	return max(value, time.Microsecond).Seconds()
}

type latencyTrace struct {
	series []float64
	ink    draw.Ink
	layer  int
	owner  string
}

func (d *dashboard) drawLatency(a draw.Area) {
	heading := title("latency")
	if d.paired() {
		heading = heading.Add(draw.Muted, " figures: "+pick(d.state.InTurns, "whole turn", lastWindow(d.targets()[0].Window)))
	}
	chart, legend, line := d.splitChart(a, heading)
	d.latencyLegend(legend.W).Draw(legend)

	traces := d.latencyTraces(line)
	var all [][]float64
	for _, trace := range traces {
		all = append(all, trace.series)
	}
	plot := d.latencyPlot(chart, all...)
	unanswered := make([]bool, plot.W)
	for _, trace := range traces {
		for x, value := range trace.series {
			if math.IsInf(value, 1) {
				trace.series[x], unanswered[x/draw.DotsAcross] = math.NaN(), true
			}
		}
		plot.Trace(trace.series, trace.ink)
	}
	axis := &draw.Axis{Area: plot.Below()}
	line.labelTimes(axis)
	d.markChanges(plot, line, axis, d.Height() < 22)
	taken := d.ruleObjective(plot)
	for _, trace := range traces {
		d.labelLine(plot, trace.series, trace.owner)
	}
	d.markUnanswered(plot.Row(0), unanswered, taken)
}

// latencyTraces are four percentiles of one target, or two of each of two.
func (d *dashboard) latencyTraces(line timeline) (traces []latencyTrace) {
	for _, t := range d.targets() {
		for i, c := range charted {
			if d.paired() && !c.forPairs {
				continue
			}
			series := line.of(t.History, peaks, func(s session.Sample) float64 { return inSeconds(s.Latency.Ranked[i], s.Latency.Known) })
			traces = append(traces, latencyTrace{series, pick(d.paired(), t.ink, c.ink), c.layer, t.Name})
		}
	}
	slices.SortStableFunc(traces, func(a, b latencyTrace) int { return a.layer - b.layer })
	return traces
}

// latencyPlot has room for all the values, and for the objective if it is near them.
func (d *dashboard) latencyPlot(a draw.Area, all ...[]float64) draw.Plot {
	low, high := extent(all...)
	if low > high {
		low, high = 0.0011, 0.09
	}
	if _, limit, ok := d.state.Objective.Latency(); ok && limit > 0 && limit.Seconds() < 30*high {
		low, high = min(low, limit.Seconds()), max(high, limit.Seconds())
	}
	plot := draw.NewPlot(a, draw.Logarithmic(low, high), latencyTick)
	plot.Alternate = d.paired()
	return plot
}

// ruleObjective returns how much of the plot's top row its label takes.
func (d *dashboard) ruleObjective(plot draw.Plot) (taken int) {
	if percent, limit, ok := d.state.Objective.Latency(); ok && limit.Seconds() <= plot.Scale.High {
		taken = plot.Rule(limit.Seconds(), percentileName(percent)+" < "+units.Latency(limit), draw.Muted)
		return pick(plot.RowOf(limit.Seconds()) == 0, taken, 0)
	}
	return 0
}

// markUnanswered puts × on the columns in which a percentile fell among unanswered requests. It
// skips the first taken columns, which hold the objective's label.
func (d *dashboard) markUnanswered(row draw.Area, unanswered []bool, taken int) {
	for x, out := range unanswered {
		if out && x >= taken {
			row.Set(x, 0, '×', draw.Bad)
		}
	}
	if first := slices.Index(unanswered, true); first >= 0 {
		label := draw.Bad.Text(d.whyUnanswered()).Padded()
		x := first - label.Width()
		if x < taken {
			x = max(first, taken) + 1
		}
		if x+label.Width() <= row.W {
			row.Write(x, 0, label)
		}
	}
}

// whyUnanswered names what became of the requests that have no latency, if that is one thing.
func (d *dashboard) whyUnanswered() string {
	var causes []string
	for _, t := range d.targets() {
		causes = append(causes, pick(t.Total.Requests.TimedOut > 0, "timed out", ""), pick(t.Total.Requests.Unsent > 0, "unsent", ""),
			pick(t.Total.Deliveries.Lost > 0, "lost", ""))
	}
	causes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(causes))), func(cause string) bool { return cause == "" })
	if len(causes) == 1 {
		return causes[0]
	}
	return "no reply"
}

func (d *dashboard) latencyLegend(width int) draw.Table {
	columns := d.traffics(width > 30)
	table := draw.Table{Head: []draw.Line{nil}, Least: pick(d.paired() && width < 44, 7, 9)}
	for i, c := range columns {
		table.Head = append(table.Head, c.head)
		if d.state.InTurns { // they have no recent seconds in common
			columns[i].Stats = d.targets()[i].Total
		}
	}
	if d.paired() {
		table.Head = append(table.Head, d.differenceHead())
	}
	for i, c := range charted {
		swatch := c.ink.Text("●")
		if d.paired() {
			swatch = draw.Plain.Text(pick(c.forPairs, "─", " "))
		}
		table.Add(d.latencyRow(swatch.Add(draw.Plain, " "+percentileName(stats.Percentiles[i])), columns, atPercentile(stats.Percentiles[i]), d.state.InTurns)...)
	}
	table.Add(d.latencyRow(draw.Plain.Text("  mean"), columns, mean, d.state.InTurns)...)
	table.Add(d.latencyRow(draw.Plain.Text("  max"), columns, atPercentile(100), d.state.InTurns)...)
	return table
}

// latencyRow has a cell for each column and, with two targets, what the second adds.
// whole says that the columns cover the whole run.
func (d *dashboard) latencyRow(name draw.Line, columns []traffic, figure latencyFigure, whole bool) []draw.Line {
	cells := []draw.Line{name}
	for _, c := range columns {
		cells = append(cells, latency(figure.read(c.Stats)))
	}
	if d.paired() {
		cells = append(cells, d.difference(columns, figure, whole))
	}
	return cells
}
