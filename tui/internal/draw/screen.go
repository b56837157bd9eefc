// Package draw paints text, boxes, tables and charts on a grid of cells.
// Whatever falls outside an area is cut off, so no size can break a layout.
package draw

import (
	"strings"
	"unicode/utf8"
)

type cell struct {
	glyph rune // 0 is the right half of a wide glyph
	ink   Ink
}

// A Screen is one frame.
type Screen struct {
	width, height int
	cells         []cell
}

// Clear blanks the screen, gives it a size and returns all of it.
func (s *Screen) Clear(width, height int) Area {
	s.width, s.height = max(width, 0), max(height, 0)
	if len(s.cells) != s.width*s.height {
		s.cells = make([]cell, s.width*s.height)
	}
	whole := Area{screen: s, W: s.width, H: s.height}
	whole.Erase()
	return whole
}

// Render returns the frame as lines of text. Cells are styled in runs, and a
// blank keeps whatever ink came before it, which halves the bytes of a frame.
func (s *Screen) Render(theme *Theme) string {
	var out strings.Builder
	out.Grow(2 * len(s.cells))
	for y := range s.height {
		if y > 0 {
			out.WriteByte('\n')
		}
		renderRow(&out, s.cells[y*s.width:(y+1)*s.width], theme)
	}
	return out.String()
}

func renderRow(out *strings.Builder, row []cell, theme *Theme) {
	for len(row) > 0 && row[len(row)-1].blank() {
		row = row[:len(row)-1]
	}
	ink := Plain
	for x := 0; x < len(row); x++ {
		c := row[x]
		if c.ink != ink && (!c.blank() || ink&Inverse != 0) {
			theme.change(out, ink, c.ink)
			ink = c.ink
		}
		wide := glyphWidth(c.glyph) == 2
		switch {
		case c.glyph == 0, wide && (x+1 == len(row) || row[x+1].glyph != 0):
			out.WriteByte(' ') // the other half was painted over
		case theme.ascii && c.glyph >= utf8.RuneSelf:
			out.WriteRune(asciiFor(c.glyph))
		default:
			out.WriteRune(c.glyph)
			if wide {
				x++
			}
		}
	}
	theme.change(out, ink, Plain)
}

func (c cell) blank() bool { return c.glyph == ' ' && c.ink&Inverse == 0 }
