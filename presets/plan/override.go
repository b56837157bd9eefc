package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/units"
)

// presetSeparator joins the names of combined presets in Plan.Preset.
const presetSeparator = " + "

// Of each of these sets, one setting replaces the others.
var (
	pacings = []string{"rate", "interval", "think"}
	limits  = []string{"duration", "requests"}
)

// IsPacing reports whether an option sets the pace.
func IsPacing(name string) bool { return slices.Contains(pacings, name) }

// Override returns the plan with top laid over it, as flags are over a preset.
// A paced plan stays paced, unless top sets that very pacing to zero.
func (p Plan) Override(top Plan) Plan {
	below := p
	p.Preset, p.Protocol = cmp.Or(top.Preset, p.Preset), cmp.Or(top.Protocol, p.Protocol)
	p.Find, p.Demo = p.Find || top.Find, p.Demo || top.Demo
	if top.Find {
		p = p.Without("ramp", "duration", "requests")
	}
	if top.has("ramp") && below.Preset != "" {
		p = p.Without(limits...) // they would cut the ramp short, or outlast it
	}
	p.Settings = overlay(releaseKnobs(p.Settings, top), top.Settings)
	if rate := below.lowestRate(); rate > 0 && below.Paced() && !p.Paced() && !top.has("rate") && !p.searchesRate() {
		// top has removed the phases that set the rate: keep their lowest rate rather than run unpaced.
		p.Add("rate", units.Exact(rate))
	}
	p.Parameters = append(Plan{Settings: p.Parameters}.Without(names(top.Parameters)...).Settings, top.Parameters...)
	p.SecretParameters = slices.Concat(p.SecretParameters, top.SecretParameters)
	p.ReadBySecrets = slices.Concat(p.ReadBySecrets, top.ReadBySecrets)
	p.Mix, p.Journeys, p.Published = either(top.Mix, p.Mix), either(top.Journeys, p.Journeys), either(top.Published, p.Published)
	p.Setup, p.Login, p.LoginAgain = either(top.Setup, p.Setup), either(top.Login, p.Login), either(top.LoginAgain, p.LoginAgain)

	p.Targets = make([]TargetSpec, max(len(below.Targets), len(top.Targets)))
	copy(p.Targets, below.Targets)
	for i := range p.Targets {
		t := &p.Targets[i]
		t.Settings = unreplaced(t.Settings, top.Settings)
		if i < len(top.Targets) {
			if over := top.Targets[i]; over.URL != "" {
				t.URL, t.Refs = over.URL, over.Refs
			}
			t.Settings = overlay(t.Settings, top.Targets[i].Settings)
		}
	}
	return p
}

func names(settings []Setting) (all []string) {
	for _, s := range settings {
		all = append(all, s.Name)
	}
	return all
}

// either is [cmp.Or] for slices. An empty slice that is not nil counts as given.
func either[T any](top, below []T) []T {
	if top != nil {
		return top
	}
	return below
}

// Combine overrides the plan of the earlier presets with a later one. It fails if they
// conflict, such as when both have a mix.
func (p Plan) Combine(later Plan) (Plan, error) {
	mine, _ := ProtocolOf(p.Protocol)
	theirs, _ := ProtocolOf(later.Protocol)
	var conflict error
	switch {
	case mine.Name != "" && theirs.Name != "" && mine.Name != theirs.Name:
		conflict = fmt.Errorf("one is for %s and the other for %s", mine.Name, theirs.Name)
	case p.Mix != nil && later.Mix != nil:
		conflict = errors.New("each has a mix of requests")
	case p.Journeys != nil && later.Journeys != nil, p.Login != nil && later.Login != nil, p.Setup != nil && later.Setup != nil:
		conflict = errors.New("each has journeys, a login or a setup")
	case p.Find && later.has("ramp") || later.Find && p.has("ramp"):
		conflict = errors.New("one is a search and the other has phases")
	}
	if conflict != nil {
		return p, fmt.Errorf("the presets %s and %s conflict: %w; leave one out", p.Preset, later.Preset, conflict)
	}
	if p.Preset != "" {
		later.Preset = p.Preset + presetSeparator + later.Preset
	}
	return p.Override(later), nil
}

func (p Plan) has(name string) bool { _, ok := p.Get(name); return ok }

func (p Plan) searchesRate() bool { return p.Find && valuesOf(p.Settings).By == engine.Rate }

func overlay(below, top []Setting) []Setting { return append(unreplaced(below, top), top...) }

// unreplaced returns the settings below that none on top replaces.
func unreplaced(below, top []Setting) []Setting {
	return slices.DeleteFunc(slices.Clone(below), func(s Setting) bool { return slices.ContainsFunc(top, s.replacedBy) })
}

func (s Setting) replacedBy(top Setting) bool {
	both := func(names []string) bool { return slices.Contains(names, s.Name) && slices.Contains(names, top.Name) }
	switch {
	case s.Name != top.Name && both(pacings):
		return paced(valuesOf([]Setting{top}).Engine.Load)
	case s.Name != top.Name && both(limits):
		limit := valuesOf([]Setting{top}).Engine
		return limit.Duration > 0 || limit.Requests > 0
	case top.Refs && top.resolved().empty():
		return false
	case s.Name != top.Name:
		return s.authorizes() && top.authorizes()
	case s.Name == "vary":
		return variedName(s.Value) == variedName(top.Value)
	case s.Name == "header":
		return strings.EqualFold(headerName(s.Value), headerName(top.Value))
	}
	return s.Name != "watch" || s.Value == top.Value
}

// authorizes reports whether a setting decides the Authorization header.
func (s Setting) authorizes() bool {
	if s.Name == "header" {
		return strings.EqualFold(headerName(s.Value), "Authorization")
	}
	return (s.Name == "bearer" || s.Name == "basic-auth") && s.Value != ""
}

func headerName(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return strings.TrimSpace(name)
}

// resolved returns the setting with its Text as its value. Build reports a variable that is not set.
func (s Setting) resolved() Setting {
	s.Value, _ = s.Text()
	s.Refs = false
	return s
}

// valuesOf parses the settings of the whole run. It skips those that Build will refuse.
func valuesOf(settings []Setting) *Built {
	r := &Built{Engine: engine.Config{Load: engine.DefaultLoad()}, By: engine.Rate}
	options := r.options()
	for _, s := range settings {
		if o, ok := option.Find(options, s.Name); ok {
			_ = s.resolved().applyTo(o, r)
		}
	}
	return r
}

func paced(load engine.Load) bool { return load.Rate > 0 || load.Interval > 0 || load.ThinkMax > 0 }

// Paced reports whether a rate, an interval or think time holds the load back
// throughout the run.
func (p Plan) Paced() bool {
	r := valuesOf(p.Settings)
	if r.Ramp == nil {
		return paced(r.Engine.Load)
	}
	return !slices.ContainsFunc(r.Ramp.Loads(r.Engine.Load), func(load engine.Load) bool { return !paced(load) })
}

// lowestRate returns the lowest rate above 0 that the plan's ramp names, or else 0.
func (p Plan) lowestRate() (lowest float64) {
	for _, stage := range valuesOf(p.Settings).Ramp {
		for _, m := range stage.Moves {
			if rate := cmp.Or(min(m.From, m.To), m.From+m.To); m.Knob == engine.Rate && rate > 0 {
				lowest = min(cmp.Or(lowest, rate), rate)
			}
		}
	}
	return lowest
}

// releaseKnobs takes the knobs that top sets out of the ramps, which would otherwise
// win over it. An interval or think time takes the rate out.
func releaseKnobs(settings []Setting, top Plan) []Setting {
	settings = slices.Clone(settings)
	for i, s := range settings {
		if s.Name != "ramp" {
			continue
		}
		stages := valuesOf([]Setting{s}).Ramp
		for _, knob := range stages.Knobs() {
			replaces := Setting{Name: knob.String()}.replacedBy
			if slices.ContainsFunc(top.Settings, replaces) {
				stages = stages.Without(knob)
				settings[i] = RampSetting(stages, s.Origin)
			}
		}
	}
	return settings
}

// RampSetting returns the setting for stages that have been parsed already.
func RampSetting(stages ramp.Ramp, origin string) Setting {
	return Setting{Name: "ramp", Value: stages.String(), Origin: origin, stages: &stages}
}

// applyTo sets one of r's options.
func (s Setting) applyTo(o option.Option, r *Built) error {
	if s.usesSSH() && s.Origin != "" {
		return errors.New("a preset cannot log in to a machine: give --watch ssh://HOST on the command line")
	}
	if s.stages == nil {
		return o.Apply(s.Value)
	}
	r.Ramp = append(r.Ramp, *s.stages...)
	return nil
}
