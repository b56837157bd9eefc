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
	// A shard that is behind its schedule queues only so much in one round, or replies
	// would lie unread. When the schedule ends it takes more, and the rest is unsent.
	perRound, perLastRound = 4 << 10, 64 << 10
)

// A pacer walks through the shard's requests in the run's schedule. Request k
// belongs to user k modulo cycle, so shards interleave into one even stream.
type pacer struct {
	deal   *Deal
	random *rand.Rand
	cycle  int64 // users that the schedule goes round
	own    int64 // those on this shard

	round, turn int64 // the next request is for the shard's turn-th user
	passed      int64 // the schedule's requests before this one are done with
	due         time.Duration
}

// follow takes up a deal's schedule from a time on. What fell due before reached has
// been queued under the deal before, if this one came late, and is not repeated.
func (p *pacer) follow(deal *Deal, from, reached time.Duration, random *rand.Rand) {
	p.deal, p.random, p.due = deal, random, forever
	p.cycle = int64(deal.lanes())
	if deal.Pacing == backend.Interval {
		p.cycle = int64(deal.Users)
	}
	p.own = int64(deal.usersBelow(int(p.cycle)))
	if !deal.Pacing.Scheduled() || p.own == 0 || deal.Schedule.Rate == 0 {
		return
	}
	if deal.Pacing == backend.Poisson {
		p.turn, p.due = p.turn%p.own, max(from, reached)+p.randomGap()
		return
	}
	p.seek(max(deal.Schedule.FirstAt(from), min(p.passed, deal.Schedule.FirstAt(max(from, reached+1)))))
}

// seek moves to the shard's first request from k on.
func (p *pacer) seek(k int64) {
	p.round, p.turn = k/p.cycle, int64(p.deal.usersBelow(int(k%p.cycle)))
	p.locate()
}

func (p *pacer) locate() {
	if p.turn == p.own {
		p.round, p.turn = p.round+1, 0
	}
	p.due = p.deal.Schedule.Due(p.number())
}

func (p *pacer) number() int64 { return p.round*p.cycle + int64(p.deal.user(int(p.turn))) }

func (p *pacer) ownRate() float64 {
	return p.deal.Schedule.Rate * float64(p.own) / float64(p.cycle)
}

func (p *pacer) randomGap() time.Duration {
	return time.Duration(min(p.random.ExpFloat64()/p.ownRate()*1e9+0.5, float64(forever)))
}

func (p *pacer) next() {
	if p.deal.Pacing == backend.Poisson {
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
	if p.deal.Pacing == backend.Poisson {
		skipped := 1 + int64(math.Round((t-p.due).Seconds()*p.ownRate()))
		p.due = t + p.randomGap()
		return skipped
	}
	before := p.round*p.own + p.turn
	p.passed = max(p.deal.Schedule.FirstAt(t), p.number()+1)
	p.seek(p.passed)
	return p.round*p.own + p.turn - before
}

// pace queues the requests that fall due before limit, where the deal ends if last.
func (s *Shard) pace(limit time.Duration, last bool) {
	s.wakeThinkers(limit)
	last = last || limit > s.deal.Until
	for n, end := 0, min(limit, s.deal.Until); s.pacer.due < end && (last || n < perRound); n++ {
		due := s.pacer.due
		period := s.deal.PeriodAt(due)
		if hopeless := s.now - s.config.Timeout; due < hopeless {
			s.overflow(period, s.pacer.skip(s.periodEnd(due, min(end, hopeless))))
			continue
		}
		if n >= perLastRound || s.queued() >= maxBacklog/s.config.Count {
			s.overflow(period, s.pacer.skip(s.periodEnd(due, end)))
			continue
		}
		if s.spend(period, 1) == 0 {
			s.pacer.due = forever
			break
		}
		s.ledger.Lateness.Record(s.now - due)
		w := s.enqueue(due, s.scheduledUser(), noUser)
		s.ledger.cell(keyOf(&w.Request)).Requests.Due++
		s.pacer.next()
	}
	if limit > s.deal.Until && !s.ending.begun {
		s.beginEnding()
	}
}

// periodEnd returns when the period that holds t ends, or limit if that is sooner.
func (s *Shard) periodEnd(t, limit time.Duration) time.Duration {
	for _, boundary := range [...]time.Duration{s.deal.CountFrom, s.deal.SettledAt} {
		if boundary > t {
			limit = min(limit, boundary)
		}
	}
	return limit
}

func (s *Shard) overflow(period protocol.Period, due int64) {
	n := s.spend(period, due)
	if n < due {
		s.pacer.due = forever
	}
	cell := s.ledger.cell(backend.Key{Period: period})
	cell.Requests.Due += n
	cell.Requests.Unsent += n
	cell.Waited += n
	s.ledger.counts(period).Blame(protocol.CauseUnsent, n)
}

// scheduledUser names the user of the schedule's next request. The users that
// growth added are not in the schedule, so they take their turns here.
func (s *Shard) scheduledUser() int {
	if s.deal.MaxUsers == 0 {
		return s.deal.user(int(s.pacer.turn))
	}
	if s.users.turn++; s.users.turn >= s.users.active {
		s.users.turn = 0
	}
	return s.deal.user(s.users.turn)
}
