package shard

import (
	"errors"
	"slices"

	"github.com/knee/knee/engine/driver"
)

const (
	// minShared is the size below which copying bytes is cheaper than sharing them.
	minShared = 8 << 10
	// maxUnread bounds the control bytes kept for a target that has stopped reading.
	maxUnread = 64 << 20
)

var errUnread = errors.New("the target does not read what it asks for")

// A splice is a workload's constant bytes, which belong at an offset in a buffer.
type splice struct {
	offset int
	data   []byte
}

// controlBytes are what a codec has written outside Send.
type controlBytes struct {
	buf     []byte
	splices []splice
}

// An outbox buffers writes while the socket is under backpressure. Shared bytes are not copied, and
// are encrypted a piece at a time as the socket drains.
type outbox struct {
	parts  ring[[]byte]
	bytes  int
	copied int // bytes ever copied into it, as opposed to shared
}

// AppendShared implements protocol.Shard.
func (s *Shard) AppendShared(buf, data []byte) []byte {
	if len(data) < minShared {
		return append(buf, data...)
	}
	s.splices = append(s.splices, splice{len(buf), data})
	s.splicedBytes += len(data)
	return buf
}

// Write implements protocol.Conn.
func (c *conn) Write(data []byte) {
	if len(data) > 0 && c.beginControl() {
		c.control.buf = append(c.control.buf, data...)
	}
}

// WriteShared implements protocol.Conn.
func (c *conn) WriteShared(data []byte) {
	if len(data) < minShared {
		c.Write(data)
	} else if c.beginControl() {
		c.control.splices = append(c.control.splices, splice{len(c.control.buf), data})
	}
}

// beginControl lists the connection for the next flush, unless it has closed.
func (c *conn) beginControl() bool {
	if s := c.pool.shard; c.state != closed && c.control == nil {
		c.control = s.spareControls.take()
		c.control.buf, c.control.splices = s.controlBuffers.take(), c.control.splices[:0]
		s.controlPending = append(s.controlPending, c)
	}
	return c.state != closed
}

// Backlog implements protocol.Conn.
func (c *conn) Backlog() int {
	n := c.socket.Backlog()
	if c.control != nil {
		n += len(c.control.buf)
		for _, shared := range c.control.splices {
			n += len(shared.data)
		}
	}
	if c.outbox != nil {
		n += c.outbox.bytes
	}
	return n
}

func (c *conn) flushControl() {
	s, control := c.pool.shard, c.control
	if c.control = nil; c.state == closed || control == nil {
		return
	}
	if c.writeBlocked && (c.socket.Backlog() > maxUnread || c.outbox != nil && c.outbox.copied > maxUnread) {
		c.close(errUnread)
		return
	}
	c.write(control.buf, control.splices)
	s.controlBuffers.give(control.buf)
	control.buf = nil
	s.spareControls.give(control)
}

// write sends buf with the shared bytes in their places.
func (c *conn) write(buf []byte, splices []splice) {
	if len(splices) == 0 && c.outbox == nil {
		c.transmit(buf)
		return
	}
	from := 0
	for _, shared := range splices {
		c.keep(slices.Clone(c.feed(buf[from:shared.offset])), true)
		c.keep(c.feed(shared.data), false)
		from = shared.offset
	}
	c.keep(slices.Clone(c.feed(buf[from:])), true)
	c.flushPiece()
}

// feed gives the socket pieces of data until it blocks, and returns the rest. Small
// parts are gathered into one piece, so the caller must end with flushPiece.
func (c *conn) feed(data []byte) []byte {
	s := c.pool.shard
	for len(data) > 0 && !c.writeBlocked && c.state != closed {
		n := min(len(data), driver.LargeWrite-len(s.piece))
		if n == driver.LargeWrite {
			c.transmit(data[:n])
		} else if s.piece = append(s.piece, data[:n]...); len(s.piece) == driver.LargeWrite {
			c.flushPiece()
		}
		data = data[n:]
	}
	return data
}

func (c *conn) flushPiece() {
	s := c.pool.shard
	piece := s.piece
	s.piece = piece[:0]
	c.transmit(piece)
}

func (c *conn) keep(data []byte, copied bool) {
	if len(data) == 0 {
		return
	}
	if c.outbox == nil {
		c.outbox = new(outbox)
	}
	*c.outbox.parts.push() = data
	if c.outbox.bytes += len(data); copied {
		c.outbox.copied += len(data)
	}
}

func (c *conn) transmit(data []byte) {
	if len(data) > 0 && c.state != closed {
		c.pool.shard.countsNow().Sent += int64(len(data))
		c.seal(data)
	}
}

// seal writes data through TLS, if any, which may add bytes of its own or hold these back.
func (c *conn) seal(data []byte) {
	s := c.pool.shard
	if c.layer != nil {
		var err error
		if s.sealed, err = c.layer.Seal(s.sealed[:0], data); err != nil {
			c.close(err)
			return
		}
		data = s.sealed
	}
	if len(data) > 0 && !c.socket.Write(data) {
		c.writeBlocked = true
	}
}

// Drained implements driver.Handler.
func (c *conn) Drained() {
	if c.opening != nil {
		c.opening.connect()
		return
	}
	c.writeBlocked = false
	for box := c.outbox; c.outbox != nil && !c.writeBlocked && c.state != closed; {
		part := box.parts.at(0)
		rest := c.feed(*part)
		box.bytes -= len(*part) - len(rest)
		if *part = rest; len(rest) == 0 {
			box.parts.pop()
		}
		if box.parts.len() == 0 {
			c.outbox = nil
		}
	}
	c.flushPiece()
	c.offer()
}
