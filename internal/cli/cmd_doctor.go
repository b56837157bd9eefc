package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/internal/doctor"
	"github.com/knee/knee/presets/plan"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [TARGET]",
		Short: "Check this machine for a load, and the way to a target",
		Long: "Check this machine for a wanted load, and the way to a target: name, TCP, TLS, login and one\n" +
			"request. It takes the flags of a run, prints the commands that would lift each limit, and\n" +
			"changes nothing.",
		Example: `knee doctor -c 100k
knee doctor https://example.com/
knee doctor rediss://cache.example.com:10000 --preset redis-azure`,
		Args: cobra.MaximumNArgs(plan.MaxTargets),
	}
	flags := addPlanFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		flags.setTargets(urls)
		p, err := flags.plan()
		if err != nil {
			return usageError(err)
		}
		check, err := newDoctorRun(p)
		if err != nil || flags.local.dryRun {
			return usageError(err)
		}
		ctx, release := untilSignal(cmd.Context())
		defer release()
		return check.run(ctx, cmd.OutOrStdout())
	}
	return cmd
}

// writingOptions names the options by which a workload would change the targets' data.
// Protocols share names, and an option that writes in one may be harmless in another.
func writingOptions(targets []plan.TargetSpec) (names []string) {
	for _, group := range plan.Groups() {
		mayApply := func(t plan.TargetSpec) bool {
			p, known := plan.ProtocolOf(t.URL)
			return !known || p.Name == group.Title
		}
		if !slices.ContainsFunc(targets, mayApply) {
			continue
		}
		for _, o := range group.Options {
			if o.Writes {
				names = append(names, o.Name)
			}
		}
	}
	return names
}

// A doctorRun is a plan without the options that write, with a check for each target.
type doctorRun struct {
	runner
	targets []doctor.TargetCheck // only for targets that have a URL
}

func newDoctorRun(p plan.Plan) (*doctorRun, error) {
	if len(p.Targets) == 0 {
		p.Targets = []plan.TargetSpec{{}}
	}
	writes := writingOptions(p.Targets)
	p = p.WithoutAny(writes...)
	p.Mix = slices.DeleteFunc(slices.Clone(p.Mix), func(r plan.Request) bool {
		return slices.ContainsFunc(r.Settings, func(s plan.Setting) bool { return slices.Contains(writes, s.Name) })
	})
	var named []int
	for i, target := range p.Targets {
		if target.URL == "" {
			p.Targets[i].URL = "localhost" // only so that the load can be worked out
		} else {
			named = append(named, i)
		}
	}
	built, err := plan.Build(p, option.System{})
	if err != nil {
		return nil, err
	}
	c := &doctorRun{runner: runner{Built: built}}
	for _, i := range named {
		c.targets = append(c.targets, doctor.TargetCheck{Workload: built.Engine.Workloads[i], Dial: built.Targets[i].Dial, Timeout: built.Engine.Timeout})
	}
	return c, nil
}

func (c *doctorRun) run(ctx context.Context, w io.Writer) error {
	status, demands := statusDone, c.demands()
	for i, check := range c.targets {
		fmt.Fprintln(w, "The way to", check.Workload.Describe().URL)
		check.Found = func(f doctor.Finding) { f.Write(w, c.Secrets...) }
		primaries, ok := check.Run(ctx)
		if !ok {
			status = statusFailed
		}
		if i < len(demands) {
			demands[i].Connections *= primaries
			demands[i].Addresses = max(demands[i].Addresses, primaries)
		}
		fmt.Fprintln(w)
	}
	connections := 0
	for _, demand := range demands {
		connections += demand.Connections
	}
	fmt.Fprintf(w, "This machine, with connections at %s\n", units.Count(connections))
	for _, f := range doctor.Machine(demands...) {
		if f.Write(w); f.Verdict == doctor.Fail {
			status = max(status, statusMissed)
		}
	}
	return exitWith(status)
}
