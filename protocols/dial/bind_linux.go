package dial

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/driver"
)

// allPorts is the range 1 to 65535, packed for IP_LOCAL_PORT_RANGE. The kernel clamps it to its own range.
const allPorts = -1<<16 | 1

func choosePorts(hasSource bool) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { setPortOptions(int(fd), hasSource) })
	}
}

// setPortOptions tunes how the kernel picks a local port. Errors are ignored: an older kernel
// only has fewer ports, or finds them more slowly.
func setPortOptions(fd int, hasSource bool) {
	// With a range of its own, a socket takes odd and even ports alike. Without,
	// each connect tries all even ones first, which is slow once they are taken.
	driver.SetOption(fd, unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE, allPorts)
	if hasSource {
		// With the port chosen at connect, not at bind, each destination gets the whole range.
		driver.SetOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	}
}
