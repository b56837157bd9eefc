package cli

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/fleet"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets/plan"
)

// defaultDuration ends a headless run that has no limit of its own.
const defaultDuration = 10 * time.Second

// A runner takes one plan from its check to its report.
type runner struct {
	*localFlags
	*plan.Built
	job       fleet.Job
	about     report.About
	outputs   report.Outputs
	dashboard bool
	warnings  []string
	// published, if set, returns a study's figures for the load that the run came to.
	published func(engine.Load) []plan.PublishedResult
	connected context.Context // the run's context, also cancelled by a hang-up
}

// check validates a plan without sending traffic.
func (l *localFlags) check(p plan.Plan) error {
	_, err := l.newRunner(p, withBuiltInTargets(p, nil), option.System{})
	return err
}

func (l *localFlags) run(ctx context.Context, p plan.Plan, published func(engine.Load) []plan.PublishedResult) (*report.Report, error) {
	live := p
	if p.Demo {
		child, err := startBuiltInTargets(ctx)
		if err != nil {
			return nil, err
		}
		defer child.Close()
		live = withBuiltInTargets(p, child)
	}
	r, err := l.newRunner(p, live, option.System{})
	if err != nil {
		return nil, err
	}
	ctx, release, err := r.setUpProcess(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	r.published = published
	r.warn(slices.Concat(r.shortages(), r.watchProblems(r.connected)))
	run, stopWatching, err := r.startSession()
	if err != nil {
		return nil, err
	}
	defer stopWatching()
	return r.supervise(ctx, run, report.Autosave(run.State, r.about), r.report)
}

// setUpProcess checks the outputs, and starts the profile and the metrics server. The context
// ends on SIGINT or SIGTERM.
func (r *runner) setUpProcess(ctx context.Context) (_ context.Context, release func(), err error) {
	if err := r.outputs.Check(); err != nil {
		return nil, nil, err
	}
	stopProfile, err := r.startProfile()
	if err != nil {
		return nil, nil, err
	}
	closePort, err := r.metrics.listen()
	if err != nil {
		stopProfile()
		return nil, nil, err
	}
	ctx, releaseEnd := untilAskedToEnd(attach.WithParent(ctx))
	connected, releaseHangUp := untilHangUp(ctx)
	r.connected = connected
	return ctx, func() { releaseHangUp(); releaseEnd(); closePort(); stopProfile() }, nil
}

// newRunner validates a plan. live is p with a demo's {NAME} references replaced by real addresses.
func (l *localFlags) newRunner(p, live plan.Plan, source option.Inputs) (*runner, error) {
	inputs := option.Record(source)
	built, err := plan.Build(live, inputs)
	if err == nil {
		err = built.CheckObjective()
	}
	if err != nil {
		return nil, usageError(err)
	}
	r := &runner{
		localFlags: l,
		Built:      built,
		job:        fleet.Job{Plan: live, Inputs: inputs.Recorded},
		about:      report.About{Version: version(), Plan: p.Redacted(), FailureSamples: built.Output.FailureSamples},
		outputs:    report.Outputs(built.Output.Files),
	}
	if l.mayDetach() && r.outputs.UsesStdout() {
		return nil, usageError(errors.New("a detached run has no standard output: name a file instead of -"))
	}
	r.dashboard = onTerminal() && !built.Output.Headless && !l.detach && !r.outputs.UsesStdout()
	if err := machine.CheckThreads(built.Engine.Threads); err != nil && !l.fleet.offMachine() {
		return nil, usageError(err)
	}

	config := &r.Engine
	if _, given := live.Get("seed"); !given {
		config.Seed = rand.Uint64N(1e9) // short enough to type
	}
	r.about.Seed = config.Seed
	if !r.dashboard && !l.detach && r.Ramp == nil && r.Search == nil && config.Load.Get(engine.Connections) == 0 {
		return nil, usageError(errors.New("no connections would be opened: give --connections 1 or more"))
	}
	_, timed := live.Get("duration")
	if r.endless() && (r.Sequential || !timed && !r.dashboard && !l.detach) {
		config.Duration = defaultDuration
	}
	return r, nil
}

func (r *runner) endless() bool {
	return r.Engine.Duration == 0 && r.Engine.Requests == 0 && r.Ramp == nil && r.Search == nil
}

func (r *runner) startSession() (run *session.Session, stopWatching func(), err error) {
	var watchers []watcher
	stopWatching = func() {
		for _, w := range watchers {
			w.Stop()
		}
	}
	config := session.Config{
		About:  session.About{Title: r.title(), PerMinute: r.PerMinute, FindBy: r.By, InTurns: r.Sequential},
		Engine: r.Engine, Objective: r.Objective, Ramp: r.Ramp, Search: r.Search,
	}
	for _, workload := range r.Engine.Workloads {
		config.Described = append(config.Described, workload.Describe())
	}
	config.Engine.Load, config.Engine.Later = config.First(r.Engine.Load), r.Ramp.Loads(r.Engine.Load)
	config.Engine.Reopen = config.Sweeps() && r.Objective.Names(stats.FirstEvent)
	labelled := slices.ContainsFunc(r.Targets, func(t plan.TargetRun) bool { return t.Label != "" })
	for i, target := range r.Targets {
		watcher := r.startWatcher(i)
		watchers = append(watchers, watcher)
		if labelled {
			target.Label = cmp.Or(redact.Line(target.Label), string(rune('A'+i)))
		}
		config.Targets = append(config.Targets, session.TargetConfig{Label: target.Label, Watcher: watcher})
	}
	controller, err := r.startEngine(config.Engine)
	if err != nil {
		stopWatching()
		return nil, nil, errors.New(redact.Hide(err.Error(), r.Secrets...))
	}
	return session.Start(controller, config), stopWatching, nil
}

// report makes the report of a run that has ended. Its published figures are for the load
// that a search found, or else for the last one.
func (r *runner) report(state session.State) *report.Report {
	about, load := r.about, state.Snapshot.Load
	if found := state.Search; found != nil && found.Capacity > 0 {
		load = load.With(found.By, found.Capacity)
	}
	if r.published != nil && load != r.Engine.Load {
		about.Plan.Published = r.published(load)
	}
	return report.New(state, about)
}

func (r *runner) startEngine(config engine.Config) (engine.Controller, error) {
	if !r.Sequential {
		return r.fleet.start(config, r.job)
	}
	length := r.Turn
	if r.fleet.config.Agents > 0 {
		length = 0 // one turn each: a standing agent serves only one run at a time
	}
	return session.StartTurns(config, length, func(turn int, config engine.Config) (engine.Controller, error) {
		return r.fleet.start(config, fleet.Job{Plan: r.job.Plan.Only(turn), Inputs: r.job.Inputs})
	})
}

func (r *runner) title() string {
	p := r.about.Plan
	switch {
	case !p.Demo:
		return p.Preset
	case p.Preset == "":
		return "stand-in demo"
	}
	return "stand-in for " + p.Preset
}
