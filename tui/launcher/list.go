package launcher

import (
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/sahilm/fuzzy"

	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

type list struct {
	entries []Entry
	query   *terminal.Input
	matches []fuzzy.Match // the entries that are shown
	at, top int
}

func (l *list) setEntries(entries []Entry) {
	l.entries, l.query = entries, terminal.NewInput("")
	l.search()
}

// search lists fuzzy matches on the name first, then the entries that contain all the words
// anywhere. A fuzzy match on the descriptions would match everything.
func (l *list) search() {
	words := strings.Fields(strings.ToLower(l.query.Text()))
	names := make([]string, len(l.entries))
	for i, entry := range l.entries {
		names[i] = entry.Name
	}
	l.matches, l.at, l.top = fuzzy.Find(strings.Join(words, ""), names), 0, 0
	for i, entry := range l.entries {
		text := strings.ToLower(strings.Join([]string{entry.Name, entry.Tag, entry.Group, entry.About}, " "))
		lacks := func(word string) bool { return !strings.Contains(text, word) }
		if !slices.ContainsFunc(words, lacks) && !slices.ContainsFunc(l.matches, func(m fuzzy.Match) bool { return m.Index == i }) {
			l.matches = append(l.matches, fuzzy.Match{Index: i})
		}
	}
}

func (l *list) picked() (Entry, bool) {
	if len(l.matches) == 0 {
		return Entry{}, false
	}
	return l.entries[l.matches[l.at].Index], true
}

var moves = map[string]int{"up": -1, "shift+tab": -1, "ctrl+p": -1, "down": 1, "tab": 1, "ctrl+n": 1, "pgup": -10, "pgdown": 10}

func (l *list) press(key tea.KeyMsg) {
	if by, ok := moves[key.String()]; ok {
		l.at = max(min(l.at+by, len(l.matches)-1), 0)
		return
	}
	before := l.query.Text()
	if l.query.Press(key); key.Type == tea.KeyEscape {
		l.query = terminal.NewInput("")
	}
	if l.query.Text() != before {
		l.search()
	}
}

func (l *list) draw(a draw.Area) (hints []draw.Line) {
	search := a.CutTop(3).Box(nil)
	line := draw.Join(" ", (draw.Accent | draw.Bold).Text("›"), l.query.Line(search.W-2))
	leave := "clear"
	if l.query.Text() == "" {
		line, leave = line.Add(draw.Muted, "type to search"), "quit"
	}
	search.Write(0, 0, line)

	if entry, ok := l.picked(); ok && a.H > 12 {
		about := a.CutBottom(4).Box(draw.Bold.Text(entry.Name))
		about.WriteLines(draw.Plain.Text(entry.About).Wrap(about.W))
	}
	l.drawRows(a.Box(nil))
	a.Footnote(draw.Muted.Textf("%d of %d", min(l.at+1, len(l.matches)), len(l.matches)))
	action := "open"
	if entry, _ := l.picked(); entry.Open != nil {
		action = "attach"
	}
	return []draw.Line{draw.Hint("↑↓", "pick"), draw.Hint("enter", action), draw.Hint("esc", leave)}
}

func (l *list) drawRows(a draw.Area) {
	if len(l.matches) == 0 {
		a.Notice("Nothing matches. Esc clears the search.")
		return
	}
	var pickedRow int
	var rows []draw.Line
	group := ""
	for i, match := range l.matches {
		entry := l.entries[match.Index]
		if entry.Group != group && l.query.Text() == "" {
			if group = entry.Group; len(rows) > 0 && a.H > 20 {
				rows = append(rows, nil)
			}
			rows = append(rows, (draw.Muted | draw.Bold).Text(group))
		}
		mark, nameInk, aboutInk := "  ", draw.Plain, draw.Muted
		if i == l.at {
			mark, nameInk, aboutInk, pickedRow = "▸ ", draw.Accent|draw.Bold, draw.Plain, len(rows)
		}
		nameWidth, tagWidth := l.columnWidths(entry.Group, a.W)
		name := highlighted(entry.Name, match.MatchedIndexes, nameInk)
		rows = append(rows, slices.Concat(draw.Accent.Text(mark), name, draw.Plain.Textf("%*s", max(nameWidth-name.Width(), 0)+2, ""),
			draw.First.Textf("%-*s", tagWidth, entry.Tag), aboutInk.Text(entry.About)))
	}
	l.top = max(min(l.top, pickedRow-1), pickedRow-a.H+1, 0)
	a.WriteLines(rows[min(l.top, len(rows)):])
}

// columnWidths lines up one group, or all of them once a search has mixed them.
func (l *list) columnWidths(group string, room int) (name, tag int) {
	for _, entry := range l.entries {
		if entry.Group != group && l.query.Text() == "" {
			continue
		}
		if name = min(max(name, draw.Plain.Text(entry.Name).Width()), room/3); entry.Tag != "" {
			tag = max(tag, len(entry.Tag)+2)
		}
	}
	return name, tag
}

func highlighted(name string, matched []int, ink draw.Ink) (line draw.Line) {
	for i, letter := range name {
		span := draw.Span{Text: string(letter), Ink: ink}
		if slices.Contains(matched, i) {
			span.Ink = draw.Warn | draw.Bold
		}
		line = append(line, span)
	}
	return line
}
