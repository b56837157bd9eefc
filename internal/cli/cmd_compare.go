package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/internal/report"
)

func newCompareCommand() *cobra.Command {
	tolerance := float64(report.NoTolerance)
	var outputs report.Outputs
	cmd := &cobra.Command{
		Use:   "compare [A B...]",
		Short: "Show how runs differ, beyond their noise",
		Long: "Show how each later run differs from run A. Each is a JSON report, a saved run's number from\n" +
			"knee report --list, or a quoted pattern for the reports of repeats. B is the last run unless\ngiven, and A the one before it.",
		Example: `knee compare
knee compare baseline.json
knee compare before.json after.json --max-regression 10%
knee compare 'old-*.json' 'new-*.json' --html change.html`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > report.MaxCompared {
				return usageError(fmt.Errorf("at most %d runs can be compared: if they are repeats, quote a pattern for each side, such as 'old-*.json'", report.MaxCompared))
			}
			inputs, err := openInputs(append(args, []string{"2", "1"}[min(len(args), 2):]...), outputs)
			if err != nil {
				return err
			}
			comparison, err := report.Compare(inputs, tolerance)
			if err != nil {
				return usageError(err)
			}
			if err := outputs.Check(); err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if outputs.UsesStdout() {
				out = cmd.ErrOrStderr()
			}
			if err := errors.Join(comparison.Write(out, report.StyleFor(out)), outputs.WriteComparison(comparison, cmd.OutOrStdout())); err != nil || !comparison.Failed() {
				return err
			}
			return exitError{status: statusMissed}
		},
	}
	addOptions(cmd, []option.Option{
		{Name: "max-regression", Arg: "SHARE", Set: option.Parsed(&tolerance, units.ParseShare),
			Help: "exit with status 1 if a figure got worse by more than this, such as 10%, and by more than the noise"},
		{Name: "json", Arg: "FILE", Set: option.Text(&outputs.JSON), Help: "write the comparison; - is standard output"},
		{Name: "markdown", Arg: "FILE", Set: option.Text(&outputs.Markdown), Help: "write it as Markdown"},
		{Name: "html", Arg: "FILE", Set: option.Text(&outputs.HTML), Help: "write it as one page with charts"},
		{Name: "junit", Arg: "FILE", Set: option.Text(&outputs.JUnit), Help: "write a JUnit case for each figure"},
	})
	return cmd
}

// openInputs opens the runs to compare. It refuses one that an output would replace.
func openInputs(names []string, outputs report.Outputs) (inputs []report.Input, err error) {
	repeatOf := map[string]string{} // the pattern that each file matched
	for _, name := range names {
		input, paths := report.Input{Source: name}, []string{name}
		if strings.ContainsAny(name, "*?[") && !isFile(name) {
			if paths, _ = filepath.Glob(name); paths == nil {
				return nil, usageError(fmt.Errorf("no file matches %s", name))
			}
			for _, path := range paths {
				if other, taken := repeatOf[filepath.Clean(path)]; taken {
					return nil, usageError(fmt.Errorf("%s matches both %s and %s: give each side runs of its own", path, other, name))
				}
				repeatOf[filepath.Clean(path)] = name
			}
		}
		if strings.Trim(name, "0123456789") == "" && !isFile(name) {
			input.Source = "run " + name
		}
		if at := slices.IndexFunc(paths, outputs.Replaces); at >= 0 {
			return nil, usageError(fmt.Errorf("%s is one of the runs, and would be overwritten: write the comparison to another file", paths[at]))
		}
		for _, path := range paths {
			r, err := openRun(path)
			if err != nil {
				return nil, err
			}
			input.Reports = append(input.Reports, r)
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}
