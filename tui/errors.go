package tui

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

type cause struct {
	causeID
	text    draw.Line
	count   int64
	rising  bool
	samples []backend.FailureSample
}

type causeID struct {
	target int
	name   string
}

// causes lists the errors of all targets: those that still happen, then the most frequent.
func (d *dashboard) causes() (causes []cause) {
	for i, t := range d.targets() {
		before := map[string]int64{}
		if i < len(d.earlier.Targets) {
			for _, e := range d.earlier.Targets[i].Errors {
				before[e.Text] = e.Count
			}
		}
		for _, e := range t.Errors {
			rising := e.Count > before[e.Text]
			text := d.tagged(t, pick(rising, draw.Plain, draw.Muted).Text(e.Text))
			causes = append(causes, cause{causeID{i, e.Text}, text, e.Count, rising, t.SamplesOf(e.Text)})
		}
	}
	slices.SortStableFunc(causes, func(a, b cause) int {
		return cmp.Or(pick(b.rising, 1, 0)-pick(a.rising, 1, 0), cmp.Compare(b.count, a.count))
	})
	return causes
}

func (c cause) countText() draw.Line {
	return pick(c.rising, draw.Bad|draw.Bold, draw.Bad).Text(units.Count(c.count))
}

func countWidth(causes []cause) (width int) {
	for _, c := range causes {
		width = max(width, c.countText().Width())
	}
	return width
}

func (d *dashboard) drawErrors(a draw.Area) {
	inside, causes := a.Box(title("errors").Add(draw.Muted, " by cause, whole run")), d.causes()
	if len(causes) == 0 {
		inside.Notice("none")
		return
	}
	width := countWidth(causes)
	a.Footnote(draw.Hint("e", "samples"))
	for i, c := range causes {
		if inside.H == 0 {
			a.Footnote(draw.Hint("e", fmt.Sprintf("%d more, and samples", len(causes)-i)))
			return
		}
		lines := c.text.Wrap(inside.W - width - 2)
		if len(lines)+len(causes)-i-1 > inside.H {
			lines = []draw.Line{c.text}
		}
		rows := inside.CutTop(len(lines))
		rows.CutLeft(width).WriteRight(0, c.countText())
		rows.CutLeft(2)
		rows.WriteLines(lines)
	}
}

// errorStatus is the panel on one line.
func (d *dashboard) errorStatus() []status {
	var parts []draw.Line
	for _, c := range d.causes() {
		parts = append(parts, draw.Join(" × ", c.countText(), c.text))
	}
	if parts == nil {
		return nil
	}
	return []status{{"errors", draw.Bad, draw.Join(" · ", parts[:min(len(parts), 8)]...)}}
}
