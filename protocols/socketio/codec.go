package socketio

import (
	"bytes"
	"errors"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/reply"
)

const (
	causeLacksText = "the answer lacks the text of --reply"
	causeLateJoin  = "a join was acknowledged after knee had stopped waiting, so what was sent to the room before counts as lost"
)

var errSilent = errors.New("the server has sent nothing, not even a ping, for its pingInterval and pingTimeout")

// A codec is one socket in one namespace.
type codec struct {
	*worker
	packetReader
	member           fanout.Member
	id               string
	slot             int32
	silence, heardAt time.Duration

	// acks finds a request by the number of its acknowledgement, which is also its Handle.
	// A request's own ID is too large for a number in JavaScript.
	acks    map[uint32]uint64
	lastAck uint32
	// tags takes the place of acks in a mix, since an acknowledgement need not repeat its echo's tag.
	tags map[uint32][fanout.TagSize]byte

	order        *reply.FIFOMatcher // nil unless callbacks are matched by order
	pingedBehind bool               // a ping was sent after the last request

	// Of the packet being read:
	wanted   bool
	scanner  reply.Scanner
	answers  uint64 // a request's ID
	progress int32
	answer   []byte // while a request is being failed
}

func (k *worker) newCodec(c *client, slot int) *codec {
	return &codec{worker: k, packetReader: c.packetReader, id: c.id, slot: int32(slot), silence: c.silence}
}

func (c *codec) Opened(conn protocol.Conn) {
	switch c.heardAt = c.Shard.Now(); {
	case c.Tracker != nil:
		c.Tracker.Join(&c.member, int(c.slot), c.id)
		if c.callback == nil && c.Scenarios.Has(fanout.Echo) {
			c.tags = map[uint32][fanout.TagSize]byte{}
		}
	case c.Checker != nil:
		c.order = c.Checker.NewFIFOMatcher(func() bool { return c.caughtUp(conn) })
	case c.callback == nil && !c.Scenarios.Silent():
		c.acks = map[uint32]uint64{}
	}
}

// caughtUp asks by a ping whether the server has read every request.
func (c *codec) caughtUp(conn protocol.Conn) bool {
	if !c.pingedBehind {
		c.pingedBehind, c.frames.Ponged = true, false
		conn.Write(frame.New(ws.OpPing, nil))
	}
	return c.frames.Ponged
}

func (c *codec) Send(buf []byte, r *protocol.Request) []byte {
	c.message = appendHead(c.message[:0], event, c.namespace)
	wantsAck := c.callback == nil && c.Scenarios.Mix[r.Op].Scenario == fanout.Echo
	if wantsAck {
		c.lastAck = max(c.lastAck+1, 1)
		c.message = appendID(c.message, uint64(c.lastAck))
	}
	switch {
	case c.Tracker != nil:
		sent := c.Tracker.Send(&c.member, r)
		c.Values.Mark, c.Values.To = sent.Tag, sent.To
		if wantsAck {
			r.Handle, c.tags[c.lastAck] = c.lastAck, [fanout.TagSize]byte(sent.Tag)
		}
	case c.acks != nil:
		r.Handle, c.acks[c.lastAck] = c.lastAck, r.ID
	case c.order != nil:
		c.pingedBehind = false
		c.order.Sent()
	default:
		c.mark = c.Marker.Append(c.mark[:0], c.slot, r)
		c.Values.Mark = c.mark
	}
	c.message = c.AppendMessage(c.message, &c.events[r.Op], c.slot, r)
	fanout.CountInbound(c.Shard, r, len(c.message))
	return c.Shared.AppendFrame(c.Shard, c.Masker, buf, ws.OpText, c.message)
}

func (c *codec) Receive(conn protocol.Conn, data []byte) (int, error) {
	c.heardAt = c.Shard.Now()
	return c.read(conn, data, func(p part) error {
		if p.first {
			c.begin(p.Data)
		}
		switch {
		case c.packet.kind != event && c.packet.kind != ack:
		case c.Tracker != nil && c.wanted:
			if c.Tracker.Scan(&c.member, p.Data); p.Last {
				c.Tracker.Received(&c.member, c.size)
			}
		case c.Tracker != nil, c.Scenarios.Silent():
			if p.Last && (c.wanted || c.Tracker != nil) {
				fanout.CountOutbound(c.Shard, nil, c.size)
			}
		default:
			c.echoed(conn, p)
		}
		return nil
	})
}

// begin decides whether a packet is one of those that are timed.
func (c *codec) begin(data []byte) {
	c.scanner, c.answers = reply.Scanner{}, 0
	if c.packet.kind == ack && c.packet.id == joinID && c.joins() {
		c.joining.Store(joinsAcknowledged)
		c.Shard.RecordError(causeLateJoin)
	}
	if c.wanted = c.callback == nil; !c.wanted {
		c.wanted = c.packet.kind == event && bytes.HasPrefix(data, c.callback)
	} else if id := uint32(c.packet.id); c.packet.kind == ack && c.packet.id == uint64(id) {
		c.answers = c.acks[id]
		delete(c.acks, id)
		if tag, ok := c.tags[id]; ok {
			delete(c.tags, id)
			c.Tracker.Scan(&c.member, tag[:])
		}
	}
}

func (c *codec) echoed(conn protocol.Conn, p part) {
	if c.wanted && c.answers == 0 && c.callback != nil && c.carries {
		if r, _ := c.Marker.Find(&c.scanner, c.slot, p.Data); r != nil {
			c.answers = r.ID
		}
	}
	holdsText := c.reply == nil || c.reply.Follow(&c.progress, p.Piece)
	if !p.Last {
		return
	}
	r := c.Shard.Find(c.answers)
	if c.wanted && c.order != nil {
		r = c.order.Claim(conn)
	}
	switch fanout.CountOutbound(c.Shard, r, c.size); {
	case r == nil:
		c.Shard.Count(nil, reply.Unmatched, 1)
	case holdsText:
		c.Shard.Succeed(r)
	default:
		if p.first {
			c.answer = p.Data
		}
		c.Shard.Fail(r, causeLacksText)
		c.answer = nil
	}
}

func (c *codec) Expired(conn protocol.Conn, r *protocol.Request) {
	delete(c.tags, r.Handle)
	if delete(c.acks, r.Handle); c.order != nil {
		c.order.Expired(conn)
	}
}

func (c *codec) Tick(protocol.Conn) error {
	if c.silence > 0 && c.Shard.Now()-c.heardAt > c.silence {
		return errSilent
	}
	return nil
}

func (c *codec) Leave(conn protocol.Conn) bool {
	if c.Tracker != nil && !c.Tracker.Leave(&c.member) || c.order != nil && c.order.InDoubt() {
		return false
	}
	conn.Write(frame.New(ws.OpText, appendHead(nil, disconnect, c.namespace)))
	conn.Write(frame.CloseFrame(ws.StatusNormalClosure))
	return true
}

func (c *codec) Closed(protocol.Conn, error) {
	if c.order != nil {
		c.order.Closed()
	}
	if c.Tracker != nil {
		c.Tracker.Drop(&c.member)
	}
}

func (c *codec) Transcribe(r *protocol.Request) protocol.Transcript {
	return protocol.Transcript{Request: protocol.Message{Body: c.ForTranscript(&c.events[r.Op], c.slot, r)}, Reply: protocol.Message{Body: c.answer}}
}
