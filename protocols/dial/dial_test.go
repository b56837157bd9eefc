package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
)

func build(target string, flags ...string) (*Dialer, error) {
	var settings Settings
	if err := option.Apply(settings.Options(), flags...); err != nil {
		return nil, err
	}
	u, err := ParseURL(target, schemes)
	if err != nil {
		return nil, err
	}
	return settings.Dialer(u, option.System{})
}

func newDialer(t *testing.T, target string, flags ...string) *Dialer {
	t.Helper()
	d, err := build(target, flags...)
	testrig.Check(t, err)
	return d
}

// listen greets each connection, through TLS if there is a config.
func listen(t *testing.T, network, address string, config *tls.Config) {
	t.Helper()
	listener, err := net.Listen(network, address)
	testrig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Write([]byte("hello"))
			_ = conn.Close()
		}
	}()
}

// visit dials and reads the greeting.
func visit(t *testing.T, d *Dialer, options Options) (protocol.Link, error) {
	link, err := d.Dial(t.Context(), options)
	if err == nil {
		defer link.Socket.Close()
		_, err = io.ReadFull(link.Socket, make([]byte, 5))
	}
	return link, err
}

func TestSlotsSpreadOverAddressesPortsAndSources(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has many loopback addresses")
	}
	port := testrig.Ports(t, 2)
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		listen(t, "tcp", fmt.Sprint(host, ":", port), nil)
		listen(t, "tcp", fmt.Sprint(host, ":", port+1), nil)
	}
	d := newDialer(t, fmt.Sprintf("ws://a.test,b.test:%d-%d", port, port+1), "source", "127.0.0.5-127.0.0.6,127.0.0.9",
		"resolve", "a.test:*:127.0.0.1,127.0.0.2", "resolve", "b.test:*:127.0.0.3,127.0.0.4")
	pairs := map[string]int{}
	for slot := range 48 {
		link, err := visit(t, d, Options{Slot: slot})
		if _, bare := link.Socket.(*net.TCPConn); err != nil || !bare || link.Connect <= 0 {
			t.Fatalf("got %+v, %v", link, err)
		}
		pairs[fmt.Sprint(link.Socket.LocalAddr().(*net.TCPAddr).IP, link.Socket.RemoteAddr())]++
	}
	for pair, n := range pairs {
		if n != 2 || d.Addresses() != 24 {
			t.Errorf("%s has %d connections of 48, over %d pairs", pair, n, d.Addresses())
		}
	}
}

func TestEachAgentOfAFleetGoesRoundAllHostsPortsAndSources(t *testing.T) {
	const pairs, each = 2 * 6 * 2, 4000
	d := newDialer(t, "ws://a.test,b.test:5000-5005", "source", "127.0.0.5-127.0.0.6")
	for _, agents := range []int{2, 6, 7, 24} {
		type pair struct {
			host, source string
			port         uint16
		}
		counts := map[pair]int{}
		for i := range pairs * each {
			host, port, turn, _ := d.destination("", i*agents+1)
			source := d.socketDialer(t.Context(), netip.IPv4Unspecified(), turn, 1).LocalAddr
			counts[pair{host, string(source.(*net.TCPAddr).IP), port}]++
		}
		for p, n := range counts {
			if n < each*0.94 || n > each*1.06 {
				t.Errorf("one of %d agents has %d connections to %s:%d from one source, want about %d", agents, n, p.host, p.port, each)
			}
		}
	}
}

func lookUpBothFamilies(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("::ffff:127.0.0.1")}, nil
}

func TestANameNeedsOnlyOneAddressThatListens(t *testing.T) {
	testrig.NeedIPv6(t)
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		port := testrig.Port(t)
		listen(t, "tcp", fmt.Sprint(host, ":", port), nil)
		d := newDialer(t, fmt.Sprint("http://both.test:", port))
		d.names.lookUp = lookUpBothFamilies
		for slot := range 4 {
			if _, err := visit(t, d, Options{Slot: slot}); err != nil {
				t.Errorf("%s, slot %d: %v", host, slot, err)
			}
		}
	}
}

func TestARefusalIsNotBlamedOnTheSource(t *testing.T) {
	d := newDialer(t, fmt.Sprint("http://both.test:", testrig.Port(t)), "source", "127.0.0.1")
	d.names.lookUp = lookUpBothFamilies
	for range 2 {
		if _, err := visit(t, d, Options{}); err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAStormMakesOneLookUpAndAMovedNameIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookUps atomic.Int32
		names := resolver{lookUp: func(context.Context, string, string) ([]netip.Addr, error) {
			time.Sleep(10 * time.Millisecond)
			return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, byte(lookUps.Add(1))})}, nil
		}}
		for _, want := range []string{"[127.0.0.1]", "[127.0.0.2]"} {
			var storm sync.WaitGroup
			for range 100 {
				storm.Go(func() {
					if found, err := names.resolve(t.Context(), "name", 80); err != nil || fmt.Sprint(found.addresses) != want {
						t.Errorf("got %v, %v, want %s", found, err, want)
					}
				})
			}
			storm.Wait()
			time.Sleep(2 * answerLife)
		}
	})
}

func TestTLS(t *testing.T) {
	ca, address := testrig.NewCA(t), testrig.Addr(testrig.Port(t))
	config := ca.ServerConfig()
	config.NextProtos, config.ClientCAs, config.ClientAuth = []string{"h2"}, ca.Pool, tls.RequireAndVerifyClientCert
	listen(t, "tcp", address, config)
	client := []string{"cert", ca.Client.CertFile, "key", ca.Client.KeyFile}
	trusting := append([]string{"cacert", ca.CertFile}, client...)
	for _, c := range []struct {
		flags            []string
		serverName, want string
	}{
		{trusting, "", ""},
		{append([]string{"insecure", "true"}, client...), "", ""},
		{client, "", "bad certificate"},
		{trusting[:2], "", "certificate required"},
		{append([]string{"sni", "other.test"}, trusting...), "", "not other.test"},
		{append([]string{"sni", "other.test"}, trusting...), "localhost", ""},
	} {
		link, err := visit(t, newDialer(t, "https://"+address, c.flags...), Options{ALPN: []string{"h2"}, ServerName: c.serverName})
		switch {
		case c.want != "" && (err == nil || !strings.Contains(protocol.Cause(err), c.want)):
			t.Errorf("%v gave %v, want %q", c.flags, err, c.want)
		case c.want == "" && (err != nil || link.TLS <= 0 || Negotiated(link.Socket) != "h2"):
			t.Errorf("%v gave %+v, %v", c.flags, link, err)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(testrig.ShortDir(t), "s")
	listen(t, "unix", path, nil)
	link, err := visit(t, newDialer(t, "http://service.test", "unix-socket", path), Options{})
	if _, bare := link.Socket.(*net.UnixConn); err != nil || !bare {
		t.Errorf("got %T, %v", link.Socket, err)
	}
}

func TestDuringBreaksOffALogin(t *testing.T) {
	socket, _ := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	err := During(ctx, socket, func() error {
		cancel()
		_, err := socket.Read(make([]byte, 1))
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	notPEM := testrig.WriteFile(t, "ca.der", "binary")
	for want, flags := range map[string][]string{
		"HOST:PORT:IP":        {"resolve", "example.com:10.0.0.1"},
		"not an IP address":   {"source", "eth0"},
		"must rise":           {"source", "10.0.0.9-10.0.0.1"},
		"at most 65536":       {"source", "10.0.0.0-10.255.0.0"},
		"leave out --source":  {"source", "127.0.0.1", "unix-socket", "s"},
		"no certificate":      {"cacert", notPEM},
		"cannot read":         {"cert", notPEM + ".missing"},
		"its unencrypted key": {"cert", notPEM},
		"add --cert":          {"key", notPEM},
	} {
		if _, err := build("https://h", flags...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", flags, err, want)
		}
	}
}
