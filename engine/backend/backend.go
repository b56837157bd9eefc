// Package backend is the contract between the engine's coordinator, which keeps the
// clock and the steps, and the backend that makes the load: the shards of this
// process, or those of a fleet's agents.
package backend

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// Forever is a time that never comes.
const Forever = time.Duration(math.MaxInt64 / 2)

// A Backend generates the load that a LoadSpec describes. Only Prepare may run concurrently with its
// other methods.
type Backend interface {
	// Now reads the run's clock.
	Now() time.Duration
	// Lead is how far in the future a spec's At must be to reach every shard in time.
	Lead() time.Duration
	// Prepare readies the workloads and starts the shards. ctx lasts as long as the run.
	Prepare(ctx context.Context) error
	// Apply passes a spec on. It does not wait.
	Apply(LoadSpec)
	// Collect returns what has happened since the last call, and is valid until the next.
	Collect() Collected
	// Halt cancels what is in flight and closes everything. A last Collect follows.
	Halt()
}

// A LoadSpec is the whole wanted state, so a later one makes up for any that was lost.
// Its counts are over all agents, and its times are on the run's clock.
type LoadSpec struct {
	At    time.Duration // when it takes effect
	Share Partition     // the part that is for this process, among the agents that are left
	Live  []int         // those agents, by their indexes at the start; nil outside a fleet

	Users, Connections             int // spawned so far
	WantedUsers, WantedConnections int
	SpawnRate                      float64
	Pipeline                       int // 0 is the protocol's default
	// GrowFrom, if not 0, replaces Users and Connections on the workloads that can
	// grow with the rate.
	GrowFrom int

	Pacing             Pacing
	Schedule           Schedule
	ThinkMin, ThinkMax time.Duration
	MaxRate            float64 // rate cap on a closed loop; 0 is none
	Changes            protocol.Changes
	// Restarts rises with each new schedule. The old one's backlog is then counted as unsent.
	Restarts int
	// ReplaceHeld reopens endless streams now and then, so that their start is measured.
	ReplaceHeld bool
	// LimitUsers, if not 0, shares a request limit among the agents as so many users are, rather than equally.
	LimitUsers int

	Paused    bool // the clock has not started, or stands still
	Step      int
	CountFrom time.Duration // the end of the warm-up
	SettledAt time.Duration
	Until     time.Duration // the end of the run: nothing falls due from then on
}

// Pacing says what makes a request fall due.
type Pacing uint8

// The kinds of pacing.
const (
	Idle     Pacing = iota // nothing: connections are only held
	Closed                 // closed loop: the previous reply, plus think time
	Interval               // the schedule, spread over the users
	Even                   // the schedule, spread over the users that have a connection
	Poisson                // random arrivals at the schedule's rate
)

// Scheduled reports whether this is an open loop: requests fall due whatever the target does.
func (p Pacing) Scheduled() bool { return p >= Interval }

// A Schedule numbers the requests of a whole run: request k falls due when the
// position, which moves at Rate a second, reaches k. A change of rate keeps the
// position, so that frequent changes neither add requests nor hold them back.
type Schedule struct {
	At       time.Duration
	Position float64
	Rate     float64
}

// PositionAt returns the position at time t.
func (s Schedule) PositionAt(t time.Duration) float64 {
	return s.Position + (t-s.At).Seconds()*s.Rate
}

// FirstAt returns the first request that falls due at t or later.
func (s Schedule) FirstAt(t time.Duration) int64 {
	k := int64(math.Ceil(s.PositionAt(t)))
	if s.Rate > 0 && s.Due(k-1) >= t {
		k-- // rounding
	}
	return k
}

// Due returns when request k falls due.
func (s Schedule) Due(k int64) time.Duration {
	wait := math.Round((float64(k) - s.Position) / s.Rate * 1e9)
	if !(wait < float64(Forever)) {
		return Forever
	}
	return s.At + time.Duration(wait)
}

// Warmup is the period of the requests that are not counted.
const Warmup protocol.Period = 0

// PeriodAt returns the period of a request that falls due at t.
func (s *LoadSpec) PeriodAt(t time.Duration) protocol.Period {
	switch {
	case t < s.CountFrom:
		return Warmup
	case t < s.SettledAt:
		return protocol.Period(s.Step << 1)
	}
	return protocol.Period(s.Step<<1 | 1)
}

// StepOf takes apart a period other than Warmup.
func StepOf(p protocol.Period) (step int, settled bool) { return int(p >> 1), p&1 == 1 }

// A Partition is an agent's part of the load: every Of-th connection, from Index on.
type Partition struct{ Index, Of int }

// Whole is the share of a process that is no fleet's agent.
var Whole = Partition{Index: 0, Of: 1}

// Part returns how many of total things are this share's.
func (s Partition) Part(total int64) int64 {
	return (total + int64(s.Of-1-s.Index)) / int64(s.Of)
}

// UsersBelow counts this share's users among the run's first n, who go round so many connections.
func (s Partition) UsersBelow(n, connections int64) int64 {
	return n/connections*s.Part(connections) + s.Part(n%connections)
}

// Owns reports whether a connection slot, with its users, belongs to s, an agent's initial share. A
// lost agent's slots go round-robin to the others. live lists the agents left; nil means all.
func (s Partition) Owns(slot int, live []int) bool {
	agent, turn := slot%s.Of, slot/s.Of
	for s.Of > 1 && len(live) > 0 && agent != s.Index && !slices.Contains(live, agent) {
		agent, turn = (agent+1+turn%(s.Of-1))%s.Of, turn/(s.Of-1)
	}
	return agent == s.Index
}

// Limits are the bounds of a run that a backend and its shards keep to.
type Limits struct {
	Timeout  time.Duration
	Requests int64 // for each target; 0 is no limit
	MaxUsers int   // bounds growth; 0 is the default
	Memory   int64 // bytes; 0 is what the machine has free
	// SampleSuccesses takes samples of the first successes too, with an empty cause.
	SampleSuccesses bool
}

// A Placement is a process's place in a run.
type Placement struct {
	Share Partition // as it was at the start
	Epoch time.Time // the zero of the run's clock
	// Peers connects a target's workload to its copies on the other agents. It may be nil.
	Peers func(target int) protocol.Peers
}

// ConnsPerShard is the number of connections that is worth a shard of its own.
const ConnsPerShard = 10

// JourneyGrace is how long after the end of a run the journeys under way may go on.
const JourneyGrace = 30 * time.Second

// DefaultMaxUsers bounds growth in each process, unless Limits.MaxUsers does.
const DefaultMaxUsers = 10_000
