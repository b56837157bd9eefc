package shard

import (
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// noUser owns the requests of a schedule, which fall due whoever is waiting.
const noUser = -1

// users is the shard's closed loop. A user is no more than a count of the requests
// that it has going: thought about, waiting or in flight.
type users struct {
	going    []int32
	active   int
	window   int32 // how many each may have going; 0 outside a closed loop
	thinking alarms[int32]
	turn     int
}

// fitUsers brings the users in line with the spec and the connections.
func (s *Shard) fitUsers(wasClosed bool) {
	before, windowBefore := s.users.active, s.users.window
	s.users.active, s.users.window = s.admittedUsers(), 0
	if s.spec.Pacing == backend.Closed && !s.ending.begun {
		s.users.window = int32(s.window * max(s.primaries, 1))
	}
	if wasClosed && (s.users.active < before || s.users.window < windowBefore) {
		s.withdrawSurplus()
	}
	if s.users.window == 0 {
		return
	}
	if missing := s.users.active - len(s.users.going); missing > 0 {
		s.users.going = append(s.users.going, make([]int32, missing)...)
	}
	first := before
	if s.users.window > windowBefore {
		first = 0
	}
	// One request for each user in turn, so that a queue does not start out unfair.
	for depth := range s.users.window {
		for user := first; user < s.users.active; user++ {
			if s.users.going[user] <= depth {
				s.users.going[user]++
				s.request(int32(user), max(s.now, s.spec.At))
			}
		}
	}
}

// admittedUsers holds new users back until their connections have been tried, so
// that turning the load up does not record handshakes as latency.
func (s *Shard) admittedUsers() int {
	wanted, untried := s.spec.usersBelow(s.spec.Users), 0
	for _, p := range s.pools {
		if p.isPrimary() {
			untried = max(untried, p.untried)
			if s.spec.MaxUsers > 0 && wanted > 0 {
				return max(len(p.conns), wanted)
			}
		}
	}
	if slots := len(s.spec.Slots); untried > 0 && slots > 0 {
		tried := max(slots-untried, 0)
		return min(wanted, max(s.users.active, tried, wanted*tried/slots))
	}
	return wanted
}

// request queues a user's next request. It is recorded as due only when it leaves
// the queue, so that one which is withdrawn was never there.
func (s *Shard) request(user int32, due time.Duration) {
	if due >= s.spec.Until || s.spend(s.spec.PeriodAt(due), 1) == 0 {
		s.users.going[user]--
		return
	}
	s.enqueue(due, s.spec.user(int(user)), user)
}

func (s *Shard) isSurplus(user int32) bool {
	return int(user) >= s.users.active || s.users.going[user] > s.users.window
}

// release tells a user that one of its requests has ended.
func (s *Shard) release(user int32) {
	switch {
	case user == noUser:
	case s.isSurplus(user):
		s.users.going[user]--
	case s.spec.ThinkMax > 0:
		think := s.spec.ThinkMin + time.Duration(s.config.Rand.Int64N(int64(s.spec.ThinkMax-s.spec.ThinkMin)+1))
		s.users.thinking.add(s.now+think, user)
	default:
		s.request(user, s.now)
	}
}

func (s *Shard) endThinking(limit time.Duration) {
	for s.users.thinking.next() < limit {
		thought := s.users.thinking.pop()
		if s.isSurplus(thought.value) {
			s.users.going[thought.value]--
		} else {
			s.request(thought.value, thought.at)
		}
	}
}

// withdrawSurplus takes back the waiting requests that users may no longer have going.
func (s *Shard) withdrawSurplus() {
	for _, p := range s.pools {
		p.waiting.keep(func(w *queuedRequest) bool {
			if w.owner == noUser || !s.isSurplus(w.owner) {
				return true
			}
			s.end(&w.Request, w.owner, protocol.Withdrawn)
			return false
		})
		p.noted = p.waiting.len()
	}
}
