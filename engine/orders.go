package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
)

// ratePerShard is how much of a rate one shard is given before growth uses another.
const ratePerShard = 20_000

// date returns the soonest time for a new order. Each is later than the one before.
func (c *conductor) date() time.Duration { return max(c.crew.Now()+c.crew.Lead(), c.order.At+1) }

func (c *conductor) step() *Step { return c.targets[0].steps.current() }

// change makes load the wanted one.
func (c *conductor) change(load Load, newStep bool) {
	at, old := c.date(), c.load
	c.load = load
	c.clock.set(c.loaded() && !load.Paused, at)
	c.spawner.retarget(old, load, at)
	if c.phase != Connecting || load.SpawnRate == 0 {
		c.spawner.move(load, at)
	}
	if load.Paused || !load.Gliding && (load.Rate != old.Rate || load.Interval != old.Interval) {
		c.order.Restarts++
	}
	if newStep {
		c.beginStep(at)
	}
	for _, target := range c.targets {
		target.steps.current().Load = load
		target.steps.current().Load.Paused = false
	}
	c.issue(at)
}

// keepMoving spawns, cuts steps by time, and marks the loss of an agent.
func (c *conductor) keepMoving() {
	at := c.date()
	if at >= c.order.Until {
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
func (c *conductor) noteLoss(at time.Duration) bool {
	var silences []time.Duration
	for _, agent := range c.tally.Agents {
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

func (c *conductor) moving() bool { return c.load.Gliding || !c.spawner.arrived(c.load) }

func (c *conductor) beginStep(at time.Duration) {
	c.order.Step++
	step := Step{ID: c.order.Step, Load: c.load, Start: c.clock.measured(at), Moving: c.moving()}
	step.Users, step.Connections = c.spawner.users, c.spawner.connections
	if !step.Moving {
		step.Settling = cmp.Or(c.load.Settle, defaultSettle)
	}
	for _, target := range c.targets {
		target.steps.begin(step)
	}
}

// issue sends the crew the whole wanted state.
func (c *conductor) issue(at time.Duration) {
	load, step := c.load, c.step()
	order := backend.Order{
		At: at, Share: backend.Whole, Restarts: c.order.Restarts, Step: step.ID,
		Users: c.spawner.users, Connections: c.spawner.connections,
		SpawnRate: load.SpawnRate, Pipeline: load.Pipeline, GrowFrom: c.growFrom(),
		ThinkMin: load.ThinkMin, ThinkMax: load.ThinkMax,
		Schedule:  backend.Schedule{At: at, Position: c.order.Schedule.PositionAt(at)},
		CountFrom: c.clock.when(0), SettledAt: c.clock.when(step.Start + step.Settling), Until: c.clock.end(),
	}
	order.WantedUsers, order.WantedConnections = load.counts()
	switch {
	case !c.clock.ticking:
		order.Pacing = backend.Idle
	case load.Rate > 0 && load.Poisson:
		order.Pacing, order.Schedule.Rate = backend.Poisson, load.Rate
	case load.Rate > 0:
		order.Pacing, order.Schedule.Rate = backend.Even, load.Rate
	case load.Interval > 0:
		order.Pacing, order.Schedule.Rate = backend.Interval, float64(order.Users)/load.Interval.Seconds()
	default:
		order.Pacing = backend.Closed
	}
	c.order = order
	c.crew.Follow(order)
}

// growFrom returns the connections that growth under a rate starts from, or 0: a
// handful for each shard that the rate calls for, and some for every agent.
func (c *conductor) growFrom() int {
	if c.load.Rate == 0 || c.load.Users != Follow || c.load.Connections != Follow || c.load.UserShare > 0 {
		return 0
	}
	shards := min(int(math.Ceil(c.load.Rate/ratePerShard)), max(c.targets[0].state.Shards, 1))
	from := backend.Handful * max(shards, len(c.tally.Agents))
	return min(from, cmp.Or(c.config.MaxUsers, from))
}
