package cli

import (
	"cmp"
	"context"
	"strings"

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
	if parent, err := new(localFlags).fork(cmd.Context(), plan.Plan{}); parent {
		return err
	}
	ctx, release := untilSignal(attach.Tether(cmd.Context()))
	defer release()
	var result *report.Report
	ctx = context.WithValue(ctx, onReport{}, func(r *report.Report) { result = r })
	screen := launcher.New()
	for {
		form, chosen, err := screen.Choose(ctx, launchEntries(ctx))
		if !chosen {
			return err
		}
		result = nil
		err = form.Start()
		if ctx.Err() != nil || !onTerminal() || result != nil && result.Interrupted { // signalled, detached or Ctrl-C
			return err
		}
		complain(err)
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
		_ = r.WriteSummary(&text, report.Style{Width: width}) // a Builder takes all
		return text.String()
	}
}

func launchEntries(ctx context.Context) []launcher.Entry {
	const start = "start"
	entries := []launcher.Entry{
		{Group: start, Name: "demo", About: "Try knee on a built-in target that has a real knee; no server needed",
			Form: template{fixed: plan.Plan{Demo: true, Targets: []plan.TargetSpec{{URL: "{queue}"}}}}.form(ctx)},
		{Group: start, Name: "run", About: "Load a target, or two side by side, and turn the knobs by hand",
			Form: template{}.form(ctx)},
		{Group: start, Name: "find", About: "Search for the highest load at which a target meets an objective",
			Form: template{fixed: plan.Plan{Find: true}}.form(ctx)},
	}
	for _, saved := range report.Recent(recentRuns) {
		r := saved.Report
		about := r.Title() + ": " + strings.TrimPrefix(r.Headline(), r.Title()+": ") // a failure may name the target too
		entries = append(entries, launcher.Entry{
			Group: "recent runs", Name: r.Started.Local().Format("Jan 2 15:04:05"), About: about,
			Page: summaryOf(r), Form: template{fixed: r.Settings.Plan(), repeats: true}.form(ctx),
		})
	}
	all, broken := presets.List()
	for _, own := range []bool{true, false} {
		for _, p := range all {
			if own == (p.Path != "") {
				entries = append(entries, presetEntry(ctx, p))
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

func presetEntry(ctx context.Context, p *presets.Preset) launcher.Entry {
	group := "presets"
	if p.Path != "" {
		group = "your presets"
	}
	tag, _, _ := strings.Cut(cmp.Or(p.Protocol, "any"), "+")
	return launcher.Entry{Group: group, Name: p.Name, Tag: tag, About: p.Description, Form: template{preset: p}.form(ctx)}
}
