package codectest

import (
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// Index implements protocol.Shard.
func (s *Shard) Index() (index, count int) { return s.Place, s.Others + 1 }

// Now implements protocol.Shard.
func (s *Shard) Now() time.Duration { return s.Run.Now() }

// Rand implements protocol.Shard.
func (s *Shard) Rand() *rand.Rand {
	if s.random == nil {
		s.random = rand.New(rand.NewPCG(1, 1))
	}
	return s.random
}

// Take implements protocol.Shard.
func (*Shard) Take(from *protocol.Sequence, n uint64) uint64 { return from.Take(n) }

// Post implements protocol.Shard.
func (s *Shard) Post(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.posted = append(s.posted, f)
}

// Find implements protocol.Shard.
func (s *Shard) Find(id uint64) *protocol.Request {
	for i := range s.inFlight {
		if s.inFlight[i].ID == id {
			return &s.inFlight[i]
		}
	}
	return nil
}

// Succeed implements protocol.Shard.
func (s *Shard) Succeed(r *protocol.Request) { s.OK++; s.End(r.ID) }

// SucceedUntimed implements protocol.Shard.
func (s *Shard) SucceedUntimed(r *protocol.Request) { s.Succeed(r) }

// Fail implements protocol.Shard.
func (s *Shard) Fail(r *protocol.Request, cause string) { s.RecordError(cause); s.End(r.ID) }

// RecordError implements protocol.Shard.
func (s *Shard) RecordError(cause string) { s.Causes = append(s.Causes, cause) }

// LoginAndResend implements protocol.Shard.
func (s *Shard) LoginAndResend(r *protocol.Request, cause string) { s.Fail(r, cause) }

// Count implements protocol.Shard.
func (s *Shard) Count(_ *protocol.Request, counter int, n int64) { s.Counters[counter] += n }

// Time implements protocol.Shard.
func (s *Shard) Time(_ *protocol.Request, timer int, _ time.Duration) { s.Timed[timer]++ }

// TimeNow implements protocol.Shard.
func (s *Shard) TimeNow(r *protocol.Request, timer int, d time.Duration) { s.Time(r, timer, d) }

// Extend implements protocol.Shard.
func (*Shard) Extend(*protocol.Request) {}

// MarkEndless implements protocol.Shard.
func (*Shard) MarkEndless(*protocol.Request) {}

// CountEventless implements protocol.Shard.
func (*Shard) CountEventless(*protocol.Request, int64) {}

// Measuring implements protocol.Shard.
func (*Shard) Measuring() bool { return true }

// Paused returns Stopped.
func (s *Shard) Paused() bool { return s.Stopped }

// AppendShared implements protocol.Shard.
func (*Shard) AppendShared(buf, data []byte) []byte { return append(buf, data...) }

// WriteShared implements protocol.Conn.
func (s *Shard) WriteShared(data []byte) { s.Write(data) }

// Expect implements protocol.Shard.
func (s *Shard) Expect(_ protocol.Stamp, n int) { s.Expected += int64(n) }

// Deliver implements protocol.Shard.
func (s *Shard) Deliver(protocol.Stamp) { s.Received++ }

// Lose implements protocol.Shard.
func (s *Shard) Lose(_ protocol.Stamp, n int) { s.Lost += int64(n) }

// Duplicate implements protocol.Shard.
func (s *Shard) Duplicate(protocol.Stamp) { s.Duplicated++ }

// Oldest implements protocol.Conn.
func (s *Shard) Oldest() *protocol.Request {
	if len(s.inFlight) == 0 {
		return nil
	}
	return &s.inFlight[0]
}

// Write implements protocol.Conn.
func (s *Shard) Write(data []byte) { s.Written = append(s.Written, data...) }

// Backlog implements protocol.Conn. A test reads by emptying Written.
func (s *Shard) Backlog() int { return len(s.Written) }
