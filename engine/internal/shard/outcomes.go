package shard

import (
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// This file implements protocol.Shard: how workers and codecs record what happened.

// Index implements protocol.Shard.
func (s *Shard) Index() (index, count int) { return s.config.Index, s.config.Count }

// Now implements protocol.Shard.
func (s *Shard) Now() time.Duration { return s.now }

// Paused implements protocol.Shard.
func (s *Shard) Paused() bool { return s.spec.Paused || s.now >= s.spec.Until }

// Rand implements protocol.Shard.
func (s *Shard) Rand() *rand.Rand { return s.config.Rand }

// Find implements protocol.Shard.
func (s *Shard) Find(id uint64) *protocol.Request {
	if sent := s.inFlight.find(id); sent != nil {
		return &sent.Request
	}
	return nil
}

// Succeed implements protocol.Shard.
func (s *Shard) Succeed(r *protocol.Request) {
	if sent := s.inFlight.find(r.ID); sent != nil {
		sent.conn.answered(r.Sent, true)
		s.endHold(sent, protocol.OK)
		stamp := r.Stamp
		s.sample(s.accept(sent, r), &stamp)
	}
}

// SucceedUntimed implements protocol.Shard.
func (s *Shard) SucceedUntimed(r *protocol.Request) {
	if sent := s.inFlight.find(r.ID); sent != nil {
		s.accept(sent, r)
	}
}

func (s *Shard) accept(sent *sentRequest, r *protocol.Request) *stats.Stats {
	if s.config.SampleSuccesses {
		s.keepFailure(sent, "", "")
	}
	now := s.spec.PeriodAt(s.now)
	usual := s.measuring() && now == r.Period
	if !usual && s.measuring() {
		s.recording.bin(backend.Key{Period: now, Op: r.Op, Endpoint: r.Endpoint, Status: r.Status}).Replies++
	}
	s.removeSent(sent)
	bin := s.end(r, sent.owner, protocol.OK)
	if usual {
		bin.Replies++
	}
	return bin
}

func (s *Shard) sample(bin *stats.Stats, stamp *protocol.Stamp) {
	bin.Record(stamp.Due, stamp.Sent, s.now)
}

// Fail implements protocol.Shard.
func (s *Shard) Fail(r *protocol.Request, cause string) { s.fail(r, cause, "") }

func (s *Shard) fail(r *protocol.Request, cause, reply string) {
	sent := s.inFlight.find(r.ID)
	if sent == nil || s.resendWithNewLogin(sent) {
		return
	}
	cause = s.safeCause(sent.User, cause)
	s.keepFailure(sent, cause, reply)
	s.endHold(sent, protocol.Failed)
	s.recording.counts(r.Period).AddError(cause, 1)
	if sent.conn.state != closed {
		sent.conn.answered(r.Sent, false)
	}
	s.removeSent(sent)
	s.end(r, sent.owner, protocol.Failed)
}

// Resend implements protocol.Shard.
func (s *Shard) Resend(r *protocol.Request) {
	sent := s.inFlight.find(r.ID)
	if sent == nil {
		return
	}
	again := s.pool(r.Endpoint).again.push()
	*again = sent.requeued()
	again.Hops = max(again.Hops+1, again.Hops) // saturates, and never wraps to 0
	again.Status = 0
	sent.conn.answered(r.Sent, false)
	s.removeSent(sent)
}

func (s *Shard) timeOut(sent *sentRequest) {
	if s.blocked(sent) {
		s.Extend(&sent.Request)
		return
	}
	c := sent.conn
	s.keepFailure(sent, protocol.CauseTimedOut, "")
	if !c.ordered {
		if c.codec != nil {
			c.codec.Expired(c, &sent.Request)
		}
		if sent.conn != nil {
			s.removeSent(sent)
			s.end(&sent.Request, sent.owner, protocol.TimedOut)
		}
		return
	}
	// Replies are matched by order, so close: a late one would be taken for the next request's.
	for sent = c.first; sent != nil && sent.deadline <= s.now; sent = c.first {
		s.removeSent(sent)
		s.end(&sent.Request, sent.owner, protocol.TimedOut)
	}
	c.close(errBehindTimeout)
}

// end is where every drawn request ends. It counts the outcome, and tells the worker and then the
// user, whose next request may overwrite r.
func (s *Shard) end(r *protocol.Request, owner int32, how protocol.End) *stats.Stats {
	bin := s.recording.binOf(r)
	switch how {
	case protocol.OK:
		bin.Requests.OK++
	case protocol.Failed:
		bin.Requests.Failed++
		bin.Failure.Record(s.now - r.Due)
	case protocol.TimedOut:
		bin.Requests.TimedOut++
		s.recording.counts(r.Period).AddError(protocol.CauseTimedOut, 1)
	case protocol.Unsent:
		bin.Requests.Unsent++
		s.recording.counts(r.Period).AddError(protocol.CauseUnsent, 1)
	case protocol.Cancelled:
		bin.Requests.Cancelled++
	case protocol.Withdrawn:
		if s.journeys == nil {
			s.refund(r.Period)
			if s.batches.used && r.Hops == 0 {
				s.config.Returned.add(r)
			}
		}
	}
	if how != protocol.Cancelled && how != protocol.Withdrawn && s.journeys == nil {
		s.lastActive = s.now
	}
	if s.finisher != nil {
		s.finisher.Ended(r, how)
	}
	if s.journeys != nil {
		s.requestEnded(owner, r, how)
	} else {
		s.release(owner)
	}
	return bin
}

// removeSent takes a request off its connection.
func (s *Shard) removeSent(sent *sentRequest) {
	c := sent.conn
	s.endHold(sent, protocol.Failed) // no-op if the caller has ended the hold
	if sent.cancel != nil {
		sent.cancel()
		sent.cancel = nil
	}
	s.inFlight.remove(sent)
	c.inFlight--
	c.pool.inFlight--
	if c.state == retired && c.inFlight == 0 {
		s.leaving = append(s.leaving, c)
	}
	c.offer()
}

func (s *Shard) countsNow() *backend.Counts { return s.recording.counts(s.spec.PeriodAt(s.now)) }

func (s *Shard) countReceived(counts *backend.Counts, bytes int64) {
	if counts.Received += bytes; !s.Measuring() {
		counts.Late += bytes
	}
}

// Count implements protocol.Shard.
func (s *Shard) Count(r *protocol.Request, counter int, n int64) {
	if r == nil {
		s.countsNow().Count(counter, n)
		return
	}
	s.recording.counts(r.Period).Count(counter, n)
}

// Time implements protocol.Shard.
func (s *Shard) Time(r *protocol.Request, timer int, d time.Duration) {
	s.recording.binOf(r).Timer(timer).Record(d)
}

// RecordError implements protocol.Shard.
func (s *Shard) RecordError(cause string) {
	if s.parsing != nil {
		cause = s.safeCause(s.parsing.user, cause)
	}
	s.countsNow().AddError(cause, 1)
}

func (s *Shard) binOf(stamp protocol.Stamp) *stats.Stats {
	return s.recording.bin(backend.Key{Period: stamp.Period, Op: stamp.Op})
}

// Expect implements protocol.Shard.
func (s *Shard) Expect(stamp protocol.Stamp, n int) { s.binOf(stamp).Deliveries.Expected += int64(n) }

// Deliver implements protocol.Shard.
func (s *Shard) Deliver(stamp protocol.Stamp) {
	bin := s.binOf(stamp)
	bin.Deliveries.Received++
	if now := s.spec.PeriodAt(s.now); s.measuring() && now == stamp.Period {
		bin.Delivered++
	} else if s.measuring() {
		s.recording.bin(backend.Key{Period: now, Op: stamp.Op}).Delivered++
	}
	if s.parsing != nil {
		s.parsing.replies++
	}
	s.sample(bin, &stamp)
}

// Lose implements protocol.Shard.
func (s *Shard) Lose(stamp protocol.Stamp, n int) { s.binOf(stamp).Deliveries.Lost += int64(n) }

// Duplicate implements protocol.Shard.
func (s *Shard) Duplicate(stamp protocol.Stamp) { s.binOf(stamp).Deliveries.Duplicated++ }
