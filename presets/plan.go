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
func (s *scope) plan(top section) (plan.Plan, error) {
	p := plan.Plan{Settings: s.settings(plan.Options(), top)}
	for _, e := range top {
		switch e.key {
		case "target", "targets":
			p.Targets = appendEach(p.Targets, e.node, s.target)
		case "mix":
			p.Mix = appendEach(p.Mix, e.node, s.request)
		case "setup":
			p.Setup = s.flow(e.node)
		case "login":
			p.Login = s.flow(e.node)
		case "login-again":
			p.LoginAgain = s.loginAgain(e.node)
		case "journeys":
			if p.Journeys = appendEach(p.Journeys, e.node, s.journey); p.Journeys == nil {
				s.fail(e.at.errorf("journeys is empty: list at least one beneath it, with a name and a flow"))
			}
		case "phases":
			p.Settings = appendEach(p.Settings, e.node, s.phase)
		case "published":
			p.Published = s.figures(e.node)
		case "find":
			s.set(e, option.Switch(&p.Find))
		}
	}
	return p, s.err
}

func appendEach[T any](all []T, list node, read func(node) T) []T {
	for _, item := range list.items() {
		all = append(all, read(item))
	}
	return all
}

// set gives an entry's value to set, unless it is empty.
func (s *scope) set(e entry, set func(string) error) {
	if text := s.literal(e.node); text != "" {
		if err := set(text); err != nil {
			s.fail(e.errorf("%s: %w", e.key, err))
		}
	}
}

// settings returns those of a section's entries that are among the options.
func (s *scope) settings(options []option.Option, entries section) (settings []plan.Setting) {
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
			settings = append(settings, s.optionValues(o, n)...)
		}
	}
	return settings
}

// optionValues returns one value, into which it may join a list, or one for each entry of
// a mapping of dimensions, headers or fields.
func (s *scope) optionValues(o option.Option, n node) (settings []plan.Setting) {
	s.read = nil
	add := func(text string, at node) {
		text = s.besidePreset(o, text)
		settings = append(settings, plan.Setting{
			Name: o.Name, Value: text, Refs: strings.Contains(text, "${"), Origin: at.origin(),
			Literal: !at.empty() && !strings.Contains(at.Value, "${"),
		})
		s.noteReads(settings[len(settings)-1])
	}
	read, takesJSON := s.template, slices.Contains([]string{"set", "for-each", "expect-json"}, o.Name)
	if takesJSON {
		read = s.structured
	}
	switch {
	case n.isList() && plan.TakesList(o.Name):
		add(strings.Join(appendEach(nil, n, s.template), ","), n)
	case n.isMapping() && o.Name == "vary":
		for _, e := range s.entries(n) {
			if e.isList() {
				add(e.key+"="+plan.JoinValues(appendEach(nil, e.node, s.template)), e.node)
			} else {
				add(e.key+"="+s.template(e.node), e.node)
			}
		}
	case n.isMapping() && o.Name == "header":
		for _, e := range s.entries(n) {
			add(plan.Escape(e.key)+": "+read(e.node), e.node)
		}
	case n.isMapping() && strings.HasSuffix(o.Arg, "=VALUE"):
		for _, e := range s.entries(n) {
			values := []node{e.node}
			if e.isList() && !takesJSON {
				values = e.items()
			}
			for _, value := range values {
				add(plan.Escape(e.key)+"="+read(value), value)
			}
		}
	default:
		add(read(n), n)
	}
	return settings
}

// besidePreset resolves a relative file name in a value against the preset's directory, if the file exists there.
func (s *scope) besidePreset(o option.Option, text string) string {
	if o.Name == "vary" {
		return plan.ChangeValues(text, func(name, value string) string {
			varied, isFlag := option.Find(plan.Options(), name)
			if _, isParameter := s.values[expression.Fold(name)]; !isFlag || isParameter {
				return value // a parameter's file is looked for where it is used
			}
			return s.besidePreset(varied, value)
		})
	}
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

func (s *scope) target(n node) plan.TargetSpec {
	var entries section
	if n.isMapping() {
		entries = s.entries(n, keys("url")...)
		n = entries.get("url")
	}
	s.read = nil
	url := s.template(n)
	refs := strings.Contains(url, "${")
	s.noteReads(plan.Setting{Name: "target", Value: url, Refs: refs})
	return plan.TargetSpec{URL: url, Refs: refs, Settings: s.settings(plan.Options(), entries)}
}

func (s *scope) request(n node) plan.Request {
	entries := s.entries(n, keys("name", "weight")...)
	name, weight := s.nameAndWeight(entries)
	if name == "" {
		s.fail(n.errorf("each request of a mix needs a name"))
	}
	return plan.Request{Name: name, Weight: weight, Settings: s.settings(plan.Options(), entries)}
}

func (s *scope) nameAndWeight(entries section) (name string, weight float64) {
	weight = 1
	for _, e := range entries {
		switch e.key {
		case "name":
			name = s.literal(e.node)
		case "weight":
			s.set(e, func(text string) error { return option.Number(&weight, 0, 1e9)(strings.TrimSuffix(text, "%")) })
		}
	}
	return name, weight
}

// phase converts a phase to its --ramp stage.
func (s *scope) phase(n node) plan.Setting {
	names := []string{"name", "duration"}
	for _, knob := range engine.Knobs() {
		names = append(names, knob.String())
	}
	var stage ramp.Stage
	for _, e := range s.entries(n, names...) {
		switch e.key {
		case "name":
			stage.Name = s.literal(e.node)
		case "duration":
			s.set(e, option.Duration(&stage.Duration))
		default:
			s.set(e, func(text string) error { return addMove(&stage, e.key, text) })
		}
	}
	if !ramp.ValidDuration(stage.Duration) {
		s.fail(n.errorf("each phase needs a duration from 100ms to 30d, such as duration: 30s"))
	}
	return plan.RampSetting(ramp.Ramp{stage}, n.origin())
}

func addMove(stage *ramp.Stage, name, text string) (err error) {
	var move ramp.KnobChange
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
func (s *scope) figures(list node) []plan.PublishedResult {
	figures := []plan.PublishedResult{}
	for _, item := range list.items() {
		earlier := s.err
		entries := s.entries(item, "name", "value", "unit", "source")
		text := func(key string) string { return s.literal(entries.get(key)) }
		f := plan.PublishedResult{Name: text("name"), Value: text("value"), Unit: text("unit"), Source: text("source")}
		if errors.Is(s.err, expression.ErrNoEntry) {
			s.err = earlier
		} else if f.Value != "" {
			figures = append(figures, f)
		}
	}
	return figures
}
