//go:build !linux

package dial

import "syscall"

// deferPortChoice does nothing: only Linux can bind an address without a port.
func deferPortChoice(_, _ string, _ syscall.RawConn) error { return nil }
