package dial

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/internal/testrig"
)

func TestSocketsMayTakeEveryLocalPort(t *testing.T) {
	address := testrig.Addr(testrig.Port(t))
	listen(t, "tcp", address, nil)
	link, err := newDialer(t, "http://"+address).Dial(t.Context(), Options{})
	testrig.Check(t, err)
	defer link.Socket.Close()
	raw, _ := link.Socket.(*net.TCPConn).SyscallConn()
	var ports int
	_ = raw.Control(func(fd uintptr) { ports, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE) })
	if err != nil {
		t.Skip("this kernel has no range of ports for a socket:", err)
	}
	if low, high := uint16(ports), uint16(ports>>16); low != 1 || high != 65535 {
		t.Errorf("the range is %d to %d", low, high)
	}
}

func TestBeginConnectsFromItsSourceAndLeavesTheRestToDial(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			continue // this machine has no IPv6
		}
		defer listener.Close()
		source := map[string]string{"127.0.0.1": "127.0.0.9", "[::1]": "::1"}[host]
		fd, err := newDialer(t, "http://"+listener.Addr().String(), "source", source).Begin(Options{}, false)
		testrig.Check(t, err)
		defer unix.Close(fd)
		far, err := listener.Accept()
		testrig.Check(t, err)
		defer far.Close()
		from, to := far.RemoteAddr().(*net.TCPAddr).AddrPort(), listener.Addr().(*net.TCPAddr).AddrPort()
		if from.Addr().String() != source || !isOwnAddress(fd, from) || isOwnAddress(fd, to) {
			t.Errorf("connected from %v to %v", from, to)
		}
	}
	for _, target := range []string{"https://127.0.0.1", "http://not-looked-up.test"} {
		if _, err := newDialer(t, target).Begin(Options{}, false); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", target, err)
		}
	}
}
