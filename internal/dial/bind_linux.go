package dial

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// deferPortChoice has the kernel pick the local port at connect and not at bind,
// so that each destination has the whole range of a source address.
func deferPortChoice(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		// A kernel without the option only has fewer ports.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	})
}
