package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/tui/launcher"
)

// A formSource is what a form of the launcher starts from: a preset, or else a plan.
type formSource struct {
	preset  *presets.Preset
	fixed   plan.Plan
	repeats bool // fixed is a whole earlier run
}

// A draft is a form on its way to a plan. What is typed is laid over base, as flags are.
type draft struct {
	formSource
	typed       map[string]string
	fields      []launcher.Field
	base, given plan.Plan
	parameters  []plan.Setting // as the flags that would set them
}

var targetFields = [plan.MaxTargets]string{"target", "second target"}

const standInField = "stand-in"

func (t formSource) form(run func(plan.Plan) error) func(map[string]string) launcher.Form {
	return func(typed map[string]string) launcher.Form {
		d := draft{formSource: t, typed: typed, base: t.fixed}
		problem := d.expandPreset()
		d.addTargets()
		d.addOptions()
		p := d.base.Override(d.given)
		if problem == nil && (len(p.Targets) == 0 || p.Targets[0].URL == "") {
			problem = errors.New("type a target, such as http://localhost:8080/")
		}
		if problem == nil {
			problem = new(localFlags).check(p)
		}
		return launcher.Form{Fields: d.fields, Command: d.command(p), Problem: problem, Start: func() error { return run(p) }}
	}
}

// expandPreset asks for a preset's parameters and makes it the base: its demo,
// if there is no target or a stand-in was asked for.
func (d *draft) expandPreset() (err error) {
	if d.preset == nil {
		return nil
	}
	values := map[string]string{}
	for _, parameter := range d.preset.Parameters {
		name := parameter.Flag()
		field := launcher.Field{Option: option.Option{Name: name, Arg: "VALUE", Help: parameter.Help, Choices: parameter.Choices}}
		if hasReference(parameter.Default) {
			field.Empty = "worked out by the preset"
		} else {
			field.Default = parameter.Default
		}
		d.fields = append(d.fields, field)
		if value := d.typed[name]; value != "" {
			values[parameter.Name] = value
			d.parameters = append(d.parameters, plan.Setting{Name: name, Value: value})
		}
	}
	d.base, err = d.preset.Plan(values)
	d.fixed = d.base
	if hasTarget(d.fixed) && d.typed[standInField] == "yes" || !hasTarget(d.fixed) && d.typed[targetFields[0]] == "" {
		d.base, err = d.preset.Demo(values)
		d.given.Demo = true
	}
	return err
}

// hasReference reports whether text has a ${NAME}, which a form expands as the shell would have.
func hasReference(text string) bool { return strings.Contains(text, "${") }

func hasTarget(p plan.Plan) bool { return len(p.Targets) > 0 && p.Targets[0].URL != "" }

func (d *draft) addTargets() {
	if d.fixed.Demo {
		return
	}
	count := max(len(d.fixed.Targets), 1)
	if d.preset == nil && !d.repeats {
		count = plan.MaxTargets
	}
	var fields []launcher.Field
	for i, name := range targetFields[:min(count, plan.MaxTargets)] {
		field := launcher.Field{Mask: maskFor("target"), Option: option.Option{
			Name: name, Arg: "URL", Help: "a URL; its scheme picks the protocol: " + strings.Join(plan.SchemeNames(), ", "),
		}}
		if i < len(d.fixed.Targets) {
			field.Default = d.fixed.Targets[i].URL
		}
		if d.preset != nil && field.Default == "" && d.given.Demo {
			field.Empty = "leave it empty to try a built-in stand-in"
		}
		fields = append(fields, field)
		if url := d.typed[name]; url != "" && !d.given.Demo {
			d.given.Targets = append(d.given.Targets, make([]plan.TargetSpec, i-len(d.given.Targets))...)
			d.given.Targets = append(d.given.Targets, plan.TargetSpec{URL: url, Refs: hasReference(url)})
		}
	}
	if d.preset != nil && hasTarget(d.fixed) {
		fields = append(fields, launcher.Field{Option: option.Option{Name: standInField, Help: "load a built-in stand-in instead, at a size that suits a laptop"}})
	}
	d.fields = append(fields, d.fields...)
}

// addOptions asks for the basic options of the run and of its protocol, and for those that the base sets.
func (d *draft) addOptions() {
	protocol := d.protocol()
	for i, group := range plan.Groups() {
		for _, o := range group.Options {
			value, set := d.base.Get(o.Name)
			asked := slices.ContainsFunc(d.fields, func(f launcher.Field) bool { return f.Name == o.Name })
			// A preset may override a default by other means, as fill does the count of keys.
			decided := d.preset != nil && group.Protocol && (o.Default != "" || o.Arg == "")
			wanted := o.Basic && !decided || set && !o.Repeats && !o.Hidden && (i == 0 || group.Protocol)
			if !wanted || asked || group.Protocol && group.Title != protocol {
				continue
			}
			o.Default = cmp.Or(value, o.Default)
			d.fields = append(d.fields, fieldFor(o))
			d.set(o)
		}
	}
}

func fieldFor(o option.Option) launcher.Field {
	help, otherwise, _ := strings.Cut(o.Help, " (default: ")
	o.Help = help
	if o.Writes {
		o.Help += " (writes to the target)"
	}
	return launcher.Field{Option: o, Empty: strings.TrimSuffix(otherwise, ")"), Mask: maskFor(o.Name)}
}

func maskFor(name string) func(string) string {
	return func(text string) string { return redact.Clean(redact.Masked(text, plan.Secrets(name, text))) }
}

func (d *draft) set(o option.Option) {
	value := d.typed[o.Name]
	if o.Arg == "" {
		value = map[string]string{"yes": "true", "no": "false"}[value]
	}
	if value != "" {
		d.given.Settings = append(d.given.Settings, plan.Setting{Name: o.Name, Value: value, Refs: hasReference(value)})
	}
}

// protocol names the first target's protocol, if that can be told yet.
func (d *draft) protocol() string {
	p := withStandIns(d.base.Override(d.given), nil)
	scheme := p.Protocol
	if hasTarget(p) && strings.Contains(p.Targets[0].URL, "://") {
		scheme, _, _ = strings.Cut(p.Targets[0].URL, "://")
	}
	protocol, _ := plan.ProtocolOf(scheme)
	return protocol.Name
}

// command writes the plan as briefly as it would be typed.
func (d *draft) command(whole plan.Plan) string {
	p := d.given
	p.Settings = slices.Concat(d.parameters, p.Settings)
	switch {
	case d.preset != nil && p.Demo:
		p.Targets = []plan.TargetSpec{{URL: d.preset.Name}}
	case d.preset != nil:
		p.Protocol = whole.Protocol
		p.Settings = slices.Insert(p.Settings, 0, plan.Setting{Name: "preset", Value: d.preset.Name})
	case d.fixed.Demo && !d.repeats:
		p.Demo = true
	default:
		p = whole
	}
	return p.Redacted().CommandLine()
}
