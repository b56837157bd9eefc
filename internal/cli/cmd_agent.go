package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/internal/fleet"
)

func newAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --nats URL",
		Short: "Join a standing fleet, and make load for its runs",
		Long: "Join a fleet on your NATS cluster, and serve one run after another. An agent opens no port,\n" +
			"and reads no file and runs no program on a controller's word. It does send load wherever\n" +
			"a controller says, so let only those whom you trust publish on that cluster.",
		Example: `knee agent --nats nats://bus:4222
knee agent --nats tls://bus:4222 --nats-creds agent.creds --fleet east`,
		Args: cobra.NoArgs,
	}
	var (
		agent    fleet.Agent
		bus      fleet.NATSConfig
		launched bool
		sampler  bool
	)
	addOptions(cmd, append(bus.Options(),
		option.Option{Name: "name", Arg: "NAME", Set: option.Text(&agent.Name), Help: "what the fleet view calls it (default: the host's name)"},
		option.Option{Name: "launched", Hidden: true, Set: option.Switch(&launched)},
		option.Option{Name: "sampler", Hidden: true, Set: option.Switch(&sampler)}))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if sampler {
			return watch.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		}
		ctx, release := untilSignal(cmd.Context())
		defer release()
		agent.Version, agent.Log = version(), cmd.ErrOrStderr()
		switch {
		case launched:
			agent.Log = io.Discard
			return agent.Launched(ctx, cmd.InOrStdin(), cmd.OutOrStdout())
		case bus.URL == "":
			return usageError(errors.New("an agent needs --nats URL; with only SSH access, use knee run --ssh"))
		}
		return agent.Serve(ctx, bus)
	}
	return cmd
}
