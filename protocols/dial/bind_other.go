//go:build !linux

package dial

import "syscall"

// choosePorts has no options to set on this system.
func choosePorts(bool) func(_, _ string, raw syscall.RawConn) error { return nil }
