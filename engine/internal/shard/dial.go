package shard

import (
	"context"
	"math"
	"syscall"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/tlsio"
	"github.com/knee/knee/engine/protocol"
)

const (
	// maxDials bounds a shard's handshakes in progress: enough to cover a distant
	// target's round trips, and fewer than the usual listen backlog of 511.
	maxDials = 192
	// leastDialTime keeps a short --timeout, meant for replies, from failing handshakes.
	leastDialTime = 5 * time.Second

	firstBackoff, longestBackoff = 100 * time.Millisecond, 2 * time.Second
)

type dialer struct {
	queue      ring[*conn]
	backingOff alarms[*conn]
	dialing    int

	// These are nil unless the shard can open connections itself.
	direct   protocol.DirectDialer
	driver   driver.Connector
	openings []*opening
	ended    freeList[opening]
	inRound  int // direct dials begun in this loop iteration
}

// A dialed is the result of a dial, on its way back to the shard.
type dialed struct {
	link   protocol.Link
	socket driver.Socket
	layer  tlsio.Layer
	took   time.Duration
	err    error
}

// replace puts a successor on the connection's slot, if it still has one.
func (c *conn) replace(atOnce bool) {
	if !c.holdsSlot() {
		return
	}
	s := c.pool.shard
	if p := c.pool; p.limit.reached && c.served() {
		p.limit.allowance++
	} else if p.limit.reached && p.grown(c) {
		p.remove(c)
		return
	}
	next := &conn{pool: c.pool, position: c.position}
	c.pool.conns[c.position] = next
	if atOnce {
		*s.dialer.queue.push() = next
		return
	}
	next.attempts, c.pool.lacking = min(c.attempts+1, 8), true
	backoff := min(firstBackoff<<(next.attempts-1), longestBackoff)
	s.dialer.backingOff.add(s.now+backoff/2+time.Duration(s.config.Rand.Int64N(int64(backoff/2))), next)
}

func (s *Shard) dialMore() {
	d := &s.dialer
	for d.backingOff.next() <= s.now {
		*d.queue.push() = d.backingOff.pop().value
	}
	for d.inRound = 0; d.inRound < maxDirectDials && s.canDial(); {
		if c := *d.queue.pop(); c.state == queued {
			s.dial(c)
		}
	}
}

func (s *Shard) canDial() bool {
	return s.dialer.queue.len() > 0 && s.dialer.dialing < maxDials &&
		(s.connLogin() == nil || s.logins.running < s.logins.window) &&
		(!s.ending.begun || s.queued() > 0 || s.dialsOnDemand()) // after the end, only for a request
}

func (s *Shard) dialTimeout() time.Duration { return max(s.config.Timeout, leastDialTime) }

// takeFiles reserves a connection's file descriptors, or with a negative sign gives them back.
func (s *Shard) takeFiles(sign int64) bool {
	n := sign * int64(max(s.config.Description.Sockets, 1))
	if s.config.Files != nil && s.config.Files.Add(-n) < 0 && sign > 0 {
		s.config.Files.Add(n)
		return false
	}
	return true
}

func (s *Shard) dial(c *conn) {
	if c.first == nil {
		if !c.holdsSlot() { // it was kept only for a request that has timed out
			c.state = closed
			return
		}
		c.user = int32(s.spec.slot(int(c.position)))
	}
	if !s.takeFiles(1) {
		c.failed(syscall.EMFILE)
		return
	}
	if s.dialsOnDemand() && c.first == nil {
		c.standBy()
		return
	}
	slot := protocol.ConnSlot{Index: int(c.user), Of: s.spec.WantedConnections, Endpoint: c.pool.endpoint}
	c.state = dialing
	if s.dialer.dialing++; s.dialDirect(c, slot) {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	c.stopDial = cancel
	if s.connLogin() != nil {
		s.logins.running++
	}
	s.goroutines.Go(func() {
		result := s.connect(ctx, slot)
		cancel()
		if !s.post(func() { c.handedOver(result) }) {
			s.discard(result.socket, result.layer, result.link.Caller)
		}
	})
}

// connect logs in, if needed, and dials. It blocks, so it runs on its own goroutine.
func (s *Shard) connect(ctx context.Context, slot protocol.ConnSlot) (result dialed) {
	if login := s.connLogin(); login != nil {
		latency, err := login.Run(ctx, slot.User())
		abandoned := ctx.Err() != nil
		s.Post(func() {
			if s.fitLoginWindow(latency, err, s.dialer.queue.len() > 0); !abandoned || err == nil {
				s.recordLogin(latency, err)
			}
		})
		if err != nil {
			return dialed{err: err}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, s.dialTimeout())
	defer cancel()
	start := time.Now()
	result.link, result.err = s.worker.Dial(ctx, slot)
	result.took = time.Since(start)
	if result.err != nil {
		return dialed{err: result.err}
	}
	if raw := result.link.Socket; raw != nil {
		_ = raw.SetDeadline(time.Time{})
		if secure, ok := raw.(*tlsio.Conn); ok {
			raw, result.layer = secure.Detach()
		}
		result.socket, result.err = s.driver.Detach(raw)
	}
	return result
}

// discard closes what a dial opened, if anything, and gives its files back.
func (s *Shard) discard(socket driver.Socket, layer tlsio.Layer, caller protocol.Caller) {
	if layer != nil {
		layer.Close()
	}
	if socket != nil {
		socket.Close()
	}
	if caller != nil {
		s.goroutines.Go(func() { _ = caller.Close() })
	}
	s.takeFiles(-1)
}

// handedOver takes the result of a goroutine's dial.
func (c *conn) handedOver(result dialed) {
	if c.stopDial = nil; c.state == dialing && result.err == nil && result.socket != nil {
		result.err = result.socket.Start(c)
	}
	c.dialed(result)
}

func (c *conn) dialed(result dialed) {
	s, link := c.pool.shard, result.link
	s.dialer.dialing--
	if c.state == dialing && result.err == nil && s.dialsOnDemand() && c.first == nil { // its request has timed out
		c.state = closed
		c.replace(true)
	}
	if c.state != dialing || result.err != nil {
		s.discard(result.socket, result.layer, link.Caller)
		if c.state == dialing {
			c.failed(result.err)
		}
		return
	}
	c.socket, c.layer, c.codec, c.caller = result.socket, result.layer, link.Codec, link.Caller
	c.ordered, c.left, c.pool.failures = link.Ordered, int32(min(link.Limit, math.MaxInt32)), 0
	c.markOpen()
	s.recordOpening(result)
	c.SetMaxInFlight(link.MaxInFlight)
	if c.codec != nil {
		if c.codec.Opened(c); c.first != nil {
			c.sendAwaited()
		}
		c.parse(link.Early)
		if c.layer != nil && c.state != closed {
			c.Received(nil)
		}
	}
	c.firstTried()
}

func (c *conn) markOpen() {
	s := c.pool.shard
	c.state, c.since = open, s.now
	c.pool.open++
	s.open++
	s.peak = max(s.peak, s.open-s.standingBy)
}

func (s *Shard) recordOpening(result dialed) {
	opened := &s.recording.Connections
	opened.Opened++
	opened.Handshake.Record(result.took)
	if result.link.Connect > 0 {
		opened.Connect.Record(result.link.Connect)
	}
	if result.link.TLS > 0 {
		opened.TLS.Record(result.link.TLS)
	}
}

func (c *conn) failed(err error) {
	s := c.pool.shard
	c.state = closed
	c.pool.failures++
	c.pool.limit.refusals++
	s.recording.Connections.Failed++
	awaited := c.first != nil
	if awaited {
		cause := s.safeCause(c.first.User, protocol.Cause(err))
		s.keepError(c.first.User, cause, err)
		s.Fail(&c.first.Request, cause)
	} else {
		s.recordDialError(c.user, err)
	}
	c.replace(awaited && s.pacesDials())
	c.firstTried()
}

// tried reports whether this ends the slot's first attempt.
func (c *conn) tried() bool {
	first := c.untried
	if first {
		c.untried, c.pool.triedAt = false, c.pool.shard.now
		c.pool.untried--
	}
	return first
}

// firstTried starts the users that waited for the slot's first dial to end.
func (c *conn) firstTried() {
	if s := c.pool.shard; c.tried() {
		s.fitUsers(s.spec.Pacing == backend.Closed)
	}
}
