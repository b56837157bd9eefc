package dial

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/knee/knee/engine/protocol"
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
