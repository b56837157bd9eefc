package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// ignoreBrokenPipes turns a closed pipe into an error from Write. SIGPIPE would kill knee
// before it saves the report.
func ignoreBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// Under nohup the user has asked for the run to outlive its terminal.
var hangUpIgnored = signal.Ignored(syscall.SIGHUP)

// untilAskedToEnd returns a context that the next SIGINT or SIGTERM cancels.
func untilAskedToEnd(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// untilHangUp returns a context that the loss of the terminal cancels.
func untilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	if hangUpIgnored {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// untilSignal returns a context that SIGINT, SIGTERM or a hang-up cancels.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, releaseEnd := untilAskedToEnd(ctx)
	ctx, releaseHangUp := untilHangUp(ctx)
	return ctx, func() { releaseHangUp(); releaseEnd() }
}
