package shard

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
)

// A Deal is one shard's part of an order. Connections are dealt first; user u goes
// with connection u modulo their number, and a schedule's requests go round the users.
type Deal struct {
	backend.Order
	// Seats are the numbers of the shard's connections, rising. They are not changed.
	Seats []int32
	// MaxUsers bounds growth, over all shards and agents. It is 0 without growth.
	MaxUsers int

	from time.Duration // when its schedule starts
}

// user returns the number, over the whole run, of the shard's i-th user.
func (d *Deal) user(i int) int {
	if i < len(d.Seats) {
		return int(d.Seats[i])
	}
	return i/len(d.Seats)*d.Connections + int(d.Seats[i%len(d.Seats)])
}

// usersBelow counts the shard's users among the run's first n.
func (d *Deal) usersBelow(n int) int {
	if len(d.Seats) == 0 {
		return 0
	}
	inLastRound, _ := slices.BinarySearch(d.Seats, int32(n%d.Connections))
	return n/d.Connections*len(d.Seats) + inLastRound
}

// lanes is the number of the run's users that can have a connection each.
func (d *Deal) lanes() int { return min(d.Users, d.Connections) }

// seat returns the number of the connection at a position in a pool. Those that
// growth added are numbered as further users would be.
func (d *Deal) seat(position int) int { return d.user(position) }
