package plan

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/protocols/dial"
)

// A Built is a plan that has been checked, and is ready to start once.
type Built struct {
	// Engine has the load that was set, before a ramp or a search changes it.
	Engine    engine.Config
	Objective search.Objective
	Ramp      ramp.Ramp
	Search    *search.Config // nil unless the plan is a search
	Targets   []TargetRun    // in the order of Engine.Workloads
	// Secrets must be masked in all output. Files indexes the values in the input files, which
	// are masked in the target's replies.
	Secrets []string
	Files   *redact.Index

	// By is the knob that a search turns, also one begun by hand.
	By engine.Knob

	Sequential, PerMinute bool
	Turn                  time.Duration // the length of a turn, if Sequential
	Output                Output

	from float64
}

// Output says where a run shows and goes. It has no bearing on the figures.
type Output struct {
	Headless       bool
	FailureSamples bool
	Files          OutputFiles
}

// OutputFiles are the paths of the files that are wanted of a run.
type OutputFiles struct {
	JSON, CSV, HTML string
	Markdown, JUnit string
	Memtier, Fortio string // JSON for the readers of those tools' results
}

// TargetRun is what belongs to one target beside its workload.
type TargetRun struct {
	Label   string
	Watches []watch.Source
	Dial    dial.Settings
	Trust   *tls.Config // for its --watch URLs
}

// Build checks a plan and reads its files and variables, without any traffic.
// Its error is a usage error, and holds no secret.
func Build(p Plan, inputs option.Inputs) (*Built, error) {
	p, secrets, err := p.expand(inputs)
	run := &Built{Engine: engine.Config{Load: engine.DefaultLoad()}, Secrets: append(secrets, p.secrets()...)}
	if p.Demo {
		inputs = demoInputs{inputs, p.expressionWords()}
	}
	read := option.Record(inputs)
	if err == nil {
		err = run.build(p, read)
	}
	for name, value := range read.Env {
		run.Secrets = append(run.Secrets, variableSecrets(name, value, Setting{})...)
	}
	if err != nil {
		return nil, errors.New(redact.Clean(redact.Hide(err.Error(), run.Secrets...)))
	}
	run.Files = p.indexOf(read.Files)
	for i, workload := range run.Engine.Workloads {
		run.Engine.Workloads[i] = redactingWorkload{workload, run.Secrets, run.Files}
		run.Targets[i].Label = redact.Hide(run.Targets[i].Label, run.Secrets...)
	}
	return run, nil
}

// CheckObjective refuses a term that names nothing in the run.
func (r *Built) CheckObjective() error {
	var described []protocol.Description
	for _, workload := range r.Engine.Workloads {
		described = append(described, workload.Describe())
	}
	if err := r.Objective.CheckNames(described...); err != nil {
		return fmt.Errorf("--slo: %w", err)
	}
	return nil
}

// demoInputs hides the variables that a demo does not name, so that a real server's password is
// not sent to a built-in target.
type demoInputs struct {
	option.Inputs
	named []string
}

func (d demoInputs) LookupEnv(name string) (string, bool) {
	if !slices.Contains(d.named, name) {
		return "", false
	}
	return d.Inputs.LookupEnv(name)
}

func (r *Built) build(p Plan, inputs option.Inputs) error {
	shared, err := r.apply(r.options(), p.Settings)
	if err != nil {
		return err
	}
	if p.Find {
		r.Search = &search.Config{By: r.By, Objective: r.Objective, From: r.from, MaxRate: r.Engine.MaxRate, MaxUsers: r.Engine.MaxUsers}
	}
	if err := r.check(p); err != nil {
		return err
	}
	return r.addTargets(p, shared, inputs)
}

// apply sets the options to their defaults and then to the settings. It returns
// the settings that name none of them.
func (r *Built) apply(options []option.Option, settings []Setting) (rest []Setting, err error) {
	if err := option.Apply(options); err != nil {
		return nil, err
	}
	for _, s := range settings {
		if o, ok := option.Find(options, s.Name); !ok {
			rest = append(rest, s)
		} else if err := s.applyTo(o, r); err != nil {
			// Mask the refused value in the error: it may be a secret given to the wrong flag, such as
			// a password to -p.
			if redact.MayBeSecret(s.Value) && !amount.MatchString(s.Value[:1]) && !strings.ContainsAny(s.Value, "<=") {
				r.Secrets = append(r.Secrets, s.Value)
			}
			r.Secrets = append(r.Secrets, redact.Values(s.Value, redact.InText(s.Value))...)
			return nil, fmt.Errorf("%s: %w", s.where(), err)
		}
	}
	return rest, nil
}

// check refuses settings that contradict each other.
func (r *Built) check(p Plan) error {
	load := r.Engine.Load
	var paced []string
	for i, on := range []bool{load.Rate > 0, load.Interval > 0, load.ThinkMax > 0} {
		if on {
			paced = append(paced, "--"+pacings[i])
		}
	}
	_, turned := p.Get("turn")
	switch {
	case len(paced) > 1:
		return fmt.Errorf("%s each set the pace: give only one of them", strings.Join(paced, " and "))
	case r.Engine.Timeout == 0:
		return errors.New("--timeout must be more than 0, since a request without one is never accounted for: give a long one, such as 1h")
	case p.Find && r.Ramp != nil:
		return errors.New("a search turns the knob itself: leave out --ramp, or use knee run")
	case r.Sequential && len(p.Targets) < 2:
		return errors.New("--sequential needs two targets: knee run A B --sequential")
	case turned && !r.Sequential:
		return errors.New("--turn is for targets that take turns: add --sequential, or leave it out")
	case r.Turn > 0 && r.Turn < time.Second:
		return errors.New("--turn must be 1s or more, or 0 for one turn each")
	case r.Sequential && (p.Find || r.Ramp != nil):
		return errors.New("--sequential holds one load: run a search or a ramp on each target by itself, or side by side")
	}
	return r.checkLoad()
}

func (r *Built) checkLoad() error {
	load, ceiling := r.Engine.Load, r.Engine.MaxRate
	if r.Search == nil && r.Ramp == nil {
		return load.Validate(ceiling)
	}
	if err := load.Validate(0); err != nil { // the ramp or the search replaces its rate
		return err
	}
	if r.Search != nil {
		return r.Search.Validate(load)
	}
	if err := r.Ramp.Validate(load, ceiling); err != nil {
		return fmt.Errorf("--ramp: %w", err)
	}
	return nil
}

func (r *Built) addTargets(p Plan, shared []Setting, inputs option.Inputs) error {
	switch {
	case len(p.Targets) > MaxTargets:
		return fmt.Errorf("knee takes one or two targets, not %d: put quotes around a value that has spaces", len(p.Targets))
	case (len(p.Targets) == 0 || p.Targets[0].URL == "") && p.Preset != "":
		return fmt.Errorf("no target: give the URL of the server that %s should load", p.Preset)
	case len(p.Targets) == 0 || p.Targets[0].URL == "":
		return errors.New("no target: give a URL, such as http://localhost:8080/, or try knee demo")
	case p.Targets[len(p.Targets)-1].URL == "":
		return errors.New("there are settings for a second target, but no URL: give two targets")
	}
	for i, target := range p.Targets {
		if err := r.addTarget(p, target, shared, inputs); err != nil {
			if len(p.Targets) > 1 {
				return fmt.Errorf("target %c: %w", 'A'+i, err)
			}
			return err
		}
	}
	return nil
}

func (r *Built) addTarget(p Plan, target TargetSpec, shared []Setting, inputs option.Inputs) error {
	url, proto, err := resolve(target.URL, p.Protocol)
	if err != nil {
		return err
	}
	if err := p.checkScheme(url, proto, slices.Concat(shared, target.Settings)); err != nil {
		return err
	}
	var own TargetRun
	settings, err := r.apply(own.options(), overlay(p.forProtocol(shared, proto), target.Settings))
	if err != nil {
		return err
	}
	build := r.plainWorkload
	if p.Scripted() {
		build = r.scriptedWorkload
	}
	workload, err := build(p, proto, settings, protocol.Target{URL: url, Inputs: inputs})
	if err != nil {
		return err
	}
	if err := r.readDial(&own, settings, inputs); err != nil {
		return err
	}
	r.Secrets = append(r.Secrets, workload.Describe().Secrets...)
	r.Targets = append(r.Targets, own)
	r.Engine.Workloads = append(r.Engine.Workloads, workload)
	return nil
}

func (r *Built) plainWorkload(p Plan, proto protocol.Protocol, settings []Setting, target protocol.Target) (protocol.Workload, error) {
	base, err := r.configure(proto, settings)
	if err != nil {
		return nil, err
	}
	for _, request := range p.Mix {
		its, err := r.configure(proto, overlay(settings, request.Settings))
		if err != nil {
			return nil, err
		}
		target.Requests = append(target.Requests, protocol.NamedRequest{Name: request.Name, Weight: request.Weight, Settings: its})
	}
	return base.Workload(target)
}

// readDial parses the target's connection settings, and applies its --cacert and
// --insecure to its --watch URLs too.
func (r *Built) readDial(target *TargetRun, settings []Setting, inputs option.Inputs) error {
	_, err := r.apply(target.Dial.Options(), settings)
	if err == nil {
		target.Trust, err = target.Dial.Trust(inputs)
	}
	for _, source := range target.Watches {
		source.SetTLS(target.Trust)
	}
	return err
}

// configure makes a protocol's settings, and refuses those that are not its own.
func (r *Built) configure(proto protocol.Protocol, settings []Setting) (protocol.Settings, error) {
	made := proto.New()
	rest, err := r.apply(made.Options(), settings)
	if err != nil || len(rest) == 0 {
		return made, err
	}
	var owners []string
	for _, group := range Groups() {
		if _, ok := option.Find(group.Options, rest[0].Name); ok && !group.Protocol {
			return nil, fmt.Errorf("%s is for the whole run: set it outside any one target or request", rest[0].where())
		} else if ok {
			owners = append(owners, group.Title)
		}
	}
	if owners == nil {
		return nil, fmt.Errorf("%s is not a setting of this version of knee", rest[0].where())
	}
	return nil, fmt.Errorf("%s is for %s, not %s: leave it out, or check the target's scheme",
		rest[0].where(), strings.Join(owners, ", "), proto.Name)
}

// forProtocol drops the shared settings that only the other target's protocol declares.
func (p Plan) forProtocol(shared []Setting, proto protocol.Protocol) []Setting {
	return slices.DeleteFunc(slices.Clone(shared), func(s Setting) bool {
		return !declares(proto, s.Name) && slices.ContainsFunc(p.Targets, func(other TargetSpec) bool {
			_, theirs, err := resolve(other.URL, p.Protocol)
			return err == nil && declares(theirs, s.Name)
		})
	})
}

// Only returns the plan for one target's turn in a sequential run.
func (p Plan) Only(target int) Plan {
	if _, proto, err := resolve(p.Targets[target].URL, p.Protocol); err == nil {
		p.Settings = p.forProtocol(p.Settings, proto)
	}
	p.Targets = p.Targets[target : target+1]
	return p.Without("sequential", "turn")
}

func declares(proto protocol.Protocol, name string) bool {
	_, ok := option.Find(proto.New().Options(), name)
	return ok
}
