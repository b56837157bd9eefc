// Package engine makes load and measures it. It knows no protocol and prints nothing.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/units"
)

// A Controller steers a run, wherever its load is made. It is safe for concurrent use.
type Controller interface {
	// SetLoad replaces the wanted load. It begins a new step, even for the same load, unless it only
	// pauses, resumes or continues a smooth ramp.
	SetLoad(Load) error
	// Snapshot returns the figures so far. They are shared: Clone before adding to them.
	Snapshot() Snapshot
	// Stop ends the run and returns its last snapshot. Requests in flight get until
	// ctx ends or their time-out passes. It may be called again, and after the end.
	Stop(ctx context.Context) Snapshot
}

// ErrEnded refuses a change to a run that is over.
var ErrEnded = errors.New("the run has ended")

func (c *coordinator) SetLoad(load Load) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.check(load); err != nil {
		return err
	}
	switch {
	case c.phase == Preparing:
		c.load = load
	case c.halting || c.phase == Draining || c.phase == Done || c.nextSpecTime() >= c.spec.Until:
		return ErrEnded
	default:
		toggled := c.load
		toggled.Paused, toggled.Resting = load.Paused, load.Resting
		glidesOn := load.Ramping && c.step().Moving
		c.change(load, (load != toggled || load == c.load) && !glidesOn)
		c.wake()
	}
	return nil
}

func (c *coordinator) checkPlanned() error {
	err := c.check(c.load)
	for _, load := range c.config.Later {
		err = cmp.Or(err, c.check(load))
	}
	return err
}

func (c *coordinator) check(load Load) error {
	// Up to this many connections are tried even beyond the file limit, and fail with that cause.
	const plausible = 1_000_000
	if err := load.Validate(c.config.MaxRate); err != nil {
		return err
	}
	if files := c.collected.Generator.FileLimit; files > 0 && load.Get(Connections) > float64(max(files, plausible)) {
		return fmt.Errorf("%.0f connections need as many files, and the limit is %d: see knee doctor", load.Get(Connections), files)
	}
	if agents := len(c.collected.Agents); c.config.Requests > 0 && load.sendingAgents(agents) != c.load.sendingAgents(agents) {
		return fmt.Errorf("-n is shared out among the agents that have a user at the start: keep at least %d users and connections throughout, or use -d", agents)
	}
	for _, target := range c.targets {
		if change := target.about.Change; change != nil && load.Changes != c.load.Changes {
			if _, err := change(load.Changes); err != nil {
				return err
			}
		}
	}
	return c.checkMemory(load)
}

func (c *coordinator) checkMemory(load Load) error {
	var need, have int64
	users, connections := load.counts()
	for _, target := range c.targets {
		need += backend.MemoryFor(target.about, users, connections, load.Pipeline) * int64(target.actual().Primaries)
		have = target.state.Memory
	}
	if have > 0 && need > have {
		return fmt.Errorf("this load needs about %s of memory, and %s is free: use fewer users or connections, smaller requests, or more machines",
			units.Bytes(need), units.Bytes(have))
	}
	return nil
}

func (c *coordinator) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase != Done {
		c.collect()
	}
	snapshot := Snapshot{RunSnapshot: RunSnapshot{
		Phase: c.phase, Progress: c.collected.Progress, Age: c.age, Measured: c.clock.measured(c.age),
		Load: c.load, MaxRate: c.config.MaxRate, Failure: c.failure, Generator: c.collected.Generator, Agents: c.collected.Agents,
	}}
	snapshot.Spawned.Users, snapshot.Spawned.Connections = c.spawner.users, c.spawner.connections
	for _, target := range c.targets {
		snapshot.Targets = append(snapshot.Targets, target.snapshot(c.phase == WarmingUp, snapshot.Measured))
	}
	return snapshot
}

func (c *coordinator) Stop(ctx context.Context) Snapshot {
	c.mu.Lock()
	if c.loaded() {
		c.end(c.nextSpecTime())
	} else if c.phase != Draining {
		c.halting = true
		c.cancel()
	}
	c.mu.Unlock()
	c.wake()
	select {
	case <-c.done:
	case <-ctx.Done():
		c.mu.Lock()
		c.halting = true
		c.mu.Unlock()
		c.wake()
		<-c.done
	}
	return c.Snapshot()
}

// sendingAgents returns how many of a fleet's agents have a user with a connection.
func (l Load) sendingAgents(agents int) int {
	users, connections := l.counts()
	return min(max(min(users, connections), 1), agents)
}
