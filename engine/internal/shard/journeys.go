package shard

import (
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// idlePause follows a journey that sent nothing, or a closed loop of those would spin.
const idlePause = 10 * time.Millisecond

// journeys is the shard's state for a workload that schedules journeys instead of single requests.
// Their requests use the normal queues, with the user's index as owner.
type journeys struct {
	worker protocol.JourneyWorker
	users  []journeyUser // indexed as in Spec.user
	counts [userStates]int
	// free may hold stale entries: startIntervalJourneys starts users without removing them.
	free ring[int32]
	// needsMatch says that startIntervalJourneys has work: a journey has fallen due or a user has become free.
	needsMatch bool
	// waiting holds the journeys of a schedule that have no user yet.
	waiting        ring[journey]
	countedWaiting int
	// alarms are the users' timers. They are frozen from pausedAt, which is forever outside a pause.
	alarms   alarms[int32]
	pausedAt time.Duration
	thinking time.Duration // within the average journey
	grown    int           // the number of users that growth has reached
	growth   growth
	toLogIn  ring[int32]
}

// A journey is one that has fallen due.
type journey struct {
	due              time.Duration
	latency, service time.Duration // the sums of its requests'
	period           protocol.Period
	index            uint16
	throttled        bool
	endless          bool  // knee hung up on one of its streams, so it has no latency
	owner            int32 // under --interval, the user who must run it
	requests         int32 // that have been queued
}

func (s *Shard) journeyBin(j *journey) *stats.Stats {
	return s.recording.bin(backend.Key{Period: j.period, Op: j.index, Kind: backend.Journeys})
}

func (s *Shard) drawJourney(due time.Duration) journey {
	j := journey{due: due, period: s.spec.PeriodAt(due), index: uint16(s.journeys.worker.DrawJourney())}
	j.owner, s.journeys.needsMatch = int32(s.pacer.turn), true
	s.drawn[j.index]++
	s.journeyBin(&j).Requests.Due++
	return j
}

// moveJourneys wakes the users whose alarms come before limit, and gives waiting journeys to free users.
func (s *Shard) moveJourneys(limit time.Duration) {
	all := s.journeys
	for all.pausedAt == forever && all.alarms.next() < limit {
		if next := all.alarms.pop(); all.users[next.value].state == thinking {
			s.proceed(next.value, next.at)
		} else {
			s.placeIdleUser(next.value)
		}
	}
	for all.waiting.len() > 0 && all.waiting.at(0).due+s.config.Timeout <= s.now {
		s.dropJourney()
	}
	if s.spec.MaxUsers > 0 {
		s.growUsers()
	}
	for s.canBegin() {
		if s.spec.Pacing == backend.Interval {
			s.startIntervalJourneys()
			continue
		}
		switch user, isFree := all.popFree(); {
		case !isFree:
		case all.worker.LoginDue(all.users[user].number):
			s.placeIdleUser(user)
		default:
			s.beginJourney(user, all.take())
		}
	}
	for ; all.countedWaiting < all.waiting.len(); all.countedWaiting++ {
		s.journeyBin(all.waiting.at(all.countedWaiting)).Waited++
	}
	s.startLogins()
}

func (s *Shard) canBegin() bool {
	all := s.journeys
	hasUser := all.free.len() > 0
	if s.spec.Pacing == backend.Interval {
		hasUser = all.needsMatch && s.users.active > 0
	}
	return hasUser && all.waiting.len() > 0 && all.pausedAt == forever
}

// startIntervalJourneys starts waiting journeys under --interval, where each may run only on its owner.
func (s *Shard) startIntervalJourneys() {
	all := s.journeys
	counted := all.countedWaiting
	all.needsMatch = false
	all.waiting.keep(func(j *journey) bool {
		counted--
		user := j.owner % int32(s.users.active) // users may have been turned down since
		switch u := &all.users[user]; {
		case u.state == loggedOut || u.state == retrying:
			s.recordNoUser(j)
		case u.state != free:
			return true
		case all.worker.LoginDue(u.number):
			s.placeIdleUser(user)
			return true
		default:
			s.beginJourney(user, *j)
		}
		if counted >= 0 {
			all.countedWaiting--
		}
		return false
	})
}

func (all *journeys) take() journey {
	all.countedWaiting = max(all.countedWaiting-1, 0)
	return *all.waiting.pop()
}

func (s *Shard) nextJourneyAlarm() time.Duration {
	all, next := s.journeys, forever
	if s.canBegin() || s.canStartLogin() {
		return s.now
	}
	if all.waiting.len() > 0 {
		next = all.waiting.at(0).due + s.config.Timeout
	}
	if all.pausedAt == forever {
		next = min(next, all.alarms.next())
	}
	return next
}

// dropJourney records the oldest waiting journey as unsent.
func (s *Shard) dropJourney() {
	j := s.journeys.take()
	s.recordNoUser(&j)
}

func (s *Shard) recordNoUser(j *journey) {
	s.journeyBin(j).Requests.Unsent++
	s.recordFirstUnsent(j.period, j.index, 1)
	s.recording.counts(j.period).AddError(protocol.CauseNoUser, 1)
	s.lastActive = s.now
}

// recordFirstUnsent counts the first requests of journeys that never began, which
// keeps the percentiles of requests from improving in an overload.
func (s *Shard) recordFirstUnsent(period protocol.Period, journey uint16, n int64) {
	first := s.recording.bin(backend.Key{Period: period, Op: uint16(s.config.Description.Journeys[journey].First)})
	first.Requests.Due += n
	first.Requests.Unsent += n
	first.Waited += n
}

// beginOwnJourney starts the next journey of a user in a closed loop.
func (s *Shard) beginOwnJourney(user int32, due time.Duration, throttled bool) {
	all := s.journeys
	switch {
	case all.worker.LoginDue(all.users[user].number):
		s.placeIdleUser(user)
	case all.waiting.len() > 0: // left by a schedule that has just been turned off
		s.beginJourney(user, all.take())
	case due >= s.spec.Until || s.takeBudget(s.spec.PeriodAt(due), 1) == 0:
		all.setFree(user)
	default:
		j := s.drawJourney(due)
		if j.throttled = throttled; throttled {
			s.journeyBin(&j).Throttled++
		}
		s.beginJourney(user, j)
	}
}

func (s *Shard) beginJourney(user int32, j journey) {
	u := &s.journeys.users[user]
	u.journey = j
	s.journeys.worker.Begin(u.number, int(j.index))
	s.proceed(user, j.due)
}

// proceed has a user make its next move, which fell due at the given time.
func (s *Shard) proceed(user int32, due time.Duration) {
	all := s.journeys
	u := &all.users[user]
	if all.pausedAt != forever && !s.ending.begun {
		all.sleep(user, thinking, due, 0)
		return
	}
	switch move := all.worker.Next(u.number); {
	case move.Kind == protocol.Finish:
		s.endJourney(user, protocol.OK, move.Pause)
	case move.Kind == protocol.GiveUp:
		s.recording.counts(u.journey.period).AddError(move.Cause, 1)
		s.endJourney(user, protocol.Failed, 0)
	case s.cutsShort(u, due+move.Pause):
		s.endJourney(user, protocol.Cancelled, 0)
	case move.Kind == protocol.Think:
		all.sleep(user, thinking, due, move.Pause)
	default:
		s.sendMove(user, move.Op, due)
	}
}

// cutsShort reports whether a journey may not go on at the given time.
func (s *Shard) cutsShort(u *journeyUser, at time.Duration) bool {
	ended := s.ending.begun && (s.halted || s.journeys.pausedAt != forever || at > s.spec.Until+backend.JourneyGrace)
	return ended || s.isRetired(u)
}

func (s *Shard) sendMove(user int32, op uint16, due time.Duration) {
	u := &s.journeys.users[user]
	j := &u.journey
	s.journeys.set(u, requesting)
	request := s.pools[0].waiting.push()
	*request = queuedRequest{owner: user, throttled: j.throttled && j.requests == 0}
	request.Due, request.Period, request.User, request.Op = due, j.period, u.number, op
	// A later request counts in the step in which it falls due. One of a journey from the warm-up stays in
	// the warm-up, so that the totals hold whole journeys.
	if j.requests++; j.requests > 1 && j.period != backend.Warmup {
		request.Period = max(s.spec.PeriodAt(due), j.period)
	}
	s.worker.Draw(&request.Request)
}

// requestEnded moves on the journey that a request belongs to.
func (s *Shard) requestEnded(user int32, r *protocol.Request, how protocol.End) {
	j := &s.journeys.users[user].journey
	j.latency += s.now - r.Due
	switch {
	case how == protocol.OK:
		j.service += s.now - r.Sent
		s.proceed(user, s.now)
		return
	case how == protocol.Withdrawn:
		how = protocol.Cancelled
	case how == protocol.Unsent && j.requests > 1:
		how = protocol.TimedOut
	}
	s.endJourney(user, how, 0)
}

// endJourney records the outcome. Every journey that was given to a user ends here.
func (s *Shard) endJourney(user int32, how protocol.End, pause time.Duration) {
	all := s.journeys
	u := &all.users[user]
	j := &u.journey
	figures := s.journeyBin(j)
	switch how {
	case protocol.OK:
		if figures.Requests.OK++; j.requests > 0 && !j.endless {
			figures.Record(j.due, j.due+j.latency-j.service, j.due+j.latency)
		}
		if s.measuring() && !j.endless {
			s.journeyBin(&journey{period: s.spec.PeriodAt(s.now), index: j.index}).Replies++
		}
	case protocol.Failed:
		figures.Requests.Failed++
		figures.Failure.Record(j.latency)
	case protocol.TimedOut:
		figures.Requests.TimedOut++
	case protocol.Unsent:
		figures.Requests.Unsent++
	default:
		figures.Requests.Cancelled++
	}
	if how != protocol.Cancelled {
		// Leave out think time, or the last journeys would stretch a run that ends by its request limit.
		s.lastActive = max(s.lastActive, min(max(j.due+j.latency, s.spec.At), s.now))
	}
	u.ready = s.now + pause + s.thinkTime()
	if j.requests == 0 {
		u.ready += idlePause
	}
	if pause > 0 {
		all.sleep(user, pausing, s.now, pause)
	} else {
		s.placeIdleUser(user)
	}
}

// followPause freezes the users' timers during a pause, so that it does not count as think time.
func (s *Shard) followPause() {
	switch all, paused := s.journeys, s.spec.Pacing == backend.Idle; {
	case paused:
		all.pausedAt = min(all.pausedAt, s.now)
	case all.pausedAt != forever:
		for i := range all.alarms {
			all.alarms[i].at += s.now - all.pausedAt
		}
		all.pausedAt = forever
	}
}

// cutJourneys cancels the journeys that cutsShort rules out. A request in flight gets its reply first.
func (s *Shard) cutJourneys() {
	all := s.journeys
	for _, p := range s.pools {
		p.waiting.keep(func(request *queuedRequest) bool {
			if !s.isRetired(&all.users[request.owner]) {
				return true
			}
			s.end(&request.Request, request.owner, protocol.Withdrawn)
			return false
		})
		p.countedWaiting = min(p.countedWaiting, p.waiting.len())
	}
	alarms := all.alarms
	all.alarms = nil
	for _, alarm := range alarms {
		switch u := &all.users[alarm.value]; {
		case u.state == thinking && s.cutsShort(u, alarm.at):
			s.endJourney(alarm.value, protocol.Cancelled, 0)
		case u.state != thinking && int(alarm.value) >= s.users.active:
			s.placeIdleUser(alarm.value)
		default:
			all.alarms.add(alarm.at, alarm.value)
		}
	}
}

// finishJourneys accounts for those that are left when the shard halts.
func (s *Shard) finishJourneys() {
	all := s.journeys
	for all.waiting.len() > 0 {
		s.dropJourney()
	}
	for user := range all.users {
		if u := &all.users[user]; u.state == loggingInAgain {
			s.end(&u.refused.Request, int32(user), protocol.Cancelled)
		}
	}
}
