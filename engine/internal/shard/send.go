package shard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// maxBatch is how many bytes of requests make one write.
const maxBatch = 128 << 10

func (p *pool) queued() int { return p.waiting.len() + p.again.len() }

func (p *pool) canSend() bool {
	return p.queued() > 0 && (p.ready.len() > 0 || p.canUseSpare()) && p.inFlight < p.capacity
}

func (s *Shard) canSend() bool {
	for _, p := range s.pools {
		if p.canSend() {
			return true
		}
	}
	return false
}

// send writes all that a connection has room for.
func (s *Shard) send() {
	for i := 0; i < len(s.controlPending); i++ { //nolint:intrange // flushing can add more
		s.controlPending[i].flushControl()
	}
	clear(s.controlPending)
	s.controlPending = s.controlPending[:0]
	for _, p := range s.pools {
		if p.role == protocol.Gone && p.queued() > 0 {
			s.reroute(p)
		}
		p.send()
		for ; p.countedWaiting < p.waiting.len(); p.countedWaiting++ {
			if request := p.waiting.at(p.countedWaiting); !request.parked {
				s.recording.binOf(&request.Request).Waited++
			}
		}
		if s.spec.MaxUsers > 0 {
			p.grow()
		}
	}
}

func (p *pool) send() {
	s := p.shard
	pinned := s.config.Description.Sessions &&
		(s.spec.Pacing == backend.Interval || s.spec.Pacing == backend.Closed && s.spec.Users <= s.spec.Connections)
	// Bound the writes per iteration, or replies would lie unread while thousands go out.
	for range maxWritesPerRound {
		if !p.canSend() {
			return
		}
		if pinned && p.sendOnOwnSession() {
			continue
		}
		from := &p.ready
		if from.len() == 0 {
			from = &p.spares
		}
		candidates := from.len()
		c := *from.pop()
		c.offered = false
		n := min(c.room(), p.capacity-p.inFlight)
		if pinned {
			n = min(n, 1) // the next request may be for a session that has room
		} else if s.spec.Pacing.Scheduled() {
			n = min(n, (p.queued()+candidates-1)/candidates)
		}
		if n > 0 {
			c.send(n)
			c.offer()
		}
	}
}

const maxWritesPerRound = 256

// sendOnOwnSession sends the oldest requests of one user on that user's connection. If
// that is down or full it sends nothing, and the user of a free session takes over.
func (p *pool) sendOnOwnSession() bool {
	if p.again.len() > 0 {
		return false
	}
	spec, user := &p.shard.spec, p.waiting.at(0).User
	// A closed-loop user's index is usually its connection's position, which spares the search.
	position, here := int(p.waiting.at(0).owner), true
	if slot := user % int32(spec.Connections); uint(position) >= uint(len(spec.Slots)) || spec.Slots[position] != slot {
		position, here = slices.BinarySearch(spec.Slots, slot)
	}
	if !here || position >= len(p.conns) {
		return false
	}
	c, n := p.conns[position], 0
	for room := min(c.room(), p.capacity-p.inFlight, p.waiting.len(), maxWritesPerRound); n < room && p.waiting.at(n).User == user; {
		n++
	}
	if n > 0 {
		c.send(n)
	}
	return n > 0
}

// send puts up to n waiting requests on the connection.
func (c *conn) send(n int) {
	p, s := c.pool, c.pool.shard
	s.readClock()
	if c.firstRequest == 0 {
		p.limit.sendFirst(c, s.now)
	}
	out, deadline := s.out[:0], s.now+s.config.Timeout
	for ; n > 0 && len(out)+s.splicedBytes < maxBatch && c.state == open; n-- {
		request := p.next()
		if request == nil {
			break
		}
		if s.config.Description.Sessions || s.connLogin() != nil {
			request.User = c.user
		}
		sent := s.inFlight.add(request, c, deadline)
		c.inFlight++
		p.inFlight++
		switch {
		case c.codec != nil:
			out = c.codec.Send(out, &sent.Request)
		case c.caller != nil:
			c.call(sent)
		default:
			c.dialForRequest()
		}
		if c.left == 1 {
			c.retire()
		}
		c.left = max(c.left-1, 0)
	}
	c.writeRequests(out)
}

// writeRequests writes what the codec has appended to the shard's buffer.
func (c *conn) writeRequests(out []byte) {
	s := c.pool.shard
	s.out = out
	c.write(out, s.splices)
	s.splices, s.splicedBytes = s.splices[:0], 0
}

// next returns the request to send now, or nil.
func (p *pool) next() *queuedRequest {
	if p.again.len() > 0 {
		return p.again.pop()
	}
	if p.waiting.len() == 0 {
		return nil
	}
	request := p.take()
	p.shard.recordDue(request)
	request.Sent = p.shard.now
	return request
}

// call makes a request through a library, on a goroutine.
func (c *conn) call(sent *sentRequest) {
	s, caller, request := c.pool.shard, c.caller, sent.Request
	ctx, cancel := context.WithCancel(context.Background())
	sent.cancel = cancel
	s.goroutines.Go(func() {
		outcome := caller.Call(ctx, request)
		ended := time.Since(s.config.Epoch)
		s.Post(func() {
			s.now = ended // the hand-over to the shard must not count as latency
			c.called(request.ID, outcome)
		})
	})
}

func (c *conn) called(id uint64, outcome protocol.CallResult) {
	s := c.pool.shard
	r := s.Find(id)
	if r == nil {
		return
	}
	counts := s.recording.counts(r.Period)
	counts.Sent += outcome.Sent
	s.countReceived(counts, outcome.Received)
	for counter, n := range outcome.Counts {
		if n != 0 {
			counts.Count(counter, n)
		}
	}
	if outcome.Again {
		c.Retire()
		outcome.Resend = r
	}
	if again := outcome.Resend; again != nil {
		r.Key, r.Endpoint = again.Key, again.Endpoint
		s.Resend(r)
		return
	}
	r.Status = outcome.Status
	if outcome.Cause == "" {
		s.Succeed(r)
		return
	}
	s.fail(r, outcome.Cause, outcome.Reply)
	if outcome.Broken {
		c.replies-- // it does not count as a reply, so the next dial backs off
		c.close(errors.New(outcome.Cause))
	}
}
