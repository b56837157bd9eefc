package signalr

import (
	"bytes"
	"errors"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
)

const (
	causeAltered = "the hub's echo differs from the message"
	causeUnasked = "the hub sent a reply that answers nothing"
)

var errSilent = errors.New("the hub has sent nothing, not even a ping, for --server-timeout")

// An inbox turns a connection's bytes into hub messages.
type inbox struct {
	framed  bool
	frames  frame.Reader
	records splitter
}

// read deals with what the hub protocol itself demands, and gives take the
// invocations and completions.
func (in *inbox) read(w *workload, st *store, out frame.Writer, data []byte, take func(m message, size int)) (int, error) {
	handle := func(record []byte, greeting bool) error {
		if greeting {
			return checkGreeting(record)
		}
		m, err := w.dialect.parse(record)
		switch {
		case err != nil:
			return err
		case m.kind == closing:
			return closeError(m)
		case m.kind == invocation && m.id != nil:
			if err := in.frames.Answer(out, w.wrap(w.dialect.appendFailure(nil, m.id, "This client gives no results."))); err != nil {
				return err
			}
		}
		if m.kind == invocation || m.kind == completion {
			take(m, len(record))
		}
		return nil
	}
	if !in.framed {
		return len(data), in.records.split(st, data, handle)
	}
	return in.frames.Read(out, data, func(piece frame.Piece) error { return in.records.split(st, piece.Data, handle) })
}

// A codec is one connection to a hub, over any transport.
type codec struct {
	*worker
	inbox
	place fanout.Member
	id    string
	seat  int32
	late  int32 // replies that may still come for requests that timed out

	sentAt, heardAt time.Duration
}

func (c *codec) Opened(protocol.Conn) {
	c.sentAt, c.heardAt = c.shard.Now(), c.shard.Now()
	if c.book != nil {
		c.book.Join(&c.place, int(c.seat), c.id)
	}
}

func (c *codec) Send(buf []byte, r *protocol.Request) []byte {
	var id []byte
	var sent *fanout.Message
	if c.book != nil {
		sent = c.book.Send(&c.place, r)
		c.values.Mark, c.values.To = sent.Tag, sent.To
	} else {
		c.mark = fanout.AppendID(append(c.mark[:0], echoMark...), r.ID)
		if c.values.Mark = c.mark; c.hub.callback == nil {
			id = c.mark[len(echoMark):]
		}
	}
	call := &c.hub.calls[r.Op]
	c.values.Request, c.values.Seat, c.values.Group = r, int(c.seat), c.Plan.GroupOf(int(c.seat))
	c.arguments = call.arguments.Append(c.arguments[:0], &c.values)
	if c.service != nil {
		c.sendByREST(r, sent)
		return buf
	}
	c.record = c.dialect.appendCall(c.record[:0], id, call.method, c.arguments)
	fanout.CountInbound(c.shard, r, len(c.record))
	r.Key, c.sentAt = uint64(c.seat), c.shard.Now()
	if c.framed {
		return c.masker.Append(buf, c.opCode(), c.record)
	}
	return append(buf, c.record...)
}

func (c *codec) Receive(conn protocol.Conn, data []byte) (int, error) {
	c.heardAt = c.shard.Now()
	return c.read(c.workload, &c.store, conn, data, func(m message, size int) {
		switch {
		case m.kind == completion:
			c.completed(m, size)
		case c.Plan.Silent():
			fanout.CountOutbound(c.shard, nil, size)
		case c.hub.callback == nil || !m.calls(c.hub.callback):
		case c.book != nil:
			c.book.Scan(&c.place, m.arguments)
			c.book.Received(&c.place, size)
		default:
			c.echoed(conn, m, size)
		}
	})
}

func (c *codec) completed(m message, size int) {
	r := c.claim(c.find(m.id), size)
	if r != nil && m.failed {
		c.shard.Fail(r, "hub error: "+m.problem)
	} else if r != nil {
		c.shard.Succeed(r)
	}
}

func (c *codec) echoed(conn protocol.Conn, m message, size int) {
	var r *protocol.Request
	var rest []byte
	if c.hub.carries {
		r, rest = c.findEcho(m.arguments)
	} else {
		r = conn.Oldest()
	}
	if c.claim(r, size) == nil {
		return
	}
	if bytes.HasPrefix(rest, c.values.Filler) {
		c.shard.Succeed(r)
	} else {
		c.shard.Fail(r, causeAltered)
	}
}

// findEcho returns the request whose mark is in the arguments, and what follows the mark.
func (c *codec) findEcho(arguments []byte) (*protocol.Request, []byte) {
	for {
		_, arguments, _ = bytes.Cut(arguments, []byte(echoMark))
		if len(arguments) < fanout.IDSize {
			return nil, nil
		}
		if r := c.find(arguments[:fanout.IDSize]); r != nil {
			return r, arguments[fanout.IDSize:]
		}
	}
}

// find returns this connection's request with an id. Once sent, its Key is the seat.
func (c *codec) find(text []byte) *protocol.Request {
	if id := fanout.ParseID(text); id != 0 && c.book == nil {
		if r := c.shard.Find(id); r != nil && r.Key == uint64(c.seat) {
			return r
		}
	}
	return nil
}

// claim counts a reply, which is an error if it has no request and is not a late one.
func (c *codec) claim(r *protocol.Request, size int) *protocol.Request {
	fanout.CountOutbound(c.shard, r, size)
	if r == nil && c.late > 0 {
		c.late--
	} else if r == nil {
		c.shard.RecordError(causeUnasked)
	}
	return r
}

func (c *codec) Expired(protocol.Conn, *protocol.Request) { c.late++ }

func (c *codec) Tick(conn protocol.Conn) error {
	now, s := c.shard.Now(), c.settings
	if s.transport == longPolling { // polls keep it alive, and a hub sends it no pings
		return nil
	}
	if s.serverTimeout > 0 && now-c.heardAt > s.serverTimeout {
		return errSilent
	}
	if s.ping > 0 && now-c.sentAt >= s.ping {
		c.sentAt = now
		conn.Write(c.wrap(c.dialect.appendPing(nil)))
	}
	return nil
}

func (c *codec) Leave(conn protocol.Conn) bool {
	if c.book != nil && !c.book.Leave(&c.place) {
		return false
	}
	if c.framed {
		conn.Write(frame.Goodbye(ws.StatusNormalClosure))
	}
	return true
}

func (c *codec) Closed(protocol.Conn, error) {
	c.records.release(&c.store)
	if c.book != nil {
		c.book.Drop(&c.place)
	}
}
