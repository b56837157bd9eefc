package draw

import (
	"math"

	"github.com/NimbleMarkets/ntcharts/canvas"
	"github.com/NimbleMarkets/ntcharts/canvas/graph"
	"github.com/NimbleMarkets/ntcharts/canvas/runes"
)

// A cell holds two by four braille dots.
const (
	DotsAcross = 2
	dotsDown   = 4
)

var dotBits = [DotsAcross][dotsDown]rune{{0x01, 0x02, 0x04, 0x40}, {0x08, 0x10, 0x20, 0x80}}

// A Plot is an area with a vertical scale, drawn on in braille dots. A series
// has one value for each column of dots, and NaN leaves a gap.
type Plot struct {
	Area
	Scale Scale
	// Alternate interleaves two series that run through the same cells, so that the later does
	// not hide the earlier.
	Alternate bool
}

// AxisWidth is the room that NewPlot takes for the labels of its scale.
const AxisWidth = 8

// NewPlot labels a scale on the left of a and returns the rest.
func NewPlot(a Area, scale Scale, label func(float64) string) Plot {
	labels := a.CutLeft(AxisWidth)
	edge := labels.CutRight(1)
	edge.fill('│', Frame)
	plot := Plot{Area: a, Scale: scale}
	taken := map[int]bool{}
	for _, tick := range scale.Ticks((a.H + 1) / 2) {
		if y := plot.RowOf(tick); !taken[y] {
			taken[y] = true
			labels.WriteRight(y, Muted.Text(label(tick)))
			edge.Set(0, y, '┤', Frame)
		}
	}
	return plot
}

func (p Plot) dotY(value float64) int {
	return int(math.Round((1 - p.Scale.Share(value)) * float64(p.H*dotsDown-1)))
}

func (p Plot) dotX(share float64) int { return int(math.Round(share * float64(p.W*DotsAcross-1))) }

// RowOf returns the row of cells in which a value lies.
func (p Plot) RowOf(value float64) int { return p.dotY(value) / dotsDown }

// ColumnOf returns the column of cells that lies a share of the way across.
func (p Plot) ColumnOf(share float64) int { return p.dotX(share) / DotsAcross }

// dot sets one dot. A cell has one ink, so a new ink takes the cell for itself:
// dots of one series must not show in the colour of another.
func (p Plot) dot(x, y int, ink Ink) {
	c := p.at(x/DotsAcross, y/dotsDown)
	if c == nil || x < 0 || y < 0 {
		return
	}
	if dotted := runes.IsBraillePattern(c.glyph); c.ink != ink || !dotted {
		if dotted && p.Alternate && x/DotsAcross%2 == 0 {
			return
		}
		*c = cell{runes.BrailleBlockOffset, ink}
	}
	c.glyph |= dotBits[x%DotsAcross][y%dotsDown]
}

func (p Plot) connect(from, to canvas.Point, ink Ink) {
	for _, point := range graph.GetLinePoints(from, to) {
		p.dot(point.X, point.Y, ink)
	}
}

// Trace draws a series as a line.
func (p Plot) Trace(series []float64, ink Ink) {
	for x, value := range series {
		if math.IsNaN(value) {
			continue
		}
		to := canvas.Point{X: x, Y: p.dotY(value)}
		p.dot(to.X, to.Y, ink)
		if x > 0 && !math.IsNaN(series[x-1]) {
			p.connect(canvas.Point{X: x - 1, Y: p.dotY(series[x-1])}, to, ink)
		}
	}
}

// Dotted draws a series as a dot in each cell.
func (p Plot) Dotted(series []float64, ink Ink) {
	for x := 1; x < len(series); x += DotsAcross {
		if !math.IsNaN(series[x]) {
			p.dot(x, p.dotY(series[x]), ink)
		}
	}
}

// Shade fills the room under a series.
func (p Plot) Shade(series []float64, ink Ink) {
	for x, value := range series {
		if !(value > 0) {
			continue
		}
		for y := p.dotY(value); y < p.H*dotsDown; y++ {
			p.dot(x, y, ink)
		}
	}
}

// A Point lies a share of the way across a plot, at a value of its scale.
type Point struct{ Across, Value float64 }

// Path joins points with straight lines.
func (p Plot) Path(points []Point, ink Ink) {
	place := func(point Point) canvas.Point { return canvas.Point{X: p.dotX(point.Across), Y: p.dotY(point.Value)} }
	for i := 1; i < len(points); i++ {
		p.connect(place(points[i-1]), place(points[i]), ink)
	}
}

// Mark puts a glyph on a point.
func (p Plot) Mark(point Point, glyph rune, ink Ink) {
	p.Set(p.ColumnOf(point.Across), p.RowOf(point.Value), glyph, ink)
}

// Caption writes beside a point: above and to its left, where a rising curve leaves room.
func (p Plot) Caption(point Point, line Line) {
	x, y := p.ColumnOf(point.Across), p.RowOf(point.Value)
	if line = line.Padded(); x < line.Width() {
		x += line.Width() + 1
	}
	p.Write(x-line.Width(), max(y-1, 0), line)
}

// Rule draws a labelled horizontal line behind what is already there, and returns the
// column after the label. The label goes on blank cells if it can.
func (p Plot) Rule(value float64, label string, ink Ink) int {
	row, line := p.Row(p.RowOf(value)), ink.Text(label).Padded()
	at, free := 1, 0
	for x := 1; x < row.W && !row.Empty() && free < line.Width(); x++ {
		if free++; !row.at(x, 0).blank() && row.at(x, 0).glyph != '┊' {
			free = 0
		} else if free == line.Width() {
			at = x + 1 - free
		}
	}
	row.Underlay('╌', ink)
	return row.Write(at, 0, line)
}
