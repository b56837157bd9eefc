package tui

import (
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

const (
	cellsView    = "cells"
	longestValue = 24
)

func (d *dashboard) drawCellsView(a draw.Area) {
	t := d.state.Table
	list := d.cellsSection()
	if len(t.Dimensions) < 2 {
		d.drawChartsUnder(&a, list)
		d.drawCellList(a, list)
		return
	}
	if tall := 3*len(t.Grid()) + 3; a.H >= tall+6 {
		d.drawCellList(a.CutBottom(min(a.H-tall, len(list.Rows)+2)), list)
	}
	d.drawHeatMap(a)
}

// drawCellList follows the cell that is going, until the list is scrolled by hand.
func (d *dashboard) drawCellList(a draw.Area, list section) {
	if !d.scrolled {
		d.scroll = d.state.Table.Current - a.H/2
	}
	d.drawSections(a, list)
}

func (d *dashboard) score(c session.Cell, short bool) string {
	t := d.state.Table
	short = short && !t.Mixed // the title then has no unit
	text := pick(short, d.shortRate, d.rate)(c.Score)
	if c.Counts != "" {
		text = pick(short, units.Compact, units.Number)(c.Score)
	}
	if !short {
		text = strings.TrimSpace(text + " " + t.Unit(c))
	}
	return pick(c.AtLeast, "≥", "") + text
}

// heatInk returns the colour of a cell that has passed.
func heatInk(t *session.Table, c session.Cell) draw.Ink { return draw.Heat(t.Heat(c)) }

func (d *dashboard) cellsSection() section {
	t := d.state.Table
	s := section{title(cellsView), draw.Table{Head: draw.Heads("", t.Measure, "p99", "runs", "", ""), Spare: []int{4}}}
	tops := map[string]float64{}
	for _, c := range t.Cells {
		tops[t.Unit(c)] = max(tops[t.Unit(c)], c.Score)
	}
	for i, c := range t.Cells {
		mark := draw.Plain.Text(" ")
		switch {
		case i == t.Current:
			mark = draw.Bold.Text("◉")
		case c.Best:
			mark = draw.Good.Text("◆")
		}
		row := []draw.Line{draw.Join(" ", mark, pick(c.Runs > 0 || i == t.Current, draw.Plain, draw.Muted).Text(t.Name(c))),
			nothing, nothing, draw.Muted.Textf("%d of %d", c.Runs, t.Repeats), nil, nil}
		if c.Scored() {
			row[1], row[2] = draw.Bold.Text(d.score(c, false)), latency(c.P99, c.P99 > 0)
			row[4] = draw.Meter(c.Score/max(tops[t.Unit(c)], 1e-9), 16, pick(c.Passed(), heatInk(t, c), draw.Bad))
		}
		switch {
		case c.Failed > 0:
			row[5] = draw.Bad.Text("✗ " + redact.Cut(c.Failure, 30))
		case c.Missed > 0:
			row[5] = draw.Bad.Text(pick(t.Judged, "✗ missed", "✗ errors"))
		case c.Saturated:
			row[5] = draw.Warn.Text("this machine")
		case c.Best:
			row[5] = draw.Good.Text("best")
		}
		s.Add(row...)
	}
	return s
}

// A heatMap is the visible part of a table's grid. A one-character gutter lies left of each column and, if
// there is height, above each row. The border between passing and failing tiles is drawn in the gutters.
type heatMap struct {
	grid                 [][]session.Cell
	left, top            int // the first column and row in view
	columns, rows        int
	width, height, above int // of a tile, and of the gutter over it
}

func (d *dashboard) drawHeatMap(a draw.Area) {
	t := d.state.Table
	last, grid := len(t.Dimensions)-1, t.Grid()
	var down, names []string
	for _, dimension := range t.Dimensions[:last] {
		down = append(down, dimension.Name)
	}
	nameWidth := min(len(strings.Join(down, ", ")), longestValue)
	for _, row := range grid {
		names = append(names, strings.Join(row[0].Values[:last], ", "))
		nameWidth = min(max(nameWidth, draw.Plain.Text(names[len(names)-1]).Width()), a.W/3)
	}
	unit := pick(t.Counts != "", " in "+t.Counts, pick(d.perMinute, " per minute", " per second"))
	inside := a.Box(title(t.Measure).Add(draw.Muted, pick(t.Mixed, "", unit)+", with "+t.Dimensions[last].Name+" across"))
	head, labels := inside.CutTop(1), inside.CutLeft(nameWidth+1)
	head.CutLeft(nameWidth+1).Write(0, 0, draw.Muted.Text(strings.Join(down, ", ")))

	m := fitHeatMap(grid, inside, t.Current)
	for x := range m.columns {
		centred(head.Part(x*(m.width+1)+1, 0, m.width, 1), 0, draw.Bold.Text(t.Dimensions[last].Values[m.left+x]))
	}
	for y := range m.rows {
		at := y * (m.height + m.above)
		labels.Write(0, at+(m.height-1)/2, draw.Bold.Text(names[m.top+y]))
		for x := range m.columns {
			row, column := m.top+y, m.left+x
			d.drawTile(inside.Part(x*(m.width+1)+1, at, m.width, m.height), grid[row][column], row*len(grid[0])+column == t.Current)
			m.drawEdges(inside, x, y)
		}
	}
	key := []draw.Line{draw.Bold.Text("◉").Add(draw.Muted, " now"), draw.Good.Text("◆").Add(draw.Muted, " best"),
		draw.Bad.Text("✗").Add(draw.Muted, pick(t.Judged, " beyond the objective", " errors"))}
	if m.rows < len(grid) || m.columns < len(grid[0]) {
		key = append(key, draw.Muted.Textf("%d of %d cells", m.rows*m.columns, len(t.Cells)))
	}
	a.Footnote(draw.Join("  ", key...))
}

// fitHeatMap makes the tiles as large as the area allows, and keeps the current one in view.
func fitHeatMap(grid [][]session.Cell, a draw.Area, current int) heatMap {
	const narrowest, widest, tallest = 7, 22, 5
	across := len(grid[0])
	m := heatMap{grid: grid, width: min(max(a.W/across-1, narrowest), widest), height: 1}
	if each := (a.H + 1) / len(grid); each >= 2 {
		m.height, m.above = min(each-1, tallest), 1
	}
	m.columns, m.rows = min(across, a.W/(m.width+1)), min(len(grid), (a.H+m.above)/(m.height+m.above))
	m.left = min(max(current%across-m.columns/2, 0), across-m.columns)
	m.top = min(max(current/across-m.rows/2, 0), len(grid)-m.rows)
	return m
}

// drawEdges draws a border between a tile and its left or upper neighbour, if only one of them passed.
func (m heatMap) drawEdges(a draw.Area, x, y int) {
	c := m.grid[m.top+y][m.left+x]
	differs := func(other session.Cell) bool { return c.Runs > 0 && other.Runs > 0 && c.Passed() != other.Passed() }
	left, top := x*(m.width+1), y*(m.height+m.above)
	if x > 0 && differs(m.grid[m.top+y][m.left+x-1]) {
		a.Part(left, top, 1, m.height).Underlay('┃', draw.Bad)
	}
	if y > 0 && differs(m.grid[m.top+y-1][m.left+x]) {
		a.Part(left+1, top-1, m.width, m.above).Underlay('━', draw.Bad)
	}
}

func (d *dashboard) drawTile(a draw.Area, c session.Cell, current bool) {
	ink, text, note := draw.Muted, "·", ""
	switch {
	case c.Passed():
		ink, text = heatInk(d.state.Table, c)|draw.Inverse, pick(c.Best, "◆ ", "")+d.score(c, true)
		if !d.Theme.Coloured() {
			ink, text = draw.Plain, string([]rune("▁▃▅▇")[int(3.99*d.state.Table.Heat(c))])+text
		}
	case c.Scored():
		ink, text = draw.Bad, "✗ "+d.score(c, true)
	case c.Runs > 0:
		ink, text = draw.Bad, "failed"
	case current:
		ink, text = draw.Bold, ""
	}
	if current {
		text = strings.TrimSpace("◉ " + strings.TrimPrefix(text, "◆ "))
	}
	if ink.Text(text).Width() > a.W {
		text = strings.ReplaceAll(text, " ", "")
	}
	if c.P99 > 0 {
		note = pick(a.W >= 12, "p99 ", "") + latency(c.P99, true)[0].Text
	}
	if ink&draw.Inverse != 0 {
		a.Underlay(' ', ink)
	}
	y := (a.H - 1) / 2
	centred(a, y, (ink | pick(c.Best, draw.Bold, 0)).Text(text))
	centred(a, y+1, ink.Text(note))
}

func centred(a draw.Area, y int, line draw.Line) { a.Write(max(a.W-line.Width(), 0)/2, y, line) }

func (d *dashboard) tableStatus() []status {
	t := d.state.Table
	if t == nil {
		return nil
	}
	progress := draw.Join(" ", draw.Meter(float64(t.Done)/float64(t.Runs()), 12, draw.Accent), draw.Plain.Textf("run %d of %d", min(t.Done+1, t.Runs()), t.Runs()))
	left := pick(t.Left > 0, draw.Plain.Text("about "+clock(t.Left)+" left"), nil)
	return []status{{"table", draw.Accent, draw.Join(" · ", progress, left, draw.Bold.Text(t.Name(t.Cells[t.Current])))}}
}
