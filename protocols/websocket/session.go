package websocket

import (
	"errors"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
)

var errNoPong = errors.New("the target did not answer a WebSocket ping in time")

// A session is what the codecs of all scenarios have in common.
type session struct {
	protocol.QuietCodec
	*worker
	frames   frame.Reader
	seat     int32
	pinged   bool // and not yet answered
	pingedAt time.Duration
}

func (s *session) codec() protocol.Codec {
	switch {
	case s.book != nil:
		return &member{session: *s}
	case s.Plan.Silent():
		return &listener{*s}
	}
	return &echoer{session: *s}
}

func (s *session) Opened(protocol.Conn) { s.pingedAt = s.shard.Now() }

func (s *session) Tick(c protocol.Conn) error {
	if s.ping == 0 {
		return nil
	}
	waited := s.shard.Now() - s.pingedAt
	switch s.pinged = s.pinged && !s.frames.Ponged; {
	case s.pinged && waited >= s.timeout:
		return errNoPong
	case !s.pinged && waited >= s.ping:
		s.pinged, s.pingedAt, s.frames.Ponged = true, s.shard.Now(), false
		c.Write(frame.New(ws.OpPing, nil))
	}
	return nil
}

func (s *session) Leave(c protocol.Conn) bool {
	c.Write(frame.Goodbye(ws.StatusNormalClosure))
	return true
}

// A listener only counts what it is sent.
type listener struct{ session }

func (*listener) Send(buf []byte, _ *protocol.Request) []byte { return buf }

func (l *listener) Receive(c protocol.Conn, data []byte) (int, error) {
	return l.frames.Read(c, data, func(piece frame.Piece) error {
		if piece.Last {
			fanout.CountOutbound(l.shard, nil, l.frames.Size())
		}
		return nil
	})
}

// A member is a connection of a fan-out.
type member struct {
	session
	place fanout.Member
}

func (m *member) Opened(c protocol.Conn) {
	m.session.Opened(c)
	m.book.Join(&m.place, int(m.seat), "")
}

func (m *member) Send(buf []byte, r *protocol.Request) []byte {
	message := m.book.Send(&m.place, r)
	m.values.Mark, m.values.To = message.Tag, message.To
	return m.appendFrame(buf, m.write(m.seat, r))
}

func (m *member) Receive(c protocol.Conn, data []byte) (int, error) {
	return m.frames.Read(c, data, func(piece frame.Piece) error {
		if m.book.Scan(&m.place, piece.Data); piece.Last {
			m.book.Received(&m.place, m.frames.Size())
		}
		return nil
	})
}

func (m *member) Leave(c protocol.Conn) bool { return m.book.Leave(&m.place) && m.session.Leave(c) }

func (m *member) Closed(protocol.Conn, error) { m.book.Drop(&m.place) }
