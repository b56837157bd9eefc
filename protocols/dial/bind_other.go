//go:build !linux

package dial

import (
	"errors"
	"syscall"
)

// Begin leaves every connection to Dial on this system.
func (*Dialer) Begin(Options, bool) (descriptor int, err error) { return 0, errors.ErrUnsupported }

// choosePorts has no options to set on this system.
func choosePorts(bool) func(_, _ string, raw syscall.RawConn) error { return nil }
