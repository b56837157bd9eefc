package terminal

import (
	"github.com/charmbracelet/bubbles/cursor"
	"github.com/charmbracelet/bubbles/textinput"
	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/tui/internal/draw"
)

// An Input is a line of text that is edited with the usual keys.
type Input struct {
	// Show, if set, returns what is displayed in place of the text.
	Show  func(text string) string
	model textinput.Model
}

// NewInput returns an input that holds text.
func NewInput(text string) *Input {
	model := textinput.New()
	model.Cursor.SetMode(cursor.CursorStatic)
	model.Focus()
	model.SetValue(text)
	return &Input{model: model}
}

// Text returns what has been typed.
func (in *Input) Text() string { return in.model.Value() }

// Press edits the text.
func (in *Input) Press(key tea.KeyMsg) { in.model, _ = in.model.Update(key) }

// Shown returns the text as it is displayed.
func (in *Input) Shown() string {
	if in.Show == nil {
		return in.Text()
	}
	return in.Show(in.Text())
}

// Line returns the text with its cursor, scrolled so that the cursor is within width.
func (in *Input) Line(width int) draw.Line {
	shown := []rune(in.Shown() + " ")
	// Counted from the end, the cursor keeps its place behind a part that Show replaced.
	at := max(len(shown)-1-(len([]rune(in.Text()))-in.model.Position()), 0)
	before := shown[max(at-max(width-2, 0), 0):at]
	return draw.Bold.Text(string(before)).Add(draw.Accent|draw.Inverse, string(shown[at])).Add(draw.Bold, string(shown[at+1:]))
}
