package protocol

import "sync/atomic"

// A Sequence hands out the numbers from 0 on, once each, to all shards.
type Sequence struct{ next atomic.Uint64 }

// Take returns the first of n numbers in a row. On a request's path use [Shard.Take], which
// spares the shards from contending for the sequence.
func (s *Sequence) Take(n uint64) uint64 { return s.next.Add(n) - n }

// A Taker is [Shard.Take] or [Sequence.Take].
type Taker func(from *Sequence, n uint64) uint64
