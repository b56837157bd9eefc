package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/internal/attach"
	"github.com/knee/knee/internal/fleet"
)

// How long to wait for a watch's SSH login, which may include uploading knee. A watch added in
// mid-run gets the short wait, and then finishes logging in in the background.
const firstLoginWait, laterLoginWait = time.Minute, 1500 * time.Millisecond

// A watcher samples one target of a run.
type watcher struct {
	*watch.Watcher
	run    *runner
	target int
}

// startWatcher begins to sample a target, and the connections to it unless agents make them.
func (r *runner) startWatcher(target int) watcher {
	sources := r.Targets[target].Watches
	if !r.fleet.remote() {
		sources = slices.Concat(sources, r.OwnConnections(target))
	}
	return watcher{watch.Start(r.Secrets, sources...), r, target}
}

// Watch adds a source in mid-run. It refuses one whose check fails within laterLoginWait.
func (w watcher) Watch(text string) error {
	r := w.run
	source, err := watch.Parse(text)
	if err != nil {
		return err
	}
	source.SetTLS(r.Targets[w.target].Trust)
	source.SetShell(fleet.Sampler(r.fleet.config.SSH))
	ctx, cancel := context.WithTimeout(context.Background(), laterLoginWait)
	defer cancel()
	if err := source.Check(ctx); err != nil && !errors.Is(err, watch.ErrLoggingIn) {
		source.Close()
		return errors.New(redact.Line(err.Error(), r.Secrets...))
	}
	return w.Add(source)
}

func newCtlWatchCommand() *cobra.Command {
	var which string
	cmd := &cobra.Command{
		Use: "watch SOURCE [RUN]", Short: "Begin to watch a process, a host or a metrics page, as --watch does", Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			target := slices.Index([]string{"a", "b"}, strings.ToLower(which))
			if target < 0 {
				return usageError(errors.New("--for takes a or b"))
			}
			return onRun(func(cmd *cobra.Command, run *attach.Client) error {
				if err := run.Watch(target, args[0]); err != nil {
					return confirm(cmd, run, err)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Run %d watches %s\n", run.ID(), redact.URL(args[0]))
				return nil
			})(cmd, args[1:])
		},
	}
	cmd.Flags().StringVar(&which, "for", "a", "which of two `TARGET`s it belongs to: a or b")
	return cmd
}
