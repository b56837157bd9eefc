package presets

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/expression"
)

// A Preset is a file that has been read, and whose parameters are yet to be set.
type Preset struct {
	Name        string // what Load takes
	Path        string // empty for a built-in one
	Text        string // the file, to print or edit
	Description string
	Protocol    string // a scheme, or empty
	Parameters  []Parameter

	top, demo section
}

// A Parameter is a value that the user of a preset may choose.
type Parameter struct {
	Name, Help string
	Default    string // as written, so it may be an expression
	Choices    []string

	at node
}

var parameterName = lazyregexp.New(`^[a-z][a-z0-9_]*$`)

// keys returns the names of all options, after the given ones.
func keys(own ...string) []string { return append(own, namesOf(plan.Options())...) }

var runKeys = []string{"target", "targets", "phases", "mix", "setup", "login", "login-again", "journeys", "find", "published"}

func parse(name, path string, data []byte) (*Preset, error) {
	file := cmp.Or(path, name+".yaml")
	text, err := decode(file, data)
	if err != nil {
		return nil, err
	}
	root, err := document(file, text)
	if err != nil {
		return nil, err
	}
	p := &Preset{Name: name, Path: path, Text: text}
	var r reader
	p.top = r.entries(root, keys(slices.Concat(runKeys, []string{"description", "protocol", "parameters", "tables", "demo"})...)...)
	p.demo = r.entries(p.top.get("demo"), keys(slices.Concat(runKeys, []string{"set"})...)...)
	p.Description = redact.Line(strings.TrimSpace(r.text(p.top.get("description"))))
	p.Protocol = r.protocol(p.top.get("protocol"))
	for _, e := range r.entries(p.top.get("parameters")) {
		p.Parameters = append(p.Parameters, r.parameter(e))
	}
	if r.err != nil {
		return nil, r.err
	}
	return p, nil
}

func (r *reader) protocol(n node) string {
	text := r.text(n)
	scheme := strings.ToLower(strings.TrimSpace(text))
	if _, known := plan.ProtocolOf(scheme); scheme != "" && !known {
		r.fail(n.errorf("unknown protocol %.40q: use one of %s", text, strings.Join(plan.SchemeNames(), ", ")))
	}
	return scheme
}

func (r *reader) parameter(e entry) Parameter {
	p := Parameter{Name: strings.ReplaceAll(strings.ToLower(e.key), "-", "_"), at: e.at}
	if !parameterName.MatchString(p.Name) {
		r.fail(e.at.errorf("%.40q cannot name a parameter: use letters, digits and _", e.key))
	}
	if !e.isMapping() {
		p.Default = r.text(e.node)
		return p
	}
	entries := r.entries(e.node, "default", "help", "choices")
	p.Default, p.Help = r.text(entries.get("default")), redact.Line(r.text(entries.get("help")))
	for _, item := range entries.get("choices").items() {
		p.Choices = append(p.Choices, item.Value)
	}
	return p
}

// Flag returns the parameter's name as a flag spells it.
func (p Parameter) Flag() string { return plan.FlagName(p.Name) }

// Parameter finds a parameter by any spelling of its name.
func (p *Preset) Parameter(name string) (Parameter, error) {
	var names []string
	for _, parameter := range p.Parameters {
		if expression.Fold(parameter.Name) == expression.Fold(name) {
			return parameter, nil
		}
		names = append(names, parameter.Name)
	}
	if _, ok := option.Find(plan.Options(), name); ok {
		return Parameter{}, fmt.Errorf("the preset %s has no parameter %s: use the flag --%[2]s", p.Name, name)
	}
	return Parameter{}, fmt.Errorf("the preset %s has no parameter %.40q: %s", p.Name, name,
		option.Hint(name, names, "it has "+cmp.Or(strings.Join(names, ", "), "none")))
}

// HasParameter reports whether Parameter finds one.
func (p *Preset) HasParameter(name string) bool {
	_, err := p.Parameter(name)
	return err == nil
}

// Plan returns the preset's plan, with the parameters that values names set.
func (p *Preset) Plan(values map[string]string) (plan.Plan, error) {
	s, err := p.scope(values, node{})
	if err != nil {
		return plan.Plan{}, err
	}
	made, err := p.plan(s)
	p.noteSecrets(&made, s, values)
	return made.WithoutEmpty(), cmp.Or(err, p.checkPace(made, values))
}

// Demo returns the plan with the preset's demo section laid over it. Each
// {NAME} is left as it is, for the caller to replace with a built-in target.
func (p *Preset) Demo(values map[string]string) (plan.Plan, error) {
	if p.demo == nil {
		return plan.Plan{}, fmt.Errorf("the preset %s has no demo section: give it a target with knee run --preset %[1]s URL", p.Name)
	}
	s, err := p.scope(values, p.demo.get("set"))
	if err != nil {
		return plan.Plan{}, err
	}
	base, err := p.plan(s)
	if err != nil {
		return plan.Plan{}, err
	}
	// A demo must not contact the preset's real hosts, so drop its URLs and every option that routes traffic.
	base = base.WithoutVaried("target")
	for _, o := range plan.Options() {
		if o.Routes {
			base = base.WithoutAny(o.Name).WithoutVaried(o.Name)
		}
	}
	for i, t := range base.Targets {
		base.Targets[i] = plan.TargetSpec{Settings: t.Settings}
	}
	demo, err := s.plan(p.demo)
	demo.Demo = true
	p.noteSecrets(&demo, s, values)
	return base.Override(demo).WithoutEmpty(), err
}

func (p *Preset) noteSecrets(made *plan.Plan, s *scope, values map[string]string) {
	for _, parameter := range p.Parameters {
		made.NoteParameter(parameter.Name, parameter.Default)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		made.NoteParameter(name, values[name])
	}
	for _, r := range s.reads {
		var read []plan.Setting
		for _, name := range r.parameters {
			read = append(read, plan.Setting{Name: name, Value: s.values[expression.Fold(name)].text})
		}
		made.NoteReads(r.setting, read)
	}
}

func (p *Preset) plan(s *scope) (plan.Plan, error) {
	made, err := s.plan(p.top)
	made.Preset, made.Protocol, made.Parameters = p.Name, p.Protocol, s.chosen
	return made, err
}

// checkPace refuses parameters that turn a paced preset into an unpaced one, unless the
// user has set the pacing parameter itself.
func (p *Preset) checkPace(made plan.Plan, values map[string]string) error {
	names := slices.Sorted(maps.Keys(values))
	if len(names) == 0 || made.Paced() || slices.ContainsFunc(names, plan.IsPacing) {
		return nil
	}
	if usual, err := p.Plan(nil); err == nil && usual.Paced() {
		return fmt.Errorf("with this %s the pace of %s comes to 0, which means as fast as possible: give a value above 0",
			strings.Join(names, " and "), p.Name)
	}
	return nil
}
