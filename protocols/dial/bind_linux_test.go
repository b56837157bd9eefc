package dial

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/internal/testrig"
)

func TestSocketsMayTakeEveryLocalPort(t *testing.T) {
	address := testrig.Addr(testrig.Port(t))
	listen(t, "tcp", address, nil)
	link, err := newDialer(t, "http://"+address).Dial(t.Context(), Call{})
	if err != nil {
		t.Fatal(err)
	}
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
