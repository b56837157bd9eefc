package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// ignoreBrokenPipes turns a closed pipe into an error from Write. Left to kill
// the process, it would cost the report.
func ignoreBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// Under nohup the user has asked for the run to outlive its terminal.
var hangUpIgnored = signal.Ignored(syscall.SIGHUP)

// untilSignal returns a context that the next request to end the process cancels.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !hangUpIgnored {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}
