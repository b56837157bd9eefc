package shard

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// This file handles replies that may outlast the time-out: streams and blocking commands.

// heldReplies tracks the held replies: streams that may never end (see protocol.Shard.MarkEndless).
type heldReplies struct {
	count int
	// fromWarmup counts those that began in the warm-up, and renewed those of them that were replaced.
	fromWarmup, renewed int
	// reviewed is the At of the spec under which reviewHeld last ran.
	reviewed time.Duration
	// due is how many are to be replaced, and next the place in the list to go on from.
	due  float64
	next int
}

// Extend implements protocol.Shard.
func (s *Shard) Extend(r *protocol.Request) {
	if sent := s.inFlight.find(r.ID); sent != nil {
		s.inFlight.renew(sent, s.now+s.config.Timeout)
	}
}

// Measuring implements protocol.Shard.
func (s *Shard) Measuring() bool { return s.measuring() && s.now >= s.spec.CountFrom }

// CountEventless implements protocol.Shard.
func (s *Shard) CountEventless(r *protocol.Request, n int64) { s.binIn(r.Period, r).Eventless += n }

// TimeNow implements protocol.Shard. The sample goes to the period in which the wait began, looking
// back at most 5 s, so that an overload does not fail the next step but a lasting stall does.
func (s *Shard) TimeNow(r *protocol.Request, timer int, d time.Duration) {
	const long = 5 * time.Second
	began := max(s.now-min(d, long), min(s.now, s.spec.CountFrom))
	s.binIn(s.spec.PeriodAt(began), r).Timer(timer).Record(d)
}

// binIn returns a request's bin in some period, whatever its status.
func (s *Shard) binIn(period protocol.Period, r *protocol.Request) *stats.Stats {
	return s.recording.bin(backend.Key{Period: period, Op: r.Op, Endpoint: r.Endpoint})
}

// MarkEndless implements protocol.Shard. It does nothing in an open loop, where endless replies pile up
// without bound and must count as a backlog.
func (s *Shard) MarkEndless(r *protocol.Request) {
	sent := s.inFlight.find(r.ID)
	if sent == nil || sent.held || sent.owner == noUser || s.journeys != nil && s.spec.Pacing.Scheduled() || s.ends(r.Op) {
		return
	}
	sent.held = true
	s.held.count++
	s.binIn(r.Period, r).Requests.Held++
	if j := s.journeyOf(sent); j != nil {
		s.journeyBin(j).Requests.Held++
	}
	if r.Period == backend.Warmup {
		s.held.fromWarmup++
	}
	if s.unwanted(sent) {
		s.held.reviewed = forever
	}
}

// endHold is the first step in ending a request, if it is held.
func (s *Shard) endHold(sent *sentRequest, how protocol.End) {
	if sent.held {
		s.releaseHold(sent, how) // a separate function, so that endHold is inlined
	}
}

func (s *Shard) releaseHold(sent *sentRequest, how protocol.End) {
	sent.held = false
	s.held.count--
	opened := s.binIn(sent.Period, &sent.Request)
	opened.Requests.Held--
	j := s.journeyOf(sent)
	if j != nil {
		s.journeyBin(j).Requests.Held--
	}
	if sent.Period == backend.Warmup {
		s.held.fromWarmup--
	}
	if how == protocol.OK {
		s.config.RepliesEnd[sent.Op].Store(true)
		return
	}
	// Count a lost stream in the current step, whose load caused the loss. A stream from the warm-up is
	// always moved, or it would be in no figure at all.
	now := s.spec.PeriodAt(s.now)
	if how != protocol.Cancelled || sent.Period == backend.Warmup {
		opened.Requests.Due--
		sent.Period = now
		s.binIn(now, &sent.Request).Requests.Due++
	}
	if j != nil && (how != protocol.Cancelled || j.period == backend.Warmup) {
		s.journeyBin(j).Requests.Due--
		j.period = now
		s.journeyBin(j).Requests.Due++
	}
}

// journeyOf returns nil without journeys.
func (s *Shard) journeyOf(sent *sentRequest) *journey {
	if s.journeys == nil {
		return nil
	}
	return &s.journeys.users[sent.owner].journey
}

func (s *Shard) ends(op uint16) bool { return s.config.RepliesEnd[op].Load() }

func (s *Shard) unwanted(sent *sentRequest) bool {
	switch {
	case int(sent.conn.position) >= len(sent.conn.pool.conns):
		return true
	case s.journeys != nil:
		return s.ending.begun || s.spec.Pacing != backend.Closed || s.isRetired(&s.journeys.users[sent.owner])
	}
	return s.isSurplus(sent.owner)
}

// reviewHeld hangs up on the held replies whose users or connections are no longer wanted.
func (s *Shard) reviewHeld() {
	if s.held.count == 0 || s.held.reviewed == s.spec.At && !s.ending.begun {
		return
	}
	s.held.reviewed = s.spec.At
	for _, sent := range s.inFlight.all {
		// At the end, replies that are known to end are waited for like any other.
		if sent.conn != nil && sent.held && s.unwanted(sent) && (!s.ending.begun || !s.ends(sent.Op)) {
			s.hangUp(sent)
		}
	}
}

// sampleSilence records the silence of a tenth of the streams. Gaps cannot show a stream that has stalled:
// it adds none, while the others add one for each event.
func (s *Shard) sampleSilence() {
	if s.streamer == nil || s.spec.Pacing.Scheduled() || !s.Measuring() {
		return
	}
	// The start is random, so that samples do not keep step with a target's timer. It leaves the seeded draws alone.
	for i := rand.IntN(ticksPerSecond); i < len(s.inFlight.all); i += ticksPerSecond {
		if sent := s.inFlight.all[i]; sent.conn != nil {
			if d, timer, ok := s.streamer.Silence(&sent.Request); ok {
				s.binIn(s.spec.PeriodAt(s.now), &sent.Request).Timer(timer).Record(d)
			}
		}
	}
}

// replaceHeld closes held replies round-robin, at most one a tick, so that they are reopened and their
// start is measured. A search or a sweep does so on one connection in twenty, and leaves the others to age
// as real streams do. Any other run replaces a tenth of those opened in the warm-up.
func (s *Shard) replaceHeld() {
	const oneIn, turnover = 20, 30 * time.Second // as many are replaced in a turnover as are held
	h, all := &s.held, s.inFlight.all
	if h.count == 0 || !s.Measuring() {
		return
	}
	if s.spec.ReplaceHeld {
		h.due = min(h.due+float64(h.count)/float64(turnover/tickEvery), 1)
	} else if h.renewed*9 < h.fromWarmup {
		h.due, h.renewed = 1, h.renewed+1
	}
	for left := len(all); h.due >= 1 && left > 0; left-- {
		h.next = (h.next + 1) % len(all)
		if sent := all[h.next]; sent.held && !s.ends(sent.Op) && (!s.spec.ReplaceHeld || sent.conn.position%oneIn == 0) {
			h.due--
			s.hangUp(sent)
		}
	}
}

// hangUp ends a held request, which has succeeded if its reply was endless. It has no latency.
func (s *Shard) hangUp(sent *sentRequest) {
	c := sent.conn
	if !c.ordered {
		c.codec.Expired(c, &sent.Request)
	}
	if sent.conn != nil {
		s.cutOff(sent)
	}
	if c.ordered {
		c.close(nil)
	}
}

// cutOff ends a request in flight by knee's own choice.
func (s *Shard) cutOff(sent *sentRequest) {
	how := protocol.Cancelled
	if sent.held && !s.ends(sent.Op) {
		how = protocol.OK
		if j := s.journeyOf(sent); j != nil {
			j.endless = true
		}
	}
	s.endHold(sent, protocol.Cancelled)
	s.removeSent(sent)
	s.end(&sent.Request, sent.owner, how)
}

// queueTimeout is how long a request may wait for a connection. In a closed loop on several
// endpoints it may have to wait for a blocking request from each.
func (s *Shard) queueTimeout(request *queuedRequest) time.Duration {
	const longest = 1000 * time.Hour // keeps the sum in range
	blocks := s.config.Description.Blocks
	if blocks == nil || request.owner == noUser {
		return s.config.Timeout
	}
	return s.config.Timeout + min(slices.Max(blocks), longest)*time.Duration(max(s.primaries, 1))
}

// blocked reports whether a request may outlast its time-out, because it is a blocking command or is
// pipelined behind one.
func (s *Shard) blocked(sent *sentRequest) bool {
	blocks, op, queue := s.config.Description.Blocks, sent.Op, 1
	if sent.conn.ordered {
		op, queue = sent.conn.first.Op, s.window
	}
	return int(op) < len(blocks) && blocks[op] > 0 && (s.now-sent.Sent-s.config.Timeout)/time.Duration(queue) < blocks[op]
}
