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
	// Slots are the run-wide numbers of the shard's connections, ascending. The slice is read-only.
	Slots []int32
	// UserSlots are those whose users it runs. They are the same unless Rebalanced.
	UserSlots []int32
	// Rebalanced says that users have left shards whose connections do not open.
	Rebalanced bool
	// HandOverTo takes over the waiting requests of a shard that has no connection to send them on.
	HandOverTo *Shard
	// MaxUsers bounds growth, over all shards and agents. It is 0 without growth.
	MaxUsers int
	// EqualAgents says that each agent has an equal part of a request limit, and so needs an equal part of a rate.
	EqualAgents bool

	from time.Duration // when its schedule starts
}

// user returns the number, over the whole run, of the shard's i-th user. A user whose
// connection changes keeps its number and may move to another shard.
func (s *Spec) user(i int) int { return s.nth(s.UserSlots, i) }

// usersBelow counts the shard's users among the run's first n.
func (s *Spec) usersBelow(n int) int { return s.countBelow(s.UserSlots, n) }

// slot returns the number of the connection at a position in a pool. Those that
// growth added are numbered as further users would be.
func (s *Spec) slot(position int) int { return s.nth(s.Slots, position) }

// slotsBelow counts the shard's connections among the run's first n.
func (s *Spec) slotsBelow(n int) int { return s.countBelow(s.Slots, n) }

// senders is the number of the run's users that can have a connection each.
func (s *Spec) senders() int { return min(s.Users, s.Connections) }

func (s *Spec) nth(slots []int32, i int) int {
	if i < len(slots) {
		return int(slots[i])
	}
	return i/len(slots)*s.Connections + int(slots[i%len(slots)])
}

func (s *Spec) countBelow(slots []int32, n int) int {
	if len(slots) == 0 {
		return 0
	}
	inLastRound, _ := slices.BinarySearch(slots, int32(n%s.Connections))
	return n/s.Connections*len(slots) + inLastRound
}
