package dial

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/driver"
)

// Begin starts a connection without blocking, and returns its socket for a protocol.Opening.
// It returns errors.ErrUnsupported where only Dial will do: for TLS, a proxy, a name that
// has to be looked up, or one that has other addresses to try after a failure.
//
// If writesAtOnce, the final ACK of the TCP handshake is delayed and sent with the first bytes.
func (d *Dialer) Begin(options Options, writesAtOnce bool) (descriptor int, err error) {
	if d.secure(options) || d.proxy.Given() || d.unixSocket != "" {
		return 0, errors.ErrUnsupported
	}
	host, port, turn, err := d.destination(options.Address, options.Slot)
	if err != nil {
		return 0, err
	}
	addresses := d.names.fixed(host, port)
	if addresses == nil {
		addresses = d.names.known(host, d.reaches)
	}
	if len(addresses) != 1 || !d.reaches(addresses[0]) || addresses[0].Zone() != "" {
		return 0, errors.ErrUnsupported
	}
	to, from := netip.AddrPortFrom(addresses[0], port), d.source(addresses[0], turn)
	if from.Zone() != "" {
		return 0, errors.ErrUnsupported
	}
	family := unix.AF_INET6
	if to.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if writesAtOnce {
		driver.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1)
	}
	if err := beginConnect(fd, from, to); err != nil {
		_ = unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// known returns a host's usable addresses if they are cached, and never blocks.
func (r *resolver) known(host string, reachable func(netip.Addr) bool) []netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.answers[host]; a != nil {
		select {
		case <-a.ready:
			return a.usable(reachable)
		default:
		}
	}
	return nil
}

func beginConnect(fd int, from netip.Addr, to netip.AddrPort) error {
	driver.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if setPortOptions(fd, from.IsValid()); from.IsValid() {
		if errno := callWithAddress(unix.SYS_BIND, fd, netip.AddrPortFrom(from, 0)); errno != 0 {
			return errno
		}
	}
	if errno := callWithAddress(unix.SYS_CONNECT, fd, to); errno != 0 && errno != unix.EINPROGRESS {
		return errno
	}
	// TCP self-connect: if nobody listens on a local port, the kernel may pick it as the source port.
	if to.Addr().IsLoopback() && isOwnAddress(fd, to) {
		return unix.ECONNREFUSED
	}
	return nil
}

// A socketAddress has room for a sockaddr_in or a sockaddr_in6.
type socketAddress [unix.SizeofSockaddrInet6]byte

func socketAddressOf(a netip.AddrPort) (raw socketAddress) {
	binary.BigEndian.PutUint16(raw[2:], a.Port())
	if a.Addr().Is4() {
		binary.NativeEndian.PutUint16(raw[:], unix.AF_INET)
		*(*[4]byte)(raw[4:]) = a.Addr().As4()
	} else {
		binary.NativeEndian.PutUint16(raw[:], unix.AF_INET6)
		*(*[16]byte)(raw[8:]) = a.Addr().As16()
	}
	return raw
}

// callWithAddress makes bind or connect as a raw system call. With unix.Connect the Go
// scheduler takes the shard's P away during the call, which costs 10% more CPU.
func callWithAddress(call uintptr, fd int, a netip.AddrPort) unix.Errno {
	raw := socketAddressOf(a)
	_, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(len(raw)))
	return errno
}

func isOwnAddress(fd int, a netip.AddrPort) bool {
	var own socketAddress
	size := uint32(len(own))
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&own)), uintptr(unsafe.Pointer(&size)))
	return own == socketAddressOf(a)
}
