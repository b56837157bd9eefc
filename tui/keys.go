package tui

import (
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/session"
)

// A binding is one row of the help and what its keys do.
type binding struct {
	keys   []string // as bubbletea names them
	shown  string
	help   string
	hint   string // for the bottom line; empty leaves it out
	act    func(key string)
	hidden bool // this dashboard does not offer it
	steers bool // it changes the run, which a table does not allow
}

// knobKeys are in the order of the knobs.
const knobKeys = "uscpr"

func (d *dashboard) bindings() []binding {
	all := []binding{
		{keys: strings.Split(knobKeys, ""), shown: "u s c p r", help: "set a knob: its key, a number, Enter", steers: true,
			act: func(key string) { d.askKnob(engine.Knob(strings.Index(knobKeys, key)), "") }},
		{keys: strings.Split("0123456789", ""), shown: "0-9", help: "set the picked knob", steers: true,
			act: func(key string) { d.askKnob(d.knob, key) }},
		{keys: []string{"up", "down"}, shown: "↑ ↓", help: "pick a knob", hint: "pick", steers: true,
			act: func(key string) { d.knob = cycle(d.knob, sign(key, "up"), len(knobKeys)) }},
		{keys: []string{"left", "-", "<", "right", "+", "=", ">"}, shown: "← →", help: "nudge it down or up; also - and +", hint: "nudge", steers: true,
			act: func(key string) { d.nudge(sign(key, "left", "-", "<"), 1) }},
		{keys: []string{"shift+left", "/", "shift+right", "*"}, shown: "/ *", help: "halve or double it", steers: true,
			act: func(key string) { d.nudge(sign(key, "shift+left", "/"), 2) }},
		{keys: []string{"t"}, shown: "t", help: "set the think time", steers: true,
			act: func(string) { d.askOption(session.Think, "think time", "1s, 500ms..1s, or off; it replaces a rate") }},
		{keys: []string{"o"}, shown: "o", help: "set the objective", steers: true,
			act: func(string) { d.askOption(session.Objective, "objective", "p99<20ms,errors<1%, or off") }},
		d.liveBinding("b", "size", "set the size of the payload"),
		d.liveBinding("x", "ratio", "set the ratio of writes to reads"),
		{keys: []string{"e", "E"}, shown: "e", help: "samples of each error; E goes back", hint: pick(len(d.causes()) > 0, "errors", ""),
			act: func(key string) { d.openErrors(sign(key, "E")) }},
		{keys: []string{"i"}, shown: "i", help: "read the whole status", hint: pick(d.statusCut, "read more", ""),
			act: func(string) { d.overlay = statusOverlay }},
		{keys: []string{" "}, shown: "space", help: "pause or resume", hint: pick(d.load().Paused, "resume", "pause"),
			act: func(string) { d.showError(d.run.Pause(!d.load().Paused)) }},
		{keys: []string{"f"}, shown: "f", help: "find the knee, or end the search", hint: pick(d.state.Searching(), "end search", "find knee"), steers: true,
			hidden: d.state.InTurns, act: func(string) { d.find(d.state.FindBy) }},
		{keys: []string{"F"}, shown: "F", help: "find it by turning the picked knob", hidden: d.state.InTurns, steers: true,
			act: func(string) { d.find(d.knob) }},
		{keys: []string{"tab", "shift+tab"}, shown: "tab", help: "next view; with shift, the one before", hint: d.viewAt(1).name,
			act: func(key string) { d.show(cycle(d.view, sign(key, "shift+tab"), len(d.views()))) }},
		{keys: []string{"pgup", "k", "pgdown", "j"}, shown: "j k", help: "scroll a table; also PgDn and PgUp",
			act: func(key string) {
				d.scroll, d.scrolled = max(d.scroll+sign(key, "pgup", "k")*pick(len(key) > 1, 10, 1), 0), true
			}},
		{keys: []string{"z"}, shown: "z", help: "zoom the time axis out, and back",
			act: func(string) { d.zoom = cycle(d.zoom, 1, int(zooms)) }},
		{keys: []string{"m"}, shown: "m", help: "rates per minute or per second",
			act: func(string) { d.perMinute = !d.perMinute }},
		{keys: []string{"a", "A"}, shown: "a", help: pick(d.paired(), "add a watch to A; with shift, to B", "add a watch: a process or metrics"), steers: true,
			act: func(key string) { d.askWatch(pick(key == "A" && d.paired(), 1, 0)) }},
		{keys: []string{"w"}, shown: "w", help: "save the knobs as a preset", hint: "save", steers: true, hidden: d.options.SavePreset == nil,
			act: func(string) { d.askPresetName() }},
		{keys: []string{"d"}, shown: "d", help: "detach: leave, and let the run go on", hint: "detach", hidden: !d.options.Detach,
			act: func(string) { d.exit = Detached }},
		{keys: []string{"esc"}, shown: "esc", help: "back to the overview",
			act: func(string) { d.show(0) }},
		{keys: []string{"?", "h"}, shown: "?", help: "this help", hint: "help",
			act: func(string) { d.overlay = helpOverlay }},
		{keys: []string{"q"}, shown: "q", help: pick(d.state.Table != nil, "end, and keep the finished cells", "end the run and print the summary"), hint: "quit",
			act: func(string) { d.exit = Quit }},
	}
	return slices.DeleteFunc(all, func(b binding) bool { return b.hidden || b.steers && d.state.Table != nil })
}

// liveBinding gives a key to an option that only some workloads can change.
func (d *dashboard) liveBinding(key, name, help string) binding {
	at := slices.IndexFunc(d.state.Live, func(o protocol.LiveOption) bool { return o.Name == name })
	return binding{keys: []string{key}, shown: key, help: help, steers: true, hidden: at < 0,
		act: func(string) { d.askOption(name, name, d.state.Live[at].Example) }}
}

func (d *dashboard) press(key tea.KeyMsg) {
	name := key.String()
	d.notice = nil
	if key.Type == tea.KeyCtrlC {
		d.exit = Interrupted
		return
	}
	if d.prompt != nil && d.answer(key) {
		return
	}
	open := d.overlay
	if d.overlay = noOverlay; open != noOverlay && name == "esc" {
		return
	}
	for _, b := range d.bindings() {
		if slices.Contains(b.keys, name) {
			b.act(name)
		}
	}
	if d.overlay == open { // its own key closes it
		d.overlay = noOverlay
	}
}

func (d *dashboard) show(view int) { d.view, d.scroll, d.scrolled = view, 0, false }

func (d *dashboard) find(by engine.Knob) {
	if d.state.Searching() {
		d.showError(d.run.CancelFind())
		return
	}
	d.showError(d.run.Find(by))
}

// sign is -1 for the keys that go back, and 1 for the others.
func sign(key string, back ...string) int { return pick(slices.Contains(back, key), -1, 1) }

func cycle[T ~int](at T, by, count int) T { return T((int(at) + by + count) % count) }

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
