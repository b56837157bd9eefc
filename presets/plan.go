package presets

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/expression"
)

// plan turns the top of a preset, or its demo section, into a plan.
func (s *scope) plan(top section) (p plan.Plan, err error) {
	if p.Settings, err = s.settings(top); err != nil {
		return p, err
	}
	for _, e := range top {
		switch e.key {
		case "target", "targets":
			p.Targets, err = appendEach(p.Targets, e.node, s.target)
		case "mix":
			p.Mix, err = appendEach(p.Mix, e.node, s.request)
		case "setup":
			p.Setup, err = s.flow(e.node)
		case "login":
			p.Login, err = s.flow(e.node)
		case "login-again":
			p.LoginAgain, err = s.loginAgain(e.node)
		case "journeys":
			if p.Journeys, err = appendEach(p.Journeys, e.node, s.journey); err == nil && p.Journeys == nil {
				err = e.at.errorf("journeys is empty: list at least one beneath it, with a name and a flow")
			}
		case "phases":
			p.Settings, err = appendEach(p.Settings, e.node, s.phase)
		case "published":
			p.Published, err = s.figures(e.node)
		case "find":
			err = s.set(e, option.Switch(&p.Find))
		}
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

func appendEach[T any](all []T, list node, read func(node) (T, error)) ([]T, error) {
	for _, item := range list.items() {
		one, err := read(item)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, nil
}

// set gives an entry's value to set, unless it is empty.
func (s *scope) set(e entry, set func(string) error) error {
	text, err := s.literal(e.node)
	if err != nil || text == "" {
		return err
	}
	if err := set(text); err != nil {
		return e.errorf("%s: %w", e.key, err)
	}
	return nil
}

// settings returns those of a section's entries that are options.
func (s *scope) settings(entries section) ([]plan.Setting, error) {
	return s.settingsOf(plan.Options(), entries)
}

func (s *scope) settingsOf(options []option.Option, entries section) (settings []plan.Setting, err error) {
	for _, e := range entries {
		o, ok := option.Find(options, e.key)
		if !ok {
			continue
		}
		values := []node{e.node}
		if o.Repeats && !e.empty() {
			values = e.items()
		}
		for _, n := range values {
			if settings, err = s.appendValues(settings, o, n); err != nil {
				return nil, err
			}
		}
	}
	return settings, nil
}

// appendValues adds one value, into which it may join a list, or one for each entry of
// a mapping of headers or fields.
func (s *scope) appendValues(settings []plan.Setting, o option.Option, n node) ([]plan.Setting, error) {
	add := func(text string, at node) {
		text = s.besidePreset(o, text)
		settings = append(settings, plan.Setting{Name: o.Name, Value: text, Refs: strings.Contains(text, "${"), Origin: at.origin()})
	}
	if n.isList() && plan.TakesList(o.Name) {
		items, err := appendEach(nil, n, s.template)
		add(strings.Join(items, ","), n)
		return settings, err
	}
	if o.Name == "vary" && n.isMapping() {
		entries, err := n.entries()
		for _, e := range entries {
			values, err := appendEach(nil, e.node, s.template)
			if err != nil {
				return nil, err
			}
			if e.isList() {
				values = []string{plan.JoinValues(values)}
			}
			add(e.key+"="+strings.Join(values, ""), e.node)
		}
		return settings, err
	}
	pairs, read := strings.HasSuffix(o.Arg, "=VALUE"), s.template
	takesJSON := slices.Contains([]string{"set", "for-each", "expect-json"}, o.Name)
	if takesJSON {
		read = s.structured
	}
	if o.Name != "header" && !pairs || !n.isMapping() {
		text, err := read(n)
		add(text, n)
		return settings, err
	}
	entries, err := n.entries()
	for _, e := range entries {
		separator, values := ": ", []node{e.node}
		if pairs {
			if separator = "="; e.isList() && !takesJSON {
				values = e.items()
			}
		}
		for _, value := range values {
			text, err := read(value)
			if err != nil {
				return nil, err
			}
			add(plan.Escape(e.key)+separator+text, value)
		}
	}
	return settings, err
}

// besidePreset finds a file that a preset names in the preset's own directory.
func (s *scope) besidePreset(o option.Option, text string) string {
	from, to := plan.FileIn(o, text)
	name := text[from:to]
	if s.dir == "" || plan.IsOutput(o.Name) || name == "" || filepath.IsAbs(name) {
		return text
	}
	path := filepath.Join(s.dir, name)
	if _, err := os.Stat(path); err != nil {
		return text
	}
	return text[:from] + path + text[to:]
}

func (s *scope) target(n node) (t plan.TargetSpec, err error) {
	var entries section
	if n.isMapping() {
		if entries, err = n.entries(keys("url")...); err != nil {
			return t, err
		}
		n = entries.get("url")
	}
	if t.URL, err = s.template(n); err != nil {
		return t, err
	}
	t.Refs = strings.Contains(t.URL, "${")
	t.Settings, err = s.settings(entries)
	return t, err
}

func (s *scope) request(n node) (plan.Request, error) {
	r := plan.Request{Weight: 1}
	entries, err := n.entries(keys("name", "weight")...)
	if err == nil {
		err = s.nameAndWeight(entries, &r.Name, &r.Weight)
	}
	if err != nil {
		return r, err
	}
	if r.Name == "" {
		return r, n.errorf("each request of a mix needs a name")
	}
	r.Settings, err = s.settings(entries)
	return r, err
}

func (s *scope) nameAndWeight(entries []entry, name *string, weight *float64) (err error) {
	for _, e := range entries {
		switch e.key {
		case "name":
			err = s.set(e, option.Text(name))
		case "weight":
			err = s.set(e, func(text string) error { return option.Number(weight, 0, 1e9)(strings.TrimSuffix(text, "%")) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// phase turns a phase into the --ramp stage that it stands for.
func (s *scope) phase(n node) (plan.Setting, error) {
	names := []string{"name", "duration"}
	for _, knob := range engine.Knobs() {
		names = append(names, knob.String())
	}
	entries, err := n.entries(names...)
	if err != nil {
		return plan.Setting{}, err
	}
	var stage ramp.Stage
	for _, e := range entries {
		switch e.key {
		case "name":
			err = s.set(e, option.Text(&stage.Name))
		case "duration":
			err = s.set(e, option.Duration(&stage.Duration))
		default:
			err = s.set(e, func(text string) error { return addMove(&stage, e.key, text) })
		}
		if err != nil {
			return plan.Setting{}, err
		}
	}
	if !ramp.ValidDuration(stage.Duration) {
		return plan.Setting{}, n.errorf("each phase needs a duration from 100ms to 30d, such as duration: 30s")
	}
	return plan.RampSetting(ramp.Ramp{stage}, n.origin()), nil
}

func addMove(stage *ramp.Stage, name, text string) (err error) {
	var move ramp.Move
	if move.Knob, err = engine.ParseKnob(name); err != nil {
		return err
	}
	from, to, moves := strings.Cut(text, "..")
	if !moves {
		to = from
	}
	if move.From, err = move.Knob.Parse(from); err != nil {
		return err
	}
	move.To, err = move.Knob.Parse(to)
	stage.Moves = append(stage.Moves, move)
	return err
}

// figures returns the published figures, without those that the study did not
// give for these parameters.
func (s *scope) figures(list node) ([]plan.Figure, error) {
	figures := []plan.Figure{}
	for _, item := range list.items() {
		var f plan.Figure
		fields := map[string]*string{"name": &f.Name, "value": &f.Value, "unit": &f.Unit, "source": &f.Source}
		entries, err := item.entries("name", "value", "unit", "source")
		for _, e := range entries {
			if err == nil {
				err = s.set(e, option.Text(fields[e.key]))
			}
		}
		if err != nil && !errors.Is(err, expression.ErrNoEntry) {
			return nil, err
		}
		if err == nil && f.Value != "" {
			figures = append(figures, f)
		}
	}
	return figures, nil
}
