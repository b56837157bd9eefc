package shard

import (
	"slices"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

const (
	// A shard that sends busyTick requests in a tick takes from shared counters in batches of batchSize,
	// to avoid cache-line contention on many cores.
	busyTick, batchSize = 1000, 64
	// Batching stops under lastRequests per shard of the request limit, so that none is stranded in a batch.
	lastRequests = 100_000
)

// batches holds what a shard has taken from shared counters, and not yet used.
type batches struct {
	extra        int64 // batch size minus one; 0 when not batching
	budget       int64
	numbers      []numbers
	serialAtTick uint32
	used         bool // the workload takes from a sequence
}

type numbers struct {
	from      *protocol.Sequence
	next, end uint64
}

// sizeBatches turns batching on or off, by the last tick's request count.
func (s *Shard) sizeBatches() {
	b := &s.batches
	wasBusy := b.extra > 0
	if b.extra = 0; s.config.Count > 1 && s.inFlight.serial-b.serialAtTick >= busyTick {
		b.extra = batchSize - 1
	} else if wasBusy && s.journeys == nil {
		s.returnNumbers()
	}
	b.serialAtTick = s.inFlight.serial
	if s.config.Budget != nil {
		s.endBatches(s.config.Budget.Load())
	}
}

func (s *Shard) endBatches(budget int64) {
	if budget < lastRequests*int64(s.config.Count) {
		s.batches.extra = 0
	}
}

// Take implements protocol.Shard.
func (s *Shard) Take(from *protocol.Sequence, n uint64) uint64 {
	b := &s.batches
	b.used = true
	at := slices.IndexFunc(b.numbers, func(own numbers) bool { return own.from == from })
	if at < 0 {
		if b.extra == 0 {
			return from.Take(n)
		}
		size := n * uint64(1+b.extra)
		first := from.Take(size)
		at, b.numbers = len(b.numbers), append(b.numbers, numbers{from, first, first + size})
	}
	own := &b.numbers[at]
	first := own.next
	if own.next += n; own.next >= own.end {
		b.numbers = slices.Delete(b.numbers, at, at+1)
	}
	return first
}

// takeBudget takes up to n requests from the run's limit, and returns how many it got. It comes before
// Draw, so that a refused request uses up no key.
func (s *Shard) takeBudget(period protocol.Period, n int64) int64 {
	if s.config.Budget == nil || period == backend.Warmup {
		return n
	}
	b := &s.batches
	for b.budget < n {
		left := s.config.Budget.Load()
		if s.endBatches(left); left == 0 {
			n, s.ending.spentAt = b.budget, min(s.ending.spentAt, s.now)
		} else if got := min(left, n-b.budget+b.extra); s.config.Budget.CompareAndSwap(left, left-got) {
			b.budget += got
		}
	}
	b.budget -= n
	return n
}

// returnBudget precedes each report, since the run ends when the shared budget is empty.
func (s *Shard) returnBudget() {
	if s.batches.budget > 0 {
		s.config.Budget.Add(s.batches.budget)
		s.batches.budget = 0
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
