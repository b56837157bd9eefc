package tui

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// A gauge is a resource of knee's or of a target's, now and over time.
type gauge struct {
	stats.Reading
	owner   draw.Line // which of two targets
	ink     draw.Ink
	ceiling float64 // 0 if there is none
	idle    bool    // it is not being measured, which is no fault
	history func(timeline) []float64
	end     time.Duration
}

// drawOwnGauges shows knee's own resources, with the limits that they could meet.
func (d *dashboard) drawOwnGauges(a draw.Area) {
	drawGauges(a, d.ownTitle(), d.ownGauges())
	if own := d.state.Snapshot.Generator; own.FileLimit > 0 {
		a.Footnote(draw.Muted.Textf("of %d %s, %s files", own.Cores, pick(own.Cores == 1, "core", "cores"), measure(stats.Count, float64(own.FileLimit))))
	}
}

func (d *dashboard) ownTitle() draw.Line {
	if agents := len(d.state.Snapshot.Agents); agents > 0 {
		return title("knee itself").Add(draw.Muted, " over "+units.Count(agents)+" agents")
	}
	return title("knee itself")
}

func (d *dashboard) ownGauges() []gauge {
	now, samples := d.state.Snapshot.Generator, d.state.Generator
	var last session.GeneratorSample
	if len(samples) > 0 {
		last = samples[len(samples)-1]
	}
	own := func(name string, unit stats.Unit, value, ceiling float64, of func(session.GeneratorSample) float64) gauge {
		history := func(line timeline) []float64 {
			return line.series(len(samples), func(i int) point { return point{samples[i].At, samples[i].Span, of(samples[i])} }, peaks)
		}
		return gauge{Reading: stats.Reading{Source: "knee", Name: name, Unit: unit, Value: value}, ink: draw.Accent, ceiling: ceiling, history: history, end: last.At}
	}
	cpu := own("cpu", stats.Cores, last.CPU, float64(now.Cores), func(s session.GeneratorSample) float64 { return s.CPU })
	cpu.idle = len(samples) == 0
	return []gauge{
		own("goroutines", stats.Count, float64(now.Goroutines), 0, func(s session.GeneratorSample) float64 { return float64(s.Goroutines) }),
		own("threads", stats.Count, float64(now.Threads), 0, func(s session.GeneratorSample) float64 { return float64(s.Threads) }),
		cpu,
		own("memory", stats.Bytes, float64(now.Memory), 0, func(s session.GeneratorSample) float64 { return float64(s.Memory) }),
		own("open files", stats.Count, float64(now.Files), float64(now.FileLimit), func(s session.GeneratorSample) float64 { return float64(s.Files) }),
	}
}

// readingGauges are the targets' readings, with those of one name together.
func (d *dashboard) readingGauges() (gauges []gauge) {
	var names []string
	for _, t := range d.targets() {
		for _, reading := range t.Readings {
			g := gauge{Reading: reading, ceiling: reading.Limit, ink: t.ink, idle: t.Resting, owner: pick(d.paired(), t.name(), nil), history: t.historyOf(reading), end: d.timeline(0).end}
			gauges, names = append(gauges, g), append(names, reading.Name)
		}
	}
	slices.SortStableFunc(gauges, func(a, b gauge) int {
		return cmp.Compare(slices.Index(names, a.Name), slices.Index(names, b.Name))
	})
	return d.evidenceFirst(gauges)
}

func (t target) historyOf(reading stats.Reading) func(timeline) []float64 {
	return func(line timeline) []float64 {
		return line.of(t.History, peaks, func(s session.Sample) float64 {
			for _, r := range s.Readings {
				if r.Name == reading.Name && r.Source == reading.Source && !r.Gap {
					return r.Value
				}
			}
			return math.NaN()
		})
	}
}

func (d *dashboard) readingsTitle() draw.Line {
	if len(inPairs(d.readingGauges())) < len(d.readingGauges()) {
		return title("targets") // their names head the columns
	}
	var sources []string
	for _, g := range d.readingGauges() {
		if !slices.Contains(sources, g.Source) {
			sources = append(sources, g.Source)
		}
	}
	return title(pick(d.paired(), "targets", "target")).Add(draw.Muted, " "+strings.Join(sources, ", "))
}

func (g gauge) name() draw.Line { return draw.Join(" ", draw.Plain.Text(g.Name), g.owner) }

func (g gauge) value() draw.Line {
	switch {
	case g.idle:
		return nothing
	case g.Gap:
		return draw.Warn.Text("no data")
	}
	return pick(g.ceiling > 0 && g.Value > 0.85*g.ceiling, draw.Warn|draw.Bold, draw.Plain).Text(measure(g.Unit, g.Value))
}

// tinted is the value in its target's colour, for where there is no room for the name.
func (g gauge) tinted() draw.Line { return g.ink.Text(g.value()[0].Text) }

// drawSparkline draws one second per column of dots, and returns the top of its scale, or 0 without data.
// Gauges of one name share a scale, on which a steady value stands at half height.
func (g gauge) drawSparkline(a draw.Area, all []gauge) (top float64) {
	line := timeline{end: g.end, perColumn: time.Second, columns: a.W * draw.DotsAcross}
	var alike [][]float64
	for _, other := range all {
		if other.Name == g.Name {
			alike = append(alike, other.history(line))
		}
	}
	series := g.history(line)
	low, high := extent(alike...)
	if low > high {
		return 0
	}
	scale := resourceScale(g.Unit, max(high, 2*min(low, high)))
	draw.Plot{Area: a, Scale: scale}.Shade(series, g.ink)
	started := false
	for x, value := range series {
		if started = started || !math.IsNaN(value); started && math.IsNaN(value) && !g.idle {
			a.Set(x/draw.DotsAcross, 0, '·', draw.Warn)
		}
	}
	return scale.High
}

// inPairs puts two targets' gauges of one name together, and leaves each other one by itself.
func inPairs(gauges []gauge) (rows [][]gauge) {
	for _, g := range gauges {
		if n := len(rows); n > 0 && len(rows[n-1]) == 1 && g.ink == draw.Second && rows[n-1][0].ink == draw.First && rows[n-1][0].Name == g.Name {
			rows[n-1] = append(rows[n-1], g)
		} else {
			rows = append(rows, []gauge{g})
		}
	}
	return rows
}

func drawGauges(a draw.Area, heading draw.Line, gauges []gauge) {
	const valueWidth, columnWidth, leastSpark = 8, 44, 4
	inside, rows := a.Box(heading), inPairs(gauges)
	if inside.Empty() {
		return
	}
	values := pick(len(rows) < len(gauges), 2, 1)
	columns := max(min((len(rows)+inside.H-1)/inside.H, inside.W/(values*columnWidth)), 1)
	if more := len(rows) - columns*inside.H; more > 0 {
		a.Footnote(draw.Muted.Textf("%d more under resources", more))
		rows = rows[:columns*inside.H]
	}
	name := func(row []gauge) draw.Line { return pick(len(row) == 1, row[0].name(), draw.Plain.Text(row[0].Name)) }
	width, nameWidth := (inside.W+2)/columns, pick(values > 1, heading.Width()+2, 0)
	for _, row := range rows {
		nameWidth = min(max(nameWidth, name(row).Width()), width-2-values*valueWidth)
	}
	for i, row := range rows {
		line := inside.Part(i/inside.H*width, i%inside.H, width-2, 1)
		line.CutLeft(nameWidth).Write(0, 0, name(row))
		each := line.W / len(row)
		for j, g := range row {
			if len(row) > 1 {
				a.Part(1+i/inside.H*width+nameWidth+j*each, 0, valueWidth+2, 1).WriteRight(0, g.owner.Padded())
			}
			part := line.CutLeft(each)
			part.CutLeft(valueWidth).WriteRight(0, pick(len(row) == 1, g.value(), g.tinted()))
			if part.CutLeft(1); part.W >= leastSpark {
				g.drawScaled(part, gauges)
			}
		}
	}
}

// drawScaled follows the sparkline with its scale, in fewer letters where room is short.
func (g gauge) drawScaled(a draw.Area, all []gauge) {
	const long, short = 9, 7
	scale := a.CutRight(pick(a.W >= 2*long, long, pick(a.W >= 2*short, short, 0)))
	top := g.drawSparkline(a, all)
	if top == 0 {
		return
	}
	label := measure(g.Unit, top)
	if scale.W == short || len(label) > long-3 {
		label = pick(g.Unit == stats.Count || g.Unit == stats.PerSecond, units.Compact(top), strings.NewReplacer(" ", "", "B", "", "/s", "").Replace(label))
	}
	scale.Write(1, 0, draw.Muted.Text("0–"+label))
}

// drawGaugeStrip puts as many gauges as fit on one row.
func drawGaugeStrip(a draw.Area, heading draw.Line, gauges []gauge) {
	const sparkWidth = 8
	a.CutLeft(a.Write(1, 0, heading[:1]) + 2)
	for _, g := range gauges {
		label := draw.Join(" ", g.name(), g.value())
		if label.Width()+1+sparkWidth > a.W {
			return
		}
		a.CutLeft(a.Write(0, 0, label) + 1)
		g.drawSparkline(a.CutLeft(sparkWidth), gauges)
		a.CutLeft(2)
	}
}
