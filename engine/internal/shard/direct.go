package shard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// maxDirectDials bounds the connect syscalls per loop iteration, which delay due requests.
const maxDirectDials = 4

// An opening is a non-blocking connect made on the shard, without a goroutine. It handles the socket's
// events until the connection is open.
type opening struct {
	protocol.Opening
	conn      *conn
	began     time.Duration
	connected bool
	response  []byte // the handshake's response so far
}

// dialDirect reports false if the connection needs a goroutine.
func (s *Shard) dialDirect(c *conn, slot protocol.ConnSlot) bool {
	d := &s.dialer
	if d.direct == nil {
		return false
	}
	s.readClock()
	begun, err := d.direct.DialDirect(slot, c.first != nil || c.pool.queued() > len(d.openings))
	if errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	if d.inRound++; err != nil {
		c.dialed(dialed{err: err})
		return true
	}
	c.opening = d.ended.take()
	*c.opening = opening{Opening: begun, conn: c, began: s.now}
	d.openings = append(d.openings, c.opening)
	if c.socket, err = d.driver.Connecting(begun.Descriptor, c); err != nil {
		c.opening.end(err)
	}
	return true
}

// connect is called at the first sign that the target has accepted.
func (o *opening) connect() {
	if o.connected {
		return
	}
	s := o.conn.pool.shard
	s.readClock()
	if o.connected, o.Connect = true, s.now-o.began; o.Handshake == nil {
		o.end(nil)
		return
	}
	o.conn.socket.Write(o.Handshake.Request())
}

func (o *opening) received(data []byte) {
	if o.Handshake == nil {
		o.Early = data
	}
	if o.connect(); o.Handshake == nil {
		return
	}
	if o.response != nil {
		data = append(o.response, data...)
	}
	switch used, err := o.Handshake.Accept(data); {
	case err != nil || used > 0:
		o.Early = data[used:]
		o.end(err)
	case o.response == nil:
		o.response = slices.Clone(data)
	default:
		o.response = data
	}
}

func (o *opening) end(err error) {
	c, s := o.conn, o.conn.pool.shard
	i := slices.Index(s.dialer.openings, o)
	s.dialer.openings, c.opening = slices.Delete(s.dialer.openings, i, i+1), nil
	c.dialed(dialed{link: o.Link, socket: c.socket, took: s.now - o.began, err: err})
	s.dialer.ended.give(o)
}

// expireOpenings times out direct dials. The list is oldest first.
func (s *Shard) expireOpenings() {
	for d := &s.dialer; len(d.openings) > 0 && s.now-d.openings[0].began >= s.dialTimeout(); {
		d.openings[0].end(context.DeadlineExceeded)
	}
}
