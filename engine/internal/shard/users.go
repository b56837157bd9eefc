package shard

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// noUser is the owner of open-loop requests, whose end releases no user.
const noUser = -1

// maxDrawn bounds the requests that closed loops queue on all of a target's shards.
// Further users stay pending, which takes a fifth of the memory and keeps their due times.
const maxDrawn = 1 << 18

// users is the shard's closed loop. Its slices are indexed as in Spec.user.
type users struct {
	outstanding []int32 // each user's requests: pending, waiting or in flight
	active      int
	window      int32 // how many each may have outstanding; 0 outside a closed loop
	// pending holds the requests that have not been drawn, by when their users are ready.
	pending  alarms[int32]
	ceiling  rateLimiter
	firstNew int // the number of the first user that the latest spec added
	turn     int // round-robin index of the next user in an open loop
}

// fitUsers brings the users in line with the spec and the connections.
func (s *Shard) fitUsers(wasClosed bool) {
	if s.journeys != nil {
		s.fitJourneyUsers()
		return
	}
	before, windowBefore := s.users.active, s.users.window
	s.users.active, s.users.window = s.admittedUsers(), 0
	if s.spec.Pacing == backend.Closed && !s.ending.begun {
		s.users.window = int32(s.window * max(s.primaries, 1))
	}
	if wasClosed && s.users.window == 0 {
		s.dropInOutage()
	}
	if wasClosed && (s.users.active < before || s.users.window < windowBefore) {
		s.withdrawSurplus()
	}
	if s.users.window == 0 {
		return
	}
	if missing := s.users.active - len(s.users.outstanding); missing > 0 {
		s.users.outstanding = append(s.users.outstanding, make([]int32, missing)...)
	}
	first := before
	if s.users.window > windowBefore {
		first = 0
	}
	if s.users.active-first > maxDrawn {
		s.users.pending = slices.Grow(s.users.pending, max(s.users.active*int(s.users.window)-len(s.users.pending), 0))
	}
	if s.spec.ThinkMax == 0 && s.spec.MaxRate == 0 && s.primaries == 1 {
		s.pools[0].waiting.reserve(min(s.users.active-first, maxDrawn/s.config.Count))
	}
	// One request for each user in turn, so that a queue does not start out unfair.
	for depth := range s.users.window {
		for user := first; user < s.users.active; user++ {
			if s.users.outstanding[user] <= depth {
				s.users.outstanding[user]++
				s.ready(int32(user), max(s.now, s.spec.At)+s.phase(user))
			}
		}
	}
}

// phase returns a user's start offset. Users who start together are spread over the mean think time,
// or they would all send at once, and with a constant think time stay in lockstep.
func (s *Shard) phase(user int) time.Duration {
	number, first := s.spec.user(user), s.users.firstNew
	if number < first {
		first = 0
	}
	round := (s.spec.ThinkMin + s.spec.ThinkMax) / 2
	if s.journeys != nil {
		round += s.journeys.thinking
	}
	return time.Duration(float64(round) * float64(number-first) / float64(max(s.spec.Users-first, 1)))
}

func (s *Shard) thinkTime() time.Duration {
	if s.spec.ThinkMax == 0 {
		return 0
	}
	return s.spec.ThinkMin + time.Duration(s.config.Rand.Int64N(int64(s.spec.ThinkMax-s.spec.ThinkMin)+1))
}

// admittedUsers holds new users back until their connections have been tried, so
// that turning the load up does not record handshakes as latency.
func (s *Shard) admittedUsers() int {
	wanted, untried := s.spec.usersBelow(s.spec.Users), 0
	for _, p := range s.pools {
		if p.isPrimary() {
			untried = max(untried, p.untried)
			if s.spec.MaxUsers > 0 && wanted > 0 {
				return max(min(len(p.conns), s.spec.usersBelow(s.spec.MaxUsers)), wanted)
			}
		}
	}
	if slots := len(s.spec.Slots); untried > 0 && slots > 0 {
		tried := max(slots-untried, 0)
		return min(wanted, max(s.users.active, tried, wanted*tried/slots))
	}
	return wanted
}

// ready lets a user's next request fall due at the given time, or when the ceiling allows.
func (s *Shard) ready(user int32, at time.Duration) {
	if at > s.now || s.users.ceiling.gap > 0 || s.users.pending.next() <= at || s.queueFull() {
		s.users.pending.add(at, user)
		return
	}
	s.request(user, at, false)
}

func (s *Shard) queueFull() bool { return s.queued()*s.config.Count >= maxDrawn }

// request queues a user's next request. It is counted as due only when it leaves the queue, so a
// withdrawn one appears in no figure.
func (s *Shard) request(user int32, due time.Duration, throttled bool) {
	if due >= s.spec.Until || s.takeBudget(s.spec.PeriodAt(due), 1) == 0 {
		s.users.outstanding[user]--
		return
	}
	s.enqueue(due, s.spec.user(int(user)), user).throttled = throttled
}

func (s *Shard) isSurplus(user int32) bool {
	return int(user) >= s.users.active || s.users.outstanding[user] > s.users.window
}

// release tells a user that one of its requests has ended.
func (s *Shard) release(user int32) {
	switch {
	case user == noUser:
	case s.isSurplus(user):
		s.users.outstanding[user]--
	default:
		s.ready(user, s.now+s.thinkTime())
	}
}

func (s *Shard) nextUserDue() time.Duration {
	if len(s.users.pending) == 0 || s.queueFull() {
		return forever
	}
	return max(s.users.pending.next(), s.users.ceiling.next)
}

// queuePending queues the users' requests that fall due before limit.
func (s *Shard) queuePending(limit time.Duration) {
	for due := s.nextUserDue(); due < limit; due = s.nextUserDue() {
		next := s.users.pending.pop()
		switch {
		case s.journeys != nil:
			s.users.ceiling.pass(due)
			s.beginOwnJourney(next.value, due, due > next.at)
		case s.isSurplus(next.value):
			s.users.outstanding[next.value]--
		default:
			s.users.ceiling.pass(due)
			s.request(next.value, due, due > next.at)
		}
	}
}

// withdrawSurplus drops the queued requests of retired users, and those beyond a user's window.
func (s *Shard) withdrawSurplus() {
	for _, p := range s.pools {
		p.waiting.keep(func(request *queuedRequest) bool {
			if request.owner == noUser || !s.isSurplus(request.owner) {
				return true
			}
			s.end(&request.Request, request.owner, protocol.Withdrawn)
			return false
		})
		p.countedWaiting = p.waiting.len()
	}
}
