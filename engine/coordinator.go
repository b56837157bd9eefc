package engine

import (
	"context"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
)

const (
	usualPoll = 100 * time.Millisecond
	// eagerPoll is used while spawning, and while waiting to enter the next phase.
	eagerPoll = 10 * time.Millisecond
	// stragglerWait is how long the start waits for the remaining connections
	// after the last one opened.
	stragglerWait = time.Second
	// drainSlack is how much longer than the time-out the final drain may take.
	drainSlack = time.Second
)

// A coordinator keeps a run's clock and steps, and turns the wanted load into specs
// for a backend. It is the Controller of local runs and of fleets alike.
type coordinator struct {
	config  Config
	backend backend.Backend
	cancel  context.CancelFunc // ends the workloads' background work
	nudge   chan struct{}
	done    chan struct{}

	mu        lock
	phase     Phase
	failure   string
	load      Load
	clock     runClock
	spawner   spawner
	spec      backend.LoadSpec // the latest
	targets   []*targetTotals
	collected backend.Collected // the latest; its deltas are already in targets
	age       time.Duration

	opened   int64         // connections, at the last look
	openedAt time.Duration // when that figure last rose
	lost     int           // agents
	halting  bool
}

// A lock is a mutex made of a channel. It is held while waiting for a shard, and synctest's fake time
// does not advance while a goroutine is blocked on a sync.Mutex.
type lock chan struct{}

func (l lock) Lock()   { l <- struct{}{} }
func (l lock) Unlock() { <-l }

func (c *coordinator) run(ctx context.Context) {
	defer close(c.done)
	defer c.cancel()
	err := c.backend.Prepare(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !c.halting {
		c.fail(err.Error())
	}
	if !c.halting {
		c.connect()
	}
	timer := time.NewTimer(0)
	for !c.halting {
		timer.Reset(c.pollIn())
		c.mu.Unlock()
		select {
		case <-timer.C:
		case <-c.nudge:
		}
		c.mu.Lock()
		c.collect()
		c.advance()
	}
	c.halt()
}

func (c *coordinator) fail(cause string) { c.failure, c.halting = cause, true }

func (c *coordinator) wake() {
	select {
	case c.nudge <- struct{}{}:
	default:
	}
}

func (c *coordinator) loaded() bool { return c.phase == WarmingUp || c.phase == Running }

func (c *coordinator) pollIn() time.Duration {
	if !c.loaded() {
		return eagerPoll
	}
	now := c.backend.Now()
	wait := min(usualPoll, max(c.spec.Until-now, eagerPoll))
	if !c.spawner.arrived(c.load) && !c.load.Paused {
		wait = min(wait, max(c.spawner.next-now-c.backend.Lead(), eagerPoll, c.backend.Lead()/2))
	}
	return wait
}

// collect adds what the backend has recorded to the totals. The figures then stand as of c.age.
func (c *coordinator) collect() {
	c.collected = c.backend.Collect()
	age := c.backend.Now()
	for i, target := range c.targets {
		target.add(c.collected.Targets[i], c.clock.paused)
		if c.phase != Preparing && target.state.Shards > 0 {
			age = min(age, target.state.Reached)
		}
		if c.loaded() {
			step, actual := target.steps.current(), target.actual()
			step.Users, step.Connections = actual.Users, actual.Usable()/actual.Primaries
		}
	}
	c.age = max(c.age, age)
	if c.phase == WarmingUp && c.clock.warm(c.age) {
		c.phase = Running
	}
	if c.loaded() && c.age >= c.spec.Until {
		c.phase = Draining
	}
}

// advance changes phase, or fails the run, according to the last collection.
func (c *coordinator) advance() {
	if c.collected.Failure != "" {
		c.fail(c.collected.Failure)
	}
	for _, target := range c.targets {
		if cause, ok := target.unreachable(); ok {
			c.fail(cause)
		} else if cause, ok := target.lockedOut(); ok {
			c.fail(cause)
		}
	}
	switch {
	case c.halting:
	case c.phase == Connecting:
		if c.connected() {
			c.begin()
		}
	case c.loaded() && c.config.Requests > 0 && c.allSpent():
		c.end(c.lastActive())
	case c.loaded():
		c.keepMoving()
	}
	if c.phase == Draining && c.drained() {
		c.halting = true
	}
}

func (c *coordinator) every(holds func(backend.State) bool) bool {
	for _, target := range c.targets {
		if !holds(target.state) {
			return false
		}
	}
	return true
}

// allSpent reports whether every target has reached the request limit. It stops each one's measured
// time when it does, so that a slower target does not lower its rate.
func (c *coordinator) allSpent() bool {
	all := true
	for _, target := range c.targets {
		if s := target.state; s.Unspent > 0 || s.InFlight+s.Waiting+s.Pending > 0 {
			all = false
		} else if target.spentAfter == 0 {
			target.spentAfter = c.clock.measured(s.LastActive)
		}
	}
	return all
}

func (c *coordinator) lastActive() (last time.Duration) {
	for _, target := range c.targets {
		if protocol.MeanThinking(target.about.Journeys) > 0 {
			return c.backend.Now() // LastActive omits think time, so it may lie far in the past
		}
		last = max(last, target.state.LastActive)
	}
	return last
}

func (c *coordinator) connect() {
	for i, workload := range c.config.Workloads {
		c.targets[i].about = workload.Describe()
	}
	c.collect()
	// Only now are a cluster's primaries and a fleet's memory and agents known.
	if err := c.checkPlanned(); err != nil {
		c.fail(err.Error())
		return
	}
	c.phase = Connecting
	if c.load.SpawnRate > 0 {
		c.begin()
		return
	}
	c.change(c.load, true)
}

func (c *coordinator) connected() bool {
	var opened int64
	reached := true
	for _, target := range c.targets {
		opened += target.connections.Opened + target.logins.Requests.Due
		reached = reached && target.connections.Opened > 0
	}
	if opened > c.opened {
		c.opened, c.openedAt = opened, c.age
	}
	if !c.every(func(s backend.State) bool { return s.Doing.LoggingIn == 0 }) {
		return false
	}
	return reached && c.age-c.openedAt >= stragglerWait ||
		c.every(func(s backend.State) bool { return s.Applied >= c.spec.At && s.Untried == 0 })
}

func (c *coordinator) begin() {
	c.phase = Running
	if c.config.Warmup > 0 {
		c.phase = WarmingUp
	}
	c.spawner.next = c.nextSpecTime()
	c.change(c.load, c.spec.Step == 0)
}

// end stops the measurement at the given time, and the load as soon as can be.
func (c *coordinator) end(at time.Duration) {
	c.clock.set(false, at)
	c.phase = Draining
	c.spec.At = c.nextSpecTime()
	c.spec.Until = min(c.spec.Until, c.spec.At)
	c.backend.Apply(c.spec)
}

func (c *coordinator) drained() bool {
	wait := c.config.Timeout + drainSlack
	if slices.ContainsFunc(c.targets, func(t *targetTotals) bool { return t.about.Journeys != nil }) {
		wait += backend.JourneyGrace
	}
	return c.backend.Now() > c.spec.Until+wait || c.every(func(s backend.State) bool {
		return s.Reached >= c.spec.Until && s.InFlight+s.Waiting+s.Pending == 0
	})
}

func (c *coordinator) halt() {
	if c.loaded() {
		c.clock.set(false, c.backend.Now())
	}
	c.phase = Draining
	c.backend.Halt()
	if c.collect(); c.spec.Step > 0 {
		c.noteLoss(c.backend.Now()) // an agent that fell silent before the end is given up after it
	}
	c.age, c.phase = c.backend.Now(), Done
}
