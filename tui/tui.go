// Package tui is the dashboard. It draws a session's state and sets its load,
// and knows no protocol.
package tui

import (
	"cmp"
	"context"
	"os"

	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

// Options adjust a dashboard. The zero value works.
type Options struct {
	// Warnings are shown for the first seconds of the run.
	Warnings []string
	// Detach offers the key that leaves the run going.
	Detach bool
	// SavePreset, if set, offers the key that saves the load. It returns the file's path.
	SavePreset func(name string, state session.State) (string, error)
}

// An Exit says why the dashboard closed.
type Exit int

// The ways in which a dashboard closes.
const (
	Interrupted Exit = iota + 1 // by Ctrl-C, the end of the context or the loss of the terminal
	Quit                        // by the key that ends the run
	Detached                    // by the key that leaves the run going
	Finished                    // because the run ended
)

// Run shows the dashboard on the process's terminal, and has restored the
// terminal when it returns. It never stops the run: the caller does, by the Exit.
// The caller also handles signals, by ending ctx.
func Run(ctx context.Context, run session.Run, options Options) (Exit, error) {
	d := newDashboard(run, options, draw.NewTheme(os.Getenv))
	err := terminal.Run(ctx, d, run.Done())
	select {
	case <-run.Done():
		return cmp.Or(d.exit, Finished), err
	default:
		return cmp.Or(d.exit, Interrupted), err
	}
}
