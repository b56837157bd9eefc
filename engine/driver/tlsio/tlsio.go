// Package tlsio makes TLS connections that a shard can take over: after the
// handshake and login, records are opened and sealed in memory.
package tlsio

import (
	"context"
	"crypto/tls"
	"net"
)

// A Conn is an ordinary blocking TLS connection until it is detached.
type Conn struct {
	*tls.Conn
	transport *transport
	secrets   secrets
}

// Client does the handshake on raw, and closes it on failure.
func Client(ctx context.Context, raw net.Conn, config *tls.Config) (*Conn, error) {
	conn := &Conn{transport: &transport{Conn: raw}}
	config = config.Clone()
	config.KeyLogWriter = &conn.secrets
	conn.Conn = tls.Client(conn.transport, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	*conn.transport = transport{Conn: raw, stage: blocking}
	return conn, nil
}

// Detach returns the underlying connection and the layer that its bytes must
// pass through. The layer may hold bytes already: begin with Open(nil).
func (c *Conn) Detach() (net.Conn, Layer) {
	raw := c.transport.Conn
	c.transport.stage = detached
	library := &libraryLayer{Conn: c}
	if c.ConnectionState().Version < tls.VersionTLS13 {
		return raw, library
	}
	library.early, library.err = library.Open(nil, nil)
	// The direct layer can take over only at a record boundary.
	if library.err == nil && c.transport.read.between() && c.transport.out == nil {
		if direct, ok := newDirectLayer(c, library.early); ok {
			return raw, direct
		}
	}
	return raw, library
}

// A Layer opens and seals the records of one connection.
type Layer interface {
	// Open decrypts the records that received completes, and appends them to plain. It returns io.EOF,
	// perhaps with data, when the target has closed the connection.
	Open(plain, received []byte) ([]byte, error)
	// Seal appends to sealed the records that carry plain.
	Seal(sealed, plain []byte) ([]byte, error)
	// Pending reports, after Open, that the layer has handshake records to send, as in a renegotiation.
	// Seal returns them even if plain is empty.
	Pending() bool
	// Close abandons a renegotiation. It is the last call.
	Close()
}
