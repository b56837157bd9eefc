package tui

import (
	"slices"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawHistogramView(a draw.Area) {
	percentiles := d.percentilesSection()
	if a.W >= 76 {
		side := a.CutRight(min(percentiles.titled().Width()+4, a.W-36))
		if side.H >= len(percentiles.Rows)+10 {
			d.drawSections(side, percentiles, d.requestsSection())
		} else {
			percentiles.draw(side)
		}
	}
	if a.H >= 20 {
		d.drawDistribution(a.CutTop(a.H/2), title("histogram").Add(draw.Muted, " "+lastWindow(d.targets()[0].Window)),
			func(t target) stats.Stats { return t.Recent }, totalOf)
	}
	d.drawHistogram(a)
}

func (d *dashboard) drawHistogram(a draw.Area) {
	d.drawDistribution(a, title("histogram").Add(draw.Muted, " whole run"), totalOf, totalOf)
}

func totalOf(t target) stats.Stats { return t.Total }

// drawDistribution draws each target's successes over one logarithmic axis,
// which spans wholeOf so that two periods can be compared.
func (d *dashboard) drawDistribution(a draw.Area, heading draw.Line, figuresOf, wholeOf func(target) stats.Stats) {
	inside, targets := a.Box(heading), d.targets()
	var ends []float64
	var unanswered int64
	for _, t := range targets {
		whole := wholeOf(t).Latency
		ends = append(ends, inSeconds(whole.Min(), whole.Count() > 0), inSeconds(whole.Max(), whole.Count() > 0))
		unanswered += figuresOf(t).Unanswered()
	}
	if unanswered > 0 {
		defer a.Inset(1, 0).WriteRight(0, draw.Bad.Text("+"+units.Compact(float64(unanswered))+" no reply").Padded())
	}
	low, high := extent(ends)
	if low > high || inside.W <= draw.AxisWidth {
		inside.Notice("Nothing has succeeded yet.")
		return
	}
	across := draw.Logarithmic(low, high)
	var plot draw.Plot
	for i, t := range targets {
		plot = d.drawBars(inside.CutTop(inside.H/(len(targets)-i)), across, t, figuresOf(t))
	}
	axis := draw.Axis{Area: plot.Below()}
	for _, tick := range across.Ticks(plot.W / 9) {
		axis.Centred(plot.ColumnOf(across.Share(tick)), draw.Muted.Text(latencyTick(tick)))
	}
}

func (d *dashboard) drawBars(a draw.Area, across draw.Scale, t target, figures stats.Stats) draw.Plot {
	shares := binned(figures.Latency, across, a.W-draw.AxisWidth)
	scale := draw.Linear(slices.Max(shares) * pick(a.H > 3, 1.15, 1))
	scale.High = min(scale.High, 1)
	plot := draw.NewPlot(a, scale, units.Percent)
	for x, share := range shares {
		plot.Column(x, plot.Scale.Share(share), t.ink)
	}
	labels := draw.Axis{Area: plot.Row(0)}
	for _, percent := range []float64{99, 50, 99.9, 90} {
		if value, known := figures.Percentile(percent); known && value != stats.Never && plot.H > 3 {
			x, ink := min(int(across.Share(value.Seconds())*float64(plot.W)), plot.W-1), percentileInk(percent)
			if labels.Label(x, ink.Text(percentileName(percent))) {
				plot.Part(x, 1, 1, plot.H).Underlay('┊', ink)
			}
		}
	}
	return plot
}

// binned returns the share of the samples in each column. A bucket that spans
// several is spread over them.
func binned(h stats.Histogram, across draw.Scale, columns int) []float64 {
	shares := make([]float64, columns)
	place := func(seconds float64) float64 { return across.Share(seconds) * (float64(columns) - 1e-6) }
	for bucket := range h.Buckets() {
		from := place(bucket.Low.Seconds())
		to := max(place(bucket.High.Seconds()), from+1e-9)
		for x := int(from); x <= int(to); x++ {
			overlap := (min(to, float64(x+1)) - max(from, float64(x))) / (to - from)
			shares[x] += overlap * float64(bucket.Count) / float64(h.Count())
		}
	}
	return shares
}

func (d *dashboard) percentilesSection() section {
	targets := d.targets()
	s := section{title("latency"), draw.Table{Head: draw.Heads("", lastWindow(targets[0].Window), "whole run", "service"), Least: 8}}
	columns := []traffic{{Stats: targets[0].Recent}, {Stats: targets[0].Total}, {Stats: stats.Stats{Latency: targets[0].Total.Service}}}
	if d.paired() {
		s.heading, s.Head = title("whole run"), []draw.Line{nil, targets[0].name(), targets[1].name(), d.differenceHead()}
		columns = []traffic{{Stats: targets[0].Total}, {Stats: targets[1].Total}}
	}
	for _, percent := range []float64{50, 75, 90, 95, 99, 99.9, 99.99, 100} {
		s.Add(d.latencyRow(draw.Plain.Text(percentileName(percent)), columns, atPercentile(percent), true)...)
	}
	s.Add(d.latencyRow(draw.Plain.Text("mean"), columns, mean, true)...)
	s.Add(d.latencyRow(draw.Plain.Text("min"), columns, least, true)...)
	return s
}
