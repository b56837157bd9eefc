package local

import (
	"slices"

	"github.com/knee/knee/engine/backend"
)

// elsewhere marks a connection that is another agent's.
const elsewhere = -1

// A slotAssigner gives connections to shards. One that has been assigned never moves, so
// turning a knob, or losing an agent, closes and opens only the difference.
type slotAssigner struct {
	share  backend.Partition
	live   []int
	shards []int32   // for each of the run's connections, its shard here, or elsewhere
	slots  [][]int32 // each shard's connections, rising
}

// assign gives new connections to the emptiest of the first inUse shards.
func (a *slotAssigner) assign(share backend.Partition, live []int, connections, inUse int) {
	// Shards still read the slices that they were given, so those are never overwritten.
	for len(a.shards) > connections {
		last := len(a.shards) - 1
		if shard := a.shards[last]; shard != elsewhere {
			a.slots[shard] = slices.Clip(a.slots[shard][:len(a.slots[shard])-1])
		}
		a.shards = a.shards[:last]
	}
	first := len(a.shards)
	if share != a.share || !slices.Equal(live, a.live) {
		a.share, a.live, first = share, live, 0
		clear(a.slots)
	}
	a.shards = slices.Grow(a.shards, connections-len(a.shards))
	for slot := first; slot < connections; slot++ {
		if slot == len(a.shards) {
			a.shards = append(a.shards, elsewhere)
		}
		shard := &a.shards[slot]
		if !share.Owns(slot, live) {
			*shard = elsewhere
			continue
		}
		if *shard == elsewhere {
			*shard = a.emptiest(inUse)
		}
		a.slots[*shard] = append(a.slots[*shard], int32(slot))
	}
}

func (a *slotAssigner) emptiest(inUse int) (emptiest int32) {
	for i, slots := range a.slots[:inUse] {
		if len(slots) < len(a.slots[emptiest]) {
			emptiest = int32(i)
		}
	}
	return emptiest
}
