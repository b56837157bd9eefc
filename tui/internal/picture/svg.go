package main

import (
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/cellbuf"
)

const cellWidth, cellHeight, margin = 10, 20, 16

// Lines, blocks and dots are drawn as shapes, as terminals do, so that they
// join up whatever fonts the reader has. These paths start at a cell's centre.
var strokes = map[rune]string{
	'─': "m-5 0h10", '━': "m-5 -1h10m-10 1h10m-10 1h10", '│': "m0 -10v20", '┤': "h-5m5 -10v20",
	'╭': "m5 0q-5 0 -5 5v5", '╮': "m-5 0q5 0 5 5v5", '╰': "m5 0q-5 0 -5 -5v-5", '╯': "m-5 0q5 0 5 -5v-5",
	'┃': "m-1 -10v20m1 -20v20m1 -20v20", '┴': "v-10m-5 10h10", '╌': "m-4 0h3m2 0h3", '┊': "m0 -9v2m0 3v2m0 3v2m0 3v2",
}

const (
	strokeStyle = `fill="none" stroke="%s" stroke-width="1.2"`
	dotStyle    = `stroke="%s" stroke-width="3" stroke-linecap="round"`
	blockStyle  = `fill="%s"`
)

type picture struct {
	background, foreground string
	paths                  map[string]string // by their attributes
	text                   strings.Builder
}

func toSVG(text string, light bool) string {
	p := picture{background: "#14161b", foreground: "#d8dce3", paths: map[string]string{}}
	if light {
		p.background, p.foreground = "#ffffff", "#1f2328"
	}
	screen := cellbuf.NewBuffer(lipgloss.Size(strings.TrimSuffix(text, "\n")))
	cellbuf.SetContent(screen, text)
	for y, row := range screen.Lines {
		p.addRow(row, margin+y*cellHeight)
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-size="16" `+
		`font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace">`+"\n", screen.Width()*cellWidth+2*margin, screen.Height()*cellHeight+2*margin)
	fmt.Fprintf(&out, `<rect width="100%%" height="100%%" rx="10" fill="%s"/>`+"\n", p.background)
	for _, attributes := range slices.Sorted(maps.Keys(p.paths)) {
		fmt.Fprintf(&out, "<path %s d=%q/>\n", attributes, p.paths[attributes])
	}
	return out.String() + p.text.String() + "</svg>\n"
}

func (p *picture) addRow(row cellbuf.Line, y int) {
	for i := range row {
		c, x, colour := row.At(i), margin+i*cellWidth, p.foreground
		if c.Style.Attrs&cellbuf.FaintAttr != 0 {
			colour = "#808080"
		} else if c.Style.Fg != nil {
			r, g, b, _ := c.Style.Fg.RGBA()
			colour = fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
		}
		if c.Style.Attrs&cellbuf.ReverseAttr != 0 {
			p.addBlock(x, y, 8, colour)
			colour = p.background
		}
		switch {
		case strokes[c.Rune] != "":
			p.paths[fmt.Sprintf(strokeStyle, colour)] += fmt.Sprintf("M%d %d%s", x+cellWidth/2, y+cellHeight/2, strokes[c.Rune])
		case c.Rune >= '▁' && c.Rune <= '█':
			p.addBlock(x, y, int(c.Rune-'▁')+1, colour)
		case c.Rune >= '⠀' && c.Rune <= '⣿':
			p.addDots(x, y, c.Rune-'⠀', colour)
		case c.Rune > ' ':
			weight := map[bool]string{true: ` font-weight="bold"`}[c.Style.Attrs&cellbuf.BoldAttr != 0]
			fmt.Fprintf(&p.text, `<text x="%d" y="%d" fill="%s"%s>%s</text>`, x, y+15, colour, weight, html.EscapeString(string(c.Rune)))
		}
	}
	p.text.WriteByte('\n')
}

func (p *picture) addBlock(x, y, eighths int, colour string) {
	height := float64(eighths) * cellHeight / 8
	p.paths[fmt.Sprintf(blockStyle, colour)] += fmt.Sprintf("M%d %dv%gh%dv%gz", x, y+cellHeight, -height, cellWidth, height)
}

func (p *picture) addDots(x, y int, dots rune, colour string) {
	for bit, at := range [8][2]int{{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}, {0, 3}, {1, 3}} {
		if dots&(1<<bit) != 0 {
			p.paths[fmt.Sprintf(dotStyle, colour)] += fmt.Sprintf("M%d %dh0", x+2+5*at[0], y+2+5*at[1])
		}
	}
}
