package reply

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/internal/fanout"
)

// The indices of Counters.
const (
	Unmatched = fanout.OutsideClock + 1 + iota // messages that answered no request, which is harmless
	Surplus                                    // replies, matched by order, beyond the requests
	Missing                                    // replies, matched by order, that never came and left a gap
)

// shortestListen is how long a connection waits for a surplus reply after its last.
const shortestListen = time.Second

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

// A MatchChecker watches one shard's connections for skipped replies. It is a protocol.DeliveryTracker.
type MatchChecker struct {
	// Running counts calls that may yet send a surplus reply. The end of the run waits for them.
	Running int

	shard   protocol.Shard
	timeout time.Duration
	watched []*FIFOMatcher
	// listenUntil is the latest FIFOMatcher.listenUntil on the shard.
	listenUntil time.Duration
}

// NewMatchChecker returns the audit of a shard.
func NewMatchChecker(shard protocol.Shard, timeout time.Duration) *MatchChecker {
	return &MatchChecker{shard: shard, timeout: timeout}
}

// Tick checks the connections that may have had a reply skipped.
func (a *MatchChecker) Tick() {
	a.watched = slices.DeleteFunc(a.watched, func(o *FIFOMatcher) bool {
		o.check()
		o.watched = o.inDoubt
		return !o.watched
	})
}

// Pending implements protocol.DeliveryTracker.
func (a *MatchChecker) Pending() int {
	if a.shard.Now() < a.listenUntil {
		return a.Running + 1
	}
	return a.Running
}

// Finish implements protocol.DeliveryTracker.
func (*MatchChecker) Finish() {}

// An FIFOMatcher matches one connection's replies to its oldest requests. That is right only
// if each request gets exactly one reply, so it counts the surplus and the missing.
type FIFOMatcher struct {
	checker  *MatchChecker
	caughtUp func() bool

	owed, late    int32 // replies outstanding, and how many of those are for timed-out requests
	used, watched bool

	// inDoubt is set when a reply was matched while a later request was waiting too, and so may
	// have been that one's. It is cleared when no reply is outstanding.
	inDoubt    bool
	slowest    time.Duration // the longest silence that ended in a reply, while in doubt
	quietSince time.Duration // the last request or reply
	behindAt   time.Duration // the last time that the target may have had unread requests

	// While requests keep coming, a surplus reply is taken for the next one's, and shows only when they
	// stop. So the connection then listens for longer than the longest gap between them.
	sentAt, longestGap, listenUntil time.Duration
}

// NewFIFOMatcher returns the FIFOMatcher of a new connection. caughtUp reports whether the target has read
// every request, which distinguishes a skipped reply from a hung target.
func (a *MatchChecker) NewFIFOMatcher(caughtUp func() bool) *FIFOMatcher {
	return &FIFOMatcher{checker: a, caughtUp: caughtUp}
}

// Sent records a request.
func (o *FIFOMatcher) Sent() {
	now := o.checker.shard.Now()
	if o.used {
		o.longestGap = max(o.longestGap, now-o.sentAt)
	}
	o.owed, o.used, o.quietSince, o.sentAt = o.owed+1, true, now, now
}

// Late reports whether the next reply is for a request that has timed out.
func (o *FIFOMatcher) Late() bool { return o.late > 0 }

// Claim matches a reply to the oldest request. It returns nil if that timed out or there is none.
func (o *FIFOMatcher) Claim(c protocol.Conn) *protocol.Request {
	if o.owed == 0 {
		if o.used { // what comes before the first request is a greeting
			o.checker.shard.Count(nil, Surplus, 1)
		}
		return nil
	}
	late, now := o.Late(), o.checker.shard.Now()
	o.inDoubt, o.slowest, o.quietSince = o.inDoubt || !late, max(o.slowest, now-o.quietSince), now
	o.listenUntil = now + min(max(shortestListen, o.longestGap*3/2), o.checker.timeout)
	o.checker.listenUntil = max(o.checker.listenUntil, o.listenUntil)
	if o.Cancel(late); o.inDoubt && !o.watched {
		o.watched, o.checker.watched = true, append(o.checker.watched, o)
	}
	if late {
		return nil
	}
	return c.Oldest()
}

// Cancel stops waiting for one reply. late says that its request has timed out.
func (o *FIFOMatcher) Cancel(late bool) {
	if late {
		o.late--
	}
	if o.owed--; o.owed == 0 {
		o.inDoubt, o.slowest = false, 0
	}
}

// Expired records a time-out, and replaces the connection: if the reply never comes,
// every later one would be off by one.
func (o *FIFOMatcher) Expired(c protocol.Conn) {
	o.late++
	o.check()
	c.Retire()
}

// InDoubt reports whether a retired connection should stay, to see if late or surplus replies come.
func (o *FIFOMatcher) InDoubt() bool { return o.inDoubt || o.checker.shard.Now() < o.listenUntil }

// Closed stops watching the connection: a broken one is no evidence of a skipped reply.
func (o *FIFOMatcher) Closed() { o.inDoubt = false }

// check counts the owed replies as missing once one has timed out, and the target has
// caught up and then been silent for far longer than it takes to reply.
func (o *FIFOMatcher) check() {
	now, timeout := o.checker.shard.Now(), o.checker.timeout
	switch quiet := now - o.quietSince; {
	case !o.inDoubt:
	case quiet < timeout/4 || !o.caughtUp():
		o.behindAt = now
	case o.Late() && now-o.behindAt > timeout/4 && quiet > 4*o.slowest:
		o.checker.shard.Count(nil, Missing, int64(o.owed))
		o.inDoubt = false
	}
}
