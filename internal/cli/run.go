package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/fleet"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/tui"
)

const (
	// defaultDuration ends a headless run that has no limit of its own.
	defaultDuration = 10 * time.Second
	// grace is how long requests in flight get when a run is stopped by hand.
	grace = 2 * time.Second
)

// runPlan runs a plan as knee run does. The report is nil if the run did not start in this process.
func runPlan(ctx context.Context, p plan.Plan) (*report.Report, error) {
	var local localFlags
	if parent, err := local.fork(p); parent {
		return nil, err
	}
	return local.run(ctx, p)
}

// A runner takes one plan from its check to its report.
type runner struct {
	*localFlags
	*plan.Run
	job       fleet.Job
	about     report.About
	outputs   report.Outputs
	dashboard bool
	warnings  []string
}

// check says what is wrong with a plan, without any traffic.
func (l *localFlags) check(p plan.Plan) error {
	_, err := l.newRunner(p, withStandIns(p, nil))
	return err
}

func (l *localFlags) run(ctx context.Context, p plan.Plan) (*report.Report, error) {
	if l.dryRun {
		return nil, l.check(p)
	}
	live := p
	if p.Demo {
		child, err := startStandIns(ctx)
		if err != nil {
			return nil, err
		}
		defer child.Close()
		live = withStandIns(p, child)
	}
	r, err := l.newRunner(p, live)
	if err != nil {
		return nil, err
	}
	if err := r.outputs.Check(); err != nil {
		return nil, err
	}
	stopProfile, err := l.startProfile()
	if err != nil {
		return nil, err
	}
	defer stopProfile()
	ctx, release := untilSignal(attach.WithParent(ctx))
	defer release()
	return r.run(ctx)
}

// newRunner checks a plan. live is the same with a demo's real addresses.
func (l *localFlags) newRunner(p, live plan.Plan) (*runner, error) {
	inputs := option.Record(option.System{})
	built, err := plan.Build(live, inputs)
	if err != nil {
		return nil, usageError(err)
	}
	if err := built.CheckObjective(); err != nil {
		return nil, usageError(err)
	}
	r := &runner{
		localFlags: l,
		Run:        built,
		job:        fleet.Job{Plan: live, Inputs: inputs.Recorded},
		about:      report.About{Version: version(), Plan: p.Redacted(), FailureSamples: built.Output.FailureSamples},
		outputs:    report.Outputs(built.Output.Files),
	}
	if l.detach && r.outputs.UsesStdout() {
		return nil, usageError(errors.New("a detached run has no standard output: name a file instead of -"))
	}
	r.dashboard = onTerminal() && !built.Output.Headless && !l.detach && !r.outputs.UsesStdout()
	if err := machine.CheckThreads(built.Engine.Threads); err != nil && len(l.fleet.config.Hosts)+l.fleet.config.Agents == 0 {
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
	endless := config.Duration == 0 && config.Requests == 0 && r.Ramp == nil && r.Search == nil
	if endless && (r.Sequential || !timed && !r.dashboard && !l.detach) {
		config.Duration = defaultDuration
	}
	return r, nil
}

func (r *runner) run(ctx context.Context) (*report.Report, error) {
	r.warn(ctx)
	config := session.Config{
		About:  session.About{Title: r.title(), PerMinute: r.PerMinute, FindBy: r.By, InTurns: r.Sequential},
		Engine: r.Engine, Objective: r.Objective, Ramp: r.Ramp, Search: r.Search,
	}
	config.Engine.Load = config.First(r.Engine.Load)
	labelled := slices.ContainsFunc(r.Targets, func(t plan.TargetRun) bool { return t.Label != "" })
	for i, target := range r.Targets {
		watcher := r.startWatcher(i)
		defer watcher.Stop()
		if labelled {
			target.Label = cmp.Or(redact.Line(target.Label), string(rune('A'+i)))
		}
		config.Targets = append(config.Targets, session.TargetConfig{Label: target.Label, Watcher: watcher})
	}
	controller, err := r.start(config.Engine)
	if err != nil {
		return nil, errors.New(redact.Hide(err.Error(), r.Secrets...))
	}
	run := session.Start(controller, config)
	autosaver := report.Autosave(run.State, r.about)
	server, unreachable := attach.Listen(run)

	exit, err := r.show(ctx, run, server, unreachable)
	state := stop(run, exit)
	result := report.New(state, r.about)
	return result, errors.Join(r.conclude(ctx, state, result, autosaver, server), err)
}

func (r *runner) start(config engine.Config) (engine.Controller, error) {
	if !r.Sequential {
		return r.fleet.start(config, r.job)
	}
	return session.StartTurns(config, func(turn int, config engine.Config) (engine.Controller, error) {
		return r.fleet.start(config, fleet.Job{Plan: r.job.Plan.Only(turn), Inputs: r.job.Inputs})
	})
}

// show shows the run until it ends or should be ended.
func (r *runner) show(ctx context.Context, run session.Run, server *attach.Server, unreachable error) (tui.Exit, error) {
	if r.dashboard {
		exit, err := tui.Run(ctx, run, tui.Options{
			Detach: attach.Supported && unreachable == nil, SavePreset: r.saveKnobs, Warnings: r.warnings,
		})
		if err != nil || exit != tui.Detached {
			return exit, err
		}
	}
	if r.dashboard || r.detach {
		err := unreachable
		if err == nil {
			err = server.Detach(ctx, os.Stderr)
		}
		if err != nil {
			return tui.Interrupted, fmt.Errorf("cannot detach: %w", err)
		}
	}
	return showProgress(ctx, os.Stderr, run), nil
}

// stop ends a run. A further signal cuts short the wait for requests in flight.
func stop(run *session.Session, exit tui.Exit) session.State {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	ctx, release := untilSignal(ctx)
	defer release()
	if exit == tui.Interrupted {
		return run.Interrupt(ctx)
	}
	return run.Stop(ctx)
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

func (r *runner) saveKnobs(name string, load engine.Load) (string, error) {
	return savePreset(name, "Saved from the dashboard on "+time.Now().Format(time.DateOnly), r.about.Plan.WithLoad(load))
}
