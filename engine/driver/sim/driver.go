package sim

import (
	"container/heap"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/protocol"
)

// A Machine is the simulated client. The zero value is infinitely fast and punctual.
type Machine struct {
	// Cost is the CPU time that a shard spends on a request.
	Cost time.Duration
	// Grain rounds every sleep up, so that a high rate is simulated in fewer wakings.
	Grain time.Duration
}

// Driver returns the driver for engine.Config.
func (m Machine) Driver() driver.Kind {
	return driver.Kind{Name: "simulated", Simulated: true, New: func() (driver.Driver, error) {
		return &simulated{Sleeper: driver.NewSleeper(), machine: m}, nil
	}}
}

type simulated struct {
	*driver.Sleeper
	machine  Machine
	replies  replies
	serial   int64
	owed     time.Duration // CPU time not yet spent
	message  []byte
	promoted atomic.Bool // the server has begun to serve a socket that waited
	unread   []*socket   // written to while they waited to be served
	kept     int         // len(unread) after its last compaction
}

func (d *simulated) Detach(c net.Conn) (driver.Socket, error) {
	s := &socket{conn: c.(*conn), driver: d}
	s.target.mu.Lock()
	defer s.target.mu.Unlock()
	s.wake = func() { d.promoted.Store(true); d.Wake() }
	return s, nil
}

func (d *simulated) Wait(timeout time.Duration) error {
	if len(d.replies) > 0 {
		next := d.replies[0]
		timeout = min(timeout, next.at-next.socket.target.run.Now())
	}
	if d.owed > 0 {
		return nil
	}
	if grain := d.machine.Grain; grain > 0 && timeout > 0 {
		timeout = (timeout + grain - 1).Truncate(grain)
	}
	return d.Sleeper.Wait(timeout)
}

func (d *simulated) Dispatch() {
	if d.owed > 0 {
		time.Sleep(d.owed)
		d.owed = 0
	}
	if d.promoted.Swap(false) || len(d.unread) > 2*d.kept+64 {
		d.unread = slices.DeleteFunc(d.unread, func(s *socket) bool {
			if s.handler != nil && !s.queued.Load() {
				s.serve(s.unread)
				s.unread = nil
			}
			return s.handler == nil || s.unread == nil
		})
		d.kept = len(d.unread)
	}
	if len(d.replies) == 0 {
		return
	}
	now := d.replies[0].socket.target.run.Now()
	for len(d.replies) > 0 && d.replies[0].at <= now {
		next := d.replies.pop()
		switch handler := next.socket.handler; {
		case handler == nil:
		case next.drop:
			handler.Broken(io.EOF)
		default:
			d.message = appendMessage(d.message[:0], next.id, next.cause)
			handler.Received(d.message)
		}
	}
}

func (d *simulated) Close() {}

// A conn only carries a dial's result to the driver.
type conn struct {
	net.Conn
	target *Server
	slot   protocol.ConnSlot
	queued atomic.Bool
	wake   func() // its driver; guarded by target.mu
}

func (*conn) SetDeadline(time.Time) error { return nil }

type socket struct {
	*conn
	driver  *simulated
	handler driver.Handler
	lastAt  time.Duration
	hung    bool
	unread  []byte
}

func (s *socket) Start(handler driver.Handler) error {
	s.handler = handler
	return nil
}

func (s *socket) Write(data []byte) bool {
	if s.unread == nil {
		if !s.queued.Load() {
			s.serve(data)
			return true
		}
		s.driver.unread = append(s.driver.unread, s)
	}
	s.unread = append(s.unread, data...)
	return true
}

func (s *socket) serve(data []byte) {
	d, now := s.driver, s.target.run.Now()
	for ; len(data) > 0; data = data[messageSize:] {
		d.owed += d.machine.Cost
		id, about := readMessage(data)
		answer, cause := s.target.serve(Request{At: now, User: int(uint32(about)), Op: int(about >> 32), Slot: s.slot.Index, Endpoint: s.slot.Endpoint})
		at := now + answer.After
		if !s.target.Unordered {
			at, s.hung = max(at, s.lastAt), s.hung || answer.Hang
			s.lastAt = at
		}
		if !answer.Hang && !s.hung {
			d.serial++
			d.replies.push(reply{at, d.serial, s, id, uint64(cause), answer.Drop})
		}
	}
}

func (s *socket) Backlog() int { return 0 }

func (s *socket) Close() {
	s.handler = nil
	s.target.closed(s.conn)
}

type reply struct {
	at     time.Duration
	serial int64
	socket *socket
	id     uint64
	cause  uint64
	drop   bool
}

// replies is a heap. push and pop avoid passing values through any, which would allocate.
type replies []reply

func (h *replies) Len() int      { return len(*h) }
func (h *replies) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *replies) Push(any)      {}

func (h *replies) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

func (h *replies) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *replies) push(r reply) {
	*h = append(*h, r)
	heap.Push(h, nil)
}

func (h *replies) pop() reply {
	first := (*h)[0]
	heap.Pop(h)
	return first
}
