package testrig

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below every system's ephemeral range, so that neither an
// outgoing connection nor a listener on port 0 can take one.
const firstPort, lastPort = 20000, 32000

// Port returns a loopback port on which nothing listens, and which no other test
// in any process is given until this one ends.
func Port(t testing.TB) int {
	t.Helper()
	return Ports(t, 1)
}

// Ports reserves n consecutive ports as [Port] does, and returns the first.
func Ports(t testing.TB, n int) int {
	t.Helper()
	for range 1000 {
		first := firstPort + rand.IntN(lastPort-firstPort-n)
		held := reserve(first, n)
		release := func() {
			for _, c := range held {
				_ = c.Close()
			}
		}
		if len(held) == n {
			t.Cleanup(release)
			return first
		}
		release()
	}
	t.Fatalf("found no %d free ports", n)
	return 0
}

// reserve holds each port's UDP twin, as a lock that all processes can see.
func reserve(first, n int) (held []io.Closer) {
	for port := first; port < first+n; port++ {
		twin, err := net.ListenPacket("udp", Addr(port))
		if err != nil {
			break
		}
		if Listening(Addr(port)) {
			_ = twin.Close()
			break
		}
		held = append(held, twin)
	}
	return held
}

// Addr returns the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Listening reports whether addr accepts a connection.
func Listening(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// NeedIPv6 skips the test on a machine that has no IPv6 loopback.
func NeedIPv6(t testing.TB) {
	t.Helper()
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	_ = l.Close()
}
