package local

import (
	"slices"

	"github.com/knee/knee/engine/backend"
)

// A dealer gives connections to shards. One that has been dealt never moves, so
// turning a knob closes and opens only the difference.
type dealer struct {
	share  backend.Share
	owners []int32   // the shard of each of this process's connections
	seats  [][]int32 // each shard's, by their numbers in the whole run
}

// deal gives new connections to the emptiest of the first inUse shards.
func (d *dealer) deal(share backend.Share, connections, inUse int) {
	if share != d.share {
		d.share = share
		clear(d.seats)
		for i, owner := range d.owners {
			d.seat(i, owner)
		}
	}
	wanted := int(share.Part(int64(connections)))
	for len(d.owners) > wanted {
		last := len(d.owners) - 1
		seats := &d.seats[d.owners[last]]
		// Shards still read the old slice, so later seats must not overwrite it.
		*seats, d.owners = slices.Clip((*seats)[:len(*seats)-1]), d.owners[:last]
	}
	for len(d.owners) < wanted {
		var emptiest int32
		for i, seats := range d.seats[:inUse] {
			if len(seats) < len(d.seats[emptiest]) {
				emptiest = int32(i)
			}
		}
		d.seat(len(d.owners), emptiest)
		d.owners = append(d.owners, emptiest)
	}
}

func (d *dealer) seat(i int, owner int32) {
	d.seats[owner] = append(d.seats[owner], int32(i*d.share.Of+d.share.Index))
}
