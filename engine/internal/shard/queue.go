package shard

import (
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// grace is how long a request may have waited without being a backlog. It keeps a
// change of rate, or the end of the run, from making errors out of mere jitter.
const grace = 50 * time.Millisecond

// A queuedRequest is a request that has no connection yet.
type queuedRequest struct {
	protocol.Request
	owner int32 // the closed-loop user, or noUser
	// parked marks a closed-loop request that waits because its user's pipeline to one endpoint is full.
	// Its latency starts when it is sent, as with a single endpoint.
	parked    bool
	throttled bool // --max-rate delayed its due time
}

// enqueue queues a request, and has the worker choose its operation and key.
func (s *Shard) enqueue(due time.Duration, user int, owner int32) *queuedRequest {
	p := s.pools[0]
	request := p.waiting.push()
	*request = queuedRequest{}
	request.Due, request.Period, request.User, request.owner = due, s.spec.PeriodAt(due), int32(user), owner
	if returned := s.config.Returned; returned.count.Load() == 0 || !returned.draw(&request.Request) {
		s.worker.Draw(&request.Request)
	}
	s.drawn[request.Op]++
	if s.router != nil {
		s.router.Route(&request.Request)
	}
	if request.Endpoint != 0 {
		drawn := p.waiting.popNewest()
		p = s.pool(request.Endpoint)
		request = p.waiting.push()
		*request = *drawn
	}
	request.parked = s.primaries > 1 && owner != noUser && p.failures == 0 && s.spec.Users <= s.spec.Connections &&
		p.inFlight+p.waiting.len() > p.capacity
	return request
}

func (s *Shard) queued() (n int) {
	for _, p := range s.pools {
		n += p.queued()
	}
	return n
}

// recordDue records a closed-loop request as due.
func (s *Shard) recordDue(request *queuedRequest) {
	if request.owner == noUser {
		return
	}
	if request.parked {
		if request.Due = s.now; request.Period != backend.Warmup {
			request.Period = s.spec.PeriodAt(s.now)
		}
	}
	bin := s.recording.binOf(&request.Request)
	if bin.Requests.Due++; request.throttled {
		bin.Throttled++
	}
}

// endUnsent records the oldest waiting request as unsent.
func (s *Shard) endUnsent(p *pool) {
	request := p.take()
	request.parked = false
	s.recordDue(request)
	s.end(&request.Request, request.owner, protocol.Unsent)
}

// dropBacklog gives up what is overdue under a schedule that has been replaced.
// Requests that have not yet been offered a connection stay.
func (s *Shard) dropBacklog() {
	for all := s.journeys; all != nil && all.countedWaiting > 0 && (all.waiting.at(0).due < s.now-grace || s.spec.Pacing == backend.Idle); {
		s.dropJourney()
	}
	for _, p := range s.pools {
		for p.countedWaiting > 0 && p.waiting.at(0).owner == noUser && p.waiting.at(0).Due < s.now-grace {
			s.endUnsent(p)
		}
	}
}

// dropStranded gives up the scheduled requests of a shard that has lost its last connection.
func (s *Shard) dropStranded() {
	for _, p := range s.pools {
		for p.waiting.len() > 0 && p.waiting.at(0).owner == noUser {
			s.endUnsent(p)
		}
	}
}

func (s *Shard) nextExpiry() time.Duration {
	next := forever
	if oldest := s.inFlight.oldest; oldest != nil {
		next = oldest.deadline
	}
	for _, p := range s.pools {
		if p.waiting.len() > 0 {
			next = min(next, s.sendDeadline(p.waiting.at(0)))
		}
		if p.again.len() > 0 {
			next = min(next, p.again.at(0).Sent+s.config.Timeout)
		}
	}
	return next
}

func (s *Shard) sendDeadline(request *queuedRequest) time.Duration {
	return min(request.Due+s.queueTimeout(request), s.ending.sendBy)
}

// expire times out requests. Those in flight expire only up to readUpTo, before which all replies have
// been read, so that a stall in the shard is not counted as the target's time-out.
func (s *Shard) expire(readUpTo time.Duration) {
	for s.inFlight.oldest != nil && s.inFlight.oldest.deadline <= readUpTo {
		s.timeOut(s.inFlight.oldest)
	}
	for _, p := range s.pools {
		for p.waiting.len() > 0 && s.sendDeadline(p.waiting.at(0)) <= s.now {
			s.endUnsent(p)
		}
		for p.again.len() > 0 && p.again.at(0).Sent+s.config.Timeout <= s.now {
			request := p.again.pop()
			s.end(&request.Request, request.owner, protocol.TimedOut)
		}
		for p.again.len() > 0 && len(s.spec.Slots) == 0 { // a knob has taken away the connections for the next hop
			request := p.again.pop()
			s.end(&request.Request, request.owner, protocol.Cancelled)
		}
	}
}

// ending is the shard's shutdown state.
type ending struct {
	sendBy  time.Duration // the requests that still wait then are unsent
	begun   bool
	spentAt time.Duration // when the request limit first denied it a request
}

// beginEnding stops scheduling. Queued closed-loop requests are withdrawn and not counted, unless an
// outage kept them waiting: those count as unsent.
func (s *Shard) beginEnding() {
	s.ending.begun, s.ending.sendBy, s.pacer.due = true, s.now+grace, forever
	s.users.window, s.users.pending = 0, nil
	if s.journeys != nil { // those under way go on
		s.ending.sendBy = forever
		s.dropBacklog()
		s.cutJourneys()
		return
	}
	s.dropInOutage()
	s.withdrawSurplus()
	s.dropBacklog()
}

// dropInOutage counts the requests that an outage has kept waiting as unsent, before a closed loop is withdrawn.
func (s *Shard) dropInOutage() {
	for _, p := range s.pools {
		patience := grace
		if p.failures == 0 {
			patience = time.Second // a connection is only being replaced
		}
		for p.open == 0 && p.inFlight == 0 && p.waiting.len() > 0 && p.waiting.at(0).Due < s.now-patience {
			s.endUnsent(p)
		}
	}
}

// finish accounts for every request that is left, and closes everything.
func (s *Shard) finish() {
	s.halted = true
	s.readClock()
	s.beginEnding()
	s.cancel()
	for s.inFlight.oldest != nil {
		s.cutOff(s.inFlight.oldest)
	}
	if s.tracker != nil {
		s.tracker.Finish()
	}
	s.spread = s.closeAll()
	for len(s.dialer.openings) > 0 { // those that had lost their slots
		s.dialer.openings[0].conn.vacate()
	}
	for _, p := range s.pools {
		for p.waiting.len() > 0 {
			s.endUnsent(p)
		}
		for p.again.len() > 0 {
			request := p.again.pop()
			s.end(&request.Request, request.owner, protocol.Cancelled)
		}
	}
	if s.journeys != nil {
		s.finishJourneys()
	}
	s.closeInbox()
	s.goroutines.Wait()
	s.driver.Close()
}

// measuring reports whether what arrives now is part of the achieved throughput.
func (s *Shard) measuring() bool { return s.spec.Pacing != backend.Idle && s.now < s.spec.Until }
