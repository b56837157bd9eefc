package engine

import (
	"time"

	"github.com/knee/knee/engine/backend"
)

// A runClock turns the run's clock into measured time, which leaves out warm-up
// and pauses and ends with the run.
type runClock struct {
	warmup, duration time.Duration

	ticking bool
	since   time.Duration // on the run's clock
	before  time.Duration // the time under load until then, warm-up included
	paused  time.Duration // in all, since the load began
}

func (c *runClock) set(ticking bool, at time.Duration) {
	if !c.ticking && c.before > 0 {
		c.paused += max(at-c.since, 0)
	}
	c.before, c.since, c.ticking = c.underLoad(at), at, ticking
}

func (c *runClock) underLoad(t time.Duration) time.Duration {
	spent := c.before
	if c.ticking {
		spent += max(t-c.since, 0)
	}
	if c.duration > 0 {
		spent = min(spent, c.warmup+c.duration)
	}
	return spent
}

func (c *runClock) measured(t time.Duration) time.Duration { return max(c.underLoad(t)-c.warmup, 0) }

func (c *runClock) warm(t time.Duration) bool { return c.underLoad(t) >= c.warmup }

// when converts a measured time to the run's clock. The result holds until the next set.
func (c *runClock) when(measured time.Duration) time.Duration {
	ahead := c.warmup + measured - c.before
	switch {
	case ahead <= 0:
		return 0
	case !c.ticking:
		return backend.Forever
	}
	return c.since + ahead
}

func (c *runClock) end() time.Duration {
	if c.duration == 0 {
		return backend.Forever
	}
	return c.when(c.duration)
}
