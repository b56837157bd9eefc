package backend

import (
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// Collected is a backend's answer to Collect.
type Collected struct {
	Targets   []TargetUpdate
	Progress  stats.Progress
	Generator stats.Generator
	Agents    []stats.Agent
	// Failure says why the backend cannot go on.
	Failure string
}

// TargetUpdate is one target's part of a collection.
type TargetUpdate struct {
	Delta Delta
	State State
}

// Delta holds the figures that add up over time.
type Delta struct {
	Bins            []Bin
	Warmup, Counted Counts
	Logins          Counts // the causes of those that failed
	Connections     stats.Connections
	Lateness        stats.Histogram
	FailureSamples  []FailureSample
}

// Add merges other into d. Bins are shared, and may then repeat a key.
func (d *Delta) Add(other Delta) {
	d.Bins = append(d.Bins, other.Bins...)
	d.Warmup.Add(other.Warmup)
	d.Counted.Add(other.Counted)
	d.Logins.Add(other.Logins)
	d.Connections.Add(other.Connections)
	d.Lateness.Add(other.Lateness)
	d.FailureSamples = append(d.FailureSamples, other.FailureSamples...)
}

// A Bin holds the outcomes with the same Key. A shard records each outcome in one bin; totals, steps
// and tables are sums of bins.
type Bin struct {
	Key   Key
	Stats *stats.Stats
}

// A Key identifies a bin.
type Key struct {
	Period               protocol.Period
	Op, Endpoint, Status uint16
	Kind                 Kind
}

// A Kind says what a bin counts.
type Kind uint16

// The kinds of bins.
const (
	Requests Kind = iota
	Journeys      // Op is the index of the journey
	Logins
)

// Counts are the figures that belong to no bin.
type Counts struct {
	Errors         map[string]int64 // by cause
	Counters       []int64
	Sent, Received int64
	Late           int64 // of Received, the bytes that came after the end or during a pause
}

// A target can return any number of distinct errors, so those past maxCauses share one entry.
const (
	maxCauses   = 100
	otherCauses = "errors of too many kinds to list"
)

// AddError counts n errors.
func (c *Counts) AddError(cause string, n int64) {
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
		c.AddError(cause, n)
	}
	for counter, n := range other.Counters {
		c.Count(counter, n)
	}
	c.Sent += other.Sent
	c.Received += other.Received
	c.Late += other.Late
}

// Reset empties c and keeps its memory.
func (c *Counts) Reset() {
	clear(c.Errors)
	clear(c.Counters)
	c.Sent, c.Received, c.Late = 0, 0, 0
}

// State is how things stand at the moment of a collection.
type State struct {
	Shards int
	// Reached is the time up to which every shard has queued the requests that fell due.
	Reached time.Duration
	// Applied is the At of the newest spec that every shard has adopted.
	Applied time.Duration

	Users, MaxUsers int
	Open, Peak      int // connections; the peak is since the last collection
	StandingBy      int // idle slots of a connection-per-request workload
	Slots           int // connections wanted, over all endpoints
	Untried         int // slots whose first attempt has not ended
	InFlight        int
	Waiting         int
	Pending         int         // fan-out deliveries still expected, or journeys under way
	Doing           stats.Users // with journeys
	MaxInFlight     int
	Spread          stats.RepliesPerConn
	// AtConnLimit says that growth has stopped because the target serves no new connections.
	AtConnLimit bool
	// Memory is what the run may use, or 0 if that is not known. MemoryBound says that
	// it is what sets MaxUsers.
	Memory      int64
	MemoryBound bool

	// Unspent counts the processes that could still use their share of the request limit. LastActive is
	// when the last request ended or hit that limit; for a journey, think time is subtracted.
	Unspent    int
	LastActive time.Duration

	Summary   string
	Endpoints []protocol.Endpoint
	Readings  []stats.Reading
}

// Missing counts the connections that are wanted and not open.
func (s *State) Missing() int { return max(s.Slots-s.Open-s.StandingBy, 0) }

// Add merges the state of other shards into s.
func (s *State) Add(other State) {
	if s.Shards == 0 {
		s.Reached, s.Applied = other.Reached, other.Applied
	}
	s.Shards += other.Shards
	s.Reached = min(s.Reached, other.Reached)
	s.Applied = min(s.Applied, other.Applied)
	s.Users += other.Users
	s.MaxUsers += other.MaxUsers
	s.Open += other.Open
	s.StandingBy += other.StandingBy
	s.Peak += other.Peak
	s.Slots += other.Slots
	s.Untried += other.Untried
	s.InFlight += other.InFlight
	s.Waiting += other.Waiting
	s.Pending += other.Pending
	s.Doing.Add(other.Doing)
	s.MaxInFlight += other.MaxInFlight
	s.Memory += other.Memory
	s.MemoryBound = s.MemoryBound || other.MemoryBound
	s.AtConnLimit = s.AtConnLimit || other.AtConnLimit
	s.Spread.Add(other.Spread)
	s.Unspent += other.Unspent
	s.LastActive = max(s.LastActive, other.LastActive)
	if s.Summary == "" {
		s.Summary, s.Endpoints = other.Summary, other.Endpoints
	}
	s.Readings = append(s.Readings, other.Readings...)
}
