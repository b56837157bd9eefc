package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type style struct {
	colour               string // empty is the terminal's own
	bold, faint, inverse bool
}

type cell struct {
	glyph rune
	style
}

// parse reads the colours and attributes that the dashboard uses.
func parse(screen string) (rows [][]cell) {
	var current style
	for line := range strings.Lines(screen) {
		var row []cell
		for line = strings.TrimSuffix(line, "\n"); line != ""; {
			if rest, found := strings.CutPrefix(line, "\x1b["); found {
				var codes string
				codes, line, _ = strings.Cut(rest, "m")
				current.apply(strings.Split(codes, ";"))
				continue
			}
			glyph, size := utf8.DecodeRuneInString(line)
			row, line = append(row, cell{glyph, current}), line[size:]
		}
		rows = append(rows, row)
	}
	return rows
}

func (s *style) apply(codes []string) {
	for i := 0; i < len(codes); i++ {
		switch code, _ := strconv.Atoi(codes[i]); {
		case code == 0:
			*s = style{}
		case code == 1:
			s.bold = true
		case code == 2:
			s.faint = true
		case code == 7:
			s.inverse = true
		case code == 39:
			s.colour = ""
		case code == 38 && i+2 < len(codes):
			index, _ := strconv.Atoi(codes[i+2])
			s.colour, i = xtermColour(index), i+2
		case code/10 == 3, code/10 == 9:
			s.colour = xtermColour(code%10 + code/90*8)
		}
	}
}

func xtermColour(index int) string {
	named := strings.Fields("000000 cd0000 00cd00 cdcd00 0000ee cd00cd 00cdcd e5e5e5 7f7f7f ff0000 00ff00 ffff00 5c5cff ff00ff 00ffff ffffff")
	levels := [...]int{0, 95, 135, 175, 215, 255}
	switch {
	case index < 16:
		return "#" + named[index]
	case index < 232:
		index -= 16
		return fmt.Sprintf("#%02x%02x%02x", levels[index/36], levels[index/6%6], levels[index%6])
	}
	return "#" + strings.Repeat(fmt.Sprintf("%02x", 8+10*(index-232)), 3)
}
