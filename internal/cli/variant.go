package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets/plan"
)

// A variant is a command line with further settings, and the plan that they make.
type variant struct {
	flags planFlags
	plan  plan.Plan
}

// with returns the command line with settings overriding it. Each may name a flag, a parameter or the target.
func (f planFlags) with(settings ...plan.Setting) (v variant, err error) {
	f.varied, f.presets, f.given.Targets = maps.Clone(f.varied), slices.Clip(f.presets), slices.Clone(f.given.Targets)
	f.values, f.local.fleet.config.Hosts = maps.Clone(f.values), slices.Clip(f.local.fleet.config.Hosts)
	for _, s := range settings {
		if err := f.set(s); err != nil {
			return v, err
		}
	}
	if err := f.local.fleet.check(); err != nil {
		return v, err
	}
	p, err := f.plan()
	return variant{f, p}, err
}

func (f *planFlags) set(s plan.Setting) error {
	if _, ok := option.Find(plan.Options(), s.Name); ok && !plan.IsOutput(s.Name) && s.Name != "vary" && s.Name != "repeat" {
		maps.DeleteFunc(f.values, func(name, _ string) bool { return plan.FlagName(name) == s.Name })
		if cell := (plan.Plan{Settings: []plan.Setting{s}}); s.Origin == "" {
			f.given = f.given.Override(cell)
		} else { // a preset's, over which the flags win
			f.given = cell.Override(f.given)
		}
		return nil
	}
	value, err := s.Text()
	if err != nil {
		return err
	}
	flag := f.cmd.Flags().Lookup(s.Name)
	switch o, ofFleet := option.Find(f.local.fleet.options(), s.Name); {
	case s.Origin != "" && s.Name != "target" && flag != nil && flag.Annotations[maybeParameter] == nil:
		if !f.hasParameter(s.Name) {
			return fmt.Errorf("%s: a preset cannot vary %s: give --%[2]s on the command line", s.Origin, s.Name)
		}
		f.varied[s.Name] = value
	case ofFleet:
		return o.Apply(value)
	case s.Name == "preset":
		f.presets = append(f.presets, value)
	case s.Name == "target":
		if url, ok := builtInTarget(value); ok && f.given.Demo {
			value = url
		}
		f.targetAt(0).URL = value
	case flag != nil && flag.Annotations[maybeParameter] == nil:
		return fmt.Errorf("--%s is for the whole table, and cannot be varied", s.Name)
	default:
		f.varied[s.Name] = value
	}
	return nil
}

// first returns the plan of the only run, or of a table's first run, and the table. A target, flag
// or parameter given on the command line pins that dimension of a preset's table.
func (f *planFlags) first() (variant, plan.Table, error) {
	typed, err := f.given.Table()
	if err != nil {
		return variant{}, typed, err
	}
	return f.tableWith(typed.Settings(session.Combinations(typed.Dimensions)[0]))
}

// tableWith returns the plan and its table, for one combination of the command line's own --vary values.
func (f *planFlags) tableWith(settings []plan.Setting) (variant, plan.Table, error) {
	v, err := f.with(settings...)
	if err != nil {
		return v, plan.Table{}, err
	}
	v.plan = v.plan.Pinned(v.flags.given, func(name string) bool {
		_, set := f.parameters()[name]
		return set
	})
	table, err := v.plan.Table()
	return v, table, err
}

// checkOneTable refuses --vary values that bring different tables with them, as two presets may.
func (f *planFlags) checkOneTable(asked plan.Table) error {
	typed, _ := f.given.Table() // first has checked it
	for _, values := range session.Combinations(typed.Dimensions) {
		_, table, err := f.tableWith(typed.Settings(values)) // the check of its cells reports an error
		if err == nil && (table.Repeats != asked.Repeats || !reflect.DeepEqual(table.Dimensions, asked.Dimensions)) {
			return errors.New("--vary: the presets' own vary or repeat differs from cell to cell: run them one by one, or give those flags yourself")
		}
	}
	return nil
}

// asTyped returns the command line itself as a plan, with its presets by name and their parameters as flags.
func (f *planFlags) asTyped(whole plan.Plan) plan.Plan {
	p := f.given
	p.Preset, p.Protocol, p.SecretParameters, p.ReadBySecrets = whole.Preset, whole.Protocol, whole.SecretParameters, whole.ReadBySecrets
	var own plan.Plan
	for _, name := range f.presets {
		own.Add("preset", name)
	}
	parameters := f.parameters()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if flag := f.cmd.Flags().Lookup(name); flag == nil || flag.Annotations[maybeParameter] != nil {
			own.Add(name, parameters[name])
		} else { // the flag of that name may mean more
			p.Parameters = append(slices.Clip(p.Parameters), plan.Setting{Name: name, Value: parameters[name]})
		}
	}
	p.Settings = slices.Concat(own.Settings, p.Settings)
	return p
}

// publishedFor returns the presets' published figures for the load that the run reached. It
// expands the presets again if they take users or connections as a parameter.
func (v variant) publishedFor(load engine.Load) []plan.PublishedResult {
	var settings []plan.Setting
	for _, knob := range []engine.Knob{engine.Users, engine.Connections} {
		if count := load.Get(knob); count > 0 && v.flags.hasParameter(knob.String()) {
			settings = append(settings, plan.Setting{Name: knob.String(), Value: fmt.Sprintf("%.0f", count)})
		}
	}
	if settings == nil {
		return v.plan.Published
	}
	sized, _ := v.flags.with(settings...) // a size that the preset refuses has no figures
	return sized.plan.Published
}

// run makes the run or the table or, under --dry-run, only checks it. The report is nil if nothing was started.
func (f *planFlags) run(ctx context.Context) (*report.Report, error) {
	v, table, err := f.first()
	switch {
	case err != nil:
		return nil, usageError(err)
	case table.Repeats == 0 && f.local.dryRun:
		return nil, f.local.check(v.plan.Without("repeat"))
	case table.Repeats == 0:
		return f.local.run(ctx, v.plan.Without("repeat"), v.publishedFor)
	}
	t, err := f.newTableRunner(v, table)
	if err != nil || f.local.dryRun {
		return nil, err
	}
	return t.run(ctx)
}
