package dial

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/driver"
)

// allPorts is the range 1 to 65535 as the kernel packs it. It is cut to the system's own.
const allPorts = -1<<16 | 1

func choosePorts(hasSource bool) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { setPortOptions(int(fd), hasSource) })
	}
}

// setPortOptions tells the kernel how to pick a socket's local port. One that lacks
// an option only has fewer ports, or finds them more slowly.
func setPortOptions(fd int, hasSource bool) {
	// With a range of its own, a socket takes odd and even ports alike. Without,
	// each connect tries all even ones first, which is slow once they are taken.
	driver.SetOption(fd, unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE, allPorts)
	if hasSource {
		// Chosen at connect and not at bind, each destination has the whole range.
		driver.SetOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	}
}
