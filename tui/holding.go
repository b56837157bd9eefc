package tui

import (
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// holding reports whether the run only holds connections, so that opening them is all there is to chart.
func (d *dashboard) holding() bool {
	for _, t := range d.targets() {
		if !t.ListenOnly || t.Total.Latency.Count() > 0 || t.wholeTraffic().counters[stats.Outbound] > 0 {
			return false
		}
	}
	return true
}

func (d *dashboard) drawHolding(a draw.Area) {
	d.drawOpening(a.CutTop(pick(a.H >= 2*leastChartHeight, a.H/2, a.H)))
	if a.W >= 76 {
		times := d.openingSection()
		times.draw(a.CutRight(min(times.titled().Width()+4, a.W-30)))
	}
	handshakes := func(t target) stats.Stats { return stats.Stats{Latency: t.Connections.Handshake} }
	d.drawDistribution(a, title("handshakes"), handshakes, handshakes)
}

func (d *dashboard) drawOpening(a draw.Area) {
	chart, legend, line := d.splitChart(a, title("connections").Add(draw.Muted, " opened per second"))
	figures, row := d.perTarget(nil)
	row("opening", func(t target) draw.Line { return (t.ink | draw.Bold).Text(units.Rate(t.recentRate(opened))) })
	row("open", func(t target) draw.Line { return count(t.Actual.Connections) })
	row("failed", func(t target) draw.Line { return errorCount(t.Connections.Failed) })
	row("dropped", func(t target) draw.Line { return errorCount(t.Connections.Dropped) })
	figures.Draw(legend)

	var rates [][]float64
	for _, t := range d.targets() {
		rates = append(rates, line.of(t.History, average, func(s session.Sample) float64 { return stats.Rate(s.Opened, s.Span) }))
	}
	_, peak := extent(rates...)
	plot := draw.NewPlot(chart, draw.Linear(peak), units.Compact)
	for i, t := range d.targets() {
		plot.Alternate = i > 0
		pick(d.paired(), plot.Trace, plot.Shade)(rates[i], t.ink)
	}
	axis := &draw.Axis{Area: plot.Below()}
	line.labelTimes(axis)
	d.markChanges(plot, line, axis, false)
}
