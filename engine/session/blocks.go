package session

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// BlockCount is the number of blocks that a run is cut into, if it lasted a tick for each.
const BlockCount = 10

// maxCheckpoints is enough for blocks of about equal length, wherever the run ends.
const maxCheckpoints = 6 * BlockCount

// Blocks cuts a target's measured time into equal spans (batch means). Their variance estimates the
// noise in the run's figures; single samples cannot, since they are autocorrelated.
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

// checkpoints keeps a target's cumulative figures at even intervals, which double as the run goes on.
type checkpoints struct {
	list  []checkpoint
	every time.Duration
}

type checkpoint struct {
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

func checkpointOf(t engine.TargetSnapshot) checkpoint {
	var timers []engine.Row
	for i, timer := range t.Total.Timers[:min(len(t.Total.Timers), len(t.Timers))] {
		timers = append(timers, engine.Row{Name: t.Timers[i], Stats: stats.Stats{Requests: stats.Requests{OK: timer.Count()}, Latency: timer}})
	}
	c := checkpoint{at: t.Measured, total: pack(t.Total), journeys: packRows(t.JourneyRows()), timers: packRows(timers)}
	if len(t.Operations) > 1 {
		c.operations = packRows(t.Operations)
	}
	return c
}

func (c *checkpoints) observe(t engine.TargetSnapshot) {
	if c.list == nil {
		c.list, c.every = []checkpoint{{}}, tick
	}
	if t.Measured/c.every > c.list[len(c.list)-1].at/c.every {
		c.list = append(c.list, checkpointOf(t))
	}
	if len(c.list) > maxCheckpoints {
		c.every *= 2
		c.list = slices.CompactFunc(c.list, func(a, b checkpoint) bool { return a.at/c.every == b.at/c.every })
	}
}

// blocks cuts up a run that has ended.
func (c *checkpoints) blocks(last engine.TargetSnapshot) Blocks {
	list := slices.DeleteFunc(slices.Clone(c.list), func(k checkpoint) bool { return k.at > last.Measured-c.every/2 })
	count, end := min(len(list), BlockCount), checkpointOf(last)
	var edges []checkpoint
	for i := range count {
		edges = append(edges, list[i*len(list)/count])
	}
	edges = append(edges, end)
	cut := func(of func(checkpoint) packedStats) (blocks []Block) {
		before := of(edges[0]).unpack()
		for i, edge := range edges[1:] {
			now := of(edge).unpack()
			gained := now.Since(before)
			blocks, before = append(blocks, Block{edge.at - edges[i].at, gained.Requests, gained.Deliveries, gained.Replies, gained.Summary()}), now
		}
		return blocks
	}
	cutRows := func(of func(checkpoint) map[string]packedStats) map[string][]Block {
		rows := map[string][]Block{}
		for name := range of(end) {
			rows[name] = cut(func(k checkpoint) packedStats { return of(k)[name] })
		}
		return rows
	}
	return Blocks{
		Total:      cut(func(k checkpoint) packedStats { return k.total }),
		Operations: cutRows(func(k checkpoint) map[string]packedStats { return k.operations }),
		Journeys:   cutRows(func(k checkpoint) map[string]packedStats { return k.journeys }),
		Timers:     cutRows(func(k checkpoint) map[string]packedStats { return k.timers }),
	}
}
