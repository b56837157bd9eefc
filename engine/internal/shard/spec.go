package shard

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
)

// A Spec is one shard's part of the load. Connections are assigned first; user u goes
// with connection u modulo their number, and a schedule's requests go round the users.
type Spec struct {
	backend.LoadSpec
	// Slots are the numbers of the shard's connections, rising. They are not changed.
	Slots []int32
	// MaxUsers bounds growth, over all shards and agents. It is 0 without growth.
	MaxUsers int

	from time.Duration // when its schedule starts
}

// user returns the number, over the whole run, of the shard's i-th user. A user whose
// connection changes keeps its number and may move to another shard.
func (s *Spec) user(i int) int {
	if i < len(s.Slots) {
		return int(s.Slots[i])
	}
	return i/len(s.Slots)*s.Connections + int(s.Slots[i%len(s.Slots)])
}

// usersBelow counts the shard's users among the run's first n.
func (s *Spec) usersBelow(n int) int {
	if len(s.Slots) == 0 {
		return 0
	}
	inLastRound, _ := slices.BinarySearch(s.Slots, int32(n%s.Connections))
	return n/s.Connections*len(s.Slots) + inLastRound
}

// senders is the number of the run's users that can have a connection each.
func (s *Spec) senders() int { return min(s.Users, s.Connections) }

// slot returns the number of the connection at a position in a pool. Those that
// growth added are numbered as further users would be.
func (s *Spec) slot(position int) int { return s.user(position) }
