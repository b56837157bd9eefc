package shard

import (
	"slices"
	"time"
)

const (
	// limitProof is how many new connections in a row must go unserved to show a limit.
	limitProof = 3
	// judgeEvery spaces the judgements, each of which may walk through the pool.
	judgeEvery = 10 * time.Millisecond
	// A probe tests whether the limit has risen. It may fail a request, so probes back off.
	firstProbeGap, longestProbeGap = 2 * time.Second, 30 * time.Second
)

// A connLimit is the evidence that a target serves the connections that it has and no
// new ones. It may refuse those, close them, or accept them and leave them unread. A
// target that is slow or frozen treats old and new alike, and shows no limit.
type connLimit struct {
	reached bool
	// allowance is how many unused connections may be given a request although the
	// limit is reached: one for each served connection that closed, or a probe.
	allowance int

	// A trial is a connection's first request. unanswered holds when each was sent,
	// since the newest that got a reply: a listen queue is served in order.
	trials     uint32
	unanswered ring[time.Duration]
	refusals   int // since a new connection last had a success

	// These are of the replies after a connection's first.
	newestSent          time.Duration
	slowest, wasSlowest time.Duration // service time in this period of shrinking, and the last

	nextJudge, nextProbe, probeGap time.Duration
}

// served leaves out a connection whose one reply was an error, which may be the refusal.
func (c *conn) served() bool { return c.succeeded || c.replies > 1 }

func (l *connLimit) beginTrial(c *conn, now time.Duration) {
	const most = 1 << 16
	if l.unanswered.len() == most {
		l.unanswered.pop()
	}
	l.trials, l.allowance = max(l.trials+1, 1), max(l.allowance-1, 0)
	c.trial, *l.unanswered.push() = l.trials, now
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
	for uint32(l.unanswered.len()) > l.trials-c.trial {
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
	l.reached = (l.refusals >= limitProof || p.trialsOvertaken()) && slices.ContainsFunc(p.conns, func(c *conn) bool {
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

// trialsOvertaken reports whether requests sent long after the unanswered trials have
// had replies, where long is twice what any request on a served connection takes.
func (p *pool) trialsOvertaken() bool {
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

// holdAtLimit closes the connections that only stand in the target's queue, where they
// would keep out its other clients. While requests wait, it tries one now and then.
func (p *pool) holdAtLimit() {
	l, s := &p.limit, p.shard
	unused, onTrial := 0, false
	for i := 0; i < len(p.conns); i++ { // the pool shrinks
		switch c := p.conns[i]; {
		case c.replies > 0:
		case c.inFlight > 0:
			onTrial = true
		case p.grown(c) && (c.trial != 0 || c.attempts > 0 || unused >= l.allowance):
			p.remove(c)
			i--
		case c.trial != 0:
			c.Retire()
		default:
			unused++
		}
	}
	if onTrial || p.waiting.len() == 0 || s.now < l.nextProbe || s.ending.begun {
		return
	}
	l.probeGap = min(2*l.probeGap, longestProbeGap)
	l.allowance, l.nextProbe = max(l.allowance, 1), s.now+l.probeGap
	if unused == 0 && len(p.conns) < p.maxSize() {
		p.resize(len(p.conns) + 1)
	}
}

// resume lifts what the limit held back.
func (p *pool) resume() {
	p.failures = 0 // the slots that failed are gone, and will not try again
	for _, c := range p.conns {
		c.offer()
	}
}

// forgetLimit drops the evidence, when the pool has given up connections or stopped growing.
func (p *pool) forgetLimit() {
	was := p.limit.reached
	if p.limit = (connLimit{trials: p.limit.trials}); was {
		p.resume()
	}
}
