package tui

import (
	"strings"
	"unicode"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

// A prompt asks for one line at the bottom of the screen.
type prompt struct {
	label, example string
	input          *terminal.Input
	submit         func(text string) error
	problem        error
	// isCommand reports whether a key pressed on an empty prompt should close it and act as a dashboard key.
	isCommand func(tea.KeyMsg) bool
}

// answer gives a key to the prompt, and reports whether it took it.
func (d *dashboard) answer(key tea.KeyMsg) bool {
	p := d.prompt
	text := strings.TrimSpace(p.input.Text())
	switch enter := key.Type == tea.KeyEnter || key.Type == tea.KeyCtrlJ; {
	case key.Type == tea.KeyEscape, enter && text == "":
		d.prompt = nil
	case enter:
		if p.problem = p.submit(text); p.problem == nil {
			d.prompt = nil
		}
	case text == "" && p.isCommand != nil && p.isCommand(key):
		d.prompt = nil
		return false
	default:
		p.problem = nil
		p.input.Press(key)
	}
	return true
}

func (p *prompt) line(width int) draw.Line {
	remark := draw.Muted.Text(p.example + " · enter · esc")
	if p.problem != nil {
		remark = draw.Bad.Text(p.problem.Error())
	}
	label := (draw.Accent | draw.Bold).Text(p.label + " ›")
	return draw.Join(" ", label, p.input.Line(width-label.Width()-1), remark)
}

func (d *dashboard) askPresetName() {
	d.prompt = &prompt{
		label: "save as preset", example: "a name, such as lunch-peak", input: terminal.NewInput(""),
		submit: func(name string) error {
			path, err := d.options.SavePreset(name, d.state)
			if err == nil {
				d.say(draw.Good, "✓ saved "+path)
			}
			return err
		},
	}
}

// askOption asks for a value of an option that is no knob.
func (d *dashboard) askOption(name, label, example string) {
	d.prompt = &prompt{
		label: label, example: example, input: terminal.NewInput(""),
		submit: func(text string) error { return d.run.Set(session.Setting{Option: name, Text: text}) },
	}
}

var knobExamples = [...]string{
	engine.Users:       "50, 10k, 10% of connections, or auto",
	engine.SpawnRate:   "per second: 10, 2k, max, or 0 to stop here",
	engine.Connections: "40, 10k, or auto",
	engine.Pipeline:    "requests in flight on a connection: 1, 16",
	engine.Rate:        "500, 2k/s, 600/m, or off",
}

func (d *dashboard) askKnob(knob engine.Knob, typed string) {
	d.knob = knob
	d.prompt = &prompt{
		label:   knobName(knob) + pick(knob == engine.Rate && d.perMinute, " per minute", ""),
		example: knobExamples[knob],
		input:   terminal.NewInput(typed),
		submit: func(text string) error {
			setting, err := d.parseKnob(knob, text)
			if err != nil {
				return err
			}
			return d.run.Set(setting)
		},
		isCommand: func(key tea.KeyMsg) bool {
			if key.Type != tea.KeyRunes {
				return key.Type != tea.KeySpace
			}
			return !key.Paste && !unicode.IsDigit(key.Runes[0]) && !strings.ContainsRune(".-aom", key.Runes[0])
		},
	}
}

// parseKnob takes a bare rate in the unit on show, and a spawn rate of 0 as "stop here".
func (d *dashboard) parseKnob(knob engine.Knob, text string) (session.Setting, error) {
	setting, err := session.ParseSetting(knob, text)
	if knob == engine.Rate && d.perMinute && !strings.Contains(text, "/") {
		setting.Value /= 60
	}
	setting.StopSpawning = knob == engine.SpawnRate && setting.Value == 0 && !strings.EqualFold(text, "max")
	return setting, err
}
