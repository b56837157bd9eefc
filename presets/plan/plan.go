// Package plan describes a run as plain data. Flags, presets, the launcher,
// importers, saved reports and fleet agents all speak of a run in this form.
package plan

import (
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/units"
)

// MaxTargets is the number of targets that can run side by side.
const MaxTargets = 2

// A Plan is what a user asked for, still as text. Saved reports hold it as JSON, so its keys must stay.
type Plan struct {
	// Preset names where the plan came from. Its settings are already in the plan.
	Preset string `json:"preset,omitempty"`
	// Protocol is the scheme for a target that was typed without one.
	Protocol string `json:"protocol,omitempty"`
	// Demo marks a run on the built-in targets, which its values name as {NAME}.
	Demo       bool              `json:"demo,omitempty"`
	Find       bool              `json:"find,omitempty"`
	Targets    []TargetSpec      `json:"targets"`
	Settings   []Setting         `json:"options"`
	Mix        []Request         `json:"mix,omitempty"`
	Setup      []Entry           `json:"setup,omitempty"`
	Login      []Entry           `json:"login,omitempty"`
	LoginAgain []Setting         `json:"login_again,omitempty"`
	Journeys   []Journey         `json:"journeys,omitempty"`
	Published  []PublishedResult `json:"-"` // a report has them beside its own figures
	// Parameters are what --set must give for the presets to come out the same again. They are
	// only for the command line: their values are already in the settings.
	Parameters []Setting `json:"parameters,omitempty"`
	// SecretParameters are the preset's parameters whose names mark them as secrets. Their
	// values are already substituted into the settings, where redaction could not recognise
	// them. A redacted plan has none.
	SecretParameters []Setting `json:"secret_parameters,omitempty"`
	// ReadBySecrets names, as flags, the parameters that went into a setting that has a secret.
	ReadBySecrets []string `json:"-"`
}

// A TargetSpec is a URL with the settings that are its alone.
type TargetSpec struct {
	URL      string    `json:"url"`
	Refs     bool      `json:"refs,omitempty"` // as in Setting
	Settings []Setting `json:"options,omitempty"`
}

// A Setting gives an option a value. Of two with one name the later wins, unless
// the option repeats.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Refs says that ${NAME} in Value refers to the environment, and $${ is ${.
	Refs bool `json:"refs,omitempty"`
	// Origin is the file and line, for errors. It is empty for a flag.
	Origin string `json:"-"`
	// Public exempts the setting from redaction in YAML: an importer has already replaced its
	// secrets with references, and what still looks random is an ID.
	Public bool `json:"-"`
	// Literal marks a value that a preset spells out. A header without a value then removes
	// that header, as with -H, where one that only comes out empty is ignored.
	Literal bool `json:"-"`

	stages *ramp.Ramp // what Value stands for, if it is a ramp that was parsed already
}

// A Request is one named, weighted part of a mix.
type Request struct {
	Name     string    `json:"name"`
	Weight   float64   `json:"weight"`
	Settings []Setting `json:"options,omitempty"`
}

// A PublishedResult is a result that a study published.
type PublishedResult struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Unit   string `json:"unit,omitempty"`
	Source string `json:"source,omitempty"`
}

// Add appends a setting.
func (p *Plan) Add(name, value string) {
	p.Settings = append(slices.Clip(p.Settings), Setting{Name: name, Value: value})
}

// Get returns the last value of a setting of the whole run.
func (p Plan) Get(name string) (string, bool) {
	for _, s := range slices.Backward(p.Settings) {
		if s.Name == name {
			return s.Value, true
		}
	}
	return "", false
}

// Without returns the plan less the named settings of the whole run.
func (p Plan) Without(names ...string) Plan {
	p.Settings = slices.DeleteFunc(slices.Clone(p.Settings), func(s Setting) bool { return slices.Contains(names, s.Name) })
	return p
}

// WithoutAny is Without that also takes them from each target.
func (p Plan) WithoutAny(names ...string) Plan {
	p.Targets = slices.Clone(p.Targets)
	for i, t := range p.Targets {
		p.Targets[i].Settings = Plan{Settings: t.Settings}.Without(names...).Settings
	}
	return p.Without(names...)
}

// WithLoad returns the plan with its knobs set as in load, and no ramp or search.
func (p Plan) WithLoad(load engine.Load) Plan {
	p = p.Without("ramp", "by", "from", "users", "spawn-rate", "connections", "pipeline", "rate")
	p.Find = false
	if p = p.Without("think"); load.Rate > 0 || load.Interval == 0 {
		p = p.Without(pacings...)
	}
	if load.Rate == 0 && load.Interval == 0 && load.ThinkMax > 0 {
		p.Add("think", load.ThinkText())
	}
	for name, value := range load.Changes.All {
		p = p.Override(Plan{Settings: []Setting{{Name: name, Value: value}}})
	}
	if load.Users == engine.Auto && load.UserShare > 0 {
		p.Add("users", units.Tidy(100*load.UserShare)+"%")
	}
	for knob, set := range [...]bool{
		engine.Users:       load.Users != engine.Auto,
		engine.SpawnRate:   load.SpawnRate > 0,
		engine.Connections: load.Connections != engine.Auto,
		engine.Pipeline:    load.Pipeline > 0,
		engine.Rate:        load.Rate > 0,
	} {
		if set {
			p.Add(engine.Knob(knob).String(), units.Tidy(load.Get(engine.Knob(knob))))
		}
	}
	return p
}

// Replace returns the plan with each of its URLs and values changed.
func (p Plan) Replace(change func(Setting) string) Plan {
	return p.each(func(s Setting) Setting {
		s.Value = change(s)
		return s
	})
}

// All lists the settings of every part of the plan, with each URL as one named "target".
func (p Plan) All() (all []Setting) {
	p.each(func(s Setting) Setting {
		all = append(all, s)
		return s
	})
	return all
}

// eachList returns a copy of the plan with change applied to every list of settings. A URL is passed as a
// list of one setting named "target". captures is true for a capture's settings.
func (p Plan) eachList(change func(settings []Setting, captures bool) []Setting) Plan {
	list := func(settings []Setting) []Setting { return change(slices.Clone(settings), false) }
	var flow func([]Entry) []Entry
	flow = func(entries []Entry) []Entry {
		entries = slices.Clone(entries)
		for i := range entries {
			e := &entries[i]
			e.Settings, e.Captures, e.Flow = list(e.Settings), slices.Clone(e.Captures), flow(e.Flow)
			for j, capture := range e.Captures {
				e.Captures[j].Settings = change(slices.Clone(capture.Settings), true)
			}
		}
		return entries
	}
	p.Targets, p.Mix, p.Journeys = slices.Clone(p.Targets), slices.Clone(p.Mix), slices.Clone(p.Journeys)
	for i, t := range p.Targets {
		url := list([]Setting{t.url()})[0]
		p.Targets[i] = TargetSpec{URL: url.Value, Refs: url.Refs, Settings: list(t.Settings)}
	}
	p.Settings = list(p.Settings)
	for i, r := range p.Mix {
		p.Mix[i].Settings = list(r.Settings)
	}
	p.Setup, p.Login, p.LoginAgain = flow(p.Setup), flow(p.Login), list(p.LoginAgain)
	for i, j := range p.Journeys {
		p.Journeys[i].Flow = flow(j.Flow)
	}
	return p
}

// each is eachList for one setting at a time. Those of a capture are all named "capture".
func (p Plan) each(change func(Setting) Setting) Plan {
	return p.eachList(func(settings []Setting, captures bool) []Setting {
		for i, s := range settings {
			name := s.Name
			if captures {
				s.Name = captureName
			}
			settings[i] = change(s)
			settings[i].Name = name
		}
		return settings
	})
}

func (t TargetSpec) url() Setting { return Setting{Name: "target", Value: t.URL, Refs: t.Refs} }

// where names a setting in an error.
func (s Setting) where() string {
	switch {
	case s.Origin != "":
		return s.Origin + ": " + s.Name
	case s.Name == "target":
		return s.Name
	}
	return "--" + s.Name
}
