package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/tui"
)

func newAttachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [RUN]",
		Short: "Bring back the dashboard of a run that is going",
		Long: "Open the dashboard of a run on this machine, with its history. Any number of terminals can.\n" +
			"q ends the run; d or Ctrl-C leaves it going.",
		Example: `knee run http://localhost:8080/ --rate 500 --detach
knee attach`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRuns,
		RunE:              onRun(showAttached),
	}
}

func showAttached(cmd *cobra.Command, run *attach.Client) error {
	if !onTerminal() {
		return usageError(errors.New("the dashboard needs a terminal (ssh -t gives one): from a script, use knee ctl status"))
	}
	ctx, release := untilSignal(cmd.Context())
	defer release()
	leave, err := run.RegisterDashboard()
	if err != nil {
		return err
	}
	defer leave()
	exit, err := tui.Run(ctx, run, tui.Options{Detach: true, SavePreset: knobSaver(run.Plan())})
	switch {
	case exit == tui.Interrupted && (ctx.Err() != nil || !onTerminal()):
		return nil // if the run had lost its own terminal, it is unattended again
	case err != nil:
		return err
	case exit == tui.Quit || exit == tui.Finished:
		return stopAttached(cmd, run)
	}
	if err := run.LeaveRunning(); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Run %d goes on. knee ctl stop %[1]d ends it.\n", run.ID())
	return nil
}

// stopAttached ends a run if it is still going, and prints its summary.
func stopAttached(cmd *cobra.Command, run *attach.Client) error {
	state := run.Stop(cmd.Context())
	ending, ok := run.Ending()
	if !ok {
		return fmt.Errorf("run %d was killed or does not answer: knee report shows what it last saved", run.ID())
	}
	saved, err := report.Open(ending.Saved)
	if err != nil {
		saved = reportSoFar(run)
	}
	saved.AddFailureSamples(state)
	printSummary(cmd.OutOrStdout(), saved)
	if err == nil {
		printSaved(cmd.ErrOrStderr(), ending.Saved)
	}
	if ending.Problem != "" {
		return errors.New(ending.Problem)
	}
	return outcome(state)
}

// reportSoFar reports on the current state. For a table it covers only the current run.
func reportSoFar(run *attach.Client) *report.Report {
	return report.New(run.State(), report.About{Version: version(), Plan: run.Plan()})
}

// onRun wraps act to attach to the run named by the argument, or to the only run if there is no argument.
func onRun(act func(*cobra.Command, *attach.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		id, err := pickRun(args)
		if err != nil {
			return err
		}
		run, err := attach.Dial(id)
		if errors.Is(err, attach.ErrNoRun) {
			return fmt.Errorf("run %d is not going: knee ctl list shows those that are, and knee report those that ended", id)
		}
		if err != nil {
			return err
		}
		defer run.Close()
		return act(cmd, run)
	}
}

func pickRun(args []string) (int, error) {
	if len(args) > 0 {
		id, err := strconv.Atoi(args[0])
		if err != nil {
			return 0, usageError(errors.New("a run goes by its number: knee ctl list shows them"))
		}
		return id, nil
	}
	ids, err := attach.IDs()
	switch {
	case err != nil:
		return 0, err
	case len(ids) == 0:
		return 0, errors.New("no run is going: knee run --detach starts one, and knee report shows the last that ended")
	case len(ids) > 1:
		return 0, usageError(fmt.Errorf("several runs are going: add one of %s to the command (knee ctl list describes them)", strings.Join(runNames(ids), ", ")))
	}
	return ids[0], nil
}

func runNames(ids []int) (names []string) {
	for _, id := range ids {
		names = append(names, strconv.Itoa(id))
	}
	return names
}

func completeRuns(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ids, _ := attach.IDs() // completion cannot show an error
	return runNames(ids), cobra.ShellCompDirectiveNoFileComp
}
