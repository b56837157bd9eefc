package launcher

import (
	"cmp"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

// A form is made anew at each key, since one field may decide which others there are.
type form struct {
	Form
	entry   Entry
	inputs  map[string]*terminal.Input // of the fields that were typed in
	at      int
	failure error // of the last start
}

func newForm(entry Entry) *form {
	f := &form{entry: entry, inputs: map[string]*terminal.Input{}}
	f.remake()
	return f
}

func (f *form) remake() {
	typed := map[string]string{}
	for name, input := range f.inputs {
		typed[name] = strings.TrimSpace(input.Text())
	}
	f.Form = f.entry.Form(typed)
	f.at = max(min(f.at, len(f.Fields)-1), 0)
}

// press reports whether the key starts the run.
func (f *form) press(key tea.KeyMsg) bool {
	by, moving := moves[key.String()]
	switch {
	case key.Type == tea.KeyEnter:
		f.failure = nil
		f.remake()
		if wrong := slices.IndexFunc(f.Fields, func(field Field) bool { return f.check(field) != nil }); wrong >= 0 {
			f.at = wrong
			return false
		}
		return f.Problem == nil
	case len(f.Fields) == 0:
	case key.Type == tea.KeyTab && len(f.completions()) > 0:
		f.complete()
	case moving:
		f.at = ((f.at+by)%len(f.Fields) + len(f.Fields)) % len(f.Fields)
	default:
		f.failure = nil
		f.edit(f.Fields[f.at], key)
		f.remake()
	}
	return false
}

func (f *form) completions() []Completion {
	field := f.Fields[f.at]
	if input := f.inputs[field.Name]; input != nil && field.Complete != nil {
		return field.Complete(input.Text())
	}
	return nil
}

// complete extends the last word to the longest common prefix of its completions.
func (f *form) complete() {
	field, all := f.Fields[f.at], f.completions()
	shared := all[0].Word
	for _, c := range all {
		for !strings.HasPrefix(c.Word, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	text := f.inputs[field.Name].Text()
	f.inputs[field.Name] = field.input(text[:strings.LastIndex(text, " ")+1] + strings.ToValidUTF8(shared, ""))
	f.remake()
}

// help describes the picked field, or what is being completed in it.
func (f *form) help() draw.Line {
	all := f.completions()
	var words []string
	for _, c := range all {
		words = append(words, strings.TrimSpace(c.Word))
	}
	switch len(all) {
	case 0:
		return draw.Muted.Text(f.Fields[f.at].Help)
	case 1:
		return draw.Accent.Text(words[0]).Add(draw.Muted, "  "+all[0].Help)
	}
	return draw.Accent.Text(strings.Join(words, "  "))
}

func (f *form) edit(field Field, key tea.KeyMsg) {
	if choices := field.choices(); choices != nil {
		at := slices.Index(choices, f.text(field))
		switch key.Type {
		case tea.KeyLeft:
			at = max(at, 0) + len(choices) - 1
		case tea.KeyRight, tea.KeySpace:
			at++
		default:
			return
		}
		f.inputs[field.Name] = terminal.NewInput(choices[at%len(choices)])
		return
	}
	if f.inputs[field.Name] == nil {
		// Typing replaces a default, and any other key begins to edit it.
		kept := field.Default
		if key.Type == tea.KeyRunes {
			kept = ""
		}
		f.inputs[field.Name] = field.input(kept)
	}
	f.inputs[field.Name].Press(key)
}

func (field Field) input(text string) *terminal.Input {
	input := terminal.NewInput(text)
	if input.Show = field.Mask; field.Secret {
		input.Show = func(text string) string { return strings.Repeat("*", len([]rune(text))) }
	}
	return input
}

func (field Field) choices() []string {
	if field.Arg == "" && field.Choices == nil {
		return []string{"no", "yes"}
	}
	return field.Choices
}

func (f *form) text(field Field) string {
	if input := f.inputs[field.Name]; input != nil {
		return strings.TrimSpace(input.Text())
	}
	if field.Arg == "" && field.Choices == nil {
		if on, _ := units.ParseSwitch(field.Default); on {
			return "yes"
		}
		return "no"
	}
	return field.Default
}

func (f *form) check(field Field) error {
	if text := f.text(field); f.inputs[field.Name] != nil && text != "" && field.Set != nil {
		return field.Apply(text)
	}
	return nil
}

func (f *form) draw(a draw.Area) (hints []draw.Line) {
	verdict, command := f.verdict().Wrap(a.W-2), draw.Accent.Text("$ ").Add(draw.Plain, f.Command).Wrap(a.W-4)
	about := draw.Muted.Text(f.entry.About).Wrap(a.W - 4)
	below := min(len(command), 4) + 2 + min(len(verdict), 3)
	f.drawFields(a.CutTop(min(len(about)+len(f.Fields)+6, max(a.H-below, 3))), about)
	a.CutTop(min(len(command)+2, max(a.H-len(verdict), 3))).Box(draw.Bold.Text("the same as a command")).WriteLines(command)
	a.Inset(1, 0).WriteLines(verdict)

	hints = []draw.Line{draw.Hint("↑↓", "field")}
	if len(f.Fields) > 0 && f.Fields[f.at].choices() != nil {
		hints = append(hints, draw.Hint("←→", "choose"))
	}
	if len(f.Fields) > 0 && len(f.completions()) > 0 {
		hints = append(hints, draw.Hint("tab", "complete"))
	}
	return append(hints, draw.Hint("enter", "start"), draw.Hint("esc", "list"))
}

func (f *form) verdict() draw.Line {
	problem := cmp.Or(f.failure, f.Problem)
	for _, field := range slices.Backward(f.Fields) {
		if err := f.check(field); err != nil {
			return draw.Bad.Text("✗ " + field.Name + ": " + err.Error())
		}
	}
	if problem != nil {
		return draw.Bad.Text("✗ " + problem.Error())
	}
	return draw.Good.Text("✓ Enter starts it.")
}

func (f *form) drawFields(a draw.Area, about []draw.Line) {
	inside := a.Box(draw.Bold.Text(f.entry.Name))
	if len(f.Fields) == 0 {
		return
	}
	if inside.H >= len(f.Fields)+len(about)+3 {
		inside.CutTop(len(about) + 1).WriteLines(about)
	}
	if inside.H > 4 {
		help := inside.CutBottom(min(max(inside.H-len(f.Fields), 1), 3))
		lines := f.help().Wrap(help.W)
		if help.H < len(lines) { // the last row overflows, which draws an ellipsis
			lines = append(lines[:help.H-1], draw.Join(" ", lines[help.H-1:]...))
		}
		help.CutBottom(max(len(lines), help.H-1)).WriteLines(lines)
	}
	nameWidth := 0
	for _, field := range f.Fields {
		nameWidth = max(nameWidth, len(field.Name)+4)
	}
	top := min(max(f.at-inside.H+2, 0), f.at, max(len(f.Fields)-inside.H, 0))
	if len(f.Fields) > inside.H {
		a.Footnote(draw.Muted.Textf("field %d of %d", f.at+1, len(f.Fields)))
	}
	for i, field := range f.Fields {
		row, mark, ink := inside.Row(i-top), "  ", draw.Plain
		if i == f.at {
			mark, ink = "▸ ", draw.Accent|draw.Bold
		}
		if f.check(field) != nil {
			ink = draw.Bad | draw.Bold
		}
		row.CutLeft(nameWidth).Write(0, 0, ink.Text(mark+field.Name))
		row.Write(0, 0, f.value(field, i == f.at, row.W))
	}
}

func (f *form) value(field Field, picked bool, width int) draw.Line {
	text, input := f.text(field), f.inputs[field.Name]
	if choices := field.choices(); choices != nil {
		return choiceLine(choices, text, picked, width)
	}
	var empty draw.Line
	if text == "" {
		empty = draw.Muted.Text(cmp.Or(field.Default, field.Empty, "–"))
	}
	switch {
	case input == nil && picked && text != "":
		return (draw.Accent | draw.Inverse).Text(field.input(text).Shown())
	case picked:
		return slices.Concat(cmp.Or(input, field.input("")).Line(width), empty)
	case input == nil:
		return slices.Concat(draw.Plain.Text(field.input(text).Shown()), empty)
	}
	return slices.Concat(draw.Bold.Text(input.Shown()), empty)
}

// choiceLine shows all the choices of the picked field, if they fit.
func choiceLine(choices []string, chosen string, picked bool, width int) draw.Line {
	if !picked {
		return draw.Plain.Text(chosen)
	}
	var all []draw.Line
	for _, choice := range choices {
		ink := draw.Muted
		if choice == chosen {
			ink = draw.Accent | draw.Inverse
		}
		all = append(all, ink.Text(choice))
	}
	if line := draw.Join("  ", all...); line.Width() <= width && (chosen == "" || slices.Contains(choices, chosen)) {
		return line
	}
	return draw.Accent.Text("◂ ").Add(draw.Accent|draw.Inverse, chosen).Add(draw.Accent, " ▸")
}
