package tlsio

import (
	"encoding/binary"
	"net"
)

const headerSize = 5 // of a record: type, version, length

type stage uint8

const (
	handshaking stage = iota
	blocking
	detached
)

// transport is the connection under crypto/tls: the socket at first, then memory.
// It counts the records after the handshake, because their number is in the nonce.
type transport struct {
	net.Conn
	stage         stage
	read, written recordCounter
	in, out       []byte
	wait          func() bool // for more bytes of a renegotiation; false gives up
}

// errWouldBlock is temporary, because crypto/tls lets a read survive only such errors.
var errWouldBlock error = wouldBlock{}

type wouldBlock struct{}

func (wouldBlock) Error() string   { return "no more bytes yet" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

func (t *transport) Read(p []byte) (int, error) {
	switch t.stage {
	case detached:
		for len(t.in) == 0 {
			if !t.read.inHandshake || !t.wait() {
				return 0, errWouldBlock
			}
		}
		n := copy(p, t.in)
		t.in = t.in[n:]
		return n, nil
	case handshaking:
		// Reading ahead would hide where the handshake ends.
		p = p[:min(len(p), t.read.wanted())]
	}
	n, err := t.Conn.Read(p)
	t.read.pass(p[:n])
	return n, err
}

func (t *transport) Write(p []byte) (int, error) {
	if t.stage == detached {
		t.out = append(t.out, p...)
		return len(p), nil
	}
	n, err := t.Conn.Write(p)
	t.written.pass(p[:n])
	return n, err
}

// A recordCounter follows the records of a stream.
type recordCounter struct {
	begun      uint64
	header     [headerSize]byte
	have, body int // bytes of a header seen; bytes of a body to come

	// Before TLS 1.3 the type of a record is in the clear. The server's side of a full
	// handshake ends with the record after its ChangeCipherSpec.
	sawHandshake, inHandshake, changedCipher bool
}

func (c *recordCounter) between() bool { return c.have == 0 && c.body == 0 }

// wanted is the number of bytes up to the end of the header or the body.
func (c *recordCounter) wanted() int {
	if c.body > 0 {
		return c.body
	}
	return headerSize - c.have
}

func (c *recordCounter) pass(data []byte) {
	for len(data) > 0 {
		n := min(len(data), c.wanted())
		if c.body > 0 {
			c.body -= n
		} else if c.have += copy(c.header[c.have:], data); c.have == headerSize {
			c.begun, c.have, c.body = c.begun+1, 0, int(binary.BigEndian.Uint16(c.header[3:]))
		}
		if data = data[n:]; c.have == 0 {
			c.followHandshake()
		}
	}
}

func (c *recordCounter) followHandshake() {
	switch c.header[0] {
	case typeChangeCipher:
		c.changedCipher = true
	case typeHandshake:
		c.sawHandshake, c.inHandshake = true, true
		if c.changedCipher && c.body == 0 {
			c.inHandshake, c.changedCipher = false, false
		}
	}
}
