package local

import (
	"slices"

	"github.com/knee/knee/engine/backend"
)

// A slotAssigner gives connections to shards. One that has been assigned never moves, so
// turning a knob closes and opens only the difference.
type slotAssigner struct {
	share  backend.Share
	owners []int32   // the shard of each of this process's connections
	slots  [][]int32 // each shard's, by their numbers in the whole run
}

// assign gives new connections to the emptiest of the first inUse shards.
func (d *slotAssigner) assign(share backend.Share, connections, inUse int) {
	if share != d.share {
		d.share = share
		clear(d.slots)
		for i, owner := range d.owners {
			d.add(i, owner)
		}
	}
	wanted := int(share.Part(int64(connections)))
	for len(d.owners) > wanted {
		last := len(d.owners) - 1
		slots := &d.slots[d.owners[last]]
		// Shards still read the old slice, so later slots must not overwrite it.
		*slots, d.owners = slices.Clip((*slots)[:len(*slots)-1]), d.owners[:last]
	}
	for len(d.owners) < wanted {
		var emptiest int32
		for i, slots := range d.slots[:inUse] {
			if len(slots) < len(d.slots[emptiest]) {
				emptiest = int32(i)
			}
		}
		d.add(len(d.owners), emptiest)
		d.owners = append(d.owners, emptiest)
	}
}

func (d *slotAssigner) add(i int, owner int32) {
	d.slots[owner] = append(d.slots[owner], int32(i*d.share.Of+d.share.Index))
}
