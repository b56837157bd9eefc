package shard

import (
	"slices"
	"time"
)

const (
	// limitProof is how many new connections in a row must go unserved to show a limit.
	limitProof = 3
	// judgeEvery throttles judgeLimit, which may scan the whole pool.
	judgeEvery = 10 * time.Millisecond
	// A probe tests whether the limit has risen. It may fail a request, so probes back off.
	firstProbeGap, longestProbeGap = 2 * time.Second, 30 * time.Second
)

// A connLimit detects a target's connection limit: it serves existing connections but refuses new
// ones, closes them, or leaves them unread. A slow or frozen target treats old and new alike, so it
// does not count as a limit.
type connLimit struct {
	reached bool
	// allowance is how many unused connections may be given a request although the
	// limit is reached: one for each served connection that closed, or a probe.
	allowance int

	// firstRequests counts the connections' first requests. unanswered holds the send times of those after the newest
	// answered one; earlier ones are dropped, since a listen queue is FIFO.
	firstRequests uint32
	unanswered    ring[time.Duration]
	refusals      int // since a new connection last had a success

	// These cover the replies on established connections, that is, all but each one's first.
	newestSent          time.Duration
	slowest, wasSlowest time.Duration // longest service time since the last shrink, and before it

	nextJudge, nextProbe, probeGap time.Duration
}

// served reports whether the target serves c. A single error reply may be a refusal, so it is not enough.
func (c *conn) served() bool { return c.succeeded || c.replies > 1 }

func (l *connLimit) sendFirst(c *conn, now time.Duration) {
	const most = 1 << 16
	if l.unanswered.len() == most {
		l.unanswered.pop()
	}
	l.firstRequests, l.allowance = max(l.firstRequests+1, 1), max(l.allowance-1, 0)
	c.firstRequest, *l.unanswered.push() = l.firstRequests, now
}

// answered counts a reply to a request that was sent at the given time.
func (c *conn) answered(sent time.Duration, ok bool) {
	l := &c.pool.limit
	if ok && !c.succeeded {
		c.succeeded, l.refusals = true, 0
	}
	if c.replies++; c.replies > 1 {
		l.newestSent, l.slowest = max(l.newestSent, sent), max(l.slowest, c.pool.shard.now-sent)
		return
	}
	for uint32(l.unanswered.len()) > l.firstRequests-c.firstRequest {
		l.unanswered.pop()
	}
}

// judgeLimit decides from scratch whether the limit is reached, so that a mistake corrects itself.
func (p *pool) judgeLimit() {
	l, now := &p.limit, p.shard.now
	if now < l.nextJudge {
		return
	}
	was := l.reached
	l.nextJudge = now + judgeEvery
	l.reached = (l.refusals >= limitProof || p.firstRequestsOvertaken()) && slices.ContainsFunc(p.conns, func(c *conn) bool {
		return c.state == open && c.served()
	})
	switch {
	case l.reached && !was:
		l.allowance, l.nextProbe, l.probeGap = 0, now+firstProbeGap, firstProbeGap
		p.holdAtLimit()
	case was && !l.reached:
		p.resume()
	}
}

// firstRequestsOvertaken reports whether established connections have had replies to requests sent well after
// the unanswered first requests: by over twice their slowest service time.
func (p *pool) firstRequestsOvertaken() bool {
	l, s := &p.limit, p.shard
	if l.unanswered.len() < limitProof {
		return false
	}
	lead := l.newestSent - *l.unanswered.at(limitProof - 1) - grace
	if lead <= 2*max(l.slowest, l.wasSlowest) {
		return false
	}
	for r := s.inFlight.oldest; r != nil; r = r.newer {
		if r.conn.pool == p && r.conn.replies > 0 {
			return lead > 2*(s.now-r.Sent)
		}
	}
	return true
}

// holdAtLimit closes the connections that sit in the target's listen queue, where they would keep out
// its other clients. While requests wait, it probes with one now and then.
func (p *pool) holdAtLimit() {
	l, s := &p.limit, p.shard
	unused, awaited := 0, false
	for i := 0; i < len(p.conns); i++ { // the pool shrinks
		switch c := p.conns[i]; {
		case c.replies > 0:
		case c.inFlight > 0:
			awaited = true
		case p.grown(c) && (c.firstRequest != 0 || c.attempts > 0 || unused >= l.allowance):
			p.remove(c)
			i--
		case c.firstRequest != 0:
			c.Retire()
		default:
			unused++
		}
	}
	if awaited || p.waiting.len() == 0 || s.now < l.nextProbe || s.ending.begun {
		return
	}
	l.probeGap = min(2*l.probeGap, longestProbeGap)
	l.allowance, l.nextProbe = max(l.allowance, 1), s.now+l.probeGap
	if unused == 0 && len(p.conns) < p.maxSize() {
		p.resize(len(p.conns) + 1)
	}
}

// resume makes all connections available again once the limit no longer applies.
func (p *pool) resume() {
	p.failures = 0 // the slots that failed are gone, and will not try again
	for _, c := range p.conns {
		c.offer()
	}
}

// forgetLimit resets the detection, when the pool has shrunk or growth is turned off.
func (p *pool) forgetLimit() {
	was := p.limit.reached
	if p.limit = (connLimit{firstRequests: p.limit.firstRequests}); was {
		p.resume()
	}
}
