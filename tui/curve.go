package tui

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawCurveView(a draw.Area) {
	beside := max(a.W*2/5, pick(len(d.usageHeads()) > 0, 106, 80))
	steps := d.stepsSection(pick(a.W >= 150, beside, a.W))
	switch {
	case a.W >= 150:
		d.drawSections(a.CutRight(beside), steps)
	case a.H >= 12:
		d.drawSections(a.CutBottom(min(max(a.H/3, 4), max(len(steps.Rows), 1)+2)), steps)
	}
	d.drawCurve(a)
}

// A curvePoint is a settled step. Its tail is at the objective's percentile, or p99.
type curvePoint struct {
	step                    int
	rate, median, p99, tail float64
}

func (d *dashboard) tailPercent() float64 {
	percent, _, ok := d.state.Objective.Latency()
	return pick(ok, percent, 99)
}

// pointOf returns a step's figures and its rate. In fan-out the rate counts deliveries,
// since more listeners are more load at the same rate of sends.
func (t target) pointOf(step engine.Step) (figures stats.Stats, rate float64, settled bool) {
	figures, _, settled = step.Point()
	return figures, t.Work(step), settled
}

func (d *dashboard) curvePoints(t target) (points []curvePoint) {
	for i, step := range t.Steps {
		figures, rate, settled := t.pointOf(step)
		at := func(percent float64) float64 { return inSeconds(figures.Percentile(percent)) }
		if median := at(50); settled && !math.IsNaN(median) {
			points = append(points, curvePoint{i, rate * pick(d.perMinute, 60.0, 1), median, at(99), at(d.tailPercent())})
		}
	}
	return points
}

func (d *dashboard) drawCurve(a draw.Area) {
	targets := d.targets()
	inside := a.Box(title("curve").Add(draw.Muted, pick(a.W >= 70, " latency by "+pick(targets[0].FanOut, "deliveries", "throughput"), "")))
	curves := make([][]curvePoint, len(targets))
	var rates, latencies []float64
	for i, t := range targets {
		curves[i] = d.curvePoints(t)
		for _, p := range curves[i] {
			rates, latencies = append(rates, p.rate), append(latencies, p.median, p.p99, p.tail)
		}
	}
	if len(rates) == 0 {
		inside.Notice("Each load that has settled becomes a point here.")
		return
	}
	if key := d.curveKey(); key.Width()+12 < a.W {
		a.Inset(1, 0).WriteRight(0, key.Padded())
	}
	plot, across := d.latencyPlot(inside, latencies), draw.Linear(slices.Max(rates))
	for i, t := range targets {
		d.traceCurve(plot, across, t, curves[i])
	}
	if len(rates) == len(targets) && plot.H > 2 && !d.state.InTurns {
		plot.Write(1, plot.H-1, draw.Muted.Text("Turn a knob, or press f, to draw the curve."))
	}
	unanswered := make([]bool, plot.W)
	for i, t := range targets {
		d.markSteps(plot, across, t, curves[i], unanswered)
	}
	d.markUnanswered(plot.Row(0), unanswered, d.ruleObjective(plot))
	axis := draw.Axis{Area: plot.Below()}
	for i, tick := range across.Ticks(plot.W/9 + 1) {
		unit := pick(i > 0, "", pick(d.perMinute, "/min", "/s"))
		axis.Centred(plot.ColumnOf(across.Share(tick)), draw.Muted.Text(units.Compact(tick)+unit))
	}
}

func (d *dashboard) curveKey() draw.Line {
	key := []draw.Line{draw.Good.Text("─ p50"), draw.Warn.Text("─ p99")}
	if d.paired() {
		key = []draw.Line{draw.Muted.Text("p50 and p99")}
	} else if tail := d.tailPercent(); tail != 50 && tail != 99 {
		key = append(key, percentileInk(tail).Text("─ "+percentileName(tail)))
	}
	key = append(key, draw.Bold.Text("◉").Add(draw.Muted, " now"))
	if d.marksBest() {
		key = append(key, draw.Good.Text("◆").Add(draw.Muted, " best"))
	}
	return draw.Join("  ", key...)
}

func (d *dashboard) traceCurve(plot draw.Plot, across draw.Scale, t target, points []curvePoint) {
	described := make([]session.CurvePoint, len(points))
	for i, p := range points {
		step := t.Steps[p.step]
		described[i] = session.CurvePoint{
			Load: step.Load.With(engine.Users, float64(step.Users)).With(engine.Connections, float64(step.Connections)), FanOut: t.FanOut,
			Seconds: step.Duration.Seconds(), Tail: p.tail,
			Failed: t.Verdicts[p.step].Outcome == search.Fail, Best: p.step == t.Best, Unconfirmed: d.state.Search.Unconfirmed(step.ID),
		}
	}
	for _, line := range session.Curves(described) {
		trace := func(percent float64, value func(curvePoint) float64) {
			var path []draw.Point
			for _, i := range line {
				path = append(path, draw.Point{Across: across.Share(points[i].rate), Value: value(points[i])})
			}
			plot.Path(path, pick(d.paired(), t.ink, percentileInk(percent)))
		}
		trace(50, func(p curvePoint) float64 { return p.median })
		trace(99, func(p curvePoint) float64 { return p.p99 })
		trace(d.tailPercent(), func(p curvePoint) float64 { return p.tail })
	}
}

func (d *dashboard) markSteps(plot draw.Plot, across draw.Scale, t target, points []curvePoint, unanswered []bool) {
	place := func(p curvePoint) draw.Point { return draw.Point{Across: across.Share(p.rate), Value: p.tail} }
	for _, p := range points {
		switch {
		case math.IsInf(p.tail, 1) && plot.W > 0:
			unanswered[plot.ColumnOf(place(p).Across)] = true
		case t.Verdicts[p.step].Outcome == search.Fail:
			plot.Mark(place(p), '✗', draw.Bad)
		case t.Steps[p.step].Moving: // a smooth ramp is a line
		case len(d.state.Objective) > 0 && t.Verdicts[p.step].Outcome == search.Undecided, d.state.Search.Unconfirmed(t.Steps[p.step].ID):
			plot.Mark(place(p), '○', draw.Muted)
		default:
			plot.Mark(place(p), '●', pick(d.paired(), t.ink, percentileInk(d.tailPercent())))
		}
	}
	for _, p := range points {
		if p.step == len(t.Steps)-1 {
			plot.Mark(place(p), '◉', draw.Bold)
		}
	}
	for _, p := range points {
		if p.step == t.Best && d.marksBest() {
			if found := d.state.Search; found != nil && found.Capacity > 0 && found.By == engine.Rate && !t.FanOut {
				p.rate = found.Capacity * pick(d.perMinute, 60.0, 1) // so that the caption matches the search's answer
			}
			plot.Mark(place(p), '◆', draw.Good|draw.Bold)
			plot.Caption(place(p), (draw.Good | draw.Bold).Text(units.Number(p.rate)+pick(d.perMinute, "/min", "/s")))
		}
	}
}

// marksBest reports whether to mark the best step, which takes an objective or a sweep.
func (d *dashboard) marksBest() bool { return len(d.state.Objective) > 0 || d.state.Sweep }

func (d *dashboard) stepsSection(width int) section {
	tail := pick(d.tailPercent() == 50, 99, d.tailPercent())
	targets := d.targets()
	achieved := pick(targets[0].FanOut, "delivered", "achieved")
	// On a narrow screen the watched figures replace p50 and held, and those that still do not fit are dropped.
	usage := d.usageHeads()
	heads := []string{"", achieved, percentileName(tail), "p50", "errors", "held"}
	narrow, taken := width-58-len(strings.Join(usage, "   ")) < 20 && len(usage) > 0, 58
	if narrow {
		heads, taken = []string{"", achieved, percentileName(tail), "errors"}, 44
	}
	for i, head := range usage {
		if taken+max(len(head), 6)+2 > width-6 {
			usage = usage[:i]
			break
		}
		heads, taken = append(heads, head), taken+max(len(head), 6)+2
	}
	s := section{title("steps"), draw.Table{Head: draw.Heads(append(heads, "")...), Least: pick(narrow, 0, 6)}}
	for back := 1; back <= len(targets[0].Steps); back++ {
		for _, t := range targets {
			i := len(t.Steps) - back
			if i < 0 {
				continue
			}
			if _, _, settled := t.Steps[i].Point(); settled || back == 1 && t.Steps[i].Load.Purpose != engine.Transition {
				row := d.stepRow(t, i, tail, pick(narrow, width-taken-10, max(width-taken, 20)))
				if row = slices.Insert(row, len(row)-1, t.usageCells(i, usage)...); narrow {
					row = slices.Concat(row[:3], row[4:5], row[6:])
				}
				s.Add(row...)
			}
		}
	}
	return s
}

func (d *dashboard) stepRow(t target, i int, tail float64, reasonWidth int) []draw.Line {
	step := t.Steps[i]
	figures, rate, settled := t.pointOf(step)
	mark := draw.Plain.Text(" ")
	switch {
	case i == t.Best && d.marksBest():
		mark = draw.Good.Text("◆")
	case i == len(t.Steps)-1:
		mark = draw.Bold.Text("◉")
	case t.Verdicts[i].Outcome == search.Fail: // a narrow screen drops the verdict's column first
		mark = draw.Bad.Text("✗")
	}
	var verdict draw.Line
	switch outcome := t.Verdicts[i].Outcome; {
	case step.Disturbed:
		verdict = draw.Warn.Text("agent lost")
	case outcome == search.Fail && reasonWidth < 10:
		verdict = draw.Bad.Text("✗")
	case outcome == search.Fail:
		verdict = draw.Bad.Text("✗ " + redact.Cut(t.Verdicts[i].Text, reasonWidth))
	case outcome == search.Pass && len(d.state.Objective) > 0:
		verdict = outcomeMark(outcome)
	}
	number := 0
	for _, earlier := range t.Steps[:i+1] {
		number += pick(earlier.Load.Purpose == engine.Transition, 0, 1)
	}
	name := draw.Join(" ", mark, draw.Muted.Text(strconv.Itoa(number)), d.tagged(t, draw.Plain.Text(d.describeStep(step))))
	return []draw.Line{
		name, pick(settled, pick(t.ListenOnly, nothing, draw.Plain.Text(d.rate(rate))), draw.Muted.Text("settling")),
		latency(figures.Percentile(tail)), latency(figures.Percentile(50)), pick(settled, errorShare(step.Stats), nothing),
		draw.Muted.Text(clock(step.Duration)), verdict,
	}
}

func (d *dashboard) describeStep(step engine.Step) string {
	text := "u" + units.Compact(float64(step.Users)) + " c" + units.Compact(float64(step.Connections))
	if step.Users == step.Connections {
		text = "u" + units.Compact(float64(step.Users))
	}
	if step.Load.Pipeline > 1 {
		text += " p" + units.Compact(float64(step.Load.Pipeline))
	}
	if step.Load.Rate > 0 {
		text = "r" + d.shortRate(step.Load.Rate) + " " + text
	}
	if first := d.targets()[0].Steps[0].Load; step.Load.ThinkText() != first.ThinkText() {
		text += " t" + step.Load.ThinkText()
	}
	if step.Load.Changes != "" {
		text += " " + string(step.Load.Changes)
	}
	return text + pick(step.Merged, " merged", "")
}
