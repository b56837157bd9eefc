package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets/plan"
)

// A recipe is a parsed command line. It can be made into a plan again and again with
// further settings, which a preset's expressions then see: once for each cell of a table.
type recipe struct {
	flags  *planFlags
	cmd    *cobra.Command
	urls   []string
	expand expander
}

// A variant is a recipe with further settings.
type variant struct {
	recipe
	plan plan.Plan
}

// with lays settings over the command line. Each may name any flag, a parameter, or the target.
func (r recipe) with(settings ...plan.Setting) (v variant, err error) {
	f := *r.flags
	f.values, f.presets, f.given.Targets = maps.Clone(f.values), slices.Clip(f.presets), slices.Clone(f.given.Targets)
	f.local.fleet.config.Hosts = slices.Clip(f.local.fleet.config.Hosts)
	f.varied, r.flags = map[string]string{}, &f
	for _, s := range settings {
		if err := r.set(s); err != nil {
			return v, err
		}
	}
	if err := f.local.fleet.check(); err != nil {
		return v, err
	}
	// Making a plan changes the flags, so the variant keeps them as they are now.
	spent := f
	spent.values = maps.Clone(f.values)
	p, err := spent.plan(r.cmd, r.urls, r.expand)
	return variant{r, p}, err
}

func (r *recipe) set(s plan.Setting) error {
	f := r.flags
	if _, ok := option.Find(plan.Options(), s.Name); ok && !plan.IsOutput(s.Name) && s.Name != "vary" && s.Name != "repeat" {
		f.given = f.given.Override(plan.Plan{Settings: []plan.Setting{s}})
		return nil
	}
	value := s.Value
	if s.Refs {
		var err error
		if value, err = plan.Expand(value, option.System{}, func(_, _ string) {}); err != nil {
			return err
		}
	}
	flag := r.cmd.Flags().Lookup(s.Name)
	switch o, ofFleet := option.Find(f.local.fleet.options(), s.Name); {
	case ofFleet:
		return o.Apply(value)
	case s.Name == "preset":
		f.presets = append(f.presets, value)
	case s.Name == "target":
		if url, ok := standIn(value); ok && f.given.Demo {
			value = url
		} else if f.given.Demo {
			return errors.New("a demo loads only built-in targets: use knee run")
		}
		r.urls = append([]string{value}, r.urls[min(len(r.urls), 1):]...)
	case flag != nil && flag.Annotations[maybeParameter] == nil:
		return fmt.Errorf("--%s is for the whole table, and cannot be varied", s.Name)
	default:
		f.varied[s.Name] = value
	}
	return nil
}

// settingsOf gives each dimension one value.
func settingsOf(dimensions []session.Dimension, values []string) (settings []plan.Setting) {
	for i, d := range dimensions {
		settings = append(settings, plan.Setting{Name: d.Name, Value: values[i], Refs: hasReference(values[i])})
	}
	return settings
}

// first makes the plan of the recipe's only run or else of its table's first, and finds the table.
// A flag or a parameter on the command line takes its dimension out of a preset's table.
func (r recipe) first() (variant, plan.Table, error) {
	typed, err := r.flags.given.Table()
	if err != nil {
		return variant{}, typed, err
	}
	v, err := r.with(settingsOf(typed.Dimensions, session.Combinations(typed.Dimensions)[0])...)
	if err != nil {
		return v, typed, err
	}
	v.plan = v.plan.Pinned(func(name string) bool {
		_, given := r.flags.given.Get(name)
		_, set := r.flags.parameters(r.cmd)[name]
		return given || set
	})
	table, err := v.plan.Table()
	return v, table, err
}

// asked returns the command line itself as a plan, with its presets by name and their parameters as flags.
func (r recipe) asked(whole plan.Plan) plan.Plan {
	p := r.flags.given
	p.Preset, p.Protocol, p.SecretParameters = whole.Preset, whole.Protocol, whole.SecretParameters
	for i, url := range r.urls {
		p = p.Override(plan.Plan{Targets: append(make([]plan.TargetSpec, i), plan.TargetSpec{URL: url})})
	}
	var own plan.Plan
	for _, name := range r.flags.presets {
		own.Add("preset", name)
	}
	parameters := r.flags.parameters(r.cmd)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if _, isFlag := p.Get(name); !isFlag {
			own.Add(name, parameters[name])
		}
	}
	p.Settings = slices.Concat(own.Settings, p.Settings)
	return p
}

// publishedFor returns the figures that the presets have for a load that the run came to, if
// they take its users or connections as a parameter.
func (v variant) publishedFor(load engine.Load) []plan.Figure {
	var settings []plan.Setting
	for _, knob := range []engine.Knob{engine.Users, engine.Connections} {
		if count := load.Get(knob); count > 0 && v.flags.hasParameter(knob.String()) {
			settings = append(settings, plan.Setting{Name: knob.String(), Value: fmt.Sprintf("%.0f", count)})
		}
	}
	if settings == nil {
		return v.plan.Published
	}
	sized, _ := v.with(settings...) // a size that the preset refuses has no figures
	return sized.plan.Published
}

// check says what is wrong with the recipe, without any traffic.
func (r recipe) check() error {
	v, table, err := r.first()
	switch {
	case err != nil:
		return usageError(err)
	case table.Repeats > 0:
		_, err = r.newTableRunner(v, table)
		return err
	}
	return r.flags.local.check(v.plan.Without("repeat"))
}

// run makes the run or the table. The report is nil if nothing was started.
func (r recipe) run(ctx context.Context) (*report.Report, error) {
	if r.flags.local.dryRun {
		return nil, r.check()
	}
	v, table, err := r.first()
	switch {
	case err != nil:
		return nil, usageError(err)
	case table.Repeats == 0:
		return r.flags.local.run(ctx, v.plan.Without("repeat"), v.publishedFor)
	}
	t, err := r.newTableRunner(v, table)
	if err != nil {
		return nil, err
	}
	return t.run(ctx)
}

// flagName spells a parameter's name as its flag does.
func flagName(parameter string) string {
	return strings.ReplaceAll(strings.ToLower(parameter), "_", "-")
}
