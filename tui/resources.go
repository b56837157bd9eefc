package tui

import (
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/tui/internal/draw"
)

// drawResourcesView gives each resource a chart. Two targets share theirs.
func (d *dashboard) drawResourcesView(a draw.Area) {
	const leastWidth, leastHeight = 38, 6
	charts := inPairs(append(d.readingGauges(), d.ownGauges()...))
	columns := min(max(a.W/leastWidth, 1), pick(len(charts) > 6, 3, 2))
	rows := (len(charts) + columns - 1) / columns
	shown := min(rows, max(a.H/leastHeight, 1))
	d.scroll = min(d.scroll, rows-shown)
	whole := a
	for row := range shown {
		strip := a.CutTop(a.H / (shown - row))
		first := (d.scroll + row) * columns
		inRow := charts[first:min(first+columns, len(charts))]
		for i, gauges := range inRow {
			d.drawResource(strip.CutLeft(strip.W/(columns-i)), gauges)
		}
	}
	noteMore(whole, d.scroll > 0, d.scroll+shown < rows)
}

func (d *dashboard) drawResource(a draw.Area, gauges []gauge) {
	first := gauges[0]
	heading, brief := []draw.Line{title(first.Name)}, []draw.Line{title(first.Name)}
	line := d.timeline(max(a.W-4-draw.AxisWidth, 0))
	var all [][]float64
	for _, g := range gauges {
		heading, brief, all = append(heading, g.owner, g.value()), append(brief, g.tinted()), append(all, g.history(line))
	}
	if len(gauges) > 1 && draw.Join(" ", heading...).Width() > a.W-4 {
		heading = brief
	}
	if len(gauges) == 1 && (d.paired() || first.owner == nil) {
		heading = append(heading, draw.Muted.Text("· "+first.Source))
	}
	_, peak := extent(all...)
	plot := draw.NewPlot(a.Box(draw.Join(" ", heading...)), resourceScale(first.Unit, peak),
		func(value float64) string { return measure(first.Unit, value) })
	for i, g := range gauges {
		plot.Trace(all[i], g.ink)
	}
	line.labelTimes(&draw.Axis{Area: plot.Below()})
}

// resourceScale ends on a round number of whatever unit the values are written in.
func resourceScale(unit stats.Unit, peak float64) draw.Scale {
	size := 1.0
	for (unit == stats.Bytes || unit == stats.BytesPerSecond) && peak/size >= 1024 {
		size *= 1024
	}
	least := 3.5 // so that whole numbers have whole ticks
	switch {
	case unit == stats.Cores, unit == stats.Share:
		least, peak = 0.09, pick(unit == stats.Share, min(peak, 0.96), peak)
	case unit == stats.Seconds:
		least = 0.0009
	case peak > 0 && peak < 1:
		least = 0
	}
	scale := draw.Linear(max(peak/size, least))
	scale.High *= size
	return scale
}
