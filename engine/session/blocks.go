package session

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// BlockCount is the number of blocks that a run is cut into, if it lasted a tick for each.
const BlockCount = 10

// maxMarks is enough for blocks of about equal length, wherever the run ends.
const maxMarks = 6 * BlockCount

// Blocks cuts a target's measured time into equal spans. How much they differ shows the
// noise in the whole run's figures, which single samples cannot: neighbours are alike.
type Blocks struct {
	Total                        []Block
	Operations, Journeys, Timers map[string][]Block // by name
}

// A Block holds what ended in one span.
type Block struct {
	Span       time.Duration
	Requests   stats.Requests
	Deliveries stats.Deliveries
	Replies    int64
	Latency    stats.Summary
}

// marks keeps a target's cumulative figures at even intervals, which double as the run goes on.
type marks struct {
	list  []mark
	every time.Duration
}

type mark struct {
	at                           time.Duration
	total                        packedStats
	operations, journeys, timers map[string]packedStats
}

type packedStats struct {
	counts  stats.Stats // without histograms
	latency []byte
}

func pack(s stats.Stats) packedStats {
	latency, _ := s.Latency.MarshalBinary() // cannot fail
	return packedStats{stats.Stats{Requests: s.Requests, Deliveries: s.Deliveries, Replies: s.Replies}, latency}
}

func (p packedStats) unpack() stats.Stats {
	_ = p.counts.Latency.UnmarshalBinary(p.latency) // written by pack
	return p.counts
}

func packRows(rows []engine.Row) map[string]packedStats {
	packed := map[string]packedStats{}
	for _, row := range rows {
		if !row.Stats.Empty() {
			packed[row.Name] = pack(row.Stats)
		}
	}
	return packed
}

func markOf(t engine.TargetSnapshot) mark {
	var timers []engine.Row
	for i, timer := range t.Total.Timers[:min(len(t.Total.Timers), len(t.Timers))] {
		timers = append(timers, engine.Row{Name: t.Timers[i], Stats: stats.Stats{Requests: stats.Requests{OK: timer.Count()}, Latency: timer}})
	}
	m := mark{at: t.Measured, total: pack(t.Total), journeys: packRows(t.JourneyRows()), timers: packRows(timers)}
	if len(t.Operations) > 1 {
		m.operations = packRows(t.Operations)
	}
	return m
}

func (m *marks) observe(t engine.TargetSnapshot) {
	if m.list == nil {
		m.list, m.every = []mark{{}}, tick
	}
	if t.Measured/m.every > m.list[len(m.list)-1].at/m.every {
		m.list = append(m.list, markOf(t))
	}
	if len(m.list) > maxMarks {
		m.every *= 2
		m.list = slices.CompactFunc(m.list, func(a, b mark) bool { return a.at/m.every == b.at/m.every })
	}
}

// blocks cuts up a run that has ended.
func (m *marks) blocks(last engine.TargetSnapshot) Blocks {
	list := slices.DeleteFunc(slices.Clone(m.list), func(k mark) bool { return k.at > last.Measured-m.every/2 })
	count, end := min(len(list), BlockCount), markOf(last)
	var edges []mark
	for i := range count {
		edges = append(edges, list[i*len(list)/count])
	}
	edges = append(edges, end)
	cut := func(of func(mark) packedStats) (blocks []Block) {
		before := of(edges[0]).unpack()
		for i, edge := range edges[1:] {
			now := of(edge).unpack()
			gained := now.Since(before)
			blocks, before = append(blocks, Block{edge.at - edges[i].at, gained.Requests, gained.Deliveries, gained.Replies, gained.Summary()}), now
		}
		return blocks
	}
	cutRows := func(of func(mark) map[string]packedStats) map[string][]Block {
		rows := map[string][]Block{}
		for name := range of(end) {
			rows[name] = cut(func(k mark) packedStats { return of(k)[name] })
		}
		return rows
	}
	return Blocks{
		Total:      cut(func(k mark) packedStats { return k.total }),
		Operations: cutRows(func(k mark) map[string]packedStats { return k.operations }),
		Journeys:   cutRows(func(k mark) map[string]packedStats { return k.journeys }),
		Timers:     cutRows(func(k mark) map[string]packedStats { return k.timers }),
	}
}
