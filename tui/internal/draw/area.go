package draw

import "strings"

// An Area is a rectangle of a screen, with its own origin at the top left.
type Area struct {
	screen *Screen
	x, y   int
	W, H   int
}

// Empty reports whether nothing can be drawn in a.
func (a Area) Empty() bool { return a.W == 0 || a.H == 0 }

// Part returns the given rectangle of a, cut to fit.
func (a Area) Part(x, y, w, h int) Area {
	x, y = min(max(x, 0), a.W), min(max(y, 0), a.H)
	return Area{a.screen, a.x + x, a.y + y, min(max(w, 0), a.W-x), min(max(h, 0), a.H-y)}
}

// Row returns one row of a, or nothing if a has no such row.
func (a Area) Row(y int) Area {
	if y < 0 {
		return Area{}
	}
	return a.Part(0, y, a.W, 1)
}

// Inset returns a without a margin on each side.
func (a Area) Inset(x, y int) Area { return a.Part(x, y, a.W-2*x, a.H-2*y) }

// Centre returns a rectangle in the middle of a.
func (a Area) Centre(w, h int) Area { return a.Part((a.W-w)/2, (a.H-h)/2, w, h) }

// CutTop takes rows off the top of a and returns them.
func (a *Area) CutTop(h int) (cut Area) {
	cut, *a = a.Part(0, 0, a.W, h), a.Part(0, h, a.W, a.H)
	return cut
}

// CutBottom takes rows off the bottom of a and returns them.
func (a *Area) CutBottom(h int) (cut Area) {
	cut, *a = a.Part(0, a.H-h, a.W, h), a.Part(0, 0, a.W, a.H-h)
	return cut
}

// CutLeft takes columns off the left of a and returns them.
func (a *Area) CutLeft(w int) (cut Area) {
	cut, *a = a.Part(0, 0, w, a.H), a.Part(w, 0, a.W, a.H)
	return cut
}

// CutRight takes columns off the right of a and returns them.
func (a *Area) CutRight(w int) (cut Area) {
	cut, *a = a.Part(a.W-w, 0, w, a.H), a.Part(0, 0, a.W-w, a.H)
	return cut
}

func (a Area) at(x, y int) *cell {
	if x < 0 || y < 0 || x >= a.W || y >= a.H {
		return nil
	}
	return &a.screen.cells[(a.y+y)*a.screen.width+a.x+x]
}

// Set paints one cell.
func (a Area) Set(x, y int, glyph rune, ink Ink) {
	if c := a.at(x, y); c != nil {
		*c = cell{glyph, ink}
	}
}

// fill paints every cell.
func (a Area) fill(glyph rune, ink Ink) {
	for y := range a.H {
		for x := range a.W {
			a.Set(x, y, glyph, ink)
		}
	}
}

// Underlay paints the cells that are still blank.
func (a Area) Underlay(glyph rune, ink Ink) {
	for y := range a.H {
		for x := range a.W {
			if c := a.at(x, y); c.blank() {
				*c = cell{glyph, ink}
			}
		}
	}
}

// Erase blanks a.
func (a Area) Erase() { a.fill(' ', Plain) }

// Write paints a line from x on, ending it with an ellipsis if it does not
// fit, and returns the column after it.
func (a Area) Write(x, y int, line Line) int {
	for _, span := range line {
		for _, glyph := range span.Text {
			glyph = printable(glyph)
			width := glyphWidth(glyph)
			if x+width > a.W {
				a.Set(a.W-1, y, '…', span.Ink)
				return a.W
			}
			if width > 0 {
				a.Set(x, y, glyph, span.Ink)
			}
			if width > 1 {
				a.Set(x+1, y, 0, span.Ink)
			}
			x += width
		}
	}
	return x
}

// WriteRight paints a line against the right edge and returns its first column.
func (a Area) WriteRight(y int, line Line) int {
	x := max(a.W-line.Width(), 0)
	a.Write(x, y, line)
	return x
}

// WriteLines paints one line on each row.
func (a Area) WriteLines(lines []Line) {
	for y, line := range lines {
		a.Write(0, y, line)
	}
}

// Notice paints a remark in the middle of a, for a panel with nothing to show.
func (a Area) Notice(text string) {
	lines := Muted.Text(text).Wrap(a.W)
	for i, line := range lines {
		a.Write((a.W-line.Width())/2, max(a.H-len(lines), 0)/2+i, line)
	}
}

// Box frames a, with a title in its upper edge, and returns the padded inside.
func (a Area) Box(title Line) Area {
	if a.W < 2 || a.H < 2 {
		return Area{}
	}
	rule := strings.Repeat("─", a.W-2)
	a.Write(0, 0, Frame.Text("╭"+rule+"╮"))
	a.Write(0, a.H-1, Frame.Text("╰"+rule+"╯"))
	a.Part(0, 1, 1, a.H-2).fill('│', Frame)
	a.Part(a.W-1, 1, 1, a.H-2).fill('│', Frame)
	a.Inset(1, 0).Write(0, 0, title.Padded())
	return a.Inset(2, 1)
}

// Footnote writes in the lower edge of a box, on the right.
func (a Area) Footnote(line Line) { a.Inset(1, 0).WriteRight(a.H-1, line.Padded()) }

// above returns the row over a: for the inside of a box, its upper edge.
func (a Area) above() Area { return a.outside(-1) }

// Below returns the row under a: for the inside of a box, its lower edge.
func (a Area) Below() Area { return a.outside(a.H) }

// Widened returns a with more columns on its right.
func (a Area) Widened(by int) Area {
	if !a.Empty() {
		a.W = min(a.W+by, a.screen.width-a.x)
	}
	return a
}

func (a Area) outside(y int) Area {
	if a.Empty() || a.y+y < 0 || a.y+y >= a.screen.height {
		return Area{}
	}
	return Area{a.screen, a.x, a.y + y, a.W, 1}
}
