package shard

import (
	"slices"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// A deltaBuffer holds what a shard has recorded since it was last collected. A shard
// has two and writes in one while the other is read, so neither side waits.
type deltaBuffer struct {
	backend.Delta
	index  map[backend.Key]*stats.Stats
	recent [1 << recentBits]recentBin // a cache of index
}

const recentBits = 5

// A packedKey is a backend.Key in two words, which Go passes in registers and compares faster.
type packedKey struct{ where, what uint64 }

func pack(period protocol.Period, op, endpoint, status uint16, kind backend.Kind) packedKey {
	return packedKey{uint64(period)<<32 | uint64(op)<<16 | uint64(endpoint), uint64(status)<<16 | uint64(kind)}
}

type recentBin struct {
	key   packedKey
	stats *stats.Stats
}

func newDeltaBuffer() *deltaBuffer { return &deltaBuffer{index: map[backend.Key]*stats.Stats{}} }

func (b *deltaBuffer) bin(key backend.Key) *stats.Stats {
	return b.cached(pack(key.Period, key.Op, key.Endpoint, key.Status, key.Kind))
}

// binOf returns the bin of a request.
func (b *deltaBuffer) binOf(r *protocol.Request) *stats.Stats {
	return b.cached(pack(r.Period, r.Op, r.Endpoint, r.Status, 0))
}

func (b *deltaBuffer) cached(key packedKey) *stats.Stats {
	const goldenRatio = 0x9e3779b97f4a7c15 // Fibonacci hashing
	recent := &b.recent[(key.where+key.what<<8)*goldenRatio>>(64-recentBits)]
	if recent.key != key || recent.stats == nil {
		*recent = recentBin{key, b.find(key)}
	}
	return recent.stats
}

func (b *deltaBuffer) find(packed packedKey) *stats.Stats {
	key := backend.Key{
		Period: protocol.Period(packed.where >> 32), Op: uint16(packed.where >> 16), Endpoint: uint16(packed.where),
		Status: uint16(packed.what >> 16), Kind: backend.Kind(packed.what),
	}
	bin := b.index[key]
	if bin == nil {
		bin = new(stats.Stats)
		b.index[key] = bin
		b.Bins = append(b.Bins, backend.Bin{Key: key, Stats: bin})
	}
	return bin
}

func (b *deltaBuffer) counts(period protocol.Period) *backend.Counts {
	if period == backend.Warmup {
		return &b.Warmup
	}
	return &b.Counted
}

// reset empties the buffer and forgets the bins that have gone out of use.
func (b *deltaBuffer) reset() {
	clear(b.recent[:])
	b.Bins = slices.DeleteFunc(b.Bins, func(bin backend.Bin) bool {
		unused := bin.Stats.Empty()
		if unused {
			delete(b.index, bin.Key)
		}
		bin.Stats.Reset()
		return unused
	})
	b.Warmup.Reset()
	b.Counted.Reset()
	b.Logins.Reset()
	b.Connections.Reset()
	b.Lateness.Reset()
}
