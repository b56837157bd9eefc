package tui

import (
	"slices"

	"github.com/knee/knee/tui/internal/draw"
)

// An overlay covers the screen until the next key.
type overlay uint8

const (
	noOverlay overlay = iota
	helpOverlay
	statusOverlay
)

func (d *dashboard) drawWholeStatus(screen draw.Area) {
	const widest = 110
	width, statuses := min(screen.W, widest), d.statuses(true)
	var lines []draw.Line
	for _, s := range statuses {
		lines = append(lines, s.labelled(s.text.Wrap(width-4-indentOf(statuses)), indentOf(statuses))...)
	}
	box := screen.Centre(width, len(lines)+2)
	box.Erase()
	box.Box(title("in full")).WriteLines(lines)
	box.Footnote(draw.Hint("esc", "close"))
}

func (d *dashboard) drawHelp(screen draw.Area) {
	const keysWidth, columnWidth = 11, 50
	bindings := d.bindings()
	columns := pick(screen.H < len(bindings)+2 && screen.W >= 2*columnWidth+4, 2, 1)
	if columns == 1 && screen.H < len(bindings)+2 { // drop the most obvious keys
		bindings = slices.DeleteFunc(bindings, func(b binding) bool { return slices.Contains([]string{"?", "esc", "0-9", "i"}, b.shown) })
	}
	rows := (len(bindings) + columns - 1) / columns
	margin := pick(screen.H >= rows+4, 1, 0)

	screen.Centre(columns*columnWidth+6, rows+2+2*margin).Erase()
	box := screen.Centre(columns*columnWidth+4, rows+2+2*margin)
	inside := box.Box(title("keys")).Inset(0, margin)
	box.Footnote(draw.Hint("esc", "close"))
	for i, b := range bindings {
		row := inside.Part(i/rows*columnWidth, i%rows, columnWidth, 1)
		row.CutLeft(keysWidth).Inset(1, 0).WriteRight(0, (draw.Accent | draw.Bold).Text(b.shown))
		row.Write(1, 0, draw.Plain.Text(b.help))
	}
}
