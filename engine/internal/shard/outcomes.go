package shard

import (
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// This file is protocol.Shard: how workers and codecs record what happened.

// Index implements protocol.Shard.
func (s *Shard) Index() (index, count int) { return s.config.Index, s.config.Count }

// Now implements protocol.Shard.
func (s *Shard) Now() time.Duration { return s.now }

// Rand implements protocol.Shard.
func (s *Shard) Rand() *rand.Rand { return s.config.Rand }

// Find implements protocol.Shard.
func (s *Shard) Find(id uint64) *protocol.Request {
	if f := s.inFlight.find(id); f != nil {
		return &f.Request
	}
	return nil
}

// Succeed implements protocol.Shard.
func (s *Shard) Succeed(r *protocol.Request) {
	if f := s.inFlight.find(r.ID); f != nil {
		f.conn.replies++
		s.sample(s.accept(f, r), &r.Stamp)
	}
}

// Accept implements protocol.Shard.
func (s *Shard) Accept(r *protocol.Request) {
	if f := s.inFlight.find(r.ID); f != nil {
		s.accept(f, r)
	}
}

func (s *Shard) accept(f *sentRequest, r *protocol.Request) *stats.Stats {
	key := keyOf(r)
	cell := s.recording.cell(key)
	cell.Requests.OK++
	if s.measuring() {
		arrival := cell
		if period := s.spec.PeriodAt(s.now); period != key.Period {
			key.Period = period
			arrival = s.recording.cell(key)
		}
		arrival.Replies++
	}
	s.end(f)
	return cell
}

func (s *Shard) sample(cell *stats.Stats, stamp *protocol.Stamp) {
	cell.Record(stamp.Due, stamp.Sent, s.now)
}

// Fail implements protocol.Shard.
func (s *Shard) Fail(r *protocol.Request, cause string) {
	f := s.inFlight.find(r.ID)
	if f == nil {
		return
	}
	cell := s.recording.cell(keyOf(r))
	cell.Requests.Failed++
	cell.Failure.Record(s.now - r.Due)
	s.recording.counts(r.Period).AddError(cause, 1)
	if f.conn.state != closed {
		f.conn.replies++
	}
	s.end(f)
}

// Resend implements protocol.Shard.
func (s *Shard) Resend(r *protocol.Request) {
	f := s.inFlight.find(r.ID)
	if f == nil {
		return
	}
	again := s.pool(r.Endpoint).again.push()
	*again = f.queuedRequest
	again.Hops = max(again.Hops+1, again.Hops) // stays above 0
	again.Status = 0
	f.conn.replies++
	s.removeSent(f)
}

func (s *Shard) timeOut(f *sentRequest) {
	c := f.conn
	if !c.ordered {
		if c.codec != nil {
			c.codec.Expired(c, &f.Request)
		}
		if f.conn != nil {
			s.recordTimeout(&f.Request)
			s.end(f)
		}
		return
	}
	// A late reply would be taken for the next request's.
	for c.first != nil && c.first.deadline <= s.now {
		s.recordTimeout(&c.first.Request)
		s.end(c.first)
	}
	c.close(errBehindTimeout)
}

func (s *Shard) recordTimeout(r *protocol.Request) {
	s.recording.cell(keyOf(r)).Requests.TimedOut++
	s.recording.counts(r.Period).AddError(protocol.CauseTimedOut, 1)
	s.lastActive = s.now
}

// end follows the recording of an outcome.
func (s *Shard) end(f *sentRequest) {
	s.lastActive = s.now
	s.removeSent(f)
	s.release(f.owner)
}

// removeSent takes a request off its connection.
func (s *Shard) removeSent(f *sentRequest) {
	c := f.conn
	if f.cancel != nil {
		f.cancel()
		f.cancel = nil
	}
	s.inFlight.remove(f)
	c.inFlight--
	c.pool.inFlight--
	if c.state == retired && c.inFlight == 0 {
		s.leaving = append(s.leaving, c)
	}
	c.offer()
}

func (s *Shard) countsNow() *backend.Counts { return s.recording.counts(s.spec.PeriodAt(s.now)) }

// Count implements protocol.Shard.
func (s *Shard) Count(r *protocol.Request, counter int, n int64) {
	if r == nil {
		s.countsNow().Count(counter, n)
		return
	}
	s.recording.counts(r.Period).Count(counter, n)
}

// RecordError implements protocol.Shard.
func (s *Shard) RecordError(cause string) { s.countsNow().AddError(cause, 1) }

func (s *Shard) cellOf(stamp protocol.Stamp) *stats.Stats {
	return s.recording.cell(backend.Key{Period: stamp.Period, Op: stamp.Op})
}

// Expect implements protocol.Shard.
func (s *Shard) Expect(stamp protocol.Stamp, n int) { s.cellOf(stamp).Deliveries.Expected += int64(n) }

// Deliver implements protocol.Shard.
func (s *Shard) Deliver(stamp protocol.Stamp) {
	cell := s.cellOf(stamp)
	cell.Deliveries.Received++
	if s.parsing != nil {
		s.parsing.replies++
	}
	s.sample(cell, &stamp)
}

// Lose implements protocol.Shard.
func (s *Shard) Lose(stamp protocol.Stamp, n int) { s.cellOf(stamp).Deliveries.Lost += int64(n) }

// Duplicate implements protocol.Shard.
func (s *Shard) Duplicate(stamp protocol.Stamp) { s.cellOf(stamp).Deliveries.Duplicated++ }
