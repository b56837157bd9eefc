//go:build !unix

package attach

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// Supported says whether a run can leave its terminal on this system.
const Supported = false

const errRefused = syscall.Errno(10061) // WSAECONNREFUSED

// Fork does nothing here.
func Fork() (status int, parent bool) { return 0, false }

// WithParent returns ctx.
func WithParent(ctx context.Context) context.Context { return ctx }

func leaveTerminal(func()) error {
	return errors.New("this system has no way to: leave the run in a window of its own, and use knee attach or knee ctl from another")
}

func temporaryFolder() string { return os.TempDir() }

// private trusts the access list that a folder inherits from the user's profile.
func private(os.FileInfo) bool { return true }
