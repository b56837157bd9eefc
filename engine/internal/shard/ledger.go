package shard

import (
	"slices"

	"github.com/knee/knee/internal/crew"
	"github.com/knee/knee/internal/stats"
	"github.com/knee/knee/internal/wire"
)

// A ledger holds what a shard has booked since it was last collected. A shard has
// two and writes in one while the other is read, so neither side waits.
type ledger struct {
	crew.Gains
	index  map[crew.Key]*stats.Stats
	recent [32]crew.Cell // spares most look-ups in index
}

func newLedger() *ledger { return &ledger{index: map[crew.Key]*stats.Stats{}} }

func keyOf(r *wire.Request) crew.Key {
	return crew.Key{Period: r.Period, Op: r.Op, Endpoint: r.Endpoint, Status: r.Status}
}

func (l *ledger) cell(key crew.Key) *stats.Stats {
	hash := uint(key.Period)*13 + uint(key.Op)*7 + uint(key.Endpoint) + uint(key.Status)*3
	recent := &l.recent[hash%uint(len(l.recent))]
	if recent.Key != key || recent.Stats == nil {
		*recent = crew.Cell{Key: key, Stats: l.find(key)}
	}
	return recent.Stats
}

func (l *ledger) find(key crew.Key) *stats.Stats {
	cell := l.index[key]
	if cell == nil {
		cell = new(stats.Stats)
		l.index[key] = cell
		l.Cells = append(l.Cells, crew.Cell{Key: key, Stats: cell})
	}
	return cell
}

func (l *ledger) counts(period wire.Period) *crew.Counts {
	if period == crew.Warmup {
		return &l.Warmup
	}
	return &l.Counted
}

// reset empties the ledger and forgets the cells that have gone out of use.
func (l *ledger) reset() {
	clear(l.recent[:])
	l.Cells = slices.DeleteFunc(l.Cells, func(cell crew.Cell) bool {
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
