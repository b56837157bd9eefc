package cli

import (
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/serve"
)

func newServeCommand() *cobra.Command {
	var list strings.Builder
	writeTargets(&list, nil)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the built-in targets",
		Long:  "Run the built-in targets, on loopback unless --host says otherwise:\n\n" + list.String(),
		Example: `knee serve
knee serve --workers 50 --service-time 5ms
knee serve --host 0.0.0.0 --port 5084-5307
knee serve --grpc-port 50051 --tls`,
		Args: cobra.NoArgs,
	}
	var config serve.Config
	var child bool
	addOptions(cmd, append(config.Options(), option.Option{Name: "child", Hidden: true, Set: option.Switch(&child)}))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := config.Check(); err != nil {
			return usageError(err)
		}
		server, err := serve.Start(config)
		if err != nil {
			return err
		}
		defer server.Close()
		if child {
			return server.ServeParent(cmd.InOrStdin(), cmd.OutOrStdout())
		}
		ctx, release := untilSignal(cmd.Context())
		defer release()
		writeTargets(cmd.OutOrStdout(), server.URLs)
		cmd.PrintErrf("\nServing until Ctrl-C. In another terminal, try: knee %s\n", server.URLs["queue"])
		<-ctx.Done()
		return nil
	}
	return cmd
}

func writeTargets(w io.Writer, urls serve.URLs) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, target := range serve.Targets() {
		_, _ = io.WriteString(table, "  "+target.Name+"\v"+urls[target.Name]+"\v"+target.Help+"\n")
	}
	_ = table.Flush()
}
