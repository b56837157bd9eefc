package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/tui"
)

// stopGrace is how long requests in flight get when a run is stopped by hand.
const stopGrace = 2 * time.Second

// A localRun is a run or a table in this process.
type localRun interface {
	session.Run
	Interrupt(context.Context) session.State
}

// supervise shows a run, serves it to knee attach and knee ctl, and writes its report when it has ended.
func (r *runner) supervise(ctx context.Context, run localRun, saver *report.Autosaver, reportOf func(session.State) *report.Report) (*report.Report, error) {
	r.metrics.follow(run.State)
	server, unreachable := attach.Listen(run, r.about.Plan.Replace(absoluteFile))
	exit, err := r.show(ctx, run, server, unreachable)
	state := stop(run, exit)
	result := reportOf(state)
	if needsSummary(state) {
		defer r.metrics.awaitScrape(ctx)
	}
	return result, errors.Join(r.finish(r.connected, state, result, saver, server), err)
}

// show shows the run until it ends or should be ended.
func (r *runner) show(ctx context.Context, run session.Run, server *attach.Server, unreachable error) (tui.Exit, error) {
	if r.dashboard {
		exit, err := tui.Run(r.connected, run, tui.Options{
			Detach: attach.Supported && unreachable == nil, SavePreset: knobSaver(r.about.Plan.Replace(absoluteFile)), Warnings: r.warnings,
		})
		if exit == tui.Interrupted && (r.connected.Err() != nil || !onTerminal()) {
			return r.afterHangUp(ctx, run, server), nil
		}
		if err != nil || exit != tui.Detached {
			return exit, err
		}
	}
	if r.dashboard || r.detach {
		err := unreachable
		if err == nil {
			err = server.Detach(r.connected, os.Stderr)
		}
		if err != nil {
			return tui.Interrupted, fmt.Errorf("cannot detach: %w", err)
		}
	}
	if exit := showProgress(r.connected, os.Stderr, run); exit == tui.Finished || server.Detached() {
		return exit, nil
	}
	return r.afterHangUp(ctx, run, server), nil
}

// afterHangUp does what --on-hangup says with a run whose terminal has gone, unless ctx has ended too.
func (r *runner) afterHangUp(ctx context.Context, run session.Run, server *attach.Server) tui.Exit {
	if ctx.Err() != nil || r.onHangUp == hangUpStop || r.onHangUp == "" && !r.dashboard || server.Orphan() != nil {
		return tui.Interrupted
	}
	server.ManageOrphan(ctx, func(state session.State) bool {
		return r.onHangUp == hangUpContinue || r.onHangUp == "" && state.HasEnd()
	})
	return exitOf(run)
}

func exitOf(run session.Run) tui.Exit {
	select {
	case <-run.Done():
		return tui.Finished
	default:
		return tui.Interrupted
	}
}

// stop ends a run. A further signal cuts short the wait for requests in flight.
func stop(run localRun, exit tui.Exit) session.State {
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	ctx, release := untilAskedToEnd(ctx)
	defer release()
	if exit == tui.Interrupted {
		return run.Interrupt(ctx)
	}
	return run.Stop(ctx)
}

// knobSaver returns the dashboard's SavePreset function, which saves the plan with the
// current knobs and objective.
func knobSaver(p plan.Plan) func(string, session.State) (string, error) {
	return func(name string, state session.State) (string, error) {
		now := p.WithLoad(state.Snapshot.Load).Without(session.Objective)
		if len(state.Objective) > 0 && (state.Search == nil || !state.Search.Derived) {
			now.Add(session.Objective, state.Objective.String())
		}
		return presets.Save(name, now.YAML("Saved from the dashboard on "+time.Now().Format(time.DateOnly)))
	}
}

// absoluteFile names a setting's input file or folder so that a saved preset finds it from any directory.
func absoluteFile(s plan.Setting) string {
	o, _ := option.Find(plan.Options(), s.Name)
	from, to := plan.FileIn(o, s.Value)
	if o.Arg == "DIR" {
		to = len(s.Value)
	}
	path, _ := filepath.Abs(s.Value[from:to])
	if info, err := os.Stat(path); err != nil || from == to || !info.Mode().IsRegular() && !info.IsDir() || s.Refs || plan.IsOutput(s.Name) {
		return s.Value
	}
	return s.Value[:from] + path + s.Value[to:]
}
