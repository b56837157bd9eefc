package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/internal/attach"
)

func newCtlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ctl COMMAND [RUN]",
		Short: "Steer a run that is going, from a script or another terminal",
		Long:  "Steer a run on this machine, detached or not. RUN is its number, needed only when several are going.",
		Example: `knee ctl set users=500 rate=2k
knee ctl set think=1s..2s slo='p99<50ms'
knee ctl status
knee ctl stop`,
		Args: cobra.NoArgs,
	}
	pause := func(paused bool) func(*cobra.Command, *attach.Client) error {
		return func(cmd *cobra.Command, run *attach.Client) error { return confirm(cmd, run, run.Pause(paused)) }
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the runs that are going", Args: cobra.NoArgs, RunE: listRuns},
		newCtlStatusCommand(),
		&cobra.Command{
			Use: "set KNOB=VALUE... [RUN]", Short: "Turn knobs, or set think, slo, size or ratio, all at once",
			Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeKnobs, RunE: setKnobs,
		},
		runCommand("pause", "Hold the load, keeping the connections", pause(true)),
		runCommand("resume", "Go on after a pause", pause(false)),
		newCtlFindCommand(),
		newCtlWatchCommand(),
		newCtlStopCommand(),
	)
	return cmd
}

func runCommand(name, short string, act func(*cobra.Command, *attach.Client) error) *cobra.Command {
	return &cobra.Command{Use: name + " [RUN]", Short: short, Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeRuns, RunE: onRun(act)}
}

func newCtlStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := runCommand("status", "Show the load and the figures", func(cmd *cobra.Command, run *attach.Client) error {
		if asJSON {
			return reportSoFar(run).WriteJSON(cmd.OutOrStdout())
		}
		writeRunStatus(cmd.OutOrStdout(), run)
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the figures so far as a JSON report")
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if ids, _ := attach.IDs(); len(args) == 0 && len(ids) > 1 && !asJSON {
			return forEachRun(cmd, one)
		}
		return one(cmd, args)
	}
	return cmd
}

func newCtlFindCommand() *cobra.Command {
	var by string
	cmd := runCommand("find", "Start a search for the knee", func(cmd *cobra.Command, run *attach.Client) error {
		knob, err := run.State().FindBy, error(nil)
		if by != "" {
			knob, err = engine.ParseKnob(by)
		}
		if err != nil {
			return usageError(err)
		}
		return confirm(cmd, run, run.Find(knob))
	})
	cmd.Flags().StringVar(&by, "by", "", "the `KNOB` to search: rate, users or connections")
	return cmd
}

func newCtlStopCommand() *cobra.Command {
	var all bool
	cmd := runCommand("stop", "End a run, and print its summary once it is saved", stopAttached)
	cmd.Flags().BoolVar(&all, "all", false, "end every run")
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !all:
			return one(cmd, args)
		case len(args) > 0:
			return usageError(errors.New("name a run or give --all, not both"))
		}
		return forEachRun(cmd, one)
	}
	return cmd
}

func forEachRun(cmd *cobra.Command, one func(*cobra.Command, []string) error) error {
	ids, err := attach.IDs()
	for _, name := range runNames(ids) {
		err = errors.Join(err, one(cmd, []string{name}))
	}
	return err
}

func completeKnobs(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, knob := range engine.Knobs() {
		names = append(names, knob.String()+"=")
	}
	return append(names, session.Think+"=", session.Objective+"="), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func setKnobs(cmd *cobra.Command, args []string) error {
	var settings []session.Setting
	var runs []string
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			runs = append(runs, arg)
			continue
		}
		knob, err := engine.ParseKnob(name)
		if err != nil && strings.Trim(name, "-") != "" { // only the run knows its other options
			settings = append(settings, session.Setting{Option: strings.TrimLeft(name, "-"), Text: value})
			continue
		} else if err != nil {
			return usageError(err)
		}
		setting, err := session.ParseSetting(knob, value)
		if err != nil {
			return usageError(fmt.Errorf("%s: %w", knob, err))
		}
		settings = append(settings, setting)
	}
	if len(settings) == 0 || len(runs) > 1 {
		return usageError(errors.New("write each knob as KNOB=VALUE, as in knee ctl set users=500 rate=2k"))
	}
	return onRun(func(cmd *cobra.Command, run *attach.Client) error {
		return confirm(cmd, run, run.Set(settings...))
	})(cmd, runs)
}

// confirm prints the load after a change, unless the run refused it.
func confirm(cmd *cobra.Command, run *attach.Client, refusal error) error {
	if _, refused := errors.AsType[attach.Refusal](refusal); refused {
		return usageError(refusal)
	}
	if refusal == nil {
		state := run.State()
		values := knobValues(state.Snapshot.Load)
		if len(state.Objective) > 0 {
			values += " " + session.Objective + "=" + redact.Clean(state.Objective.String())
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Run %d, %s: %s\n", run.ID(), runPhase(state), values)
	}
	return refusal
}

func listRuns(cmd *cobra.Command, _ []string) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTATE\tFOR\tTERMINAL\tTARGET")
	err := forEachRun(cmd, onRun(func(_ *cobra.Command, run *attach.Client) error {
		state := run.State()
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", run.ID(), runPhase(state), runAge(state), runTerminal(run), runTargets(state, " "))
		return nil
	}))
	return errors.Join(err, table.Flush())
}

func writeRunStatus(out io.Writer, run *attach.Client) {
	state := run.State()
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(out, "  %-10s %s\n", label, redact.Clean(text))
		}
	}
	fmt.Fprintf(out, "Run %d, %s, %s, started %s ago\n", run.ID(), runPhase(state), strings.Replace(runTerminal(run), "lost", "terminal lost", 1), runAge(state))
	if state.Table != nil {
		line("table", tableProgress(state.Table))
	}
	line("load", knobValues(state.Snapshot.Load))
	line("agents", fleetStatus(state.Snapshot.Agents))
	if now := state.Snapshot; now.Phase == engine.Preparing || now.Phase == engine.Connecting {
		line("now", beforeLoad(now))
		return
	}
	if ramp := state.Ramp; ramp != nil && len(ramp.Knobs) > 0 {
		line("ramp", fmt.Sprintf("stage %d of %d, %s of %s", ramp.Stage, ramp.Stages, units.Duration(ramp.Elapsed.Round(time.Second)), units.Duration(ramp.Duration)))
	}
	if state.Search != nil {
		line("search", state.Search.Text)
	}
	for _, target := range state.Targets {
		total := target.Total.Requests
		line("target", target.URL)
		line("last "+units.Duration(target.Window.Round(time.Second)), recentFigures(target, run.State().PerMinute))
		line("whole run", units.Count(total.OK)+" ok, "+units.Count(total.Errors())+" errors")
		if d := target.Total.Deliveries; d.Expected > 0 {
			line("deliveries", units.Count(d.Received)+" received, "+units.Count(d.Lost)+" lost")
		}
		if target.Overall.Outcome != search.Undecided {
			line("objective", strings.TrimSuffix(fmt.Sprintf("%s: %s, %s", state.Objective, target.Overall.Outcome, target.Overall.Failures()), ", "))
		}
		line("limit", target.Limit.Text)
		line("why", target.Bottleneck.Text)
		line("recovery", target.Recovery.Text)
	}
}

func fleetStatus(agents []stats.Agent) string {
	var lost []string
	for _, agent := range agents {
		if agent.Lost {
			lost = append(lost, agent.Name)
		}
	}
	switch {
	case len(agents) == 0:
		return ""
	case len(lost) == 0:
		return fmt.Sprintf("%d, none lost", len(agents))
	}
	return fmt.Sprintf("%d, lost: %s", len(agents), strings.Join(lost, ", "))
}

func recentFigures(target session.TargetState, perMinute bool) string {
	text := units.RateIn(perMinute, target.Rate)
	for _, percent := range []float64{50, 99} {
		text += fmt.Sprintf(", p%g %s", percent, percentileText(target.Recent.Percentile(percent)))
	}
	return text + ", errors " + units.Percent(target.Recent.Requests.ErrorShare())
}

func runPhase(state session.State) string {
	switch {
	case state.Snapshot.Load.Paused:
		return "paused"
	case state.Searching():
		return "searching"
	}
	return string(state.Snapshot.Phase)
}

func runTargets(state session.State, separator string) string {
	var urls []string
	for _, target := range state.Targets {
		urls = append(urls, redact.Line(target.URL))
	}
	return strings.Join(urls, separator)
}

func runAge(state session.State) string {
	if state.Table != nil {
		return runLength(time.Since(state.Table.Started))
	}
	return runLength(state.Snapshot.Age)
}

func runLength(d time.Duration) string { return units.Duration(d.Round(time.Second)) }

func runTerminal(run *attach.Client) string {
	if expiry := run.Expiry(); !expiry.IsZero() {
		return "lost; ends in " + runLength(time.Until(expiry))
	}
	if run.Detached() {
		return "detached"
	}
	return "not detached"
}

func knobValues(load engine.Load) string {
	var words []string
	for _, knob := range engine.Knobs() {
		value := units.Exact(load.Get(knob))
		switch {
		case (knob == engine.Users || knob == engine.Connections) && load.Rate > 0 && load.Users == engine.Auto && load.Connections == engine.Auto:
			value = "auto" // they grow with the rate
		case knob == engine.SpawnRate && load.SpawnRate == 0:
			value = "max"
		case knob == engine.Rate && load.Rate == 0:
			value = "off"
		}
		words = append(words, knob.String()+"="+value)
	}
	if load.ThinkMax > 0 {
		words = append(words, session.Think+"="+load.ThinkText())
	}
	return strings.TrimSpace(strings.Join(append(words, string(load.Changes)), " "))
}
