package report

import (
	"math"
	"strings"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A heatMap is a table's grid as the page draws it.
type heatMap struct {
	Title, Corner string
	Columns       []string
	Rows          []heatRow
}

type heatRow struct {
	Name  string
	Cells []heatCell
}

type heatCell struct {
	Score, Note string
	Heat        int    // in percent
	Class       string // CSS classes: the tone, and edge-* where a neighbour has the other outcome
}

// heatMapOf returns nil for a table of fewer than two dimensions.
func (r *Report) heatMapOf(t session.Table) *heatMap {
	last := len(t.Dimensions) - 1
	if last < 1 {
		return nil
	}
	down := strings.Join(each(t.Dimensions[:last], func(d session.Dimension) string { return d.Name }), ", ")
	m := &heatMap{Title: t.Measure + " by " + down + " and " + t.Dimensions[last].Name, Corner: down + ` \ ` + t.Dimensions[last].Name, Columns: t.Dimensions[last].Values}
	grid := t.Grid()
	differ := func(a, b session.Cell) bool { return a.Runs > 0 && b.Runs > 0 && a.Passed() != b.Passed() }
	for y, cells := range grid {
		row := heatRow{Name: strings.Join(cells[0].Values[:last], ", ")}
		for x, c := range cells {
			tone, remark := cellRemark(t, c)
			cell := heatCell{Score: noFigure, Note: remark, Class: string(tone)}
			if c.Scored() {
				cell.Score = r.scoreIn(t, c, c.Score)
			}
			if c.P99 > 0 && c.P99 != stats.Never {
				cell.Note = listed("p99 "+units.Latency(c.P99), remark)
			}
			if c.Passed() {
				cell.Heat = 8 + int(math.Round(52*t.Heat(c)))
			}
			if x > 0 && differ(c, cells[x-1]) {
				cell.Class += " edge-left"
			}
			if y > 0 && differ(c, grid[y-1][x]) {
				cell.Class += " edge-top"
			}
			row.Cells = append(row.Cells, cell)
		}
		m.Rows = append(m.Rows, row)
	}
	return m
}
