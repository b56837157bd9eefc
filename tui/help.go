package tui

import (
	"slices"

	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawHelp(screen draw.Area) {
	const keysWidth, columnWidth = 11, 50
	bindings := d.bindings()
	columns := pick(screen.H < len(bindings)+2 && screen.W >= 2*columnWidth+4, 2, 1)
	if columns == 1 && screen.H < len(bindings)+2 { // these need the least telling
		bindings = slices.DeleteFunc(bindings, func(b binding) bool { return slices.Contains([]string{"?", "esc", "0-9"}, b.shown) })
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
