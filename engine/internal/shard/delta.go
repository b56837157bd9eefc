package shard

import (
	"slices"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// A deltaBuffer holds what a shard has recorded since it was last collected. A shard has
// two and writes in one while the other is read, so neither side waits.
type deltaBuffer struct {
	backend.Delta
	index  map[backend.Key]*stats.Stats
	recent [32]backend.Cell // spares most look-ups in index
}

func newDeltaBuffer() *deltaBuffer { return &deltaBuffer{index: map[backend.Key]*stats.Stats{}} }

func keyOf(r *protocol.Request) backend.Key {
	return backend.Key{Period: r.Period, Op: r.Op, Endpoint: r.Endpoint, Status: r.Status}
}

func (l *deltaBuffer) cell(key backend.Key) *stats.Stats {
	hash := uint(key.Period)*13 + uint(key.Op)*7 + uint(key.Endpoint) + uint(key.Status)*3
	recent := &l.recent[hash%uint(len(l.recent))]
	if recent.Key != key || recent.Stats == nil {
		*recent = backend.Cell{Key: key, Stats: l.find(key)}
	}
	return recent.Stats
}

func (l *deltaBuffer) find(key backend.Key) *stats.Stats {
	cell := l.index[key]
	if cell == nil {
		cell = new(stats.Stats)
		l.index[key] = cell
		l.Cells = append(l.Cells, backend.Cell{Key: key, Stats: cell})
	}
	return cell
}

func (l *deltaBuffer) counts(period protocol.Period) *backend.Counts {
	if period == backend.Warmup {
		return &l.Warmup
	}
	return &l.Counted
}

// reset empties the buffer and forgets the cells that have gone out of use.
func (l *deltaBuffer) reset() {
	clear(l.recent[:])
	l.Cells = slices.DeleteFunc(l.Cells, func(cell backend.Cell) bool {
		unused := cell.Stats.Empty()
		if unused {
			delete(l.index, cell.Key)
		}
		cell.Stats.Reset()
		return unused
	})
	l.Warmup.Reset()
	l.Counted.Reset()
	l.Connections = stats.Connections{}
	l.Lateness.Reset()
}
