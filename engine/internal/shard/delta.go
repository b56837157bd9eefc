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
	recent [32]backend.Bin // a cache of index
}

func newDeltaBuffer() *deltaBuffer { return &deltaBuffer{index: map[backend.Key]*stats.Stats{}} }

func keyOf(r *protocol.Request) backend.Key {
	return backend.Key{Period: r.Period, Op: r.Op, Endpoint: r.Endpoint, Status: r.Status}
}

func (b *deltaBuffer) bin(key backend.Key) *stats.Stats {
	hash := uint(key.Period)*13 + uint(key.Op)*7 + uint(key.Endpoint) + uint(key.Status)*3 + uint(key.Kind)*17
	recent := &b.recent[hash%uint(len(b.recent))]
	if recent.Key != key || recent.Stats == nil {
		*recent = backend.Bin{Key: key, Stats: b.find(key)}
	}
	return recent.Stats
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
