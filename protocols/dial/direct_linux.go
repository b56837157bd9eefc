package dial

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Begin starts a connection without blocking, and returns its socket for a protocol.Opening.
// It returns errors.ErrUnsupported where only Dial will do: for TLS, a proxy, a name that
// has to be looked up, or one that has other addresses to try after a failure.
//
// If writesAtOnce, the last packet of TCP's handshake waits for the first bytes and carries them.
func (d *Dialer) Begin(call Call, writesAtOnce bool) (descriptor int, err error) {
	if d.secure(call) || d.proxy.Given() || d.unixSocket != "" {
		return 0, errors.ErrUnsupported
	}
	host, port, turn, err := d.destination(call.Address, call.Slot)
	if err != nil {
		return 0, err
	}
	addresses := d.names.known(host, port).usable(d.reaches)
	if len(addresses) != 1 || addresses[0].Zone() != "" {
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
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1)
	}
	if err := beginConnect(fd, from, to); err != nil {
		_ = unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// known returns the answer for a host if it needs no wait, and else one without addresses.
func (r *resolver) known(host string, port uint16) *answer {
	if addresses := r.fixed(host, port); addresses != nil {
		return &answer{addresses: addresses}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.answers[host]; a != nil {
		select {
		case <-a.ready:
			return a
		default:
		}
	}
	return new(answer)
}

func beginConnect(fd int, from netip.Addr, to netip.AddrPort) error {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if setPortOptions(fd, from.IsValid()); from.IsValid() {
		if err := unix.Bind(fd, socketAddress(netip.AddrPortFrom(from, 0))); err != nil {
			return err
		}
	}
	if err := unix.Connect(fd, socketAddress(to)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	// If nobody listens on a local port, the kernel may give it to this socket and connect that to itself.
	if to.Addr().IsLoopback() && localAddress(fd) == to {
		return unix.ECONNREFUSED
	}
	return nil
}

func localAddress(fd int) netip.AddrPort {
	own, _ := unix.Getsockname(fd)
	switch own := own.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(own.Addr), uint16(own.Port))
	}
	return netip.AddrPort{}
}

func socketAddress(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}
