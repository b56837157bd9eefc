package shard

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

const (
	// maxBacklog bounds the requests that wait on all of a target's shards. What falls
	// due beyond it is unsent at once.
	maxBacklog = 1 << 21
	// A shard that is behind schedule queues at most perRound requests per loop iteration, or replies
	// would lie unread. When a spec ends it queues up to perLastRound, and the rest are unsent.
	perRound, perLastRound = 4 << 10, 64 << 10
)

// A pacer is the open-loop scheduler: it iterates over this shard's part of the run's schedule.
// Request k belongs to user k modulo cycle, so shards interleave into one even stream.
type pacer struct {
	spec   *Spec
	random *rand.Rand
	cycle  int64 // users that the schedule goes round
	own    int64 // those on this shard

	round, turn int64 // the next request is for the shard's turn-th user
	passed      int64 // the schedule's requests before this one are done with
	due         time.Duration
}

// follow starts on a spec's schedule at from. If the spec came late, what fell due before
// reached has been queued under the previous one, and is not repeated.
func (p *pacer) follow(spec *Spec, from, reached time.Duration, random *rand.Rand) {
	p.spec, p.random, p.due = spec, random, forever
	p.cycle = int64(spec.senders())
	if spec.Pacing == backend.Interval {
		p.cycle = int64(spec.Users)
	} else if agents := int64(spec.Share.Of); spec.EqualAgents && p.cycle > agents {
		p.cycle -= p.cycle % agents
	}
	p.own = int64(spec.usersBelow(int(p.cycle)))
	if !spec.Pacing.Scheduled() || p.own == 0 || spec.Schedule.Rate == 0 {
		return
	}
	if spec.Pacing == backend.Poisson {
		p.turn, p.due = p.turn%p.own, max(from, reached)+p.randomGap()
		return
	}
	p.seek(max(spec.Schedule.FirstAt(from), min(p.passed, spec.Schedule.FirstAt(max(from, reached+1)))))
}

// seek moves to the shard's first request from k on.
func (p *pacer) seek(k int64) {
	p.round, p.turn = k/p.cycle, int64(p.spec.usersBelow(int(k%p.cycle)))
	p.locate()
}

func (p *pacer) locate() {
	if p.turn == p.own {
		p.round, p.turn = p.round+1, 0
	}
	p.due = p.spec.Schedule.Due(p.number())
}

func (p *pacer) number() int64 { return p.round*p.cycle + int64(p.spec.user(int(p.turn))) }

func (p *pacer) ownRate() float64 {
	return p.spec.Schedule.Rate * float64(p.own) / float64(p.cycle)
}

func (p *pacer) randomGap() time.Duration {
	return time.Duration(min(p.random.ExpFloat64()/p.ownRate()*1e9+0.5, float64(forever)))
}

func (p *pacer) next() {
	if p.spec.Pacing == backend.Poisson {
		p.turn = (p.turn + 1) % p.own
		p.due += p.randomGap()
		return
	}
	p.passed = p.number() + 1
	p.turn++
	p.locate()
}

// skip passes over the requests due before t, and counts them.
func (p *pacer) skip(t time.Duration) int64 {
	if p.spec.Pacing == backend.Poisson {
		skipped := 1 + int64(math.Round((t-p.due).Seconds()*p.ownRate()))
		p.due = t + p.randomGap()
		return skipped
	}
	before := p.round*p.own + p.turn
	p.passed = max(p.spec.Schedule.FirstAt(t), p.number()+1)
	p.seek(p.passed)
	return p.round*p.own + p.turn - before
}

// pace queues the requests that fall due before limit. last says that the spec ends there.
func (s *Shard) pace(limit time.Duration, last bool) {
	s.queuePending(limit)
	last = last || limit > s.spec.Until
	for n, end := 0, min(limit, s.spec.Until); s.pacer.due < end && (last || n < perRound); n++ {
		due := s.pacer.due
		period := s.spec.PeriodAt(due)
		if expired := s.now - s.config.Timeout; due < expired {
			s.overflow(period, s.pacer.skip(s.periodEnd(due, min(end, expired))))
			continue
		}
		if n >= perLastRound || s.backlog() >= maxBacklog/s.config.Count {
			s.overflow(period, s.pacer.skip(s.periodEnd(due, end)))
			continue
		}
		if s.takeBudget(period, 1) == 0 {
			s.pacer.due = forever
			break
		}
		s.recording.Lateness.Record(s.now - due)
		if s.journeys != nil {
			*s.journeys.waiting.push() = s.drawJourney(due)
		} else {
			request := s.enqueue(due, s.scheduledUser(), noUser)
			s.recording.binOf(&request.Request).Requests.Due++
		}
		s.pacer.next()
	}
	if s.journeys != nil {
		s.moveJourneys(limit)
	}
	if limit > s.spec.Until && !s.ending.begun {
		s.beginEnding()
	}
}

func (s *Shard) backlog() int {
	if s.journeys != nil {
		return s.journeys.waiting.len()
	}
	return s.queued()
}

// periodEnd returns when the period that holds t ends, or limit if that is sooner.
func (s *Shard) periodEnd(t, limit time.Duration) time.Duration {
	for _, boundary := range [...]time.Duration{s.spec.CountFrom, s.spec.SettledAt} {
		if boundary > t {
			limit = min(limit, boundary)
		}
	}
	return limit
}

// overflow counts requests as unsent without calling Draw, which would be slow and use up keys and
// rows. They are split among the operations in proportion to those drawn so far.
func (s *Shard) overflow(period protocol.Period, due int64) {
	n := s.takeBudget(period, due)
	if n < due {
		s.pacer.due = forever
	}
	var all, below, shared int64
	for _, drawn := range s.drawn {
		all += drawn
	}
	rounding := s.config.Rand.Float64() // random, so that a rare operation gets its share even of small counts
	for op, drawn := range s.drawn {
		upTo := n
		if below += drawn; below < all {
			upTo = min(int64(float64(n)*float64(below)/float64(all)+rounding), n)
		}
		key := backend.Key{Period: period, Op: uint16(op)}
		if s.journeys != nil {
			key.Kind = backend.Journeys
			s.recordFirstUnsent(period, key.Op, upTo-shared)
		}
		bin := s.recording.bin(key)
		bin.Requests.Due += upTo - shared
		bin.Requests.Unsent += upTo - shared
		bin.Waited += upTo - shared
		shared = upTo
	}
	s.recording.counts(period).AddError(protocol.CauseUnsent, n)
}

// scheduledUser names the user of the schedule's next request. A rate is split among
// the shards by their connections, so where there are more users they take turns here.
func (s *Shard) scheduledUser() int {
	if s.users.active <= int(s.pacer.own) {
		return s.spec.user(int(s.pacer.turn))
	}
	if s.users.turn >= s.users.active {
		s.users.turn = 0
	}
	s.users.turn++
	return s.spec.user(s.users.turn - 1)
}
