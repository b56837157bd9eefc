package shard

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
)

// A Spec is one shard's part of a spec. Connections are assigned first; user u goes
// with connection u modulo their number, and a schedule's requests go round the users.
type Spec struct {
	backend.LoadSpec
	// Slots are the numbers of the shard's connections, rising. They are not changed.
	Slots []int32
	// MaxUsers bounds growth, over all shards and agents. It is 0 without growth.
	MaxUsers int

	from time.Duration // when its schedule starts
}

// user returns the number, over the whole run, of the shard's i-th user.
func (d *Spec) user(i int) int {
	if i < len(d.Slots) {
		return int(d.Slots[i])
	}
	return i/len(d.Slots)*d.Connections + int(d.Slots[i%len(d.Slots)])
}

// usersBelow counts the shard's users among the run's first n.
func (d *Spec) usersBelow(n int) int {
	if len(d.Slots) == 0 {
		return 0
	}
	inLastRound, _ := slices.BinarySearch(d.Slots, int32(n%d.Connections))
	return n/d.Connections*len(d.Slots) + inLastRound
}

// senders is the number of the run's users that can have a connection each.
func (d *Spec) senders() int { return min(d.Users, d.Connections) }

// slot returns the number of the connection at a position in a pool. Those that
// growth added are numbered as further users would be.
func (d *Spec) slot(position int) int { return d.user(position) }
