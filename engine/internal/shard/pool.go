package shard

import (
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// unbounded is the window (requests in flight per connection) that means no limit.
const unbounded = 1 << 20

// A pool is the shard's connections to one endpoint, and what waits for them.
type pool struct {
	shard    *Shard
	endpoint int
	role     protocol.Role

	conns  []*conn     // by position; each is open, dialling or waiting to dial
	ready  ring[*conn] // round-robin queue of those with room; entries may be stale
	spares ring[*conn] // likewise, but unused so far; see isSpare
	open   int
	// untried counts the slots whose first attempt has not ended, and failures the
	// attempts that have failed since one succeeded.
	untried, failures int
	triedAt           time.Duration // when a first attempt last ended, or the oldest began
	lacking           bool          // some connections may be missing

	waiting        ring[queuedRequest]
	again          ring[queuedRequest] // redirected; they go first
	countedWaiting int                 // how many of waiting have been recorded as having waited

	senders  int // only the connections below this position take requests
	capacity int // the most in flight
	inFlight int
	growth   growth
	limit    connLimit
}

// pool returns an endpoint's pool. A redirect can name one before SetEndpoints does.
func (s *Shard) pool(endpoint uint16) *pool {
	for int(endpoint) >= len(s.pools) {
		p := &pool{shard: s, endpoint: len(s.pools)}
		s.pools = append(s.pools, p)
		p.fit()
	}
	return s.pools[endpoint]
}

func (p *pool) isPrimary() bool { return p.role == protocol.Primary }

func (s *Shard) setEndpoints(endpoints []protocol.Endpoint) {
	s.primaries = 0
	for i, endpoint := range endpoints {
		p := s.pool(uint16(i))
		if p.role = endpoint.Role; p.isPrimary() {
			s.primaries++
		}
	}
	s.fitPools()
	s.fitUsers(s.spec.Pacing == backend.Closed)
}

// reroute moves the requests queued for a removed endpoint to others. If the worker knows no other
// yet, they stay until the next try.
func (s *Shard) reroute(p *pool) {
	if s.router == nil {
		return
	}
	move := func(queue func(*pool) *ring[queuedRequest]) {
		queue(p).keep(func(request *queuedRequest) bool {
			s.router.Route(&request.Request)
			to := s.pool(request.Endpoint)
			if to != p {
				*queue(to).push() = *request
			}
			return to == p
		})
	}
	move(func(p *pool) *ring[queuedRequest] { return &p.waiting })
	move(func(p *pool) *ring[queuedRequest] { return &p.again })
	p.countedWaiting = p.waiting.len()
}

func (s *Shard) fitPools() {
	before := s.window
	s.window = max(s.spec.Pipeline, 1)
	if s.spec.Pipeline == 0 && s.config.Description.Sessions && s.spec.Pacing.Scheduled() {
		s.window = unbounded
	}
	for _, p := range s.pools {
		if s.window > before {
			p.senders = 0 // so that fit offers every connection again
		}
		p.fit()
	}
}

// fit brings the pool in line with the spec.
func (p *pool) fit() {
	s := p.shard
	size := len(s.spec.Slots)
	switch {
	case p.role == protocol.Gone:
		size = 0
		s.reroute(p)
	case s.spec.MaxUsers > 0:
		size = max(size, min(len(p.conns), p.maxSize()))
	default:
		p.forgetLimit()
		for p.spares.len() > 0 {
			*p.ready.push() = *p.spares.pop()
		}
	}
	p.resize(size)
}

func (p *pool) resize(size int) {
	s := p.shard
	for len(p.conns) > size {
		last := len(p.conns) - 1
		c := p.conns[last]
		p.conns[last], p.conns = nil, p.conns[:last]
		c.vacate()
	}
	more := size - len(p.conns)
	p.conns = slices.Grow(p.conns, more)
	s.dialer.queue.reserve(more)
	for len(p.conns) < size {
		p.add()
	}

	users, senders, offered := s.spec.usersBelow(s.spec.senders()), s.spec.slotsBelow(s.spec.senders()), p.senders
	if s.spec.MaxUsers > 0 || s.spec.Users >= s.spec.Connections {
		users, senders = size, size
	}
	p.senders, p.capacity = size, max(users, 1)*s.window
	if s.config.Description.FanOut || s.config.Description.Sessions {
		p.senders = min(senders, size)
	}
	for _, c := range p.conns[min(offered, p.senders):p.senders] {
		c.offer()
	}
}

// add gives the pool one more slot, and queues its connection to be dialled.
func (p *pool) add() {
	c := &conn{pool: p, position: int32(len(p.conns)), untried: true}
	p.conns = append(p.conns, c)
	if p.untried++; p.untried == 1 {
		p.triedAt = p.shard.now
	}
	*p.shard.dialer.queue.push() = c
}

// renumber handles the loss of an agent, whose slots are interleaved with the shard's own. A session, or a
// connection with a login, stays on the slot of the user who opened it.
func (p *pool) renumber(oldSlots []int32) {
	switch about := &p.shard.config.Description; {
	case about.FanOut:
		p.resize(0) // reconnect all, since names and groups are reassigned
	case (about.Sessions || p.shard.connLogin() != nil) && p.role != protocol.Gone:
		old := p.conns
		p.conns, p.senders = nil, 0
		for _, slot := range p.shard.spec.Slots {
			if i, kept := slices.BinarySearch(oldSlots, slot); kept {
				old[i].position = int32(len(p.conns))
				p.conns = append(p.conns, old[i])
			} else {
				p.add()
			}
		}
		for _, c := range old {
			if !c.holdsSlot() {
				c.vacate()
			}
		}
	}
}

// tidy frees the memory of a past backlog, and drops closed connections from the round-robin queues.
func (p *pool) tidy() {
	p.waiting.release()
	for _, conns := range []*ring[*conn]{&p.ready, &p.spares} {
		if conns.len() > 2*len(p.conns) {
			conns.keep(func(c **conn) bool { return (*c).state == open })
		}
	}
}

// take removes the oldest waiting request.
func (p *pool) take() *queuedRequest {
	p.countedWaiting = max(p.countedWaiting-1, 0)
	return p.waiting.pop()
}

func (p *pool) describe(state *backend.State) {
	state.Slots += len(p.conns)
	state.AtConnLimit = state.AtConnLimit || p.limit.reached
	state.Untried += p.untried
	state.Waiting += p.waiting.len()
	state.InFlight += p.again.len()
	if s := p.shard; p.isPrimary() && s.window != unbounded && s.spec.usersBelow(s.spec.senders()) > 0 {
		state.MaxInFlight += p.capacity
	}
}

// closeAll closes every connection, and returns how evenly they had been answered.
func (s *Shard) closeAll() (spread stats.RepliesPerConn) {
	for _, p := range s.pools {
		for _, c := range p.conns {
			if c.state == open {
				spread.Add(c.spread())
			}
		}
		p.resize(0)
	}
	for c := range s.retired {
		if c.codec != nil {
			c.codec.Leave(c)
		}
		c.close(nil)
	}
	return spread
}
