package signalr

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/reply"
)

const (
	causeAltered = "the hub's echo differs from the message"

	orderAdvice = "Put {payload} in --arguments where the callback sends it back; or time the method itself with --completion; " +
		"or, if each message goes to everyone, use --scenario broadcast."
)

var errSilent = errors.New("the hub has sent nothing, not even a ping, for --server-timeout")

// A messageReader turns a connection's bytes into hub messages.
type messageReader struct {
	framed  bool
	frames  frame.Reader
	records splitter
	classic *classicSession // nil on ASP.NET Core
}

// read handles the handshake, pings, closes and calls that want a result, and gives
// take the invocations, stream items and completions.
func (in *messageReader) read(w *workload, bufs *splitBuffers, out frame.Writer, data []byte, take func(m message, size int)) (int, error) {
	handle := func(record []byte, handshake bool) error {
		if in.classic != nil {
			return in.classic.read(record, take)
		}
		if handshake {
			return checkHandshake(record)
		}
		m, err := w.encoding.parse(record)
		switch {
		case err != nil:
			return err
		case m.kind == closing:
			return closeError(m)
		case m.kind == invocation && m.id != nil:
			if err := in.frames.Answer(out, w.wrap(w.encoding.appendFailure(nil, m.id, "This client gives no results."))); err != nil {
				return err
			}
		}
		if m.kind == invocation || m.kind == streamItem || m.kind == completion {
			take(m, len(record))
		}
		return nil
	}
	if !in.framed {
		return len(data), in.records.split(bufs, data, handle)
	}
	return in.frames.Read(out, data, func(piece frame.Piece) error {
		switch {
		case in.classic == nil || !piece.Last:
		case len(in.records.partial) == 0: // a classic record is a whole message, with no separator
			return handle(piece.Data, false)
		default:
			return cmp.Or(in.records.split(bufs, piece.Data, handle), in.records.split(bufs, []byte{recordSeparator}, handle))
		}
		return in.records.split(bufs, piece.Data, handle)
	})
}

// A codec is one connection to a hub, over any transport.
type codec struct {
	*worker
	messageReader
	member fanout.Member
	id     string
	slot   int32

	order   *reply.FIFOMatcher // nil unless callbacks are matched by order
	running int32              // with an order, the invocations that have not completed

	sentAt, heardAt time.Duration
}

func (c *codec) Opened(protocol.Conn) {
	c.sentAt, c.heardAt = c.Shard.Now(), c.Shard.Now()
	if c.Tracker != nil {
		c.Tracker.Join(&c.member, int(c.slot), c.id)
	}
}

func (c *codec) Send(buf []byte, r *protocol.Request) []byte {
	c.mark = c.Marker.Append(c.mark[:0], c.slot, r)
	c.Values.Mark = c.mark
	var sent *fanout.Message
	if c.Tracker != nil {
		sent = c.Tracker.Send(&c.member, r)
		c.Values.Mark, c.Values.To = sent.Tag, sent.To
	}
	call := &c.hub.calls[r.Op]
	c.arguments = c.AppendMessage(c.arguments[:0], &call.arguments, c.slot, r)
	if c.service != nil {
		c.sendByREST(r, sent)
		return buf
	}
	var id []byte
	if c.hub.awaitsCompletions() || c.classic != nil {
		id = c.mark
	}
	if sent != nil {
		r.Aux = sent.Seq // for Withdraw
	} else if c.order != nil {
		c.addRunning(1)
		c.order.Sent()
	}
	c.record = c.appendInvocation(c.workload, c.record[:0], id, call.method, c.arguments)
	fanout.CountInbound(c.Shard, r, len(c.record))
	c.sentAt = c.Shard.Now()
	if c.framed {
		return c.Shared.AppendFrame(c.Shard, c.Masker, buf, c.opCode(), c.record)
	}
	return c.Shared.AppendPlain(c.Shard, buf, c.record)
}

func (c *codec) Receive(conn protocol.Conn, data []byte) (int, error) {
	c.heardAt = c.Shard.Now()
	return c.read(c.workload, &c.buffers, conn, data, func(m message, size int) {
		switch {
		case c.hub.streams && m.kind != invocation:
			c.streamed(m, size)
		case m.kind == streamItem:
		case m.kind == completion:
			c.answer = m.result
			c.completed(m, size)
		case c.Scenarios.Silent():
			if c.settings.callback == "" || m.calls(c.hub.callback) {
				fanout.CountOutbound(c.Shard, nil, size)
			}
		case c.hub.callback == nil || !m.calls(c.hub.callback):
		case c.Tracker != nil:
			c.Tracker.Scan(&c.member, m.arguments)
			c.Tracker.Received(&c.member, size)
		default:
			c.answer = m.arguments
			c.echoed(conn, m, size)
		}
		c.answer = nil
	})
}

func (c *codec) addRunning(n int32) {
	c.running += n
	c.Checker.Running += int(n)
}

// completed ends a request if completions are what is timed, or if the method failed.
func (c *codec) completed(m message, size int) {
	if c.running > 0 {
		c.addRunning(-1)
	}
	r, _ := c.Marker.Find(new(reply.Scanner), c.slot, m.id)
	if c.hub.callback == nil {
		fanout.CountOutbound(c.Shard, r, size)
	}
	switch {
	case m.failed:
		c.answer = []byte(m.problem)
		c.failed(r, "hub error: "+m.problem)
	case r != nil && c.hub.callback == nil:
		c.Shard.Succeed(r)
	}
}

// failed takes a method's error. r is nil if the request has had its callback or timed out.
func (c *codec) failed(r *protocol.Request, cause string) {
	if c.order != nil && (r != nil || c.order.Late()) {
		c.order.Cancel(r == nil)
	}
	if r == nil {
		c.Shard.RecordError(cause)
		return
	}
	if c.Tracker != nil {
		c.Tracker.Withdraw(r.Aux)
	}
	c.Shard.Fail(r, cause)
}

func (c *codec) echoed(conn protocol.Conn, m message, size int) {
	var r *protocol.Request
	var rest []byte
	if c.order != nil {
		r = c.order.Claim(conn)
	} else {
		r, rest = c.Marker.Find(new(reply.Scanner), c.slot, m.arguments)
	}
	switch fanout.CountOutbound(c.Shard, r, size); {
	case r == nil:
		c.Shard.Count(nil, reply.Unmatched, 1)
	case bytes.HasPrefix(rest, c.Values.CommonFiller()):
		c.Shard.Succeed(r)
	default:
		c.Shard.Fail(r, causeAltered)
	}
}

func (c *codec) Expired(conn protocol.Conn, r *protocol.Request) {
	if c.hub.streams {
		c.cancelStream(conn, r)
	}
	if c.order != nil {
		c.order.Expired(conn)
	}
}

func (c *codec) Tick(conn protocol.Conn) error {
	now, s := c.Shard.Now(), c.settings
	if s.transport == longPolling { // polls keep it alive, and a hub sends it no pings
		return nil
	}
	if s.serverTimeout > 0 && (c.classic == nil || c.classic.keptAlive) && now-c.heardAt > s.serverTimeout {
		return errSilent
	}
	if s.ping > 0 && c.classic == nil && now-c.sentAt >= s.ping {
		c.sentAt = now
		conn.Write(c.wrap(c.encoding.appendPing(nil)))
	}
	return nil
}

func (c *codec) Leave(conn protocol.Conn) bool {
	if c.Tracker != nil && !c.Tracker.Leave(&c.member) {
		return false
	}
	// Wait for running methods, whose callbacks may reveal a mismatch.
	if c.order != nil && (c.order.InDoubt() || c.running > 0) {
		return false
	}
	if c.framed {
		conn.Write(frame.CloseFrame(ws.StatusNormalClosure))
	}
	return true
}

func (c *codec) Closed(protocol.Conn, error) {
	c.records.release(&c.buffers)
	if c.order != nil {
		c.addRunning(-c.running)
		c.order.Closed()
	}
	if c.Tracker != nil {
		c.Tracker.Drop(&c.member)
	}
}
