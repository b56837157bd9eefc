package backend

import (
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// A Tally is a crew's answer to Collect.
type Tally struct {
	Targets   []Target
	Progress  stats.Progress
	Generator stats.Generator
	Agents    []stats.Agent
	// Failure says why the crew cannot go on.
	Failure string
}

// Target is one target's part of a tally.
type Target struct {
	Gains Gains
	State State
}

// Gains are the figures that add up over time.
type Gains struct {
	Cells           []Cell
	Warmup, Counted Counts
	Connections     stats.Connections
	Lateness        stats.Histogram
}

// Add merges other into g. Cells are shared, and may then repeat a key.
func (g *Gains) Add(other Gains) {
	g.Cells = append(g.Cells, other.Cells...)
	g.Warmup.Add(other.Warmup)
	g.Counted.Add(other.Counted)
	g.Connections.Add(other.Connections)
	g.Lateness.Add(other.Lateness)
}

// A Cell holds the outcomes that have everything in common. A shard books each in
// one cell; totals, steps and tables are sums of cells.
type Cell struct {
	Key   Key
	Stats *stats.Stats
}

// A Key identifies a cell.
type Key struct {
	Period               protocol.Period
	Op, Endpoint, Status uint16
}

// Counts are the gains that belong to no cell.
type Counts struct {
	Errors         map[string]int64 // by cause
	Counters       []int64
	Sent, Received int64
}

// A target can make up any number of causes, so only the first are kept apart.
const (
	maxCauses   = 100
	otherCauses = "errors of too many kinds to list"
)

// Blame counts n errors.
func (c *Counts) Blame(cause string, n int64) {
	if c.Errors == nil {
		c.Errors = map[string]int64{}
	}
	if len(c.Errors) >= maxCauses && c.Errors[cause] == 0 {
		cause = otherCauses
	}
	c.Errors[cause] += n
}

// Count adds to a protocol's counter.
func (c *Counts) Count(counter int, n int64) {
	for counter >= len(c.Counters) {
		c.Counters = append(c.Counters, 0)
	}
	c.Counters[counter] += n
}

// Add merges other into c.
func (c *Counts) Add(other Counts) {
	for cause, n := range other.Errors {
		c.Blame(cause, n)
	}
	for counter, n := range other.Counters {
		c.Count(counter, n)
	}
	c.Sent += other.Sent
	c.Received += other.Received
}

// Reset empties c and keeps its memory.
func (c *Counts) Reset() {
	clear(c.Errors)
	clear(c.Counters)
	c.Sent, c.Received = 0, 0
}

// State is how things stand at the moment of a tally.
type State struct {
	Shards int
	// Reached is the time up to which every shard has done what fell due.
	Reached time.Duration
	// Following is the date of the newest order that every shard has carried out.
	Following time.Duration

	Users, MaxUsers int
	Open, Peak      int // connections; the peak is since the last tally
	Seats           int // connections wanted, over all endpoints
	Untried         int // seats whose first attempt has not ended
	InFlight        int
	Waiting         int
	Pending         int // deliveries that a fan-out still awaits
	Window          int
	Spread          stats.Spread

	// Unspent counts the processes that could still use their share of the
	// request limit, and LastActive is when the last request ended or was denied.
	Unspent    int
	LastActive time.Duration

	Summary   string
	Endpoints []protocol.Endpoint
	Readings  []stats.Reading
}

// Add merges the state of other shards into s.
func (s *State) Add(other State) {
	if s.Shards == 0 {
		s.Reached, s.Following = other.Reached, other.Following
	}
	s.Shards += other.Shards
	s.Reached = min(s.Reached, other.Reached)
	s.Following = min(s.Following, other.Following)
	s.Users += other.Users
	s.MaxUsers += other.MaxUsers
	s.Open += other.Open
	s.Peak += other.Peak
	s.Seats += other.Seats
	s.Untried += other.Untried
	s.InFlight += other.InFlight
	s.Waiting += other.Waiting
	s.Pending += other.Pending
	s.Window += other.Window
	s.Spread.Add(other.Spread)
	s.Unspent += other.Unspent
	s.LastActive = max(s.LastActive, other.LastActive)
	if s.Summary == "" {
		s.Summary, s.Endpoints = other.Summary, other.Endpoints
	}
	s.Readings = append(s.Readings, other.Readings...)
}
