package cli

import (
	"github.com/spf13/cobra"

	"github.com/knee/knee/presets/plan"
)

func newRunCommand() *cobra.Command {
	return withTargets(false, &cobra.Command{
		Use:   "run TARGET [TARGET]",
		Short: "Load a target, or two side by side",
		Long: "Load a target, or two side by side. On a terminal this opens the dashboard, where every\n" +
			"knob can be turned; otherwise it prints a line a second. Both end with a summary.",
		Example: `knee run http://localhost:8080/ --rate 500 -d 1m
knee run https://example.com/orders -X POST --body @order.json -u 50 --think 1s
knee run redis://localhost --ratio 1:10 --size 1KB -c 50 -p 10
knee run ws://localhost:8080/echo --ramp 'connections=100..10k/2m' --interval 1s
knee run http://localhost:8080/old http://localhost:8080/new --for b -H 'X-Beta: 1'
knee run http://localhost:8080/ --slo 'p99<20ms' --headless --json result.json`,
	})
}

func newFindCommand() *cobra.Command {
	return withTargets(true, &cobra.Command{
		Use:   "find TARGET [TARGET]",
		Short: "Search for the highest load that meets an objective",
		Long: "Search for the highest load at which the target meets an objective. With no --slo,\n" +
			"one is derived from the latency at low load.",
		Example: `knee find http://localhost:8080/ --slo 'p99<20ms,errors<1%'
knee find redis://localhost --slo 'p99<2ms' --max-rate 100k
knee find ws://localhost:8080/echo --by connections --interval 1s --slo 'p99<1s'`,
	})
}

func withTargets(find bool, cmd *cobra.Command) *cobra.Command {
	flags := addPlanFlags(cmd)
	flags.given.Find = find
	cmd.RunE = flags.execute
	cmd.ValidArgsFunction = func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var starts []string
		for _, scheme := range plan.SchemeNames() {
			starts = append(starts, scheme+"://")
		}
		return starts, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}
