package report

import (
	"cmp"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"golang.org/x/term"

	"github.com/knee/knee/engine/redact"
)

// Style says what a terminal can show. The zero value is plain text that is never wrapped.
type Style struct {
	Color bool
	ASCII bool
	Width int
}

const widest = 110 // longer lines are hard to read

// StyleFor returns the style that suits w and the environment.
func StyleFor(w io.Writer) Style {
	locale := strings.ToLower(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG"), "utf"))
	style := Style{ASCII: !strings.Contains(locale, "utf") || os.Getenv("KNEE_ASCII") != ""}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		width, _, _ := term.GetSize(int(file.Fd()))
		oldConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == ""
		style.Width = min(max(cmp.Or(width, 80), 40), widest)
		style.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !oldConsole
	}
	return style
}

// Only the terminal's own colours are used, so that any background works.
var colors = map[tone]string{strong: "1", faint: "2", good: "32", warning: "33", bad: "31"}

var toASCII = strings.NewReplacer("µ", "u", "·", "|", "…", "...", "±", "+/-", "█", "#", "▏", "|", "→", "->")

const (
	margin     = "  "
	gutter     = "  "
	labelWidth = 13
)

func (s Style) write(w io.Writer, panels []panel) error {
	var lines []string
	for _, b := range slices.DeleteFunc(panels, panel.empty) {
		if len(lines) > 0 {
			lines = append(lines, "")
		}
		if b.Title != "" {
			lines = append(lines, s.paint(strong, s.text(b.Title)))
		}
		lines = append(lines, s.table(b.Table)...)
		for _, l := range b.Lines {
			lines = append(lines, s.line(l)...)
		}
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// text sanitises a string for the terminal. All that a Style prints must pass through it.
func (s Style) text(text string) string {
	if text = redact.Clean(text); s.ASCII {
		return toASCII.Replace(text)
	}
	return text
}

func (s Style) paint(t tone, text string) string {
	if !s.Color || t == plain || text == "" {
		return text
	}
	return "\x1b[" + colors[t] + "m" + text + "\x1b[0m"
}

func spaces(count int) string { return strings.Repeat(" ", max(count, 0)) }

func (s Style) line(l line) (lines []string) {
	lead := margin
	if label := s.text(l.Label); label != "" {
		lead += label + spaces(max(labelWidth-lipgloss.Width(label), 1))
	} else if l.Tone == warning {
		lead += "! "
	}
	indent := lipgloss.Width(lead)
	for _, part := range s.wrap(s.text(l.Text), indent) {
		lines, lead = append(lines, lead+s.paint(l.Tone, part)), spaces(indent)
	}
	return lines
}

// wrap breaks a list between its items where it can, and other text between words.
func (s Style) wrap(text string, indent int) (parts []string) {
	var words []string
	items := strings.SplitAfter(text, s.text(" · "))
	for _, item := range items {
		if item = strings.TrimSuffix(item, " "); len(items) > 1 && indent+lipgloss.Width(item) <= s.Width {
			words = append(words, item)
		} else {
			words = append(words, strings.Split(item, " ")...)
		}
	}
	current := ""
	for _, word := range words {
		switch {
		case current == "":
			current = word
		case s.Width > 0 && indent+lipgloss.Width(current+" "+word) > s.Width:
			parts, current = append(parts, current), word
		default:
			current += " " + word
		}
	}
	return append(parts, current)
}

// table wraps the last column if it is text; figures are never broken.
func (s Style) table(t textTable) (lines []string) {
	if len(t.Rows) == 0 {
		return nil
	}
	rows := t.Rows
	if t.Head != nil {
		rows = append([]textRow{{t.Head, faint}}, rows...)
	}
	fixed := len(rows[0].Cells)
	if t.IsText(fixed - 1) {
		fixed--
	}
	columns := make([]string, fixed)
	for i := range columns {
		align := lipgloss.Right
		if t.IsText(i) {
			align = lipgloss.Left
		}
		columns[i] = lipgloss.JoinVertical(align, each(rows, func(r textRow) string { return s.text(r.Cells[i]) + gutter })...)
	}
	for i, lead := range strings.Split(lipgloss.JoinHorizontal(lipgloss.Top, columns...), "\n") {
		indent := lipgloss.Width(lead)
		for _, part := range s.wrap(s.text(strings.Join(rows[i].Cells[fixed:], "")), len(margin)+indent) {
			lines, lead = append(lines, margin+s.paint(rows[i].Tone, strings.TrimRight(lead+part, " "))), spaces(indent)
		}
	}
	return lines
}
