package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/tui/launcher"
)

const recentRuns = 5

// launch is knee with no arguments: the launcher, and each run chosen from it.
func launch(cmd *cobra.Command, _ []string) error {
	if !onTerminal() {
		return cmd.Help()
	}
	if parent, err := new(localFlags).fork(plan.Plan{}); parent {
		return err
	}
	ctx, release := untilAskedToEnd(attach.WithParent(cmd.Context()))
	defer release()
	connected, releaseHangUp := untilHangUp(ctx)
	defer releaseHangUp()
	var result *report.Report
	start := func(f *planFlags) (err error) {
		result, err = f.run(ctx)
		return err
	}
	attached := false
	open := func(id int) error {
		attached = true
		cmd.SetContext(ctx)
		return onRun(showAttached)(cmd, []string{strconv.Itoa(id)})
	}
	screen := launcher.New()
	for {
		form, chosen, err := screen.Choose(connected, launchEntries(start, open))
		if !chosen {
			return err
		}
		err = form.Start()
		if attached || connected.Err() != nil || !onTerminal() || result != nil && result.Interrupted { // signalled, detached or Ctrl-C
			return err
		}
		printError(err)
		if statusOf(err) > statusMissed {
			screen.ShowFailure(err)
		} else if result != nil {
			screen.ShowResult(result.Headline(), summaryOf(result))
		}
	}
}

func summaryOf(r *report.Report) func(width int) string {
	return func(width int) string {
		var text strings.Builder
		_ = r.WriteSummary(&text, report.Style{Width: width}) // writing to a Builder cannot fail
		return text.String()
	}
}

func goingEntries(open func(id int) error) (entries []launcher.Entry, ids []int) {
	ids, _ = attach.IDs() // with no socket folder there are no runs
	for _, id := range ids {
		run, err := attach.Dial(id)
		if err != nil {
			continue
		}
		state := run.State()
		about := []string{runPhase(state), "started " + runAge(state) + " ago"}
		if state.Table != nil {
			about[1] = tableProgress(state.Table)
		}
		if expiry := run.Expiry(); !expiry.IsZero() {
			about[1] = "ends in " + runLength(time.Until(expiry))
		}
		run.Close()
		entries = append(entries, launcher.Entry{
			Group: "going now", Name: "run " + strconv.Itoa(id), About: strings.Join(about, ", ") + ": " + runTargets(state, " and "),
			Open: func() error { return open(id) },
		})
	}
	return entries, ids
}

// isShape reports whether a preset sets only the load profile, and so suits any workload.
func isShape(p *presets.Preset) bool {
	made, err := p.Plan(nil)
	return err == nil && p.Protocol == "" && made.Targets == nil && made.Mix == nil && !made.Scripted()
}

func launchEntries(run func(*planFlags) error, open func(id int) error) []launcher.Entry {
	const start = "start"
	all, broken := presets.List()
	shapes := slices.DeleteFunc(slices.Clone(all), func(p *presets.Preset) bool { return !isShape(p) })
	entries, going := goingEntries(open)
	entries = append(entries, []launcher.Entry{
		{Group: start, Name: "demo", About: "Try knee on a built-in target that has a real knee; no server needed",
			Form: formSource{fixed: plan.Plan{Demo: true, Targets: []plan.TargetSpec{{URL: defaultDemoTarget}}}}.form(run)},
		{Group: start, Name: "run", About: "Load a target, or two side by side, and turn the knobs by hand",
			Form: formSource{shapes: shapes}.form(run)},
		{Group: start, Name: "find", About: "Search for the highest load at which a target meets an objective",
			Form: formSource{fixed: plan.Plan{Find: true}}.form(run)},
	}...)
	for _, saved := range report.Recent(recentRuns + len(going)) {
		if slices.ContainsFunc(going, saved.SavedBy) {
			continue
		}
		r := saved.Report
		about := r.Title() + ": " + strings.TrimPrefix(r.Headline(), r.Title()+": ") // a failure may name the target too
		entries = append(entries, launcher.Entry{
			Group: "recent runs", Name: r.Started.Local().Format("Jan 2 15:04:05"), About: about,
			Page: summaryOf(r), Form: formSource{fixed: r.Settings.Plan, repeats: true}.form(run),
		})
	}
	for _, own := range []bool{true, false} {
		for _, p := range all {
			if own == (p.Path != "") {
				entries = append(entries, presetEntry(p, shapes, run))
			}
		}
	}
	for _, err := range broken {
		entries = append(entries, launcher.Entry{
			Group: "presets that cannot be read", Name: "error", About: err.Error(), Page: func(int) string { return err.Error() },
		})
	}
	return entries
}

func presetEntry(p *presets.Preset, shapes []*presets.Preset, run func(*planFlags) error) launcher.Entry {
	group := "presets"
	if p.Path != "" {
		group = "your presets"
	}
	tag, _, _ := strings.Cut(cmp.Or(p.Protocol, "any"), "+")
	return launcher.Entry{Group: group, Name: p.Name, Tag: tag, About: p.Description, Form: formSource{preset: p, shapes: shapes}.form(run)}
}
