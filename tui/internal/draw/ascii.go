package draw

import (
	"math/bits"

	"github.com/NimbleMarkets/ntcharts/canvas/runes"
)

// Panels draw in Unicode only. Each glyph has a stand-in of the same width.
var asciiFallbacks = func() map[rune]rune {
	table := map[rune]rune{}
	for fallback, glyphs := range map[rune]string{
		'+': "╭╮╰╯┴±✓", '-': "─–—−·╌", '|': "│┤┃", ':': "┊", '_': "▁▂", '=': "▃▄▅━", '#': "▆▇█▉▊▋▌▍▎▏",
		'*': "●", 'o': "○", '@': "◉", 'K': "◆", '^': "▲↑", 'v': "↓", 'x': "✗×",
		'>': "▸→›≥❯", '<': "◂←‹≤", '~': "…≈", 'u': "µμ", '"': "“”", '\'': "‘’", '!': "‖",
	} {
		for _, glyph := range glyphs {
			table[glyph] = fallback
		}
	}
	return table
}()

func asciiFor(r rune) rune {
	if runes.IsBraillePattern(r) {
		return asciiForDots(uint8(r - runes.BrailleBlockOffset))
	}
	if fallback, ok := asciiFallbacks[r]; ok {
		return fallback
	}
	return '?'
}

func asciiForDots(dots uint8) rune {
	const top, middle, bottom = 0x09, 0x36, 0xc0
	switch {
	case bits.OnesCount8(dots) > 5:
		return '#'
	case dots&top != 0 && dots&bottom != 0:
		return ':'
	case dots&middle != 0:
		return '-'
	case dots&top != 0:
		return '\''
	}
	return '.'
}
