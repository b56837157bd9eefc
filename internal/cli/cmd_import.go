package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/presets"
	"github.com/knee/knee/presets/importer"
	"github.com/knee/knee/presets/plan"
)

type importFlags struct {
	run   bool
	save  string
	given plan.Plan // knee's own flags, which override the imported plan
	trafficFlags
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import TOOL ARGUMENT... | har FILE | log FILE... | openapi FILE",
		Short: "Make a test of another tool's command, a recording, a log or a specification",
		Long: "Print the knee command that does what another tool's command does. The tools are\n" + strings.Join(importer.Tools(), ", ") + ".\n" +
			"A browser's recording (har), access logs, an OpenAPI 3 file, or several curl commands on standard input become a preset.\n" +
			"Flags of knee run, given before the tool's name, are laid over the result. - reads the command from standard input.",
		Example: `knee import memtier_benchmark -s localhost -t 4 -c 50 --ratio 1:10 --test-time 60
knee import --run wrk -t 2 -c 100 -d 30s http://localhost:8080/
knee import --run --rate 200 -d 1m curl http://localhost:8080/orders --json '{"id": 1}'
knee import --save echo fortio load -qps 1000 -c 16 -t 1m http://localhost:8080/echo
knee import --target http://localhost:8080 --save visit har visit.har
knee import --target http://localhost:8080 --run --rate 500 log access.log access.log.1.gz
knee import --target http://localhost:8080 --methods all openapi api.yaml`,
		Args:      cobra.MinimumNArgs(1),
		ValidArgs: append(importer.Tools(), importer.FileKinds()...),
		RunE:      f.execute,
	}
	cmd.Flags().SetInterspersed(false)
	addOptions(cmd, append([]option.Option{
		{Name: "run", Set: option.Switch(&f.run), Help: "run the command instead of printing it"},
		{Name: "save", Arg: "NAME", Set: option.Text(&f.save), Help: "save it as a preset of your own"},
	}, f.options()...))
	for _, o := range plan.Options() {
		o.Hidden, o.Set = true, func(text string) error { f.given.Add(o.Name, text); return nil }
		addFlag(cmd, o)
	}
	return cmd
}

func (f *importFlags) execute(cmd *cobra.Command, words []string) error {
	ofFiles := slices.Contains(importer.FileKinds(), words[0])
	if ofFiles {
		// A file has no flags of its own, so knee's may follow it.
		cmd.Flags().SetInterspersed(true)
		if err := cmd.Flags().Parse(words); err != nil {
			return flagError(cmd, err)
		}
		if words = cmd.Flags().Args(); cmd.Flags().Changed("help") {
			return cmd.Help()
		} else if f.run && f.target == "" {
			return usageError(errNoTarget)
		}
	}
	if f.run && (words[0] == "-" || ofFiles && slices.Contains(words, "-")) {
		f.given.Add("headless", "true")
	}
	// Fork first, so that only the child, which makes the load, reads, prints and saves anything.
	if f.run && ofFiles {
		if parent, err := new(localFlags).fork(f.given); parent {
			return err
		}
	}
	result, err := f.translate(cmd.InOrStdin(), words)
	if err == nil && result.Traffic && f.run && f.target == "" {
		err = errNoTarget
	}
	if err != nil {
		return usageError(err)
	}
	lost := strings.Join(result.Lost, ", ")
	if f.run && lost != "" {
		return usageError(fmt.Errorf("%s: knee would not send the same, since it cannot carry over %s: "+
			"take that out, or leave out --run to get something to edit", result.Tool, lost))
	}
	if f.run && !ofFiles {
		if parent, err := new(localFlags).fork(result.Runs[0].Plan); parent {
			return err
		}
	}
	for _, note := range result.Notes {
		fmt.Fprintf(os.Stderr, "%s: %s\n", result.Tool, note)
	}
	if lost != "" {
		fmt.Fprintf(os.Stderr, "%s: this is NOT the same load, since it lacks %s\n", result.Tool, lost)
	}
	if !f.run {
		printCommands(cmd.OutOrStdout(), result)
	}
	if err := f.checkImported(result); err != nil {
		return usageError(err)
	}
	if result.Traffic && !f.run {
		f.sayHowToRun(result)
	}
	if err := f.savePresets(result); err != nil || !f.run {
		return err
	}
	return runInOrder(cmd.Context(), result.Runs)
}

func (f *importFlags) translate(stdin io.Reader, words []string) (importer.Result, error) {
	options, err := f.trafficOptions()
	if err != nil {
		return importer.Result{}, err
	}
	if slices.Equal(words, []string{"-"}) {
		data, err := option.ReadAll(stdin)
		if err != nil {
			return importer.Result{}, fmt.Errorf("standard input: %w", err)
		}
		text, err := option.Decode(data)
		if err != nil {
			return importer.Result{}, fmt.Errorf("standard input: %w", err)
		}
		words = []string{text}
	}
	var result importer.Result
	if slices.Contains(importer.FileKinds(), words[0]) {
		result, err = importer.ImportFiles(words[0], words[1:], stdin, options)
	} else {
		result, err = importer.Import(words, option.System{}, options)
	}
	if err == nil && !result.Traffic && len(f.hosts)+len(f.methods) > 0 {
		err = errors.New("--host and --methods choose among many requests, and this is one command: leave them out")
	}
	if err != nil {
		return result, err
	}
	if several := len(result.Runs) > 1; several && slices.ContainsFunc(f.given.Settings, writesFile) {
		return result, fmt.Errorf("that is %d runs, and each would replace the last one's file: choose one test with -t, or see knee report --list afterwards", len(result.Runs))
	} else if several {
		f.given.Add("headless", "true")
	}
	for i, run := range result.Runs {
		result.Runs[i].Plan = f.retarget(run.Plan, &result).Override(f.given)
	}
	return result, nil
}

func writesFile(s plan.Setting) bool {
	return plan.IsOutput(s.Name) && s.Name != "headless" && s.Value != "-"
}

// secretReference matches a KNEE_ variable in a setting or in an expression.
var secretReference = regexp.MustCompile(`(?m)\$\{(KNEE_\w+)\}|: (KNEE_\w+)$`)

func printCommands(w io.Writer, result importer.Result) {
	var variables []string
	for _, run := range result.Runs {
		shown := run.Plan.Redacted()
		for _, s := range run.Plan.Settings {
			if plan.IsOutput(s.Name) {
				shown.Add(s.Name, s.Value)
			}
		}
		line := shown.CommandLine()
		if run.Plan.Mix != nil && !result.Traffic {
			fmt.Fprintln(os.Stderr, "A mix has no flags, so this is a preset: keep it with --save NAME, or use --run.")
		}
		if run.Plan.Mix != nil || result.Traffic {
			line = strings.TrimSpace(string(run.Plan.YAML("Imported from " + result.Tool)))
		}
		for _, match := range secretReference.FindAllStringSubmatch(line, -1) {
			variables = append(variables, match[1]+match[2])
		}
		fmt.Fprintln(w, line)
	}
	if slices.Sort(variables); variables != nil {
		fmt.Fprintf(os.Stderr, "Secrets are not shown: export %s first, or use knee import --run.\n", strings.Join(slices.Compact(variables), ", "))
	}
}

func (f *importFlags) savePresets(result importer.Result) error {
	if f.save == "" {
		return nil
	}
	description := "Imported from " + result.Tool
	if result.Lost != nil {
		description += ", without " + strings.Join(result.Lost, ", ")
	}
	for _, run := range result.Runs {
		name := f.save
		if len(result.Runs) > 1 {
			name += "-" + strings.ReplaceAll(run.Name, "_", "-")
		}
		path, err := presets.Save(name, run.Plan.YAML(description))
		if err != nil {
			return usageError(err)
		}
		fmt.Fprintf(os.Stderr, "Saved; knee run --preset %s runs it: %s\n", name, redact.Clean(path))
	}
	return nil
}

// runInOrder goes on after a missed objective, but not after a failure or a signal.
func runInOrder(ctx context.Context, runs []importer.NamedPlan) (err error) {
	var local localFlags
	if len(runs) == 1 {
		_, err = local.run(ctx, runs[0].Plan, nil)
		return err
	}
	ctx, release := untilSignal(ctx)
	defer release()
	for i, run := range runs {
		fmt.Fprintf(os.Stderr, "\n%s, %d of %d\n", run.Name, i+1, len(runs))
		_, latest := local.run(ctx, run.Plan, nil)
		if statusOf(latest) > statusMissed {
			return latest
		}
		if err = errors.Join(err, latest); ctx.Err() != nil {
			break
		}
	}
	return err
}
