package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/table"
	"github.com/knee/knee/presets/plan"
)

// usualSearch is about how long a search takes.
const usualSearch = time.Minute

// A tableRunner takes a table from its check to its report.
type tableRunner struct {
	first     *runner // never started; it has what all cells share, such as the outputs
	result    *report.Report
	cells     []variant
	schedule  table.Schedule
	shortages []string
	inputs    option.Inputs // shared, since a pipe can be read only once

	builtIn  *serve.Child
	prefills prefillHistory
	derived  string // the objective that the first search without one derived
}

// A prefillHistory has, for each target by its index, the prefills of a table's runs so far.
type prefillHistory map[int][]protocol.PastPrefill

func (h prefillHistory) add(r *runner, failed bool) {
	for i, note := range r.prefills() {
		last := protocol.PastPrefill{Prefill: note, Failed: failed}
		h[i] = append(slices.DeleteFunc(h[i], func(p protocol.PastPrefill) bool { return p == last }), last)
	}
}

// newTableRunner checks every cell, so that no mistake shows only after hours.
func (f *planFlags) newTableRunner(first variant, asked plan.Table) (*tableRunner, error) {
	for _, values := range session.Combinations(asked.Dimensions) { // a parameter may be a secret in only one cell
		v, _ := f.with(asked.Settings(values)...) // the check below reports an error
		first.plan.ReadBySecrets = slices.Concat(first.plan.ReadBySecrets, v.plan.ReadBySecrets)
	}
	shown, err := first.plan.Redacted().Table()
	if err = cmp.Or(err, f.checkOneTable(asked)); err != nil {
		return nil, usageError(err)
	}
	about := report.About{Version: version(), Plan: f.asTyped(first.plan).Redacted()}
	t := &tableRunner{result: report.NewTable(about, shown), inputs: option.Record(option.System{}), prefills: prefillHistory{}}
	t.result.Settings.Find = first.plan.Find
	names := t.result.Table()
	var planned []table.CellEstimate
	for i, values := range session.Combinations(asked.Dimensions) {
		v, err := f.with(asked.Settings(values)...)
		var checked *runner
		if err == nil {
			v.plan = cellPlan(v.plan)
			t.cells = append(t.cells, v)
			checked, err = t.newRunner(v)
		}
		if err != nil && len(values) > 0 {
			return nil, usageError(fmt.Errorf("%w (in the cell %s)", err, names.Name(names.Cells[i])))
		} else if err != nil {
			return nil, usageError(err)
		}
		t.first, planned = cmp.Or(t.first, checked), append(planned, checked.planned())
		t.shortages = append(t.shortages, checked.shortages()...)
	}
	if t.first.outputs.Memtier+t.first.outputs.Fortio != "" {
		return nil, usageError(errors.New("--memtier-json and --fortio-json hold one run: for a table use --json, --csv, --html or --markdown"))
	}
	t.schedule = table.NewSchedule(planned, asked.Repeats)
	return t, t.checkPrefills()
}

// checkPrefills has each run check what the runs before it will leave. Rounds after the second are like the second.
func (t *tableRunner) checkPrefills() error {
	if !slices.ContainsFunc(t.schedule.Cells, func(c table.CellEstimate) bool { return c.Prefill != "" }) {
		return nil
	}
	defer clear(t.prefills)
	names := t.result.Table()
	for _, cell := range t.schedule.Order[:min(len(t.schedule.Order), 2*len(t.cells))] {
		r, err := t.newRunner(t.cells[cell])
		if name := names.Name(names.Cells[cell]); err != nil && name != "" {
			return usageError(fmt.Errorf("%w (in the cell %s)", err, name))
		} else if err != nil {
			return usageError(err)
		}
		t.prefills.add(r, false)
	}
	return nil
}

// cellPlan strips the table's settings from a plan, and adds a duration if nothing else would end the run.
func cellPlan(p plan.Plan) plan.Plan {
	p = p.Without("vary", "repeat")
	if !p.Find && !slices.ContainsFunc(p.Settings, func(s plan.Setting) bool { return slices.Contains([]string{"duration", "requests", "ramp"}, s.Name) }) {
		p.Add("duration", defaultDuration.String())
	}
	return p
}

// withObjective gives a search that has no objective this one, since capacities compare only under the same.
func withObjective(p plan.Plan, objective string) plan.Plan {
	if _, given := p.Get(session.Objective); given || !p.Find || objective == "" {
		return p
	}
	return p.Override(plan.Plan{Settings: []plan.Setting{{Name: session.Objective, Value: objective}}})
}

func (t *tableRunner) newRunner(v variant) (*runner, error) {
	live := withBuiltInTargets(v.plan, t.builtIn)
	r, err := v.flags.local.newRunner(v.plan, live, t.inputs)
	if err != nil {
		return nil, err
	}
	if r.endless() {
		return nil, errors.New("each run of a table needs an end: give a --duration above 0")
	}
	// Tell each workload what earlier runs prefilled, so that it writes only what is missing.
	var told plan.Plan
	for i, note := range r.prefills() {
		if told.Targets = append(told.Targets, plan.TargetSpec{}); note != "" && t.prefills[i] != nil {
			earlier, _ := json.Marshal(t.prefills[i]) // plain fields always encode
			told.Targets[i].Settings = []plan.Setting{{Name: protocol.EarlierPrefill, Value: string(earlier)}}
		}
	}
	if slices.ContainsFunc(told.Targets, func(t plan.TargetSpec) bool { return t.Settings != nil }) {
		r, err = v.flags.local.newRunner(v.plan, live.Override(told), t.inputs)
	}
	if err == nil {
		r.published = v.publishedFor
	}
	return r, err
}

func (r *runner) prefills() (notes []string) {
	for _, workload := range r.Engine.Workloads {
		notes = append(notes, workload.Describe().Prefill)
	}
	return notes
}

// planned estimates a run's length and describes its prefill, for the schedule.
func (r *runner) planned() table.CellEstimate {
	cell := table.CellEstimate{Length: r.Engine.Duration, KeepsPrefill: true}
	switch {
	case r.Search != nil:
		cell.Length = usualSearch
	case r.Engine.Duration+time.Duration(r.Engine.Requests) == 0:
		cell.Length = r.Ramp.Duration()
	}
	if cell.Length > 0 {
		cell.Length += r.Engine.Warmup
	}
	if r.Sequential {
		cell.Length *= time.Duration(len(r.Targets))
	}
	for _, workload := range r.Engine.Workloads {
		d := workload.Describe()
		cell.Prefill, cell.KeepsPrefill = cell.Prefill+d.Prefill, cell.KeepsPrefill && (d.KeepsPrefill || d.Prefill == "")
	}
	return cell
}

func (t *tableRunner) run(ctx context.Context) (_ *report.Report, err error) {
	if t.cells[0].plan.Demo {
		if t.builtIn, err = startBuiltInTargets(ctx); err != nil {
			return nil, err
		}
		defer t.builtIn.Close()
		if t.first, err = t.newRunner(t.cells[0]); err != nil {
			return nil, err
		}
	}
	r := t.first
	ctx, release, err := r.setUpProcess(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	r.warn(slices.Concat(slices.Compact(slices.Sorted(slices.Values(t.shortages))), r.watchProblems(ctx)))
	for _, target := range r.Targets {
		for _, source := range target.Watches {
			source.Close()
		}
	}
	fmt.Fprintf(os.Stderr, "%s. Stopping keeps the cells that have finished.\n", t.schedule)

	saver := report.NewAutosaver()
	run := table.Start(table.Config{Report: t.result, Schedule: t.schedule, Start: t.start, Save: saver.Save})
	return r.supervise(ctx, run, saver, func(session.State) *report.Report { return t.result })
}

func (t *tableRunner) start(ctx context.Context, cell int) (*session.Session, func(session.State) *report.Report, error) {
	v := t.cells[cell]
	v.plan = withObjective(v.plan, t.derived)
	r, err := t.newRunner(v)
	if err != nil {
		return nil, nil, err
	}
	r.watchProblems(ctx) // connects to the watch sources; problems were printed at the start
	run, release, err := r.startSession()
	return run, func(state session.State) *report.Report {
		release()
		t.prefills.add(r, state.Snapshot.Failure != "" || state.Snapshot.Phase != engine.Done)
		if state.Search != nil && state.Search.Derived {
			t.derived = state.Search.Objective.String()
		}
		return r.report(state)
	}, err
}

// tableOutcome returns the error for a table's exit status. Its summary has the causes.
func tableOutcome(t *session.Table) error {
	failed, cause := 0, ""
	for _, c := range t.Cells {
		failed, cause = failed+c.Failed, cmp.Or(cause, c.Failure)
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d runs failed: %s", failed, t.Done, cause)
	case t.Done == 0:
		return errors.New("the table was stopped before its first run had finished")
	case t.Missed():
		return exitError{status: statusMissed}
	}
	return nil
}

func tableProgress(t *session.Table) string {
	text := fmt.Sprintf("run %d of %d", min(t.Done+1, t.Runs()), t.Runs())
	if name := t.Name(t.Cells[t.Current]); name != "" {
		text += ": " + name
	}
	if t.Left > 0 {
		text += ", about " + runLength(t.Left) + " left"
	}
	return text
}
