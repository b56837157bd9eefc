package shard

import "time"

// shrinkTicks is how often a grown pool is checked for connections that it can spare.
const shrinkTicks = 2 * ticksPerSecond

// growth is the state of a pool that sizes itself to an open loop's rate.
type growth struct {
	peak     int           // connections needed at most, since the last check
	notUntil time.Duration // the spawn rate allows no growth before this
}

func (p *pool) maxSize() int { return p.shard.spec.slotsBelow(p.shard.spec.MaxUsers) }

func (p *pool) grown(c *conn) bool { return int(c.position) >= len(p.shard.spec.Slots) }

// isSpare reports whether a connection is to be used only when all the others are busy.
// The target may not be serving it, and only a request can find that out.
func (p *pool) isSpare(c *conn) bool {
	spec := &p.shard.spec
	return c.firstRequest == 0 && spec.MaxUsers > 0 && (len(p.conns) > len(spec.Slots) || p.limit.reached)
}

func (p *pool) canUseSpare() bool {
	return p.spares.len() > 0 && (!p.limit.reached || p.limit.allowance > 0)
}

// remove gives up a grown connection's slot. The last connection takes its position.
func (p *pool) remove(c *conn) {
	last := len(p.conns) - 1
	moved := p.conns[last]
	p.conns[c.position], p.conns[last] = moved, c
	moved.position, c.position = c.position, moved.position
	p.resize(last)
	p.shard.fitUsers(false)
}

// grow keeps a quarter more connections than are in use, so that a request seldom
// has to wait for a handshake.
func (p *pool) grow() {
	p.judgeLimit()
	s, size := p.shard, len(p.conns)
	needed := (p.inFlight + p.waiting.len() + s.window - 1) / s.window
	if s.journeys != nil && p.isPrimary() { // as in a browser, a connection stays open while its user thinks
		needed = max(needed, (s.journeys.underWay()+s.window-1)/s.window)
	}
	if p.waiting.len() > 0 && p.open == size {
		needed = max(needed, size) // the target allows a smaller window than ours
	}
	p.growth.peak = max(p.growth.peak, needed)
	wanted := needed + needed/4 + 1
	// More connections help neither a target that does not serve them nor a shard that is out of CPU.
	if wanted <= size || size == 0 || p.failures > 0 || p.limit.reached || s.saturated || s.ending.begun || s.now < p.growth.notUntil {
		return
	}
	// A burst adds only a few at a time: it is often over before they are open.
	if more := s.spawnable(min(wanted-size, p.maxSize()-size, max(8, size/4)-p.untried), &p.growth); more > 0 {
		p.resize(size + more)
		s.fitUsers(false)
		s.dialMore()
	}
}

// spawnable caps more by the spawn rate, and sets when g may grow next.
func (s *Shard) spawnable(more int, g *growth) int {
	if s.spec.SpawnRate > 0 {
		rate := s.spec.SpawnRate * float64(len(s.spec.Slots)) / float64(s.spec.Connections)
		more = min(more, max(int(rate/100), 1))
		g.notUntil = s.now + time.Duration(float64(more)/rate*1e9)
	}
	return more
}

// shrink closes the connections that an overload added, so that they do not affect later steps.
func (p *pool) shrink() {
	s := p.shard
	keep := max(len(s.spec.Slots), 2*p.growth.peak)
	if s.spec.MaxUsers > 0 && len(p.conns) > keep {
		p.resize(keep)
		p.forgetLimit()
		s.fitUsers(false)
	}
	p.growth.peak, p.limit.wasSlowest, p.limit.slowest = 0, p.limit.slowest, 0
}
