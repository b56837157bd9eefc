// Package tlsio makes TLS connections that a shard can take over: after the
// handshake and login, records are opened and sealed in memory.
package tlsio

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
)

// A Conn is an ordinary blocking TLS connection until it is detached.
type Conn struct {
	*tls.Conn
	transport *transport
}

// Client does the handshake on raw, and closes it on failure.
func Client(ctx context.Context, raw net.Conn, config *tls.Config) (*Conn, error) {
	transport := &transport{Conn: raw}
	conn := &Conn{Conn: tls.Client(transport, config), transport: transport}
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

// Detach returns the underlying connection and the layer that its bytes must
// pass through. The layer may hold bytes already: begin with Open(nil).
func (c *Conn) Detach() (net.Conn, Layer) {
	raw := c.transport.Conn
	c.transport.detached = true
	return raw, memoryLayer{c}
}

// A Layer opens and seals the records of one connection.
type Layer interface {
	// Open appends to plain what the next received bytes complete. It returns
	// io.EOF, perhaps with data, when the target has closed the connection.
	Open(plain, received []byte) ([]byte, error)
	// Seal appends to sealed the records that carry plain.
	Seal(sealed, plain []byte) ([]byte, error)
}

type memoryLayer struct{ *Conn }

func (l memoryLayer) Open(plain, received []byte) ([]byte, error) {
	l.transport.in = received
	for {
		if len(plain) == cap(plain) {
			plain = append(plain, 0)[:len(plain)]
		}
		n, err := l.Read(plain[len(plain):cap(plain)])
		plain = plain[:len(plain)+n]
		if errors.Is(err, errStarved) {
			return plain, nil
		}
		if err != nil {
			return plain, err
		}
	}
}

func (l memoryLayer) Seal(sealed, plain []byte) ([]byte, error) {
	// What a read had to answer, such as a key update, goes first.
	l.transport.out = append(sealed, l.transport.out...)
	_, err := l.Write(plain)
	sealed, l.transport.out = l.transport.out, nil
	return sealed, err
}

// transport is the connection under crypto/tls: the socket at first, then memory.
type transport struct {
	net.Conn
	detached bool
	in, out  []byte
}

// errStarved is temporary, because crypto/tls lets a read survive only such errors.
var errStarved error = starved{}

type starved struct{}

func (starved) Error() string   { return "no more bytes yet" }
func (starved) Timeout() bool   { return true }
func (starved) Temporary() bool { return true }

func (t *transport) Read(p []byte) (int, error) {
	if !t.detached {
		return t.Conn.Read(p)
	}
	if len(t.in) == 0 {
		return 0, errStarved
	}
	n := copy(p, t.in)
	t.in = t.in[n:]
	return n, nil
}

func (t *transport) Write(p []byte) (int, error) {
	if !t.detached {
		return t.Conn.Write(p)
	}
	t.out = append(t.out, p...)
	return len(p), nil
}
