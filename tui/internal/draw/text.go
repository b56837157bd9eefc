package draw

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
)

// A Span is text in one ink.
type Span struct {
	Text string
	Ink  Ink
}

// A Line is text in several inks.
type Line []Span

// Brand is the program's name, as every screen shows it.
var Brand = (Accent | Bold | Inverse).Text(" knee ")

// Hint returns a key and what it does.
func Hint(key, action string) Line { return (Accent | Bold).Text(key).Add(Muted, " "+action) }

// Text returns a line in this ink.
func (i Ink) Text(text string) Line { return Line{{text, i}} }

// Textf returns a formatted line in this ink.
func (i Ink) Textf(format string, args ...any) Line { return i.Text(fmt.Sprintf(format, args...)) }

// Add returns the line with more text.
func (l Line) Add(ink Ink, text string) Line { return append(slices.Clip(l), Span{text, ink}) }

// Join strings the lines that are not empty together.
func Join(separator string, lines ...Line) Line {
	var joined Line
	for _, line := range lines {
		if line.Width() == 0 {
			continue
		}
		if joined != nil {
			joined = append(joined, Span{separator, Muted})
		}
		joined = append(joined, line...)
	}
	return joined
}

// Padded returns the line with a space at each end, unless it is empty.
func (l Line) Padded() Line {
	if l.Width() == 0 {
		return nil
	}
	return slices.Concat(Plain.Text(" "), l, Plain.Text(" "))
}

// Width returns the number of cells that the line takes.
func (l Line) Width() int {
	width := 0
	for _, span := range l {
		for _, glyph := range span.Text {
			width += glyphWidth(printable(glyph))
		}
	}
	return width
}

// Wrap breaks the line at spaces, and inside a word only if it is too long for a row.
func (l Line) Wrap(width int) []Line {
	if l.Width() <= width || width < 2 {
		return []Line{l}
	}
	lines, used := []Line{nil}, 0
	add := func(text string, ink Ink) {
		if used > 0 && used+ink.Text(strings.TrimRight(text, " ")).Width() > width {
			lines, used = append(lines, nil), 0
		}
		last := &lines[len(lines)-1]
		if used += ink.Text(text).Width(); used > width {
			text = strings.TrimRight(text, " ")
		}
		*last = append(*last, Span{text, ink})
	}
	for _, span := range l {
		for word := range strings.SplitAfterSeq(span.Text, " ") {
			if span.Ink.Text(word).Width() <= width {
				add(word, span.Ink)
				continue
			}
			for _, glyph := range word {
				add(string(glyph), span.Ink)
			}
		}
	}
	return lines
}

// Cut shortens text to at most so many cells, with an ellipsis.
func Cut(text string, width int) string { return widths.Truncate(text, width, "…") }

// printable replaces a control character, as the last guard against escape sequences in untrusted text.
func printable(glyph rune) rune {
	if unicode.IsControl(glyph) {
		return '?'
	}
	return glyph
}

// The zero condition counts ambiguous glyphs, such as box edges, as narrow in every locale.
var widths runewidth.Condition

func glyphWidth(glyph rune) int {
	if glyph < 0xad || glyph >= '─' && glyph <= '▟' || glyph >= '⠀' && glyph <= '⣿' {
		return 1
	}
	if unicode.In(glyph, unicode.Cf, unicode.Mn, unicode.Me, unicode.Zl, unicode.Zp) {
		return 0
	}
	return widths.RuneWidth(glyph)
}
