package tui

import (
	"math"
	"time"

	"github.com/knee/knee/internal/session"
	"github.com/knee/knee/internal/stats"
	"github.com/knee/knee/internal/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawThroughput(a draw.Area) {
	targets := d.targets()
	what := pick(targets[0].delivers(), " deliveries", "")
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
	for i, t := range targets {
		plot.Weave = i > 0
		pick(d.paired(), plot.Trace, plot.Shade)(achieved[i], t.ink)
	}
	for _, series := range errors {
		pick(d.paired(), plot.Trace, plot.Shade)(series, draw.Bad)
	}
	d.markChanges(plot, line, &draw.Axis{Area: plot.Below().Widened(legend.W)}, true)
}

func (t target) achievedIn(s session.Sample) float64 {
	return pick(t.delivers(), perSecond(s.Deliveries.Received, s.Span), s.Rate)
}

func (t target) wantedIn(s session.Sample) float64 {
	wanted := pick(t.delivers(), perSecond(s.Deliveries.Expected, s.Span), s.Wanted)
	return pick(wanted > 0, wanted, math.NaN())
}

func (t target) errorsIn(s session.Sample) float64 {
	count := max(s.Requests.Errors(), s.Deliveries.Lost)
	return pick(count > 0, perSecond(count, s.Span), math.NaN())
}

// traffic is a target's figures over the recent window or the whole run.
type traffic struct {
	stats.Stats
	head                   draw.Line
	span                   time.Duration
	rate, wanted           float64
	sent, received, opened float64 // per second
	hits, misses           float64 // in any one unit
}

// traffics returns the columns of a legend: one for each of two targets, or
// the recent window and, if wide, the whole run.
func (d *dashboard) traffics(wide bool) (columns []traffic) {
	for _, t := range d.targets() {
		recent := t.recentTraffic()
		recent.wanted = d.load().WantedRate()
		if d.paired() {
			recent.head = t.name()
		}
		if columns = append(columns, recent); wide && !d.paired() {
			columns = append(columns, t.wholeTraffic())
		}
	}
	return columns
}

func (t target) recentTraffic() traffic {
	counted := func(name string) float64 {
		at := t.counter(name)
		return t.lately(func(s session.Sample) int64 {
			if at < 0 || at >= len(s.Counters) {
				return 0
			}
			return s.Counters[at]
		})
	}
	return traffic{
		Stats: t.Recent, head: draw.Muted.Text(lastWindow(t.Window)), span: t.Window, rate: t.Rate,
		sent:     t.lately(func(s session.Sample) int64 { return s.BytesSent }),
		received: t.lately(func(s session.Sample) int64 { return s.BytesReceived }),
		opened:   t.lately(func(s session.Sample) int64 { return s.Opened }),
		hits:     counted("hits"), misses: counted("misses"),
	}
}

func (t target) wholeTraffic() traffic {
	counted := func(name string) float64 {
		if at := t.counter(name); at >= 0 {
			return float64(t.Counters[at].Value)
		}
		return 0
	}
	return traffic{
		Stats: t.Total, head: draw.Muted.Text("whole run"), span: t.Measured, rate: perSecond(t.Total.Requests.OK, t.Measured),
		sent: perSecond(t.BytesSent, t.Measured), received: perSecond(t.BytesReceived, t.Measured),
		opened: perSecond(t.Connections.Opened, t.Measured), hits: counted("hits"), misses: counted("misses"),
	}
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
	trouble := func(count int64, c traffic) draw.Line { return alarm(count > 0, d.rate(perSecond(count, c.span))) }

	if first.delivers() {
		row(main, "outbound", func(c traffic) draw.Line { return draw.Bold.Text(d.rate(perSecond(c.Deliveries.Received, c.span))) })
		row(blank, "inbound", func(c traffic) draw.Line { return draw.Plain.Text(d.rate(c.rate)) })
		row(bad, "lost", func(c traffic) draw.Line { return trouble(c.Deliveries.Lost, c) })
	} else {
		row(main, "achieved", func(c traffic) draw.Line { return draw.Bold.Text(d.rate(c.rate)) })
		row(draw.Plain.Text("·"), "wanted", func(c traffic) draw.Line { return pick(c.wanted > 0, draw.Plain.Text(d.rate(c.wanted)), nothing) })
		row(bad, "errors", func(c traffic) draw.Line { return trouble(c.Requests.Errors(), c) })
	}
	if first.counter("hits") >= 0 {
		row(blank, "hits", func(c traffic) draw.Line {
			return pick(c.hits+c.misses > 0, draw.Plain.Text(units.Percent(c.hits/(c.hits+c.misses))), nothing)
		})
	}
	row(blank, "received", func(c traffic) draw.Line { return draw.Plain.Text(units.Bytes(c.received) + "/s") })
	row(blank, "sent", func(c traffic) draw.Line { return draw.Plain.Text(units.Bytes(c.sent) + "/s") })
	if first.delivers() {
		row(bad, "errors", func(c traffic) draw.Line { return trouble(c.Requests.Errors(), c) })
		row(blank, "twice", func(c traffic) draw.Line { return trouble(c.Deliveries.Duplicated, c) })
	}
	row(blank, "connects", func(c traffic) draw.Line { return draw.Plain.Text(units.Rate(c.opened)) })
	return table
}
