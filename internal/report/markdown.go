package report

import (
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/knee/knee/engine/redact"
)

// markdownText keeps text from being read as markup, a link, a mention or the edge of a cell.
var markdownText = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "~", `\~`, "[", `\[`, "]", `\]`, "|", `\|`, "#", `\#`, "$", `\$`,
	"<", `\<`, "&", `\&`, "@", `\@`,
)

func inMarkdown(t tone, text string) string {
	text = markdownText.Replace(strings.TrimSpace(redact.Clean(text)))
	if text != "" && (t == strong || t == good) {
		return "**" + text + "**"
	}
	return text
}

// writeMarkdown renders each panel as GitHub Markdown: a heading, a table, and a list of the lines.
func writeMarkdown(w io.Writer, panels []panel) error {
	var parts []string
	for _, b := range slices.DeleteFunc(panels, panel.empty) {
		if b.Title != "" {
			parts = append(parts, "### "+inMarkdown(plain, b.Title))
		}
		if len(b.Table.Rows) > 0 {
			parts = append(parts, b.Table.markdown())
		}
		if len(b.Lines) > 0 {
			parts = append(parts, strings.Join(each(b.Lines, line.markdown), "\n"))
		}
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n\n")+"\n")
	return err
}

func (l line) markdown() string {
	if strings.TrimSpace(l.Label) == "" {
		return "- " + inMarkdown(plain, l.Text)
	}
	return "- " + inMarkdown(strong, l.Label+":") + " " + inMarkdown(plain, l.Text)
}

// markdown pads the cells, so that the table also reads as plain text.
func (t textTable) markdown() string {
	head := t.Head
	if head == nil { // a table must have one
		head = make([]string, len(t.Rows[0].Cells))
	}
	rows := each(append([]textRow{{Cells: head}}, t.Rows...), func(r textRow) []string {
		return each(r.Cells, func(cell string) string { return inMarkdown(r.Tone, cell) })
	})
	rule := make([]string, len(head))
	for column := range head {
		width := 3
		for _, cells := range rows {
			width = max(width, lipgloss.Width(cells[column]))
		}
		align := lipgloss.Left
		if rule[column] = strings.Repeat("-", width); !t.IsText(column) {
			align, rule[column] = lipgloss.Right, rule[column][1:]+":"
		}
		for _, cells := range rows {
			cells[column] = lipgloss.PlaceHorizontal(width, align, cells[column])
		}
	}
	lines := each(slices.Insert(rows, 1, rule), func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" })
	return strings.Join(lines, "\n")
}
