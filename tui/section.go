package tui

import (
	"slices"

	"github.com/knee/knee/tui/internal/draw"
)

// A section is a table in a box.
type section struct {
	heading draw.Line
	draw.Table
}

// titled returns the table with the heading over its first column, so that the two make room for each other.
func (s section) titled() draw.Table {
	table := s.Table
	table.Head = append([]draw.Line{s.heading.Add(draw.Plain, " ")}, s.Head[min(len(s.Head), 1):]...)
	return table
}

func (s section) draw(a draw.Area) {
	inside := a.Box(draw.Plain.Text(" "))
	s.titled().Draw(inside)
}

// drawSections stacks the sections that have rows, scrolled if they are too tall.
func (d *dashboard) drawSections(a draw.Area, sections ...section) {
	sections = slices.DeleteFunc(sections, func(s section) bool { return len(s.Rows) == 0 })
	height := 0
	for _, s := range sections {
		height += len(s.Rows) + 2
	}
	d.scroll = max(min(d.scroll, height-a.H), 0)
	whole, skip := a, d.scroll
	for i, s := range sections {
		if skip >= len(s.Rows) {
			skip = max(skip-len(s.Rows)-2, 0)
			continue
		}
		s.Rows, skip = s.Rows[skip:], 0
		rows := len(s.Rows) + 2
		if i == len(sections)-1 || a.H-rows < 3 {
			rows = a.H
		}
		s.draw(a.CutTop(rows))
	}
	noteMore(whole, d.scroll > 0, d.scroll+whole.H < height)
}

// drawChartsUnder draws the overview's charts in the room that a short section leaves below it.
func (d *dashboard) drawChartsUnder(a *draw.Area, s section) {
	if room := a.H - len(s.Rows) - 2; room >= bothChartsHeight {
		charts := a.CutBottom(room)
		d.drawThroughput(charts.CutTop(room / 2))
		d.drawLatency(charts)
	}
}

// noteMore says in the lower edge which keys scroll to what is out of sight.
func noteMore(a draw.Area, above, below bool) {
	a.Footnote(draw.Join("  ", pick(above, draw.Hint("k", "up"), nil), pick(below, draw.Hint("j", "more"), nil)))
}
