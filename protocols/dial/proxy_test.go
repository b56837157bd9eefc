package dial

import (
	"bufio"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
)

func TestARefusedTunnelKeepsWhatTheProxySaid(t *testing.T) {
	for reply, want := range map[string]string{
		"HTTP/1.1 503 Busy\r\nContent-Length: 4\r\n\r\nfull": "full",
		"HTTP/1.1 503 Busy\r\n\r\n":                          "", // and the connection stays open
	} {
		client, proxy := net.Pipe()
		go func() {
			_, _ = proxy.Read(make([]byte, 1024))
			_, _ = io.WriteString(proxy, reply)
		}()
		err := new(Proxy).tunnel(client, "shop.test:443")
		_ = client.Close()
		if told, ok := errors.AsType[*protocol.TranscribedError](err); !ok || string(told.Transcribe().Reply.Body) != want {
			t.Errorf("%q gave %v, without the body %q", reply, err, want)
		}
	}
}

func TestOnlyAResolveThatNamesTheProxyMovesIt(t *testing.T) {
	asked := make(chan string, 1)
	address := testrig.Serve(t, func(conn net.Conn) {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		asked <- line
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	})
	_, port, _ := net.SplitHostPort(address)
	for target, proxy := range map[string]string{"http://shop.test": address, "http://127.0.0.3": "proxy.test:" + port} {
		d := newDialer(t, target, "proxy", proxy, "resolve", "proxy.test:*:127.0.0.1", "resolve", "127.0.0.2")
		link, err := d.Dial(t.Context(), Options{Forwardable: true})
		testrig.Check(t, err)
		_ = link.Socket.Close()
		if got := <-asked; got != "CONNECT 127.0.0.2:80 HTTP/1.1\r\n" {
			t.Errorf("%s: the proxy got %q", target, got)
		}
	}
	if newDialer(t, "http://shop.test", "proxy", "proxy.test", "resolve", "127.0.0.1").Local() {
		t.Error("a remote proxy was taken for local")
	}
}
