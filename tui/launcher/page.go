package launcher

import (
	"strings"

	"github.com/knee/knee/tui/internal/draw"
)

type page struct {
	title string
	text  func(width int) string
	top   int
}

func (p *page) press(name string) { p.top = max(p.top+moves[name], 0) }

func (p *page) draw(a draw.Area) (hints []draw.Line) {
	inside := a.Box(draw.Bold.Text(p.title))
	var rows []draw.Line
	for line := range strings.SplitSeq(strings.Trim(p.text(inside.W), "\n"), "\n") {
		ink := draw.Bold // for a heading
		if strings.HasPrefix(line, " ") {
			ink = draw.Plain
		}
		rows = append(rows, ink.Text(line).Wrap(inside.W)...)
	}
	p.top = max(min(p.top, len(rows)-inside.H), 0)
	inside.WriteLines(rows[p.top:])
	if len(rows) <= inside.H {
		return nil
	}
	a.Footnote(draw.Muted.Textf("line %d of %d", p.top+inside.H, len(rows)))
	return []draw.Line{draw.Hint("↑↓", "scroll")}
}
