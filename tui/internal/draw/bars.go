package draw

import (
	"math"
	"strings"

	"github.com/NimbleMarkets/ntcharts/canvas/runes"
)

// Column draws a bar up from the bottom, a share of the height. Any share
// above 0 shows, so that a thin tail is not lost.
func (a Area) Column(x int, share float64, ink Ink) {
	if !(share > 0) {
		return
	}
	height := max(min(share, 1)*float64(a.H), 0.125)
	for y := a.H - 1; height >= 0.125; y, height = y-1, height-1 {
		a.Set(x, y, runes.LowerBlockElementFromFloat64(min(height, 1)), ink)
	}
}

// Meter returns a bar of the given width, filled to a share.
func Meter(share float64, width int, ink Ink) Line {
	width = max(width, 0)
	filled := 0
	if share > 0 {
		filled = int(math.Round(min(share, 1) * float64(width)))
	}
	return ink.Text(strings.Repeat("━", filled)).Add(Frame, strings.Repeat("─", width-filled))
}

// An Axis writes labels along a row and refuses those that would collide.
type Axis struct {
	Area
	taken [][2]int
}

// Label writes a line starting at column x, or as near as fits, and reports
// whether there was room.
func (a *Axis) Label(x int, line Line) bool {
	line = line.Padded()
	x = max(min(x-1, a.W-line.Width()), 0)
	if !a.claim(x, x+line.Width()) {
		return false
	}
	a.Write(x, 0, line)
	return true
}

// Centred writes a label around column x.
func (a *Axis) Centred(x int, line Line) { a.Label(x-line.Width()/2, line) }

// Tick sets one glyph, unless a label is there.
func (a *Axis) Tick(x int, glyph rune, ink Ink) {
	if a.claim(x, x+1) {
		a.Set(x, 0, glyph, ink)
	}
}

func (a *Axis) claim(from, to int) bool {
	for _, span := range a.taken {
		if from < span[1] && span[0] < to {
			return false
		}
	}
	a.taken = append(a.taken, [2]int{from, to})
	return to <= a.W
}
