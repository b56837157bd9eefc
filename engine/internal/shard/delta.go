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
	recent [32]recentBin // a cache of index
}

// A recentBin has its key packed into words, which compare faster than its fields.
type recentBin struct {
	where uint64
	what  uint32
	stats *stats.Stats
}

func newDeltaBuffer() *deltaBuffer { return &deltaBuffer{index: map[backend.Key]*stats.Stats{}} }

func keyOf(r *protocol.Request) backend.Key {
	return backend.Key{Period: r.Period, Op: r.Op, Endpoint: r.Endpoint, Status: r.Status}
}

func (b *deltaBuffer) bin(key backend.Key) *stats.Stats {
	where, what := uint64(key.Period)<<32|uint64(key.Op)<<16|uint64(key.Endpoint), uint32(key.Status)<<16|uint32(key.Kind)
	hash := uint(key.Period)*13 + uint(key.Op)*7 + uint(key.Endpoint) + uint(key.Status)*3 + uint(key.Kind)*17
	recent := &b.recent[hash%uint(len(b.recent))]
	if recent.where != where || recent.what != what || recent.stats == nil {
		*recent = recentBin{where, what, b.find(key)}
	}
	return recent.stats
}

func (b *deltaBuffer) find(key backend.Key) *stats.Stats {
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
