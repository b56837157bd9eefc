package shard

import (
	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// spend takes up to n requests from the run's limit, and returns how many it got.
// It comes before the draw, so that a walk through n keys sends each of them.
func (s *Shard) spend(period protocol.Period, n int64) int64 {
	if s.config.Budget == nil || period == backend.Warmup {
		return n
	}
	for {
		left := s.config.Budget.Load()
		if got := min(left, n); s.config.Budget.CompareAndSwap(left, left-got) {
			if got < n {
				s.ending.spentAt = min(s.ending.spentAt, s.now)
			}
			return got
		}
	}
}

// refund gives back a request that was withdrawn.
func (s *Shard) refund(period protocol.Period) {
	if s.config.Budget != nil && period != backend.Warmup {
		s.config.Budget.Add(1)
	}
}

// reclaim restarts a shard that the limit had stopped, if any shard has refunded since.
func (s *Shard) reclaim() {
	if s.ending.spentAt != forever && !s.ending.begun && s.config.Budget.Load() > 0 {
		s.ending.spentAt, s.users.window = forever, 0
		s.fitUsers(false)
		s.pacer.follow(&s.spec, s.now, s.now, s.config.Rand)
	}
}
