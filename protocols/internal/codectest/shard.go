package codectest

import (
	"math/rand/v2"
	"time"

	"github.com/knee/knee/internal/wire"
)

// Index implements wire.Shard.
func (s *Shard) Index() (index, count int) { return s.Place, s.Others + 1 }

// Now implements wire.Shard.
func (s *Shard) Now() time.Duration { return s.Run.Now() }

// Rand implements wire.Shard.
func (s *Shard) Rand() *rand.Rand {
	if s.random == nil {
		s.random = rand.New(rand.NewPCG(1, 1))
	}
	return s.random
}

// Post implements wire.Shard.
func (s *Shard) Post(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.posted = append(s.posted, f)
}

// Find implements wire.Shard.
func (s *Shard) Find(id uint64) *wire.Request {
	for i := range s.flights {
		if s.flights[i].ID == id {
			return &s.flights[i]
		}
	}
	return nil
}

// Succeed implements wire.Shard.
func (s *Shard) Succeed(r *wire.Request) { s.OK++; s.End(r.ID) }

// Accept implements wire.Shard.
func (s *Shard) Accept(r *wire.Request) { s.Succeed(r) }

// Fail implements wire.Shard.
func (s *Shard) Fail(r *wire.Request, cause string) { s.Complain(cause); s.End(r.ID) }

// Complain implements wire.Shard.
func (s *Shard) Complain(cause string) { s.Causes = append(s.Causes, cause) }

// Count implements wire.Shard.
func (s *Shard) Count(_ *wire.Request, counter int, n int64) { s.Counters[counter] += n }

// Expect implements wire.Shard.
func (s *Shard) Expect(_ wire.Stamp, n int) { s.Expected += int64(n) }

// Deliver implements wire.Shard.
func (s *Shard) Deliver(wire.Stamp) { s.Received++ }

// Lose implements wire.Shard.
func (s *Shard) Lose(_ wire.Stamp, n int) { s.Lost += int64(n) }

// Duplicate implements wire.Shard.
func (s *Shard) Duplicate(wire.Stamp) { s.Duplicated++ }

// Oldest implements wire.Conn.
func (s *Shard) Oldest() *wire.Request {
	if len(s.flights) == 0 {
		return nil
	}
	return &s.flights[0]
}

// Write implements wire.Conn.
func (s *Shard) Write(data []byte) { s.Written = append(s.Written, data...) }

// Backlog implements wire.Conn. A test reads by emptying Written.
func (s *Shard) Backlog() int { return len(s.Written) }
