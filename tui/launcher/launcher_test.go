package launcher

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/lipgloss"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/tui/internal/draw"
)

func sampleForm(typed map[string]string) Form {
	form := Form{Command: fmt.Sprint("knee ", typed["target"], " ", typed["users"], " ", typed["tier"], " ", typed["prefill"]), Fields: []Field{
		{Option: option.Option{Name: "target", Arg: "URL", Help: "where to send"}, Empty: "none yet"},
		{Option: option.Option{Name: "users", Arg: "N", Default: "50", Set: option.Count(new(int), 0, 1000)}},
		{Option: option.Option{Name: "tier", Arg: "NAME", Default: "memory", Choices: []string{"memory", "compute"}}},
		{Option: option.Option{Name: "prefill"}},
		{Option: option.Option{Name: "password", Arg: "TEXT", Secret: true}},
	}}
	if typed["target"] == "" {
		form.Problem = errors.New("type a target")
	}
	return form
}

type rig struct {
	*testing.T
	*Launcher
}

func newRig(t *testing.T) rig {
	r := rig{t, New()}
	r.model.Theme = new(draw.Theme)
	r.model.list.setEntries([]Entry{
		{Group: "recent runs", Name: "Monday", Form: sampleForm, Page: func(int) string { return "Result\n" + strings.Repeat("  row\n", 40) + "  last" }},
		{Group: "presets", Name: "redis-azure", Tag: "redis", About: "Fills the cache, then reads", Form: sampleForm},
		{Group: "presets", Name: "soak", About: "Does it leak over hours?", Form: sampleForm},
	})
	r.model.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
	return r
}

func (r rig) typed(text string, then ...tea.KeyType) {
	r.model.Update(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(text)})
	for _, key := range then {
		r.model.Update(tea.KeyMsg{Type: key})
	}
}

// expect looks for texts, or for the absence of those that begin with "!".
func (r rig) expect(texts ...string) {
	r.Helper()
	screen := r.model.View()
	for _, text := range texts {
		if bare, absent := strings.CutPrefix(text, "!"); strings.Contains(strings.Join(strings.Fields(screen), " "), bare) == absent {
			r.Errorf("expected %q:\n%s", text, screen)
		}
	}
}

func TestSearchMatchesNamesLooselyAndDescriptionsByWord(t *testing.T) {
	r := newRig(t)
	r.expect("recent runs", "▸ Monday", "presets", "redis-azure redis Fills the cache", "soak")
	r.typed("rdaz")
	r.expect("▸ redis-azure", "!soak", "!Monday")
	r.typed("", tea.KeyEscape)
	r.typed("hours leak")
	r.expect("▸ soak", "!redis-azure")
	r.typed("zzz", tea.KeyEnter)
	r.expect("Nothing matches")
	if r.typed("", tea.KeyEscape, tea.KeyEscape); !r.model.left {
		t.Error("Escape on an empty search did not leave")
	}
}

func TestAFormIsCheckedAsItIsTyped(t *testing.T) {
	r := newRig(t)
	r.typed("soak", tea.KeyEnter, tea.KeyEnter)
	r.expect("target none yet", "users 50", "where to send", "✗ type a target")
	r.typed("here", tea.KeyDown)
	r.expect("$ knee here", "Enter starts")
	r.typed("7x", tea.KeyDown, tea.KeyEnter)
	r.expect("▸ users 7x", `✗ users: "7x"`)
	if r.model.started {
		t.Fatal("a wrong form started")
	}
	r.typed("", tea.KeyBackspace, tea.KeyDown, tea.KeyRight, tea.KeyDown, tea.KeySpace, tea.KeyDown)
	r.typed("hunter2")
	r.expect("$ knee here 7 compute yes", "password *******", "!hunter2")
	if r.typed("", tea.KeyEnter); !r.model.started {
		t.Error("Enter did not start")
	}
	r.ShowFailure(errors.New("connection refused"))
	r.expect("✗ connection refused", "target here")
}

func TestADefaultCanBeEdited(t *testing.T) {
	r := newRig(t)
	r.typed("soak", tea.KeyEnter, tea.KeyDown, tea.KeyEnd)
	r.typed("0")
	r.expect("users 500")
}

func TestARecentRunOpensAndRepeats(t *testing.T) {
	r := newRig(t)
	r.typed("", tea.KeyEnter)
	r.expect("Result", "enter repeat", "!last")
	r.typed("", tea.KeyPgDown, tea.KeyPgDown, tea.KeyPgDown)
	r.expect("last")
	r.typed("", tea.KeyEnter)
	r.expect("the same as a command")
}

func TestEveryScreenFitsEverySize(t *testing.T) {
	r := newRig(t)
	for range 3 {
		for _, width := range []int{1, 2, 5, 20, 80, 200} {
			for _, height := range []int{1, 2, 3, 5, 9, 14, 24, 60} {
				r.model.Update(tea.WindowSizeMsg{Width: width, Height: height})
				if w, h := lipgloss.Size(r.model.View()); w > width || h != height {
					t.Fatalf("%dx%d in %dx%d:\n%s", w, h, width, height, r.model.View())
				}
			}
		}
		r.typed("", tea.KeyEnter)
	}
}
