package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols"
	"github.com/knee/knee/tui/launcher"
)

// A formSource is what a form of the launcher starts from: a preset, or else a plan.
type formSource struct {
	preset  *presets.Preset
	fixed   plan.Plan
	repeats bool              // fixed is a whole earlier run, or the command line of a table
	shapes  []*presets.Preset // load profiles that the form offers
}

// A formBuilder gathers the fields of a form, and the flags that their values stand for.
type formBuilder struct {
	formSource
	typed    map[string]string
	fields   []launcher.Field
	base     plan.Plan // what the fields show until something is typed
	protocol string    // of the first target, if that can be told yet
	given    plan.Plan
	presets  []*presets.Preset
	values   map[string]string // of the presets' parameters
	unset    error             // names a variable that one of those lacks
}

var (
	targetFields = [plan.MaxTargets]string{"target", "second target"}
	watchFields  = [plan.MaxTargets]string{"watch", "second watch"}
	// A stand-in needs none of these options, and a real target often does.
	loginOptions = []string{"method", "arguments", "callback", "username", "bearer"}
	tlsOptions   = []string{"insecure", "cacert"}
)

const (
	standInField = "stand-in"
	shapeField   = "shape"
	noShape      = "none"
)

func (t formSource) form(run func(*planFlags) error) func(map[string]string) launcher.Form {
	return func(typed map[string]string) launcher.Form {
		d := &formBuilder{formSource: t, typed: typed, base: t.fixed, values: map[string]string{}}
		problem := d.expandPreset()
		d.addTargets()
		d.addOptions()
		d.addWatches()
		d.addShape()
		d.noteVaried()
		d.fields = append(d.fields, launcher.Field{Mask: maskFlags, Complete: d.completeFlags, Empty: "such as --vary size=1KB,16KB --repeat 3",
			Option: option.Option{Name: flagsField, Arg: "FLAGS", Help: "any flags of knee run, as in a shell; Tab completes them"}})

		f, local, err := d.flags()
		v, _, unmade := f.first()
		if problem = cmp.Or(d.unset, problem, err); problem == nil && unmade == nil && !hasTarget(v.plan) {
			problem = errors.New("type a target, such as http://localhost:8080/")
		}
		if problem = cmp.Or(problem, unmade); problem == nil { // a table's other cells are checked when it starts
			problem = f.local.check(v.plan.Without("vary", "repeat"))
		}
		return launcher.Form{Fields: d.fields, Command: commandOf(f.asTyped(v.plan), local), Problem: problem, Start: func() error { return run(f) }}
	}
}

// flags returns the planFlags that the equivalent command line would produce.
func (d *formBuilder) flags() (f *planFlags, local []plan.Setting, err error) {
	cmd := &cobra.Command{Use: "run"}
	(&cobra.Command{Use: "knee"}).AddCommand(cmd)
	f = addPlanFlags(cmd)
	if f.given, f.values = d.given, d.values; d.preset == nil {
		f.given = d.fixed.Override(d.given)
		err = f.takeOutPresets()
	}
	for _, p := range d.presets {
		f.presets, f.loaded[p.Name] = append(f.presets, p.Name), p
	}
	local, wrong := parseFlags(cmd, d.typed[flagsField])
	return f, local, cmp.Or(err, wrong)
}

// takeOutPresets undoes asTyped when a saved table is repeated: it turns the settings that
// name presets and their parameters back into flags.
func (f *planFlags) takeOutPresets() (err error) {
	if !f.given.NamesPreset() {
		return nil
	}
	for _, s := range f.given.Parameters {
		value, unset := s.Text()
		f.values[s.Name], err = value, cmp.Or(err, unset)
	}
	f.given.Parameters = nil
	for _, s := range f.given.Settings {
		if _, isOption := option.Find(plan.Options(), s.Name); isOption {
			continue
		}
		value, unset := s.Text()
		f.given, err = f.given.Without(s.Name), cmp.Or(err, unset)
		if s.Name == "preset" {
			f.presets = append(f.presets, value)
		} else {
			f.values[s.Name] = value
		}
	}
	return err
}

// expandPreset sets base to the preset's plan, or to its demo if there is no target or a stand-in was asked for.
func (d *formBuilder) expandPreset() (err error) {
	if d.fixed.NamesPreset() { // a table's command line, whose presets set more
		f, _, _ := (&formBuilder{formSource: d.formSource, values: map[string]string{}}).flags()
		v, _, err := f.first()
		d.base = v.plan
		return err
	}
	if d.preset == nil {
		return nil
	}
	d.addPreset(d.preset)
	d.base, err = d.preset.Plan(d.values)
	d.fixed = d.base
	if hasTarget(d.fixed) && d.typed[standInField] == "yes" || !hasTarget(d.fixed) && d.typed[targetFields[0]] == "" {
		d.base, err = d.preset.Demo(d.values)
		d.given.Demo = true
	}
	return err
}

// addPreset adds a field for each of a preset's parameters.
func (d *formBuilder) addPreset(preset *presets.Preset) {
	d.presets = append(d.presets, preset)
	for _, parameter := range preset.Parameters {
		name := parameter.Flag()
		field := launcher.Field{Option: option.Option{Name: name, Arg: "VALUE", Help: parameter.Help, Choices: parameter.Choices}}
		if hasReference(parameter.Default) {
			field.Empty = "worked out by the preset"
		} else {
			field.Default = parameter.Default
		}
		if !d.asks(name) {
			d.fields = append(d.fields, field)
		}
		for _, s := range d.typedSetting(name, field.Option) {
			value, unset := s.Text()
			d.values[parameter.Name], d.unset = value, cmp.Or(d.unset, unset)
		}
	}
}

func (d *formBuilder) asks(name string) bool {
	return slices.ContainsFunc(d.fields, func(f launcher.Field) bool { return f.Name == name })
}

// hasReference reports whether text has a ${NAME}, which a form expands as the shell would have.
func hasReference(text string) bool { return strings.Contains(text, "${") }

func hasTarget(p plan.Plan) bool { return len(p.Targets) > 0 && p.Targets[0].URL != "" }

func (d *formBuilder) demo() bool { return d.fixed.Demo || d.given.Demo }

func (d *formBuilder) addTargets() {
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
			Name: name, Arg: "URL", Help: targetHelp(),
		}}
		if i < len(d.fixed.Targets) {
			field.Default = d.fixed.Targets[i].URL
		}
		if d.preset != nil && field.Default == "" && d.given.Demo {
			field.Empty = "leave it empty to try a built-in stand-in"
		}
		fields = append(fields, field)
		if url := d.typed[name]; url != "" && !d.given.Demo {
			*d.target(i) = plan.TargetSpec{URL: url, Refs: hasReference(url)}
		}
	}
	if d.preset != nil && hasTarget(d.fixed) {
		fields = append(fields, launcher.Field{Option: option.Option{Name: standInField, Help: "load a built-in stand-in instead, at a size that suits a laptop"}})
	}
	d.fields = append(fields, d.fields...)
}

func (d *formBuilder) target(i int) *plan.TargetSpec {
	d.given.Targets = append(d.given.Targets, make([]plan.TargetSpec, max(i+1-len(d.given.Targets), 0))...)
	return &d.given.Targets[i]
}

// addOptions adds fields for the basic options of the run and its protocol, for those that base
// sets, and for the login and TLS options that a real target may need.
func (d *formBuilder) addOptions() {
	scheme := withBuiltInTargets(d.base.Override(d.given), nil).Scheme()
	protocol, _ := plan.ProtocolOf(scheme)
	d.protocol = protocol.Name
	table, _ := d.base.Table()
	for i, group := range plan.Groups() {
		for _, o := range group.Options {
			value, set := d.base.Get(o.Name)
			if table.Dimensions != nil && group.Protocol { // what the base sets may differ from cell to cell
				set = slices.ContainsFunc(table.Dimensions, func(varied session.Dimension) bool { return varied.Name == o.Name })
			}
			// A preset may override a default by other means, as fill does the count of keys.
			decided := d.preset != nil && group.Protocol && (o.Default != "" || o.Arg == "")
			reaches := slices.Contains(loginOptions, o.Name) || slices.Contains(tlsOptions, o.Name) && plan.SchemeOf(scheme).TLS
			wanted := o.Basic && !decided || reaches && !d.demo() || set && !o.Repeats && !o.Hidden && (i == 0 || group.Protocol)
			if !wanted || d.asks(o.Name) || group.Protocol && group.Title != d.protocol {
				continue
			}
			o.Default = cmp.Or(value, o.Default)
			d.fields = append(d.fields, fieldFor(o))
			d.given.Settings = append(d.given.Settings, d.typedSetting(o.Name, o)...)
		}
	}
}

// addWatches adds a --watch field for each real target.
func (d *formBuilder) addWatches() {
	o, _ := option.Find(plan.Options(), "watch")
	targets := min(max(len(d.base.Targets), len(d.given.Targets), 1), plan.MaxTargets)
	for i, name := range watchFields[:targets] {
		if d.demo() {
			return
		}
		field := fieldFor(o)
		field.Name, field.Set = name, nil
		d.fields = append(d.fields, field)
		if typed := d.typedSetting(name, o); targets == 1 {
			d.given.Settings = append(d.given.Settings, typed...)
		} else if typed != nil {
			d.target(i).Settings = typed
		}
	}
}

// addShape offers the presets that only shape a load, unless the run has a shape already.
func (d *formBuilder) addShape() {
	_, ramps := d.base.Get("ramp")
	if d.demo() || d.repeats || d.base.Find || ramps || slices.Contains(d.shapes, d.preset) {
		return
	}
	field := launcher.Field{Option: option.Option{Name: shapeField, Arg: "NAME", Default: noShape, Choices: []string{noShape}, Help: "a preset that shapes the load over time"}}
	var chosen *presets.Preset
	for _, shape := range d.shapes {
		if field.Choices = append(field.Choices, shape.Name); shape.Name == d.typed[shapeField] {
			chosen, field.Help = shape, shape.Description
		}
	}
	if d.fields = append(d.fields, field); chosen != nil {
		d.addPreset(chosen)
	}
}

// everyChoice is the choice that keeps all the values that a preset's table varies.
const everyChoice = "all"

// noteVaried shows in its field each list that the base varies. A value typed there replaces it.
func (d *formBuilder) noteVaried() {
	table, _ := d.base.Table() // the form's validation reports the error
	for _, dimension := range table.Dimensions {
		for i, field := range d.fields {
			if field.Name == dimension.Name && field.Choices != nil {
				d.fields[i].Default, d.fields[i].Choices = everyChoice, append([]string{everyChoice}, field.Choices...)
			} else if field.Name == dimension.Name {
				d.fields[i].Default, d.fields[i].Empty = "", "each of "+strings.Join(dimension.Values, ", ")
			}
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

// typedSetting returns what was typed into a field for an option, if anything.
func (d *formBuilder) typedSetting(field string, o option.Option) []plan.Setting {
	value := d.typed[field]
	if o.Arg == "" {
		value = map[string]string{"yes": "true", "no": "false"}[value]
	}
	if value == "" || value == everyChoice && o.Choices != nil {
		return nil
	}
	return []plan.Setting{{Name: o.Name, Value: value, Refs: hasReference(value)}}
}

// commandOf writes a command line as briefly as it would be typed.
func commandOf(p plan.Plan, local []plan.Setting) string {
	if p.Demo && len(p.Targets) == 1 && p.Targets[0].URL == defaultDemoTarget {
		p.Targets = nil
	}
	switches := ""
	for _, s := range local {
		if o, _ := option.Find(localOptions(), s.Name); o.Arg != "" {
			p.Add(s.Name, s.Value)
		} else if s.Value == "true" {
			switches += " --" + s.Name
		}
	}
	command := p.Redacted().CommandLine() + switches
	if rest, ok := strings.CutPrefix(command, "knee demo --preset "); ok {
		return "knee demo " + rest
	}
	return command
}

func targetHelp() string {
	var schemes []string
	for _, p := range protocols.All() {
		schemes = append(schemes, p.Schemes[0].Name+"://")
	}
	return "a URL such as " + schemes[0] + "host:8080/path, or one that begins with " + strings.Join(schemes[1:], " ")
}
