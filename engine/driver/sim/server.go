// Package sim is a scripted target and a driver that reaches it without a network.
// Inside a testing/synctest bubble it runs an hour of load in a moment, with exact figures.
package sim

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// A Reply says how the target answers one request. The zero value is an instant success.
type Reply struct {
	After time.Duration
	Cause string // makes it a failure
	Hang  bool   // it never comes
	Drop  bool   // the connection is closed instead
}

// Redirect is the Cause of a Reply that has the request sent again.
const Redirect = "redirect"

// A Request is what the target knows of one.
type Request struct {
	At       time.Duration // when it arrived, on the run's clock
	User     int
	Op       int
	Slot     int
	Endpoint int
}

// A Server is a workload together with its server. Set its fields before the run.
type Server struct {
	// Serve is called for one request at a time, over all shards.
	Serve func(Request) Reply
	// Accept, if not nil, can refuse a connection. It is called like Serve.
	Accept   func(at time.Duration, slot protocol.ConnSlot) error
	DialTime time.Duration
	// MaxServed, if not 0, is how many connections are served at a time. The others are
	// accepted, and wait in order until a served one closes, as in a listen queue.
	MaxServed int
	// LateDials makes a dial succeed although it was cancelled, as a real one can.
	LateDials bool
	// Unordered lets replies overtake each other on a connection.
	Unordered bool
	Sessions  bool
	// ConnectionPerRequest has each connection dialled for one request.
	ConnectionPerRequest bool
	// Primaries, if more than one, take the requests in turn.
	Primaries int
	// Operations names the parts of a mix, and Weights draws among them. There is one by default.
	Operations []string
	Weights    protocol.Weights
	Journey    *Journey // nil for requests that stand alone
	// Local makes it a target on the machine that makes the load.
	Local bool

	mu     sync.Mutex
	run    protocol.Run
	causes []string
	open   int
	queue  []*conn // accepted and not yet served
}

// Constant returns a target that answers everything after the same delay.
func Constant(delay time.Duration) *Server {
	return &Server{Serve: func(Request) Reply { return Reply{After: delay} }}
}

// Queue returns a target whose workers take requests from one queue, each for as
// long as work says. Its capacity is workers over the mean of that.
func Queue(workers int, work func() time.Duration) *Server {
	freeAt := make([]time.Duration, workers)
	return &Server{Serve: func(r Request) Reply {
		next := slices.Index(freeAt, slices.Min(freeAt))
		freeAt[next] = max(freeAt[next], r.At) + work()
		return Reply{After: freeAt[next] - r.At}
	}}
}

// Open returns the number of connections that the target has.
func (t *Server) Open() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open
}

// closed gives the place of a served connection to the first in the queue.
func (t *Server) closed(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open--
	if i := slices.Index(t.queue, c); i >= 0 {
		t.queue = slices.Delete(t.queue, i, i+1)
	} else if len(t.queue) > 0 {
		next := t.queue[0]
		t.queue = t.queue[1:]
		if next.queued.Store(false); next.wake != nil {
			next.wake()
		}
	}
}

// Describe implements protocol.Workload.
func (t *Server) Describe() protocol.Description {
	operations := t.Operations
	if operations == nil {
		operations = []string{"call"}
	}
	d := protocol.Description{Protocol: "sim", URL: "sim://target", Local: t.Local, Operations: operations, Sessions: t.Sessions}
	d.ConnectionPerRequest = t.ConnectionPerRequest
	if t.Journey != nil {
		t.describeJourney(&d)
	}
	return d
}

// Prepare implements protocol.Workload.
func (t *Server) Prepare(_ context.Context, run protocol.Run) error {
	t.run = run
	if t.Primaries > 1 {
		run.SetEndpoints(slices.Repeat([]protocol.Endpoint{{Name: "primary", Role: protocol.Primary}}, t.Primaries))
	}
	return nil
}

// NewWorker implements protocol.Workload.
func (t *Server) NewWorker(shard protocol.Shard) protocol.Worker {
	w := &worker{target: t, shard: shard}
	if t.Journey != nil {
		return journeyWorker{w, t.Journey}
	}
	return w
}

// serve answers a request, and numbers its cause from 1.
func (t *Server) serve(r Request) (reply Reply, cause int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if reply = t.Serve(r); reply.Cause == "" {
		return reply, 0
	}
	if !slices.Contains(t.causes, reply.Cause) {
		t.causes = append(t.causes, reply.Cause)
	}
	return reply, slices.Index(t.causes, reply.Cause) + 1
}

func (t *Server) cause(number uint64) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.causes[number-1]
}

// A message is the request's ID, then its operation and user on the way out or its cause on the way back.
const messageSize = 16

func appendMessage(buf []byte, id uint64, value uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(buf, id), value)
}

func readMessage(data []byte) (id uint64, value uint64) {
	return binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])
}

// A worker is also the codec of all its connections.
type worker struct {
	protocol.QuietCodec
	target *Server
	shard  protocol.Shard
	drawn  int
}

func (w *worker) Draw(r *protocol.Request) {
	w.drawn++
	w.target.Weights.Draw(r, w.shard.Rand())
	r.Endpoint = uint16(w.drawn % max(w.target.Primaries, 1))
}

func (w *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	t := w.target
	if err := sleep(ctx, t.DialTime); err != nil && !t.LateDials {
		return protocol.Link{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Accept != nil {
		if err := t.Accept(t.run.Now(), slot); err != nil {
			return protocol.Link{}, err
		}
	}
	c := &conn{target: t, slot: slot}
	if t.open++; t.MaxServed > 0 && t.open > t.MaxServed {
		c.queued.Store(true)
		t.queue = append(t.queue, c)
	}
	return protocol.Link{Socket: c, Codec: w, Ordered: !t.Unordered}, nil
}

func (w *worker) Send(buf []byte, r *protocol.Request) []byte {
	return appendMessage(buf, r.ID, uint64(r.Op)<<32|uint64(r.User))
}

func (w *worker) Receive(c protocol.Conn, data []byte) (int, error) {
	id, cause := readMessage(data)
	r := c.Oldest()
	if w.target.Unordered {
		r = w.shard.Find(id)
	}
	switch {
	case r == nil:
	case cause == 0:
		w.shard.Succeed(r)
	case w.target.cause(cause) == Redirect:
		w.shard.Resend(r)
	default:
		w.shard.Fail(r, w.target.cause(cause))
	}
	return messageSize, nil
}

// sleep makes no timer that is due at once: under the race detector, Go's runtime can
// crash when several goroutines of a synctest bubble select on such timers.
func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
