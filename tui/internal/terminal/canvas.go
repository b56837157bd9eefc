package terminal

import (
	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/tui/internal/draw"
)

// A Canvas is what a model paints its frames on.
type Canvas struct {
	Theme         *draw.Theme
	screen        draw.Screen
	width, height int
}

// Resize adopts the terminal's size. One that reports none, as a serial line
// does, is taken to be 80 by 24.
func (c *Canvas) Resize(size tea.WindowSizeMsg) {
	c.width, c.height = size.Width, size.Height
	if c.width <= 0 || c.height <= 0 {
		c.width, c.height = 80, 24
	}
}

// Width returns the number of columns.
func (c *Canvas) Width() int { return c.width }

// Height returns the number of rows.
func (c *Canvas) Height() int { return c.height }

// Paint returns the frame that paint draws.
func (c *Canvas) Paint(paint func(draw.Area)) string {
	paint(c.screen.Clear(c.width, c.height))
	return c.screen.Render(c.Theme)
}

// Keys splits a message into key presses: what is typed fast arrives as one.
// A paste stays whole.
func Keys(msg tea.KeyMsg) []tea.KeyMsg {
	if msg.Type != tea.KeyRunes || msg.Paste {
		return []tea.KeyMsg{msg}
	}
	var keys []tea.KeyMsg
	if msg.Alt { // Escape, closely followed by a letter
		keys = append(keys, tea.KeyMsg{Type: tea.KeyEscape})
	}
	for _, r := range msg.Runes {
		key := tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune{r}}
		if r == ' ' {
			key.Type = tea.KeySpace
		}
		keys = append(keys, key)
	}
	return keys
}
