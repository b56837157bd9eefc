package tui

import (
	"errors"
	"strings"
	"testing"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
)

func TestTypingSetsAKnob(t *testing.T) {
	type load = engine.Load
	const follow = engine.Auto
	for typed, want := range map[string]load{
		"u50\n":          {Users: 50, Connections: follow},
		"50\n":           {Users: 50, Connections: follow},
		"c 1.5k\n":       {Users: follow, Connections: 1500},
		"uc40\n":         {Users: follow, Connections: 40},
		"c40\nu10%\n":    {Users: follow, UserShare: 0.1, Connections: 40},
		"c40\ncauto\n":   {Users: follow, Connections: follow},
		"s10\np16\n":     {Users: follow, Connections: follow, SpawnRate: 10, Pipeline: 16},
		"r600/m\n":       {Users: follow, Connections: follow, Rate: 10},
		"mr600\n":        {Users: follow, Connections: follow, Rate: 10},
		"r5\nroff\nu\n ": {Users: follow, Connections: follow, Paused: true},
	} {
		play(t, scene{}, func(r rig) {
			if r.typed(typed); r.load() != want {
				r.Errorf("%q gives %+v:\n%s", typed, r.load(), r.View())
			}
		})
	}
}

func TestAWrongValueIsExplainedAndKeptForMending(t *testing.T) {
	for typed, complaint := range map[string]string{
		"u5x\n": `"5x"`, "p0\n": "at least 1", "u900M\n": "between 0 and", "r-5\n": "-5",
	} {
		play(t, scene{}, func(r rig) {
			r.typed(typed)
			if r.expect(complaint, "› "+typed[1:len(typed)-1]); r.load() != engine.DefaultLoad() {
				r.Errorf("%q changed the load", typed)
			}
			r.keys(tea.KeyEscape)
			r.expect("q quit")
		})
	}
}

func TestNudgesStopAtRoundValues(t *testing.T) {
	for _, c := range []struct {
		typed string
		knob  engine.Knob
		want  float64
	}{
		{"+++", engine.Users, 20},
		{"u3\n-----", engine.Users, 0},
		{"u0\n++", engine.Users, 2},
		{"c2\n---", engine.Connections, 1},
		{"p+++++++", engine.Pipeline, 10},
		{"r+", engine.Rate, 1200}, // from the 1,000/s achieved
		{"r777\n-", engine.Rate, 600},
		{"r300\n**/", engine.Rate, 600},
		{"r0.2\n------", engine.Rate, 0.1}, // 0 would be full speed
		{"s+", engine.SpawnRate, 0},
		{"s50\n+", engine.SpawnRate, 60},
	} {
		play(t, scene{}, func(r rig) {
			r.wait(4)
			if r.typed(c.typed); r.load().Get(c.knob) != c.want {
				r.Errorf("%q gives %s %v, want %v", c.typed, c.knob, r.load().Get(c.knob), c.want)
			}
		})
	}
}

func TestArrowsPickAndNudge(t *testing.T) {
	play(t, scene{}, func(r rig) {
		r.keys(tea.KeyDown, tea.KeyDown, tea.KeyRight, tea.KeyRight, tea.KeyLeft)
		r.expect("c connections ◂ 12 ▸ 12")
	})
}

func TestHelpListsEveryBindingAndNoKeyHasTwo(t *testing.T) {
	save := func(string, session.State) (string, error) { return "", nil }
	play(t, scene{options: Options{Detach: true, SavePreset: save}}, func(r rig) {
		r.typed("?")
		bound := map[string]bool{}
		for _, b := range r.bindings() {
			r.expect(b.shown + " " + b.help)
			for _, key := range b.keys {
				if bound[key] {
					r.Errorf("%q is bound twice", key)
				}
				bound[key] = true
			}
		}
	})
}

func TestWaysToLeave(t *testing.T) {
	for _, c := range []struct {
		typed  string
		detach bool
		want   Exit
	}{{"q", false, Quit}, {"?q", false, Quit}, {"uq", false, Quit}, {"d", true, Detached}, {"d", false, 0}} {
		play(t, scene{options: Options{Detach: c.detach}}, func(r rig) {
			if r.typed(c.typed); r.exit != c.want {
				r.Errorf("%q gives exit %d, want %d", c.typed, r.exit, c.want)
			}
		})
	}
}

func TestAPasteIsNeverTakenForCommands(t *testing.T) {
	play(t, scene{}, func(r rig) {
		r.Update(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune("u5000\nq"), Paste: true})
		if r.exit != 0 || r.prompt != nil || r.load() != engine.DefaultLoad() {
			r.Errorf("the paste acted:\n%s", r.View())
		}
	})
}

func TestSavingAPreset(t *testing.T) {
	save := func(name string, state session.State) (string, error) {
		if name == "quick" {
			return "", errors.New("quick is taken")
		}
		return name + "-at-" + strings.Repeat("x", state.Snapshot.Load.Users), nil
	}
	play(t, scene{options: Options{SavePreset: save}}, func(r rig) {
		r.typed("u3\nwquick\n")
		r.expect("quick is taken")
		r.typed("er\n")
		r.expect("saved quicker-at-xxx")
	})
}
