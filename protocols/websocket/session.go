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

// A baseCodec is what the codecs of all scenarios have in common.
type baseCodec struct {
	protocol.QuietCodec
	*worker
	frames   frame.Reader
	gathered []byte // the start of a message, for the rules
	slot     int32
	pinged   bool // and not yet answered
	pingedAt time.Duration
}

func (s *baseCodec) codec() protocol.Codec {
	switch {
	case s.Tracker != nil:
		return &fanOutCodec{baseCodec: *s}
	case s.Scenarios.Silent():
		return &listenCodec{*s}
	}
	return &echoCodec{baseCodec: *s}
}

func (s *baseCodec) Opened(protocol.Conn) { s.pingedAt = s.Shard.Now() }

func (s *baseCodec) Tick(c protocol.Conn) error {
	if s.ping == 0 {
		return nil
	}
	waited := s.Shard.Now() - s.pingedAt
	switch s.pinged = s.pinged && !s.frames.Ponged; {
	case s.pinged && waited >= s.Run.Timeout():
		return errNoPong
	case !s.pinged && waited >= s.ping:
		s.pinged, s.pingedAt, s.frames.Ponged = true, s.Shard.Now(), false
		c.Write(frame.New(ws.OpPing, nil))
	}
	return nil
}

func (s *baseCodec) Leave(c protocol.Conn) bool {
	c.Write(frame.CloseFrame(ws.StatusNormalClosure))
	return true
}

// A listenCodec only counts what it is sent.
type listenCodec struct{ baseCodec }

func (*listenCodec) Send(buf []byte, _ *protocol.Request) []byte { return buf }

func (l *listenCodec) Receive(c protocol.Conn, data []byte) (int, error) {
	return l.read(c, data, func(piece frame.Piece, _ bool) {
		if piece.Last {
			fanout.CountOutbound(l.Shard, nil, l.frames.Size())
		}
	})
}

// A fanOutCodec is the codec of a fan-out.
type fanOutCodec struct {
	baseCodec
	member fanout.Member
}

func (m *fanOutCodec) Opened(c protocol.Conn) {
	m.baseCodec.Opened(c)
	m.Tracker.Join(&m.member, int(m.slot), "")
}

func (m *fanOutCodec) Send(buf []byte, r *protocol.Request) []byte {
	message := m.Tracker.Send(&m.member, r)
	m.Values.Mark, m.Values.To = message.Tag, message.To
	return m.appendFrame(buf, m.write(m.slot, r))
}

func (m *fanOutCodec) Receive(c protocol.Conn, data []byte) (int, error) {
	return m.read(c, data, func(piece frame.Piece, _ bool) {
		if m.Tracker.Scan(&m.member, piece.Data); piece.Last {
			m.Tracker.Received(&m.member, m.frames.Size())
		}
	})
}

func (m *fanOutCodec) Leave(c protocol.Conn) bool {
	return m.Tracker.Leave(&m.member) && m.baseCodec.Leave(c)
}

func (m *fanOutCodec) Closed(protocol.Conn, error) { m.Tracker.Drop(&m.member) }
