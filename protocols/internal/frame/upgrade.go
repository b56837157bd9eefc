package frame

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/gobwas/ws"
)

const maxResponse = 256 << 10

var errEndlessResponse = errors.New("WebSocket upgrade: the response has over 256 KB of headers")

// Upgrade asks for a WebSocket on socket, and returns the bytes that came behind
// the response. Another status than 101 is a Refusal.
func Upgrade(socket net.Conn, u *url.URL, header http.Header, subprotocols []string) (early []byte, err error) {
	dialer := ws.Dialer{Protocols: subprotocols, Host: header.Get("Host")}
	if dialer.Host != "" {
		header = header.Clone()
		header.Del("Host")
	}
	if len(header) > 0 {
		dialer.Header = ws.HandshakeHeaderHTTP(header)
	}
	limited := &limitedSocket{Writer: socket, LimitedReader: io.LimitedReader{R: socket, N: maxResponse}}
	buffered, agreed, err := dialer.Upgrade(limited, u)
	if err != nil {
		return nil, explain(err, limited.N == 0)
	}
	if buffered != nil {
		early = make([]byte, buffered.Buffered())
		_, _ = buffered.Read(early)
		ws.PutReader(buffered)
	}
	if len(subprotocols) > 0 && agreed.Protocol == "" {
		return nil, errors.New("WebSocket upgrade: the target agreed to none of the subprotocols (see --subprotocol)")
	}
	return early, nil
}

type limitedSocket struct {
	io.Writer
	io.LimitedReader
}

// A Refusal is the HTTP status with which a target answered an upgrade.
type Refusal int

func (r Refusal) Error() string {
	if r == http.StatusOK {
		return "WebSocket upgrade answered with HTTP 200: this is a plain HTTP address (check the path)"
	}
	return fmt.Sprintf("WebSocket upgrade refused: HTTP %d %s", int(r), http.StatusText(int(r)))
}

func explain(err error, endless bool) error {
	if status, ok := errors.AsType[ws.StatusError](err); ok {
		return Refusal(status)
	}
	if endless {
		return errEndlessResponse
	}
	return fmt.Errorf("WebSocket upgrade: %w", err)
}

// Await reads from socket until step is satisfied, for a login before the engine
// has the socket. step is offered what has come and is not used yet, beginning
// with early. Await returns what is left.
func Await(socket io.Reader, early []byte, step func(data []byte) (used int, done bool, err error)) ([]byte, error) {
	var buf []byte
	for {
		used, done, err := step(early)
		if early = early[used:]; err != nil || done {
			return append([]byte(nil), early...), err
		}
		if used > 0 {
			continue
		}
		if buf == nil {
			buf = make([]byte, 1024) // more than a control frame, the most that a step leaves
		}
		kept := copy(buf, early)
		n, err := io.ReadAtLeast(socket, buf[kept:], 1)
		if err != nil {
			return nil, err
		}
		early = buf[:kept+n]
	}
}

// Direct is a Writer for a socket that the engine does not have yet. A failed
// write shows in the next read.
type Direct struct{ Socket io.Writer }

// Write blocks until p is written.
func (d Direct) Write(p []byte) { _, _ = d.Socket.Write(p) }
