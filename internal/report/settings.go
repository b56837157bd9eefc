package report

import "github.com/knee/knee/presets/plan"

// Settings is what was asked for, with references to the environment in place of secrets.
type Settings struct {
	Command   string           `json:"command"`
	Preset    string           `json:"preset,omitempty"`
	Protocol  string           `json:"protocol,omitempty"`
	Find      bool             `json:"find,omitempty"`
	Demo      bool             `json:"demo,omitempty"`
	PerMinute bool             `json:"per_minute,omitempty"`
	Seed      uint64           `json:"seed,omitempty"`
	Options   []Option         `json:"options"`
	Targets   []TargetSettings `json:"targets"`
	Mix       []MixSettings    `json:"mix,omitempty"`
}

// An Option is a flag and its value.
type Option struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Refs  bool   `json:"refs,omitempty"` // ${NAME} in the value refers to the environment
}

// TargetSettings is a URL with the options that are its alone.
type TargetSettings struct {
	URL     string   `json:"url"`
	Refs    bool     `json:"refs,omitempty"`
	Options []Option `json:"options,omitempty"`
}

// MixSettings is one named, weighted request.
type MixSettings struct {
	Name    string   `json:"name"`
	Weight  float64  `json:"weight"`
	Options []Option `json:"options,omitempty"`
}

func settingsOf(about About) Settings {
	p := about.Plan
	options := func(settings []plan.Setting) []Option {
		return each(settings, func(s plan.Setting) Option { return Option{s.Name, s.Value, s.Refs} })
	}
	return Settings{
		Command: p.CommandLine(), Preset: p.Preset, Protocol: p.Protocol, Find: p.Find, Demo: p.Demo, PerMinute: about.PerMinute,
		Seed: about.Seed, Options: options(p.Settings),
		Targets: each(p.Targets, func(t plan.TargetSpec) TargetSettings { return TargetSettings{t.URL, t.Refs, options(t.Settings)} }),
		Mix:     each(p.Mix, func(r plan.Request) MixSettings { return MixSettings{r.Name, r.Weight, options(r.Settings)} }),
	}
}

// Plan returns the plan that repeats the run.
func (s Settings) Plan() plan.Plan {
	settings := func(options []Option) []plan.Setting {
		return each(options, func(o Option) plan.Setting { return plan.Setting{Name: o.Name, Value: o.Value, Refs: o.Refs} })
	}
	p := plan.Plan{Preset: s.Preset, Protocol: s.Protocol, Find: s.Find, Demo: s.Demo, Settings: settings(s.Options)}
	for _, t := range s.Targets {
		p.Targets = append(p.Targets, plan.TargetSpec{URL: t.URL, Refs: t.Refs, Settings: settings(t.Options)})
	}
	for _, r := range s.Mix {
		p.Mix = append(p.Mix, plan.Request{Name: r.Name, Weight: r.Weight, Settings: settings(r.Options)})
	}
	return p
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
