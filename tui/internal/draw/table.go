package draw

import "slices"

const (
	columnGap   = 2
	shortestCut = 14 // the first column is cut to this width before others are dropped
)

// A Table has names in its first column and right-aligned figures in the others. When it is
// too wide, long names are cut and then the last columns dropped.
type Table struct {
	Head []Line // may be empty
	Rows [][]Line
	// Least is the minimum width of a column of figures, so that columns do not shift as the figures change.
	Least int
	// Spare are the columns to drop before any other, from right to left.
	Spare []int
}

// Heads returns plain column titles.
func Heads(titles ...string) []Line {
	heads := make([]Line, len(titles))
	for i, title := range titles {
		heads[i] = Muted.Text(title)
	}
	return heads
}

// Add appends a row.
func (t *Table) Add(cells ...Line) { t.Rows = append(t.Rows, cells) }

func (t Table) widths() []int {
	var widths []int
	for _, row := range append(slices.Clip(t.Rows), t.Head) {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, min(i, 1)*t.Least)
			}
			widths[i] = max(widths[i], cell.Width())
		}
	}
	return widths
}

func total(widths []int) int {
	sum := 0
	for _, width := range widths {
		sum += width + columnGap
	}
	return max(sum-columnGap, 0)
}

// Width returns the room that the whole table needs.
func (t Table) Width() int { return total(t.widths()) }

// fit returns the widths of the columns that are shown, filling room exactly.
func (t Table) fit(room int) []int {
	widths := t.widths()
	if len(widths) == 0 {
		return nil
	}
	name := widths[0]
	widths[0] = min(name, max(shortestCut, room/3))
	for len(widths) > 2 && total(widths) > room {
		widths = widths[:len(widths)-1]
	}
	widths[0] = name
	if spare := room - total(widths); spare > 0 {
		for i := 1; i < len(widths); i++ {
			widths[i] += min(spare/len(widths), 4)
		}
	}
	widths[0] = max(widths[0]+room-total(widths), 0)
	return widths
}

// dropSpare drops spare columns until the rest fit.
func (t Table) dropSpare(room int) Table {
	for _, column := range t.Spare {
		if len(t.fit(room)) == len(t.widths()) {
			break
		}
		without := func(row []Line) []Line { return slices.Concat(row[:column], row[column+1:]) }
		t.Head, t.Rows = without(t.Head), slices.Clone(t.Rows)
		for i, row := range t.Rows {
			t.Rows[i] = without(row)
		}
	}
	return t
}

// Draw paints the rows in the inside of a box and the head in the edge above them.
func (t Table) Draw(a Area) {
	t = t.dropSpare(a.W)
	widths := t.fit(a.W)
	drawRow(a.above(), t.Head, widths, true)
	for y, row := range t.Rows[:min(len(t.Rows), a.H)] {
		drawRow(a.Row(y), row, widths, false)
	}
}

func drawRow(a Area, row []Line, widths []int, inEdge bool) {
	x := 0
	for i, cell := range row[:min(len(row), len(widths))] {
		start := x + widths[i] - cell.Width()
		switch {
		case i == 0:
			a.Part(0, 0, widths[0], 1).Write(0, 0, cell)
		case inEdge && start > 0:
			a.Widened(1).Write(start-1, 0, cell.Padded())
		default:
			a.Write(start, 0, cell)
		}
		x += widths[i] + columnGap
	}
}
