package tui

import (
	"math"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawThroughput(a draw.Area) {
	targets := d.targets()
	what := pick(targets[0].delivers(), " deliveries", pick(d.hasJourneys(), " journeys", ""))
	chart, legend, line := d.splitChart(a, title("throughput").Add(draw.Muted, what+pick(d.perMinute, " per minute", " per second")))
	d.throughputLegend(legend.W).Draw(legend)

	var achieved, errors [][]float64
	for _, t := range targets {
		achieved = append(achieved, line.of(t.History, average, t.achievedIn))
		errors = append(errors, line.of(t.History, peaks, t.errorsIn))
	}
	wanted := line.of(targets[0].History, stairs, targets[0].wantedIn)
	_, peak := extent(append(append(achieved, wanted), errors...)...)
	unit := pick(d.perMinute, 60.0, 1)
	scale := draw.Linear(peak * unit) // round in the unit shown
	plot := draw.NewPlot(chart, scale, units.Compact)
	plot.Scale.High /= unit

	plot.Dotted(wanted, draw.Plain)
	if !d.paired() {
		plot.Shade(errors[0], draw.Bad) // shows where the errors outnumber the successes
	}
	for i, t := range targets {
		plot.Alternate = i > 0
		pick(d.paired(), plot.Trace, plot.Shade)(achieved[i], t.ink)
	}
	for i, t := range targets {
		plot.Trace(errors[i], draw.Bad)
		d.labelLine(plot, achieved[i], t.Name)
	}
	d.markChanges(plot, line, &draw.Axis{Area: plot.Below().Widened(legend.W)}, true)
}

func (t target) achievedIn(s session.Sample) float64 {
	if s.Resting && s.Rate == 0 {
		return math.NaN()
	}
	if !t.delivers() {
		return s.Rate
	}
	return stats.Rate(pick(t.counter(stats.Outbound) >= 0, t.increaseOf(stats.Outbound)(s), s.Deliveries.Received), s.Span)
}

func (t target) wantedIn(s session.Sample) float64 {
	wanted := pick(t.delivers(), stats.Rate(s.Deliveries.Expected, s.Span), s.Wanted)
	return pick(wanted > 0, wanted, math.NaN())
}

func (t target) errorsIn(s session.Sample) float64 {
	count := max(s.Requests.Errors(), s.Deliveries.Lost)
	return pick(count > 0, stats.Rate(count, s.Span), math.NaN())
}

// throughputLegend has the rows that matter most first, for a short panel.
func (d *dashboard) throughputLegend(width int) draw.Table {
	first, columns := d.targets()[0], d.traffics(width > 30)
	table := draw.Table{Head: []draw.Line{nil}, Least: 9}
	for _, c := range columns {
		table.Head = append(table.Head, c.head)
	}
	row := func(swatch draw.Line, name string, figure func(traffic) draw.Line) {
		cells := []draw.Line{swatch.Add(draw.Plain, " "+name)}
		for _, c := range columns {
			cells = append(cells, figure(c))
		}
		table.Add(cells...)
	}
	blank, main, bad := draw.Plain.Text(" "), pick(d.paired(), draw.Plain, first.ink).Text("●"), draw.Bad.Text("●")
	trouble := func(count int64, c traffic) draw.Line { return alarm(count > 0, d.rate(stats.Rate(count, c.span))) }

	rate := func(ink draw.Ink, perSecond float64) draw.Line { return ink.Text(d.rate(perSecond)) }
	bytes := func(perSecond float64) draw.Line { return draw.Plain.Text(units.Bytes(perSecond) + "/s") }

	if first.delivers() {
		row(main, stats.Outbound, func(c traffic) draw.Line {
			return rate(draw.Bold, c.or(stats.Outbound, stats.Rate(c.Deliveries.Received, c.span)))
		})
		row(blank, stats.Inbound, func(c traffic) draw.Line { return rate(draw.Plain, c.or(stats.Inbound, c.rate)) })
		row(bad, "lost", func(c traffic) draw.Line { return trouble(c.Deliveries.Lost, c) })
	} else {
		row(main, "achieved", func(c traffic) draw.Line { return rate(draw.Bold, c.rate) })
		row(draw.Plain.Text("·"), "wanted", func(c traffic) draw.Line { return pick(c.wanted > 0, rate(draw.Plain, c.wanted), nothing) })
		row(bad, "errors", func(c traffic) draw.Line { return trouble(c.Requests.Errors(), c) })
	}
	if first.counter(stats.Hits) >= 0 {
		row(blank, stats.Hits, traffic.hitRatio)
	}
	messages := first.counter(stats.Inbound) >= 0
	row(blank, pick(messages, "data out", "received"), func(c traffic) draw.Line { return bytes(c.or(stats.OutboundBytes, c.received)) })
	row(blank, pick(messages, "data in", "sent"), func(c traffic) draw.Line { return bytes(c.or(stats.InboundBytes, c.sent)) })
	row(blank, "connects", func(c traffic) draw.Line { return draw.Plain.Text(units.Rate(c.opened)) })
	if first.delivers() {
		row(bad, "errors", func(c traffic) draw.Line { return trouble(c.Requests.Errors(), c) })
		row(blank, "twice", func(c traffic) draw.Line { return trouble(c.Deliveries.Duplicated, c) })
	} else if messages {
		row(blank, stats.Outbound, func(c traffic) draw.Line { return rate(draw.Plain, c.counters[stats.Outbound]) })
		row(blank, stats.Inbound, func(c traffic) draw.Line { return rate(draw.Plain, c.counters[stats.Inbound]) })
	}
	return table
}

func (c traffic) hitRatio() draw.Line {
	if lookups := c.counters[stats.Hits] + c.counters[stats.Misses]; lookups > 0 {
		return draw.Plain.Text(units.Percent(c.counters[stats.Hits] / lookups))
	}
	return nothing
}
