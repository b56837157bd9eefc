package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
)

// planFlags gathers the flags and targets of a command that makes a plan. The plan can be made
// again with further settings, which a preset's expressions then see: once for each cell of a table.
type planFlags struct {
	cmd     *cobra.Command
	given   plan.Plan
	target  int // set by --for: 1 is A, 2 is B, 0 is both
	presets []string
	values  map[string]string          // of the preset's parameters
	varied  map[string]string          // parameter values of the current table cell, which override values
	loaded  map[string]*presets.Preset // each is read once, since it may be a pipe
	local   localFlags
}

// addPlanFlags gives a command every option of a plan, and those of this process.
func addPlanFlags(cmd *cobra.Command) *planFlags {
	f := &planFlags{cmd: cmd, values: map[string]string{}, varied: map[string]string{}, loaded: map[string]*presets.Preset{}}
	cmd.Annotations = map[string]string{planner: "true"}
	for _, o := range plan.Options() {
		o.Set = func(text string) error { f.add(o.Name, text); return nil }
		addFlag(cmd, o)
	}
	addOptions(cmd, slices.Concat(f.presetOptions(), f.targetOptions(), f.local.options(), f.local.fleet.options()))
	_ = cmd.RegisterFlagCompletionFunc("preset", completePresets(cobra.ShellCompDirectiveDefault))
	return f
}

func (f *planFlags) presetOptions() []option.Option {
	return []option.Option{
		{Name: "preset", Arg: "NAME|FILE", Repeats: true, Set: option.List(&f.presets),
			Help: "start from a preset, which later ones and flags override; see knee presets"},
		{Name: "set", Arg: "NAME=VALUE", Repeats: true, Set: f.setParameter, Help: "set a parameter of the preset; --NAME VALUE does too"},
	}
}

func (f *planFlags) targetOptions() []option.Option {
	targets := []string{"both", "a", "b"}
	return []option.Option{{
		Name: "for", Arg: "TARGET", Choices: targets, Repeats: true,
		Set:  func(name string) error { f.target = slices.Index(targets, name); return nil },
		Help: "give the protocol flags, --label and --watch that follow to one target",
	}}
}

func (f *planFlags) setParameter(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("write NAME=VALUE, such as units=10")
	}
	f.values[name] = value
	return nil
}

func (f *planFlags) add(name, value string) {
	if f.target == 0 || plan.SharedOnly(name) {
		f.given.Add(name, value)
		return
	}
	target := f.targetAt(f.target - 1)
	target.Settings = append(target.Settings, plan.Setting{Name: name, Value: value})
}

func (f *planFlags) targetAt(i int) *plan.TargetSpec {
	for len(f.given.Targets) <= i {
		f.given.Targets = append(f.given.Targets, plan.TargetSpec{})
	}
	return &f.given.Targets[i]
}

func (f *planFlags) setTargets(urls []string) {
	for i, url := range urls {
		f.targetAt(i).URL = url
	}
}

// plan lays the flags and targets over the presets. It works on a copy, and leaves the flags as they were.
func (f planFlags) plan() (plan.Plan, error) {
	f.values = maps.Clone(f.values)
	if f.presets == nil && len(f.values) > 0 {
		return plan.Plan{}, errors.New("--set gives a preset's parameter: name the preset with --preset")
	}
	var chosen []*presets.Preset
	all := &presets.Preset{Name: strings.Join(f.presets, " or ")} // only to look parameters up in
	for _, name := range f.presets {
		preset, err := f.load(name)
		if err != nil {
			return plan.Plan{}, err
		}
		chosen, all.Parameters = append(chosen, preset), append(all.Parameters, preset.Parameters...)
	}
	onlyParameters, err := f.gatherParameters(all)
	if err != nil || chosen == nil {
		return f.given, cmp.Or(err, checkDemo(f.given))
	}
	var base plan.Plan
	for _, preset := range chosen {
		next, err := f.expand(preset)
		if err == nil {
			base, err = base.Combine(next)
		}
		if err != nil {
			return plan.Plan{}, err
		}
		// The flag must still win over a preset that sets it and has no such parameter.
		onlyParameters = slices.DeleteFunc(onlyParameters, func(name string) bool {
			_, sets := next.Get(name)
			return sets && !preset.HasParameter(name)
		})
	}
	f.given = f.given.Without(onlyParameters...)
	whole := base.Override(f.given)
	return whole, checkDemo(whole)
}

func (f *planFlags) load(name string) (preset *presets.Preset, err error) {
	if f.loaded[name] == nil {
		f.loaded[name], err = presets.Load(name)
	}
	return f.loaded[name], err
}

func (f *planFlags) hasParameter(name string) bool {
	return slices.ContainsFunc(f.presets, func(preset string) bool {
		p, err := f.load(preset)
		return err == nil && p.HasParameter(name)
	})
}

// parameters returns the values that --set and unknown flags give, by the names of their flags.
func (f *planFlags) parameters() map[string]string {
	values := map[string]string{}
	for name, value := range f.values {
		values[plan.FlagName(name)] = value
	}
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Annotations[maybeParameter] != nil {
			values[plan.FlagName(flag.Name)] = flag.Value.String()
		}
	})
	return values
}

// expand makes the plan of one preset, with the values of the parameters that it has.
func (f *planFlags) expand(preset *presets.Preset) (plan.Plan, error) {
	values := maps.Clone(f.values)
	maps.DeleteFunc(values, func(name, _ string) bool { return !preset.HasParameter(name) })
	expand := preset.Plan
	if f.given.Demo {
		expand = preset.Demo
	}
	p, err := expand(values)
	if _, ramps := p.Get("ramp"); ramps {
		// The knob's flag has gone into the preset's phases as a parameter. Left among the flags
		// too, it would take the knob out of the ramp.
		for _, knob := range engine.Knobs() {
			if preset.HasParameter(knob.String()) {
				f.given = f.given.Without(knob.String())
			}
		}
	}
	return p, err
}

// gatherParameters fills f.values from the flags named like the preset's parameters and
// from the table cell. It refuses unknown names. It returns the protocols' flags that it took,
// which mean the parameter alone: an HTTP preset's size need not be that of a body.
func (f *planFlags) gatherParameters(preset *presets.Preset) (taken []string, err error) {
	set := map[string]bool{} // by --set, which leaves a flag of that name its usual meaning
	for name := range f.values {
		parameter, unknown := preset.Parameter(name)
		if unknown != nil {
			return nil, unknown
		}
		set[parameter.Name] = true
	}
	var names []string
	for _, parameter := range preset.Parameters {
		names = append(names, parameter.Flag())
		if value, ok := f.given.Get(parameter.Flag()); ok && !set[parameter.Name] {
			f.values[parameter.Name] = value
			if plan.OfProtocol(parameter.Flag()) {
				taken = append(taken, parameter.Flag())
			}
		}
	}
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Annotations[maybeParameter] == nil {
			return
		}
		if parameter, unknown := preset.Parameter(flag.Name); unknown == nil {
			f.values[parameter.Name] = flag.Value.String()
		} else {
			err = cmp.Or(err, unknownFlag(f.cmd, flag.Name, names...))
		}
	})
	for name, value := range f.varied {
		parameter, unknown := preset.Parameter(name)
		if unknown != nil {
			return nil, fmt.Errorf("--vary: %w", unknownFlag(f.cmd, name, append(names, "target")...))
		}
		maps.DeleteFunc(f.values, func(other, _ string) bool { return plan.FlagName(other) == parameter.Flag() })
		f.values[parameter.Name] = value
	}
	return taken, err
}

const maybeParameter = "maybe a parameter"

var longFlag = regexp.MustCompile(`^--([a-zA-Z][\w-]*)(=|$)`)

// allowParameterFlags lets unknown flags through the parser. Whether they are
// parameters shows only when the preset has been read.
func allowParameterFlags(cmd *cobra.Command, args []string) {
	cmd.InitDefaultHelpFlag()
	for _, arg := range args {
		if parts := longFlag.FindStringSubmatch(arg); parts != nil && cmd.Flags().Lookup(parts[1]) == nil {
			cmd.Flags().String(parts[1], "", "")
			flag := cmd.Flags().Lookup(parts[1])
			flag.Hidden, flag.Annotations = true, map[string][]string{maybeParameter: {}}
		}
	}
}

func (f *planFlags) execute(cmd *cobra.Command, urls []string) error {
	f.setTargets(urls)
	if err := f.local.fleet.check(); err != nil {
		return usageError(err)
	}
	// Fork before the preset is read: it may be a pipe, which only one process can read.
	if parent, err := f.local.fork(f.given); parent {
		return err
	}
	_, err := f.run(cmd.Context())
	return err
}
