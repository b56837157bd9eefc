package shard

import (
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
)

// claimRetry is how often a shard retries claiming a user that is still finishing a journey on another.
const claimRetry = 50 * time.Millisecond

// A userState is the state of a journey user. Each comment says which queue holds the user.
type userState uint8

const (
	absent         userState = iota // retired, or not yet wanted
	unclaimed                       // in alarms: another shard still has it
	loggingIn                       // in toLogIn, or on a goroutine
	retrying                        // likewise, after a login that failed
	loggedOut                       // in alarms, after a login that failed
	free                            // in free
	resting                         // in users.pending, in a closed loop
	requesting                      // its request waits or is in flight
	thinking                        // in alarms, within a journey
	loggingInAgain                  // on a goroutine, within a journey
	pausing                         // in alarms, after a journey's last request
	userStates
)

type journeyUser struct {
	journey journey
	ready   time.Duration // for its next journey in a closed loop
	// claim is the cross-shard lock on this user's number. It is nil unless this shard holds it.
	claim    *atomic.Bool
	refused  *queuedRequest // is sent again after loggingInAgain
	number   int32
	state    userState
	listed   bool  // in free
	failures uint8 // logins in a row
}

func (all *journeys) set(u *journeyUser, state userState) {
	all.counts[u.state]--
	all.counts[state]++
	u.state = state
}

func (all *journeys) setFree(user int32) {
	u := &all.users[user]
	if all.set(u, free); !u.listed {
		*all.free.push() = user
	}
	u.listed, all.needsMatch = true, true
}

func (all *journeys) popFree() (user int32, isFree bool) {
	user = *all.free.pop()
	all.users[user].listed = false
	return user, all.users[user].state == free
}

func (all *journeys) sleep(user int32, state userState, from, length time.Duration) {
	all.set(&all.users[user], state)
	all.alarms.add(min(from, all.pausedAt)+length, user)
}

func (all *journeys) underWay() int {
	return all.counts[requesting] + all.counts[thinking] + all.counts[loggingInAgain]
}

func (all *journeys) describe(state *backend.State) {
	n := &all.counts
	state.Doing = stats.Users{
		LoggingIn: n[loggingIn] + n[loggingInAgain], LoggedOut: n[loggedOut] + n[retrying],
		Thinking: n[thinking] + n[pausing] + n[resting], Waiting: n[requesting], Free: n[free],
	}
	state.Waiting += all.waiting.len()
	state.Pending += all.underWay()
}

// isRetired reports whether the user count was turned down below this user, which cancels its journey.
// A user that growth dropped, or that moved to another shard, finishes its journey here.
func (s *Shard) isRetired(u *journeyUser) bool {
	return len(s.spec.Slots) == 0 || s.spec.MaxUsers == 0 && int(u.number) >= s.spec.Users
}

func (s *Shard) holdsRightUser(user int32) bool {
	return int(user) < s.users.active && int(s.journeys.users[user].number) == s.spec.user(int(user))
}

// placeIdleUser moves an idle user to its next state: absent, unclaimed, logging in, resting or free.
func (s *Shard) placeIdleUser(user int32) {
	all := s.journeys
	u := &all.users[user]
	if u.claim != nil && !s.holdsRightUser(user) {
		u.claim.Store(false)
		u.claim, u.failures = nil, 0
	}
	switch {
	case int(user) >= s.users.active || s.ending.begun && all.waiting.len() == 0:
		all.set(u, absent)
	case u.claim == nil && !s.claim(user):
		all.sleep(user, unclaimed, s.now, claimRetry)
	case all.worker.LoginDue(u.number):
		all.queueLogin(user)
	case s.spec.Pacing == backend.Closed:
		all.set(u, resting)
		s.users.pending.add(max(u.ready, s.now), user)
	default:
		all.setFree(user)
	}
}

func (s *Shard) claim(user int32) bool {
	u := &s.journeys.users[user]
	u.number = int32(s.spec.user(int(user)))
	if claim := s.config.Claims.Own(u.number); claim.CompareAndSwap(false, true) {
		u.claim = claim
	}
	return u.claim != nil
}

// fitJourneyUsers is fitUsers for journeys.
func (s *Shard) fitJourneyUsers() {
	all, before := s.journeys, s.users.active
	if s.users.active = s.admittedUsers(); s.spec.MaxUsers > 0 {
		all.grown = min(all.grown, s.spec.usersBelow(s.spec.MaxUsers))
		s.users.active = max(s.spec.usersBelow(s.spec.Users), all.grown)
	}
	for len(all.users) < s.users.active {
		all.users = append(all.users, journeyUser{})
	}
	if s.users.active < before {
		s.resettle(false)
		s.cutJourneys()
	}
	for user := before; user < s.users.active; user++ {
		if u := &all.users[user]; u.state == absent {
			u.ready = max(s.now, s.spec.At) + s.phase(user)
			s.placeIdleUser(int32(user))
		}
	}
}

// followSpec applies a new spec to the shard's existing journey users.
func (s *Shard) followSpec(old *Spec) {
	s.followPause()
	s.journeys.needsMatch = true
	if s.spec.MaxUsers == 0 {
		s.journeys.grown = 0
	}
	renumbered := s.spec.Share != old.Share || s.spec.Rebalanced || old.Rebalanced ||
		s.spec.Connections != old.Connections && s.users.active > min(len(old.Slots), len(s.spec.Slots))
	if closed, wasClosed := s.spec.Pacing == backend.Closed, old.Pacing == backend.Closed; renumbered || closed != wasClosed {
		s.resettle(!wasClosed)
	}
}

// resettle calls settle on every user between journeys. spread staggers their next starts.
func (s *Shard) resettle(spread bool) {
	all := s.journeys
	var idle []int32
	for all.free.len() > 0 {
		if user, isFree := all.popFree(); isFree {
			idle = append(idle, user)
		}
	}
	for _, next := range s.users.pending {
		idle = append(idle, next.value)
	}
	s.users.pending = s.users.pending[:0]
	for _, user := range idle {
		if spread && int(user) < s.users.active {
			all.users[user].ready = max(s.now, s.spec.At) + s.phase(int(user))
		}
		s.placeIdleUser(user)
	}
}

// growUsers keeps a quarter more users than a rate needs, so that a journey seldom waits for a login.
// While logins are slow it adds few: their load would slow journeys and cause more growth.
func (s *Shard) growUsers() {
	all, size := s.journeys, s.users.active
	needed := all.underWay() + all.counts[pausing] + all.waiting.len()
	all.growth.peak = max(all.growth.peak, needed)
	needed += all.counts[loggedOut] + all.counts[retrying]
	wanted := needed + needed/4 + 1
	if wanted <= size || size == 0 || s.saturated || s.ending.begun || s.now < all.growth.notUntil {
		return
	}
	room := max(16, size/2) - all.counts[loggedOut] - all.counts[retrying]
	if s.logins.slow {
		room = min(room, 1+size/32)
	}
	if more := s.spawnable(min(wanted-size, s.spec.usersBelow(s.spec.MaxUsers)-size, room-all.counts[loggingIn]), &all.growth); more > 0 {
		all.grown = size + more
		s.fitJourneyUsers()
	}
}

// tickJourneys renews idle users' logins before a journey needs them, and retires the surplus users
// that an overload added.
func (s *Shard) tickJourneys() {
	const checksPerTick = 1000
	all := s.journeys
	if s.config.Description.Login != nil && s.ticks%(1+all.free.len()/checksPerTick) == 0 && all.pausedAt == forever && !s.ending.begun {
		all.free.keep(func(user *int32) bool {
			u := &all.users[*user]
			if u.state == free && all.worker.LoginDue(u.number) {
				all.queueLogin(*user)
			}
			u.listed = u.state == free
			return u.listed
		})
	}
	if s.ticks%shrinkTicks == 0 {
		if all.grown > 2*all.growth.peak {
			all.grown = 2 * all.growth.peak
			s.fitJourneyUsers()
		}
		all.growth.peak = 0
		all.waiting.release()
	}
}
