package shard

import (
	"cmp"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

// This file is for targets that open or serve only some connections. The backend then moves users to
// the shards that have those, by what each shard reports here.

// stallTime is how long a pool's first attempts may all hang before they count as missing.
const stallTime = 500 * time.Millisecond

// usable counts the connections that take requests or soon will, in the primary's pool
// that has fewest. short says that a pool has fewer than the spec gave it.
func (s *Shard) usable() (fewest int, short bool) {
	fewest = -1
	for _, p := range s.pools {
		if p.isPrimary() {
			n := p.senders - p.missing()
			if short = short || n < min(p.senders, len(s.spec.Slots)); fewest < 0 || n < fewest {
				fewest = n
			}
		}
	}
	return max(fewest, 0), short
}

// missing counts the connections that fail to open or are not served. It scans only on a sign of trouble.
func (p *pool) missing() (n int) {
	s := p.shard
	// The users of a closed loop wait for their connections' first attempts.
	stalled := p.untried > 0 && s.now-p.triedAt > stallTime && s.spec.Pacing != backend.Closed
	heldUp := s.spec.Pacing.Scheduled() && p.waiting.len() > 0 && s.inFlight.oldest != nil && s.inFlight.oldest.conn.unserved()
	if !p.lacking && !stalled && !heldUp {
		return 0
	}
	for _, c := range p.conns[:p.senders] {
		if c.state < open && (c.attempts > 0 || c.untried && stalled) || s.spec.Pacing.Scheduled() && c.unserved() {
			n++
		}
	}
	p.lacking = n > 0
	return n
}

// unserved reports whether an open connection seems stuck in the target's listen queue.
func (c *conn) unserved() bool {
	return c.state == open && c.replies == 0 && c.first != nil && c.room() <= 0 && c.pool.shard.now-c.first.Sent > grace
}

// disownMoved detaches queued requests from users who have moved to another shard, and keeps them
// queued. Withdrawing them would hide how long they have waited.
func (s *Shard) disownMoved() {
	staying := s.spec.usersBelow(s.spec.Users)
	for _, p := range s.pools {
		for i := range p.waiting.len() {
			if request := p.waiting.at(i); int(request.owner) >= staying {
				s.recordDue(request)
				s.users.outstanding[request.owner]--
				request.owner, request.parked = noUser, false
			}
		}
	}
}

// handOver gives the waiting requests that no user here owns to another shard.
func (s *Shard) handOver(heir *Shard) {
	for _, p := range s.pools {
		var requests []queuedRequest
		p.waiting.keep(func(request *queuedRequest) bool {
			if request.owner == noUser {
				requests = append(requests, *request)
			}
			return request.owner != noUser
		})
		p.countedWaiting = p.waiting.len()
		if len(requests) > 0 && !heir.post(func() { heir.inherit(uint16(p.endpoint), requests) }) {
			s.abandon(requests)
		}
	}
}

// inherit queues another shard's requests among its own, by when they fell due.
func (s *Shard) inherit(endpoint uint16, requests []queuedRequest) {
	if s.halted {
		s.abandon(requests)
		return
	}
	s.send() // so that all that are left count as having waited
	p := s.pool(endpoint)
	for p.waiting.len() > 0 {
		requests = append(requests, *p.waiting.pop())
	}
	slices.SortStableFunc(requests, func(a, b queuedRequest) int { return cmp.Compare(a.Due, b.Due) })
	for _, request := range requests {
		*p.waiting.push() = request
	}
	p.countedWaiting = p.waiting.len()
}

func (s *Shard) abandon(requests []queuedRequest) {
	for i := range requests {
		s.end(&requests[i].Request, noUser, protocol.Unsent)
	}
}
