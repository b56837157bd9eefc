package shard

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/tlsio"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// maxUnparsed bounds the buffered bytes of an incomplete message. Codecs set lower limits.
const maxUnparsed = 128 << 20

var (
	errBehindTimeout = errors.New(protocol.CauseBehindTimeout)
	errUnparsed      = errors.New("the target sent a message of over 128 MB")
)

// A conn has one of these states. A reconnect puts a new conn in the slot.
//
//	queued   waits for its backoff or its turn to be dialled
//	dialing  a goroutine or the shard is opening it
//	open     takes requests; one that is dialled on demand is first open without a socket
//	retired  takes no more, and closes when those in flight have ended
//	closed
type state uint8

const (
	queued state = iota
	dialing
	open
	retired
	closed
)

// A run may have a million of these, so they are kept within the size class of 192 bytes.
type conn struct {
	pool   *pool
	socket driver.Socket
	layer  tlsio.Layer
	codec  protocol.Codec
	caller protocol.Caller

	first, last *sentRequest
	unparsed    []byte
	control     *controlBytes      // nil unless some await the next flush
	outbox      *outbox            // nil unless writeBlocked
	stopDial    context.CancelFunc // of a goroutine that is dialling
	opening     *opening           // nil unless the shard itself is dialling
	since       time.Duration      // when it opened or, once retired, when it went idle
	replies     int64

	position, inFlight, maxInFlight int32
	left                            int32  // requests before it is replaced; 0 without a limit
	user                            int32  // who opened it, if it is a session
	firstRequest                    uint32 // its rank by first use in the pool; 0 while unused. See connLimit

	state                                              state
	attempts                                           uint8 // that failed in a row on this slot
	untried, ordered, offered, writeBlocked, succeeded bool
}

func (c *conn) room() int {
	if c.state != open || c.writeBlocked || int(c.position) >= c.pool.senders {
		return 0
	}
	if c.pool.limit.reached && c.firstRequest != 0 && c.replies == 0 {
		return 0
	}
	window := c.pool.shard.window
	if c.maxInFlight > 0 {
		window = min(window, int(c.maxInFlight))
	}
	return window - int(c.inFlight)
}

// offer adds the connection to the pool's round-robin queue if its window has room.
func (c *conn) offer() {
	if c.offered || c.room() <= 0 {
		return
	}
	if c.offered = true; c.pool.isSpare(c) {
		*c.pool.spares.push() = c
	} else {
		*c.pool.ready.push() = c
	}
}

// Oldest implements protocol.Conn.
func (c *conn) Oldest() *protocol.Request {
	if c.first == nil {
		return nil
	}
	return &c.first.Request
}

// CountReply implements protocol.Conn.
func (c *conn) CountReply() { c.replies++ }

// SetMaxInFlight implements protocol.Conn.
func (c *conn) SetMaxInFlight(window int) {
	c.maxInFlight = int32(min(window, unbounded))
	c.offer()
}

// Broken implements driver.Handler.
func (c *conn) Broken(err error) {
	if c.pool.shard.readClock(); c.opening != nil {
		c.opening.end(err)
		return
	}
	c.close(err)
}

// Skippable implements driver.Handler.
func (c *conn) Skippable() int {
	if codec, ok := c.codec.(protocol.Skipper); ok && c.layer == nil && c.unparsed == nil {
		return int(min(codec.Skippable(), math.MaxInt32))
	}
	return 0
}

// Received implements driver.Handler.
func (c *conn) Received(data []byte) {
	s := c.pool.shard
	s.readClock()
	if c.opening != nil {
		c.opening.received(data)
		return
	}
	if c.layer == nil {
		c.parse(data)
		return
	}
	var err error
	s.plain, err = c.layer.Open(s.plain[:0], data)
	c.parse(s.plain)
	if err != nil {
		c.close(err)
	} else if c.state != closed && c.layer.Pending() {
		c.seal(nil)
	}
}

func (c *conn) parse(data []byte) {
	if len(data) == 0 || c.state == closed {
		return
	}
	s := c.pool.shard
	s.countReceived(s.countsNow(), int64(len(data)))
	kept := c.unparsed
	if kept != nil {
		kept = append(kept, data...)
		data = kept
	}
	s.parsing = c
	used, err := c.codec.Receive(c, data)
	s.parsing = nil
	switch rest := data[min(used, len(data)):]; {
	case err != nil:
		c.close(err)
	case len(rest) > maxUnparsed:
		c.close(errUnparsed)
	case len(rest) == 0:
		if kept != nil {
			s.unparsedBuffers.give(kept)
			c.unparsed = nil
		}
	case kept == nil:
		c.unparsed = append(s.unparsedBuffers.take(), rest...)
	case used == 0:
		c.unparsed = kept
	default:
		c.unparsed = append(kept[:0], rest...)
	}
}

func (c *conn) spread() stats.RepliesPerConn {
	return stats.RepliesPerConn{Connections: 1, Replies: c.replies, Min: c.replies, Max: c.replies}
}

func (c *conn) tick() {
	if c.state != open {
		return
	}
	c.pool.shard.nextSpread.Add(c.spread())
	if c.codec != nil {
		if err := c.codec.Tick(c); err != nil {
			c.close(err)
		}
	}
	if c.loginExpired() {
		c.Retire()
	}
}

func (c *conn) holdsSlot() bool {
	return int(c.position) < len(c.pool.conns) && c.pool.conns[c.position] == c
}

// Retire implements protocol.Conn. The successor is dialled at once.
func (c *conn) Retire() {
	if c.state == open {
		c.retire()
		if c.inFlight > 0 {
			// A codec retires when the target says so, which proves that the connection worked.
			c.replace(c.codec != nil || c.proven())
		}
	}
}

func (c *conn) retire() {
	if c.state != open {
		return
	}
	s := c.pool.shard
	c.state, c.since = retired, forever
	c.pool.open--
	s.retired[c] = struct{}{}
	if c.inFlight == 0 {
		s.leaving = append(s.leaving, c)
	}
}

// vacate ends a connection that is no longer wanted, whatever its state.
func (c *conn) vacate() {
	if c.tried(); c.first != nil && c.state < open {
		return // being dialled on demand: it closes after its request
	}
	switch c.state {
	case dialing:
		if c.state = closed; c.opening != nil {
			c.opening.end(context.Canceled)
		} else {
			c.stopDial()
		}
	case queued:
		c.state = closed
	default:
		c.retire()
	}
}

func (c *conn) tryLeave() {
	if c.state != retired || c.inFlight > 0 {
		return
	}
	s := c.pool.shard
	c.since = min(c.since, s.now)
	if c.codec == nil || c.codec.Leave(c) || s.now-c.since > s.config.Timeout {
		c.close(nil)
	}
}

// proven reports whether the connection worked, so that the next need not back off.
func (c *conn) proven() bool {
	return c.replies > 0 || c.state == open && c.pool.shard.now-c.since > time.Second
}

// close ends an open or retired connection. err is nil if that is knee's choice.
func (c *conn) close(err error) {
	if c.flushControl(); c.state == closed {
		return
	}
	s, proven, expected := c.pool.shard, c.proven(), c.state == retired
	if c.state == open {
		c.pool.open--
	}
	c.state = closed
	delete(s.retired, c)
	if s.open--; c.codec == nil && c.caller == nil {
		s.standingBy--
	}
	s.unparsedBuffers.give(c.unparsed)
	c.unparsed, c.outbox = nil, nil
	err = c.qualify(err)
	s.discard(c.socket, c.layer, c.caller)
	busy := c.inFlight > 0
	if c.codec != nil {
		c.codec.Closed(c, err)
	}
	if cleaner, ok := c.codec.(protocol.Cleaner); ok {
		s.goroutines.Go(cleaner.CleanUp)
	}
	if err != nil && (c.inFlight > 0 || !expected) {
		c.recordLoss(err, busy)
	}
	if err != nil && !expected && !c.served() && s.now-c.since < time.Second && !errors.Is(err, errBehindTimeout) {
		c.pool.limit.refusals++
	}
	c.replace(proven || c.succeeded || s.dialsOnDemand()) // Closed may have completed a reply that ends at EOF
}

// qualify annotates an EOF with whether the target had read the requests in flight.
func (c *conn) qualify(err error) error {
	switch socket, knows := c.socket.(driver.ReadChecker); {
	case !knows || c.inFlight == 0 || !errors.Is(err, io.EOF):
	case socket.AllRead():
		return errors.Join(err, protocol.ErrClosedAfterReading)
	case c.inFlight == 1 && c.replies > 0:
		return errors.Join(err, protocol.ErrClosedBeforeReading)
	}
	return err
}

// recordLoss records the loss of a connection, which had requests in flight if busy.
func (c *conn) recordLoss(err error, busy bool) {
	s, cause := c.pool.shard, protocol.Cause(err)
	// A server may close a connection after a reply that ends with it, or when it is idle.
	if c.first == nil && (busy || !s.config.Description.Sessions) && errors.Is(err, io.EOF) {
		return
	}
	s.recording.Connections.Dropped++
	if s.config.Description.Sessions && !errors.Is(err, errBehindTimeout) {
		s.recording.bin(backend.Key{Period: s.spec.PeriodAt(s.now)}).Dropped++
	}
	if !busy && c.caller == nil && !errors.Is(err, errBehindTimeout) {
		s.RecordError(s.safeCause(c.user, cause))
	}
	for c.first != nil {
		s.Fail(&c.first.Request, cause)
	}
}
