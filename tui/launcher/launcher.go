// Package launcher is the screen that knee opens without arguments: a searchable list, a
// form for the chosen entry, and the equivalent command line.
package launcher

import (
	"context"
	"os"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

// An Entry is one row of the list.
type Entry struct {
	Group       string // entries of one group stand together under this heading
	Name, About string
	Tag         string // such as its protocol
	// Open, if set, is all that the entry does: Choose returns it as the Start of an empty form.
	Open func() error
	// Page, if set, returns text to read before the form, such as a saved run's summary.
	Page func(width int) string
	// Form, if set, returns the form for what has been typed so far, by the names of its fields.
	Form func(typed map[string]string) Form
}

// A Form is an entry's fields, and the run that their values describe.
type Form struct {
	Fields  []Field
	Command string // the same as a command line, without secrets
	Problem error  // why it cannot start
	// Start is the caller's to call, once Choose has returned the form.
	Start func() error
}

// A Field asks for one option. Its Default is shown until something is typed, and its Set,
// if any, validates the input.
type Field struct {
	option.Option
	Empty string                   // what leaving it empty means
	Mask  func(text string) string // hides the secrets in what is typed; may be nil
	// Complete, if set, returns what the last word of the text may become.
	Complete func(text string) []Completion
}

// A Completion is a whole word, with the space or sign that follows it.
type Completion struct{ Word, Help string }

// A Launcher remembers its place from one choice to the next.
type Launcher struct {
	model model
}

// New returns a launcher for the process's terminal.
func New() *Launcher {
	return &Launcher{model{Canvas: terminal.Canvas{Theme: draw.NewTheme(os.Getenv)}, list: list{query: terminal.NewInput("")}}}
}

// Choose shows the entries until a form is started. It reports false if the
// user left, or ctx ended.
func (l *Launcher) Choose(ctx context.Context, entries []Entry) (Form, bool, error) {
	m := &l.model
	m.started, m.left = false, false
	m.list.setEntries(entries)
	if err := terminal.Run(ctx, m, nil); err != nil || !m.started {
		return Form{}, false, err
	}
	if m.form == nil {
		entry, _ := m.list.picked()
		return Form{Start: entry.Open}, true, nil
	}
	return m.form.Form, true, nil
}

// ShowResult makes the next Choose begin with the text of a run that has ended.
// The headline stays in view, since the text may be longer than the screen.
func (l *Launcher) ShowResult(headline string, text func(width int) string) {
	l.model.page = &page{title: "the run has ended: " + headline, text: text}
}

// ShowFailure makes the next Choose begin at the last form, saying why it failed.
func (l *Launcher) ShowFailure(err error) {
	if l.model.form != nil {
		l.model.form.failure = err
	}
}

// model shows its page if it has one, else its form, else the list.
type model struct {
	terminal.Canvas
	list          list
	form          *form
	page          *page
	started, left bool
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.Resize(msg)
	case tea.KeyMsg:
		for _, key := range terminal.Keys(msg) {
			if !m.started && !m.left {
				m.press(key)
			}
		}
	}
	if m.started || m.left {
		return m, tea.Quit
	}
	return m, nil
}

func (m *model) press(key tea.KeyMsg) {
	switch name := key.String(); {
	case name == "ctrl+c":
		m.left = true
	case m.page != nil:
		m.pressOnPage(name)
	case m.form != nil && name == "esc":
		m.form = nil
	case m.form != nil:
		m.started = m.form.press(key)
	case name == "esc" && m.list.query.Text() == "":
		m.left = true
	case name == "enter":
		m.open()
	default:
		m.list.press(key)
	}
}

func (m *model) pressOnPage(name string) {
	switch name {
	case "q":
		m.left = true
	case "esc":
		m.page, m.form = nil, nil
	case "enter":
		m.page = nil
	default:
		m.page.press(name)
	}
}

func (m *model) open() {
	entry, ok := m.list.picked()
	m.started = ok && entry.Open != nil
	if ok && entry.Page != nil {
		m.page = &page{title: entry.Name, text: entry.Page}
	}
	if ok && entry.Form != nil {
		m.form = newForm(entry)
	}
}

func (m *model) View() string { return m.Paint(m.draw) }

// The widest that a line of the launcher is comfortable to read.
const widest = 130

func (m *model) draw(screen draw.Area) {
	screen = screen.Centre(widest, screen.H)
	screen.CutTop(1).Write(0, 0, draw.Brand.Add(draw.Muted, " How much load does a service take before its latency bends?"))
	footer := screen.CutBottom(1)
	var hints []draw.Line
	switch {
	case m.page != nil:
		hints = m.page.draw(screen)
		if m.form != nil {
			hints = append(hints, draw.Hint("enter", "repeat"))
		}
		hints = append(hints, draw.Hint("esc", "list"), draw.Hint("q", "quit"))
	case m.form != nil:
		hints = m.form.draw(screen)
	default:
		hints = m.list.draw(screen)
	}
	footer.Write(1, 0, draw.Join("  ", hints...))
}
