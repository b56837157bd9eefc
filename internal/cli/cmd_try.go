package cli

import (
	"fmt"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/internal/tryout"
	"github.com/knee/knee/presets/plan"
)

func newTryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "try [TARGET [TARGET]]",
		Short: "Make one pass as one user, and print each request and reply",
		Long: "Make one pass as one user, and print each request and reply with what was captured and\n" +
			"checked. It takes the flags of a run. Each journey, or each request of a mix, is made once,\n" +
			"with every chance taken and no thinking. The status is 1 if one of them fails.",
		Example: `knee try http://localhost:8080/orders --body '{"item":7}'
knee try --preset my-shop.yaml
knee try --preset shop --demo`,
		Args: cobra.MaximumNArgs(plan.MaxTargets),
	}
	flags := addPlanFlags(cmd)
	addOptions(cmd, []option.Option{{Name: "demo", Set: option.Switch(&flags.given.Demo), Help: "try the preset on its built-in target, as knee demo does"}})
	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		flags.setTargets(urls)
		p, err := flags.plan()
		if err != nil {
			return usageError(err)
		}
		if flags.local.dryRun {
			return flags.local.check(p)
		}
		return try(cmd, p)
	}
	return cmd
}

func try(cmd *cobra.Command, p plan.Plan) error {
	if p.Demo {
		child, err := startBuiltInTargets(cmd.Context())
		if err != nil {
			return err
		}
		defer child.Close()
		p = withBuiltInTargets(p, child)
	}
	built, err := plan.Build(p, option.System{})
	if err == nil {
		err = built.CheckObjective()
	}
	if err != nil {
		return usageError(err)
	}
	if _, given := p.Get("seed"); !given {
		built.Engine.Seed = rand.Uint64()
	}
	ctx, release := untilSignal(cmd.Context())
	defer release()
	out, status := cmd.OutOrStdout(), statusDone
	for i, workload := range built.Engine.Workloads {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, "Trying", redact.Clean(workload.Describe().URL))
		switch result, err := tryout.Run(ctx, out, workload, built.Engine); {
		case err != nil:
			return usageError(err)
		case !result.Reached:
			status = statusFailed
		case !result.Passed:
			status = max(status, statusMissed)
		}
	}
	return exitWith(status)
}
