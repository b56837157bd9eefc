package engine

import (
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
)

// A Phase is a stage in the life of a run.
type Phase string

// The phases, in order. A pause is not one: see Load.Paused.
const (
	Preparing  Phase = "preparing"
	Connecting Phase = "connecting"
	WarmingUp  Phase = "warming up"
	Running    Phase = "running"
	Draining   Phase = "draining"
	Done       Phase = "done"
)

// A Snapshot holds a run's cumulative figures. While it is warming up they are
// the warm-up's, and they start again from zero when that ends.
type Snapshot struct {
	RunSnapshot
	Targets []TargetSnapshot
}

// RunSnapshot holds what all of a run's targets have in common.
type RunSnapshot struct {
	Phase    Phase
	Progress stats.Progress // of Preparing
	Age      time.Duration  // since the start, with everything included
	Measured time.Duration  // without connecting, warm-up, pauses and draining
	Load     Load
	MaxRate  float64                          // the ceiling, or 0
	Spawned  struct{ Users, Connections int } // so far, under the spawn rate
	// Failure says why the run could not start or go on.
	Failure string

	Generator stats.Generator // over all agents, in a fleet
	Agents    []stats.Agent   // empty outside a fleet
}

// TargetSnapshot holds the figures of one target.
type TargetSnapshot struct {
	URL      string // without secrets
	Protocol string
	Summary  string
	FanOut   bool
	Sessions bool // each connection is one
	Local    bool // on the machine that makes the load
	// ListenOnly marks a workload that sends no requests.
	ListenOnly bool
	// Measured is the run's, unless the targets take turns.
	Measured time.Duration
	// Resting marks a target that is idle while the other has its turn.
	Resting bool
	Turns   int // that it has begun

	Total      stats.Stats
	Steps      []Step // oldest first; the last is the current one
	Operations []Row
	Statuses   []Row
	Endpoints  []Row        // empty unless the target has several
	Journeys   []JourneyRow // nil without any
	// Logins lie outside all other figures, and include those of the warm-up.
	HasLogin bool
	Logins   stats.Stats

	Errors []Cause // most frequent first; includes time-outs, unsent and connection errors
	// FailureSamples are the first few failures of each cause, also from the warm-up.
	FailureSamples []backend.FailureSample
	Counters       []Counter
	Timers         []string // the names of the timers in the figures
	// BytesSent and BytesReceived are the protocol's bytes, without TLS.
	BytesSent, BytesReceived int64
	// BytesLate are those of BytesReceived that came outside the measured time.
	BytesLate int64
	// Spent says that the request limit has ended the measured time, at the last reply.
	Spent bool

	Connections     stats.Connections // warm-up included
	PeakConnections int
	Spread          stats.RepliesPerConn

	Actual   Actual
	Readings []stats.Reading
	// Lateness is knee's own scheduling lag: how long after their due time open-loop requests were queued.
	Lateness stats.Histogram

	// Advice and Invalid are the protocol's remarks on these figures: see protocol.Description.
	Advice  []string
	Invalid string
}

// Throughput is that of the whole run.
func (t TargetSnapshot) Throughput() float64 {
	step, span := t.LastStep(), t.Measured
	if wanted := step.Load.WantedRate(); t.Spent && wanted > 0 {
		// The measured time includes the wait for the last reply, so subtract the least latency.
		schedule := step.Start + time.Duration(float64(step.Stats.Requests.Due)/wanted*float64(time.Second))
		span = min(span, max(span-t.Total.Latency.Min(), schedule))
	}
	counted := throughputOf(t.Total, t.Operations, span, step)
	// Little's law needs one number of users, and rounds of a steady length.
	if len(t.Steps) != 1 || t.Total.LatencySlope(span) > 0 {
		return counted
	}
	step.Settled, step.Duration, step.Settling = t.Total, span, 0
	return step.refined(counted)
}

// throughputOf is the lower of the overall throughput and the sum per operation or journey, since fast
// ones can hide a slow one's backlog.
func throughputOf(total stats.Stats, rows []Row, span time.Duration, step Step) float64 {
	whole, parts := total.Throughput(span, step.EvenlyPaced()), 0.0
	if len(rows) == 0 {
		return whole
	}
	for _, row := range rows {
		parts += row.Stats.Throughput(span, step.EvenlyPaced())
	}
	return min(whole, parts)
}

// Work returns what a step got done each second: its throughput or, in fan-out, its
// deliveries, since a larger audience is more load at the same rate of sends.
func (t TargetSnapshot) Work(step Step) float64 {
	figures, throughput, _ := step.Point()
	if t.FanOut {
		return figures.DeliveryRate(step.Span())
	}
	return throughput
}

// LastStep returns the current step, or the zero Step before the first.
func (t TargetSnapshot) LastStep() Step {
	if len(t.Steps) == 0 {
		return Step{}
	}
	return t.Steps[len(t.Steps)-1]
}

// SamplesOf returns the samples of one cause.
func (t TargetSnapshot) SamplesOf(cause string) (samples []backend.FailureSample) {
	for _, sample := range t.FailureSamples {
		if sample.Cause == cause {
			samples = append(samples, sample)
		}
	}
	return samples
}

// Actual is the state of the load at the moment of a snapshot.
type Actual struct {
	Users       int
	Connections int // open, over all endpoints
	StandingBy  int // will be opened when a request needs them
	Dialing     int // wanted and not open
	Primaries   int // each has the wanted connections
	InFlight    int
	Waiting     int // due, and without a free connection or user
	// MaxInFlight is the most requests that the knobs allow in flight; 0 is unbounded.
	MaxInFlight int
	// Growing is set while users and connections grow with the rate, up to MaxUsers.
	Growing  bool
	MaxUsers int
	Doing    stats.Users // with journeys
}

// Usable counts the connections that are open or stand by.
func (a Actual) Usable() int { return a.Connections + a.StandingBy }

// A Step is a span of the run under one wanted load. It is the one record from which
// tables, curves and verdicts are drawn.
type Step struct {
	ID      int // from 1, rising
	Load    Load
	MaxRate float64 // the ceiling, or 0
	// Users and Connections are how many there were at the end of the step, and
	// Unopened how many more connections were wanted and could not be had.
	Users, Connections, Unopened int
	// Start, Duration and Settling are in measured time.
	Start, Duration, Settling time.Duration

	Stats      stats.Stats // all that fell due in the step
	Settled    stats.Stats // the same without its settling time
	Operations []Row       // Settled by operation, if there are several
	Cause      string      // of most of the errors during it, other than time-outs and unsent

	Timers []string // as in TargetSnapshot

	// OfJourneys marks a step whose Stats and Settled count journeys, as TargetSnapshot.Paced
	// does. The fields beside it are for such a step.
	OfJourneys bool
	Requests   stats.Requests // all that fell due in the step
	Journeys   []Row          // settled
	Thinking   time.Duration  // the most within one journey
	LoggedOut  int            // users whose login had failed, at the end of the step

	Moving bool // cut by time from a smooth ramp or from spawning
	Merged bool // made of several old steps; Load is the last one's
	// RowsDropped marks an old step that has given up its Operations and Journeys, to bound memory.
	RowsDropped bool
	// AtConnLimit says that the target was seen to serve its connections and no new ones.
	AtConnLimit bool
	Disturbed   bool // an agent was lost
}

// Point returns the step's place on the curve: its figures after settling, and their
// throughput. ok is false for a transition, or if too little of the step had settled.
func (s Step) Point() (figures stats.Stats, throughput float64, ok bool) {
	const shortest = 300 * time.Millisecond // in less, one burst of replies would skew the rate
	if s.Span() < shortest || s.Load.Purpose == Transition {
		return stats.Stats{}, 0, false
	}
	if s.OfJourneys {
		return s.Settled, throughputOf(s.Settled, s.Journeys, s.Span(), s), true
	}
	return s.Settled, s.refined(throughputOf(s.Settled, s.Operations, s.Span(), s)), true
}

// Span is how long the step lasted once it had settled.
func (s Step) Span() time.Duration { return s.Duration - s.Settling }

// A Row holds the figures of one operation, status or endpoint.
type Row struct {
	Name  string
	Stats stats.Stats
	// Retired marks an endpoint that is no longer given load, as after a failover.
	Retired bool
}

// A Cause counts like errors. Its text is safe to print and free of secrets.
type Cause struct {
	Text  string
	Count int64
}

// A Counter is a figure that the protocol defines.
type Counter struct {
	Name  string
	Unit  stats.Unit
	Value int64
}
