package shard

import (
	"math"
	"time"
)

// ceilingSlack is the limiter's burst allowance, so that users who are well below the rate are not
// held back whenever two happen to be ready together.
const ceilingSlack = 20 * time.Millisecond

// A rateLimiter is the rate limiter of a closed loop. A shard gets a share of --max-rate equal to its
// share of the run's users. The zero value is no limit.
type rateLimiter struct {
	gap  time.Duration
	next time.Duration // no request falls due before this
}

// follow adopts a spec. Shards that start together are staggered by the numbers of their first users.
func (c *rateLimiter) follow(spec *Spec, starting bool) {
	own := spec.usersBelow(spec.Users)
	if spec.MaxRate == 0 || own == 0 {
		*c = rateLimiter{}
		return
	}
	timeFor := func(requests float64) time.Duration {
		return time.Duration(min(math.Ceil(requests/spec.MaxRate*1e9), float64(forever/2)))
	}
	if starting || c.gap == 0 {
		c.next = max(c.next, spec.from+timeFor(float64(spec.user(0))))
	}
	users := int64(spec.Users)
	if spec.EqualAgents {
		// As if every agent that sends had as many users as this one.
		users = spec.Share.UsersBelow(users, int64(spec.Connections)) * int64(min(spec.Share.Of, spec.senders()))
	}
	c.gap = timeFor(float64(users) / float64(own))
	c.next = min(c.next, spec.from+c.gap)
}

// pass records that a request has fallen due, which delays the next by gap.
func (c *rateLimiter) pass(due time.Duration) {
	if c.gap > 0 {
		c.next = max(c.next, due-ceilingSlack) + c.gap
	}
}
