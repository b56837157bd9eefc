package reply

import (
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/internal/fanout"
)

// The indices of Counters.
const (
	Unmatched = fanout.OutboundBytes + 1 + iota // messages that answered no request, which is harmless
	Surplus                                     // replies, matched by order, beyond the requests
	Missing                                     // replies, matched by order, that never came and left a gap
)

// Counters declares the traffic's counters, and those of matching.
func Counters() []protocol.Counter {
	return append(fanout.Counters(),
		protocol.Counter{Name: "unmatched", Unit: stats.Count},
		protocol.Counter{Name: "surplus_replies", Unit: stats.Count},
		protocol.Counter{Name: "missing_replies", Unit: stats.Count})
}

// Invalid returns a Description.Invalid that ends with the protocol's advice.
func Invalid(advice string) func(protocol.Totals) string {
	return func(totals protocol.Totals) string {
		const byOrder = "Replies could only be matched to requests by their order, and "
		switch counters := totals.Counters; {
		case len(counters) <= Missing:
		case counters[Surplus] > 0:
			return byOrder + "more came than were asked for, so a request may have been timed by a message that was not its reply. " + advice
		case counters[Missing] > 0:
			return byOrder + "some never came, so a request may have been timed by the reply to a later one. " + advice
		}
		return ""
	}
}

// An Order matches one connection's replies to its oldest requests. That is right only
// if each request gets exactly one reply, so it counts the surplus and the missing.
type Order struct {
	shard   protocol.Shard
	timeout time.Duration

	owed, late int32 // replies to come, and those of them whose requests have timed out
	used       bool

	// Since nothing was last owed:
	overlapped bool          // a request was credited while a later one waited too
	slowest    time.Duration // the longest quiet time that ended in a reply
	quietSince time.Duration
}

// NewOrder returns the order of a new connection.
func NewOrder(shard protocol.Shard, timeout time.Duration) *Order {
	return &Order{shard: shard, timeout: timeout}
}

// Sent records a request.
func (o *Order) Sent() { o.owed, o.used, o.quietSince = o.owed+1, true, o.shard.Now() }

// Late reports whether the next reply is for a request that has timed out.
func (o *Order) Late() bool { return o.late > 0 }

// Claim takes a reply, and returns its request if that is still in flight.
func (o *Order) Claim(c protocol.Conn) *protocol.Request {
	if o.owed == 0 {
		if o.used { // what comes before the first request is a greeting
			o.shard.Count(nil, Surplus, 1)
		}
		return nil
	}
	late, now := o.Late(), o.shard.Now()
	o.overlapped, o.slowest, o.quietSince = o.overlapped || !late, max(o.slowest, now-o.quietSince), now
	if o.Cancel(late); late {
		return nil
	}
	return c.Oldest()
}

// Cancel stops waiting for one reply. late says that its request has timed out.
func (o *Order) Cancel(late bool) {
	if late {
		o.late--
	}
	if o.owed--; o.owed == 0 {
		o.overlapped, o.slowest = false, 0
	}
}

// Expired records a time-out, and replaces the connection: if the reply never comes,
// every later one would be off by one.
func (o *Order) Expired(c protocol.Conn) {
	o.late++
	c.Retire()
}

// InDoubt reports whether replies were credited that are right only if those still owed come.
func (o *Order) InDoubt() bool { return o.overlapped }

// Leave reports whether a retired connection may close. One in doubt waits, to tell a
// slow target from one that skipped a reply. caughtUp says that the target has read every
// request, so that a target that hangs is not blamed for skipping.
func (o *Order) Leave(caughtUp bool) bool {
	switch now := o.shard.Now(); {
	case !o.overlapped:
	case !caughtUp:
		o.quietSince = now
	case now-o.quietSince > max(o.timeout/2, 4*o.slowest):
		o.shard.Count(nil, Missing, int64(o.owed))
		o.overlapped = false
	}
	return !o.overlapped
}
