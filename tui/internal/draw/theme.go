package draw

import (
	"cmp"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"
)

// An Ink is a colour named by its role, with Bold or Inverse added to it.
type Ink uint8

// The inks.
const (
	Plain Ink = iota
	Muted
	Frame
	Accent
	Good
	Warn
	Bad
	First   // the only target, or the first of two
	Second  // the second of two
	Tail    // the highest percentile
	coolest // the first of Heat's inks, which fill the rest of the palette

	Bold    Ink = 1 << 4
	Inverse Ink = 1 << 5

	colourBits = Bold - 1
)

// Every colour is a mid-tone that reads on white and on black, so nothing
// depends on knowing the background. Among 16 colours yellow is lost on white
// and no grey is safe, so there warnings are magenta and the greys faint text.
var palette = [colourBits + 1]struct{ of256, of16 lipgloss.Color }{
	Muted:  {"244", ""},
	Frame:  {"242", ""},
	Accent: {"37", "12"},
	Good:   {"35", "2"},
	Warn:   {"172", "5"},
	Bad:    {"203", "1"},
	First:  {"33", "12"},
	Second: {"166", "5"},
	Tail:   {"134", "6"},

	coolest: {"61", "4"}, {"67", "4"}, {"73", "6"}, {"72", "6"}, {"107", "2"}, {"142", "2"},
}

// Heat returns the ink for a place on a scale from 0 to 1.
func Heat(share float64) Ink {
	return coolest + Ink(min(max(share, 0), 0.999)*float64(colourBits+1-coolest))
}

// A Theme turns inks and glyphs into what one terminal can show. The zero
// value writes Unicode without escape sequences.
type Theme struct {
	ascii     bool
	sequences [Inverse << 1]string
	// attributed marks the bold, inverse and faint inks, which need a reset and not just a new colour.
	attributed [Inverse << 1]bool
}

// NewTheme returns the theme for the terminal that the environment describes.
func NewTheme(getenv func(string) string) *Theme {
	theme := &Theme{ascii: !speaksUnicode(getenv)}
	colours := countColours(getenv)
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.ANSI256)
	for i := range theme.sequences {
		ink := Ink(i)
		style := renderer.NewStyle().Bold(ink&Bold != 0).Reverse(ink&Inverse != 0)
		switch colour := palette[ink&colourBits]; {
		case colour.of256 == "":
		case colours == 256:
			style = style.Foreground(colour.of256)
		case colour.of16 == "":
			style = style.Faint(true)
		case colours == 16:
			style = style.Foreground(colour.of16)
		}
		theme.sequences[i], _, _ = strings.Cut(style.Render("x"), "x")
		theme.attributed[i] = style.GetBold() || style.GetReverse() || style.GetFaint()
	}
	return theme
}

func countColours(getenv func(string) string) int {
	term := getenv("TERM")
	switch {
	case getenv("NO_COLOR") != "", term == "dumb", strings.HasPrefix(term, "vt"):
		return 0
	case strings.Contains(term, "256"), strings.Contains(term, "kitty"), strings.Contains(term, "ghostty"),
		getenv("COLORTERM") != "", getenv("WT_SESSION") != "":
		return 256
	}
	return 16
}

// speaksUnicode trusts a locale that is set. Without one, as in most
// containers, the terminal is almost always a modern one.
func speaksUnicode(getenv func(string) string) bool {
	if term := getenv("TERM"); getenv("KNEE_ASCII") != "" || term == "linux" || term == "dumb" || strings.HasPrefix(term, "vt") {
		return false
	}
	locale := cmp.Or(getenv("LC_ALL"), getenv("LC_CTYPE"), getenv("LANG"), "utf8")
	return strings.Contains(strings.ReplaceAll(strings.ToLower(locale), "-", ""), "utf8")
}

// Coloured reports whether inks differ in colour.
func (t *Theme) Coloured() bool { return t.sequences[First] != "" }

// change writes the shortest sequence that leads from one ink to another.
func (t *Theme) change(out *strings.Builder, from, to Ink) {
	old, next := t.sequences[from], t.sequences[to]
	if old == next {
		return
	}
	if old != "" && (t.attributed[from] || t.attributed[to] || next == "") {
		out.WriteString("\x1b[m")
	}
	out.WriteString(next)
}
