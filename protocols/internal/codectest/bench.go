package codectest

import (
	"cmp"
	"io"
	"strings"

	"github.com/knee/knee/engine/protocol"
)

// A Bench drives one request-reply codec, and records its outcomes in order.
type Bench struct {
	Shard
	Worker protocol.Worker // draws the requests, if not nil
	Codec  protocol.Codec

	Events []string
	Status uint16 // of the last outcome
	Resent []protocol.Request
	Unread []byte
	Err    error
}

// NewBench returns a bench without a codec; see Open.
func NewBench() *Bench { return &Bench{Shard: Shard{Run: new(Run)}} }

// Open attaches the codec.
func (b *Bench) Open(codec protocol.Codec) *Bench {
	b.Codec = codec
	codec.Opened(b)
	return b
}

// Send draws and sends n requests.
func (b *Bench) Send(n int) *Bench {
	for range n {
		r := b.Begin(0)
		if b.Worker != nil {
			b.Worker.Draw(r)
		}
		b.Written = b.Codec.Send(b.Written, r)
	}
	return b
}

// SendAs returns what is written for a request.
func (b *Bench) SendAs(request protocol.Request) string {
	r := b.Begin(0)
	request.ID = r.ID
	*r = request
	return string(b.Codec.Send(nil, r))
}

// Receive offers data in pieces of the given sizes, and then the rest.
func (b *Bench) Receive(data string, sizes ...int) *Bench {
	for i := 0; len(data) > 0 && b.Err == nil; i++ {
		n := len(data)
		if i < len(sizes) {
			n = min(n, sizes[i])
		}
		b.Unread, data = append(b.Unread, data[:n]...), data[n:]
		var used int
		used, b.Err = b.Codec.Receive(b, b.Unread)
		b.Unread = append(b.Unread[:0], b.Unread[used:]...)
	}
	return b
}

// Expire times out the oldest request.
func (b *Bench) Expire() *Bench {
	b.Codec.Expired(b, b.Oldest())
	b.finish(b.Oldest(), protocol.TimedOut, protocol.CauseTimedOut)
	return b
}

// Outcome closes the connection as a target would, and returns all events.
func (b *Bench) Outcome() string {
	b.Codec.Closed(b, cmp.Or(b.Err, io.EOF))
	if b.Err != nil {
		return strings.Join(append(b.Events, "error: "+b.Err.Error()), ", ")
	}
	return strings.Join(b.Events, ", ")
}

// Reset clears the events and the written bytes, and keeps their memory.
func (b *Bench) Reset() { b.Written, b.Events = b.Written[:0], b.Events[:0] }

func (b *Bench) end(r *protocol.Request, event string) {
	b.Status, b.Events = r.Status, append(b.Events, event)
	b.End(r.ID)
}

func (b *Bench) finish(r *protocol.Request, how protocol.End, event string) {
	if worker, ok := b.Worker.(protocol.Finisher); ok {
		worker.Ended(r, how)
	}
	b.end(r, event)
}

// Succeed implements protocol.Shard.
func (b *Bench) Succeed(r *protocol.Request) { b.finish(r, protocol.OK, "ok") }

// Fail implements protocol.Shard.
func (b *Bench) Fail(r *protocol.Request, cause string) { b.finish(r, protocol.Failed, cause) }

// Resend implements protocol.Shard.
func (b *Bench) Resend(r *protocol.Request) {
	r.Hops++
	b.Resent = append(b.Resent, *r)
	b.end(r, "resend")
}

// Retire implements protocol.Conn.
func (b *Bench) Retire() { b.Events = append(b.Events, "retire") }

// SetMaxInFlight implements protocol.Conn.
func (*Bench) SetMaxInFlight(int) {}

// Backlog implements protocol.Conn.
func (*Bench) Backlog() int { return 0 }
