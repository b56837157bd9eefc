package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
)

// ratePerShard is the rate for each shard that a growing pool starts on.
const ratePerShard = 20_000

// nextSpecTime returns the soonest time for a new spec. Each is later than the one before.
func (c *coordinator) nextSpecTime() time.Duration {
	return max(c.backend.Now()+c.backend.Lead(), c.spec.At+1)
}

func (c *coordinator) step() *Step { return c.targets[0].steps.current() }

// change makes load the wanted one.
func (c *coordinator) change(load Load, newStep bool) {
	at, old := c.nextSpecTime(), c.load
	c.load = load
	c.clock.set(c.loaded() && !load.Paused, at)
	c.spawner.retarget(old, load, at)
	if c.phase != Connecting || load.SpawnRate == 0 {
		c.spawner.move(load, at)
	}
	if load.Paused && !load.Resting || !load.Ramping && (load.Rate != old.Rate || load.Interval != old.Interval) {
		c.spec.Restarts++
	}
	continued := c.spec.Step > 0 && load.Purpose == Transition && old.Purpose == Transition && load.WantedRate() == old.WantedRate()
	if newStep && !continued {
		c.beginStep(at)
	}
	for _, target := range c.targets {
		target.steps.current().Load = load
		target.steps.current().Load.Paused, target.steps.current().Load.Resting = false, false
	}
	c.issue(at)
}

// keepMoving spawns, cuts steps by time, and marks the loss of an agent.
func (c *coordinator) keepMoving() {
	at := c.nextSpecTime()
	if at >= c.spec.Until {
		return
	}
	moved, step := c.spawner.move(c.load, at), c.step()
	switch {
	case c.noteLoss(at), step.Moving && (!c.moving() || c.clock.measured(at)-step.Start >= movingStep):
		c.beginStep(at)
	case !moved:
		return
	}
	c.issue(at)
}

// noteLoss reports whether an agent has just been lost, and then marks the steps
// that lacked its share.
func (c *coordinator) noteLoss(at time.Duration) bool {
	var silences []time.Duration
	for _, agent := range c.collected.Agents {
		if agent.Lost {
			silences = append(silences, agent.Silence)
		}
	}
	if len(silences) == c.lost {
		return false
	}
	slices.Sort(silences)
	since := c.clock.measured(at) - silences[len(silences)-c.lost-1]
	for _, target := range c.targets {
		target.steps.disturb(since)
	}
	c.lost = len(silences)
	return true
}

func (c *coordinator) moving() bool {
	return c.load.Purpose != Transition && (c.load.Ramping || !c.spawner.arrived(c.load))
}

func (c *coordinator) beginStep(at time.Duration) {
	c.spec.Step++
	step := Step{ID: c.spec.Step, Load: c.load, Start: c.clock.measured(at), Moving: c.moving()}
	step.Users, step.Connections, step.MaxRate = c.spawner.users, c.spawner.connections, c.config.MaxRate
	if !step.Moving && c.load.Purpose == Plain {
		step.Settling = settling
	}
	for _, target := range c.targets {
		step.OfJourneys, step.Thinking, step.Timers = target.about.Journeys != nil, longestThinking(target.about.Journeys), target.about.Timers
		target.steps.begin(step)
	}
}

// issue sends the backend the whole wanted state.
func (c *coordinator) issue(at time.Duration) {
	load, step := c.load, c.step()
	spec := backend.LoadSpec{
		At: at, Share: backend.Whole, Restarts: c.spec.Restarts, Step: step.ID,
		Users: c.spawner.users, Connections: c.spawner.connections,
		SpawnRate: load.SpawnRate, Pipeline: load.Pipeline, GrowFrom: c.growFrom(),
		ThinkMin: load.ThinkMin, ThinkMax: load.ThinkMax, MaxRate: c.config.MaxRate, Changes: load.Changes,
		Schedule:  backend.Schedule{At: at, Position: c.spec.Schedule.PositionAt(at)},
		CountFrom: c.clock.when(0), SettledAt: c.clock.when(step.Start + step.Settling), Until: c.clock.end(),
	}
	spec.WantedUsers, spec.WantedConnections = load.counts()
	spec.ReplaceHeld, spec.Paused = load.Purpose == Trial || c.config.Reopen, !c.clock.ticking
	spec.LimitUsers = c.config.limitUsers()
	if c.clock.ticking {
		spec.Pacing, spec.Schedule.Rate = load.Pacing(), load.With(Users, float64(spec.Users)).WantedRate()
	}
	c.spec = spec
	c.backend.Apply(spec)
}

// growFrom returns the initial size of a pool that grows with the rate, or 0 if users or connections
// are set. It is ConnsPerShard for each needed shard or agent, or more if journeys need more users.
func (c *coordinator) growFrom() int {
	if c.load.Rate == 0 || c.load.Users != Auto || c.load.Connections != Auto || c.load.UserShare > 0 {
		return 0
	}
	shards := min(int(math.Ceil(c.load.Rate/ratePerShard)), max(c.targets[0].state.Shards, 1))
	from := backend.ConnsPerShard * max(shards, len(c.collected.Agents))
	for _, target := range c.targets {
		users := usersFor(target.about, max(c.load.Rate, c.load.RateAhead))
		if c.config.Requests > 0 && c.config.Warmup == 0 {
			users = int(min(int64(users), c.config.Requests))
		}
		from = max(from, users)
	}
	return min(from, cmp.Or(c.config.MaxUsers, from))
}
