package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/presets/plan"
)

const listedRuns = 20

func newReportCommand() *cobra.Command {
	var outputs report.Outputs
	var list bool
	var cell int
	cmd := &cobra.Command{
		Use:   "report [FILE]",
		Short: "Show a saved run again, or convert it",
		Long:  "Show a run again, or convert it. Give a JSON report, or a saved run's number from --list;\nwith neither it is the last run.",
		Example: `knee report
knee report --list
knee report 3 --html run.html
knee report result.json --csv -`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			out := cmd.OutOrStdout()
			if list {
				return report.WriteList(out, report.Recent(listedRuns), report.StyleFor(out))
			}
			r, err := openRun(append(args, "1")[0])
			if err == nil && cell > 0 {
				r, err = runOfCell(r, cell)
			}
			if err != nil {
				return err
			}
			if outputs == (report.Outputs{}) {
				printSummary(out, r)
				return nil
			}
			if err := outputs.Check(); err != nil {
				return err
			}
			return outputs.Write(r, out)
		},
	}
	listing := option.Option{Name: "list", Set: option.Switch(&list), Help: "list the recent runs, with their numbers"}
	oneCell := option.Option{Name: "cell", Arg: "N", Set: option.Count(&cell, 1, plan.MaxRuns), Help: "take one run of a table: the middle one of this cell"}
	addOptions(cmd, append([]option.Option{listing, oneCell}, (*plan.OutputFiles)(&outputs).Options()...))
	return cmd
}

func runOfCell(table *report.Report, number int) (*report.Report, error) {
	switch {
	case !table.IsTable():
		return nil, usageError(errors.New("--cell is for a table, and this is a single run: leave it out"))
	case number > len(table.Cells):
		return nil, usageError(fmt.Errorf("there is no cell %d: the table has 1 to %d", number, len(table.Cells)))
	case len(table.Cells[number-1].Runs) == 0:
		return nil, usageError(fmt.Errorf("the table was stopped before cell %d had a run", number))
	}
	return table.Cells[number-1].Typical(), nil
}

// openRun opens a file, or else the saved run that a number names, 1 being the last.
func openRun(name string) (*report.Report, error) {
	if number, err := strconv.Atoi(name); err == nil && !isFile(name) {
		switch saved := report.SavedPaths(); {
		case len(saved) == 0:
			return nil, usageError(errors.New("no run has been saved yet: make one with knee run or knee demo, or name a JSON report"))
		case number < 1 || number > len(saved):
			return nil, usageError(fmt.Errorf("there is no run %d: the saved runs are 1, the last, to %d", number, len(saved)))
		default:
			name = saved[number-1]
		}
	}
	r, err := report.Open(name)
	return r, usageError(err)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
