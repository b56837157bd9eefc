package frame

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/protocols/internal/httphead"
)

const (
	maxResponse = 256 << 10
	acceptGUID  = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
)

var (
	readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 1024) }}
	// ownHeaders are written by Request itself.
	ownHeaders = map[string]bool{"Host": true, "Upgrade": true, "Connection": true, "Sec-Websocket-Key": true, "Sec-Websocket-Version": true}
)

// A Handshake asks for a WebSocket. It does not use ws.Dialer, which refuses a
// Connection header that lists more than Upgrade, as proxies send.
type Handshake struct {
	url          *url.URL
	header       http.Header
	subprotocols []string
	key          string
}

// NewHandshake returns a handshake for one connection.
func NewHandshake(u *url.URL, header http.Header, subprotocols []string) *Handshake {
	var nonce [16]byte
	_, _ = rand.Read(nonce[:])
	return &Handshake{u, header, subprotocols, base64.StdEncoding.EncodeToString(nonce[:])}
}

// Upgrade makes a handshake on socket, and returns the bytes that came behind the response.
func Upgrade(socket io.ReadWriter, u *url.URL, header http.Header, subprotocols []string) (early []byte, err error) {
	h := NewHandshake(u, header, subprotocols)
	if _, err := socket.Write(h.Request()); err != nil {
		return nil, err
	}
	return h.read(socket)
}

// Accept implements protocol.Handshake.
func (h *Handshake) Accept(data []byte) (used int, err error) {
	lineOfOther := bytes.IndexByte(data, '\n') >= 0 && !bytes.HasPrefix(data, []byte("HTTP/"))
	if !lineOfOther && len(data) < maxResponse && !bytes.Contains(data, []byte("\n\r\n")) && !bytes.Contains(data, []byte("\n\n")) {
		return 0, nil
	}
	unread := bytes.NewReader(data)
	early, err := h.read(unread)
	return len(data) - unread.Len() - len(early), err
}

// read returns the bytes that it took from behind the response. Another status than 101 is a StatusError.
func (h *Handshake) read(from io.Reader) (early []byte, err error) {
	limited, reader := &io.LimitedReader{R: from, N: maxResponse}, readers.Get().(*bufio.Reader)
	reader.Reset(limited)
	defer func() { reader.Reset(nil); readers.Put(reader) }()

	response, err := http.ReadResponse(reader, nil) //nolint:bodyclose // closing would read a refusal's body
	_, network := errors.AsType[net.Error](err)
	switch {
	case err != nil && limited.N == 0:
		return nil, errors.New("WebSocket upgrade: the response has over 256 KB of headers")
	case network, errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case err != nil:
		return nil, errors.New("WebSocket upgrade: the answer is not HTTP (check the scheme and port)")
	}
	if err := checkResponse(response, h.key, slices.Concat(h.subprotocols, h.header.Values("Sec-Websocket-Protocol"))); err != nil {
		limited.N = 0 // do not wait for the rest of the body
		response.Request = &http.Request{Method: http.MethodGet, URL: h.url, Header: h.header}
		return nil, httphead.Refused(err, response)
	}
	early, _ = reader.Peek(reader.Buffered())
	return bytes.Clone(early), nil
}

// Request implements protocol.Handshake.
func (h *Handshake) Request() []byte {
	out := bytes.NewBuffer(make([]byte, 0, 256))
	fmt.Fprintf(out, "GET %s HTTP/1.1\r\nHost: %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
		strings.ReplaceAll(h.url.RequestURI(), " ", "%20"), cmp.Or(h.header.Get("Host"), h.url.Host), h.key)
	if len(h.subprotocols) > 0 {
		fmt.Fprintf(out, "Sec-WebSocket-Protocol: %s\r\n", strings.Join(h.subprotocols, ", "))
	}
	_ = h.header.WriteSubset(out, ownHeaders)
	return append(out.Bytes(), "\r\n"...)
}

func checkResponse(response *http.Response, key string, offered []string) error {
	header, accept := response.Header, sha1.Sum([]byte(key+acceptGUID))
	switch agreed := header.Get("Sec-Websocket-Protocol"); {
	case response.StatusCode != http.StatusSwitchingProtocols:
		return StatusError(response.StatusCode)
	case !strings.EqualFold(header.Get("Upgrade"), "websocket"), !httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade"):
		return errors.New("WebSocket upgrade: the response lacks its Upgrade or Connection header")
	case header.Get("Sec-Websocket-Accept") != base64.StdEncoding.EncodeToString(accept[:]):
		return errors.New("WebSocket upgrade: wrong Sec-WebSocket-Accept")
	case header.Get("Sec-Websocket-Extensions") != "":
		return errors.New("WebSocket upgrade: the target uses an extension, and knee has none")
	case (agreed != "" || len(offered) > 0) && !httpguts.HeaderValuesContainsToken(offered, agreed):
		return errors.New("WebSocket upgrade: the target agreed to none of the subprotocols offered (see --subprotocol)")
	}
	return nil
}

// A StatusError is the HTTP status with which a target answered an upgrade.
type StatusError int

func (r StatusError) Error() string {
	if r == http.StatusOK {
		return "WebSocket upgrade answered with HTTP 200: this is a plain HTTP address (check the path)"
	}
	return fmt.Sprintf("WebSocket upgrade refused: HTTP %d %s", int(r), http.StatusText(int(r)))
}

// Await reads from socket until step is done. It is for logins, before the engine has the socket. step
// gets the unconsumed bytes, starting with early. Await returns those left over.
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

// BlockingWriter is a Writer for a socket that the engine does not have yet. A failed
// write shows in the next read.
type BlockingWriter struct{ Socket io.Writer }

// Write blocks until p is written.
func (d BlockingWriter) Write(p []byte) { _, _ = d.Socket.Write(p) }

// Backlog is always 0, since Write blocks.
func (BlockingWriter) Backlog() int { return 0 }
