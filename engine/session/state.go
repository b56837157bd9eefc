// Package session watches and steers a run. It is the one place that samples a
// controller, keeps the history, and drives the ramp and the search.
package session

import (
	"context"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/stats"
)

// A Run is a session, in this process or another. It is safe for concurrent use.
// Its errors are each one line for the user.
type Run interface {
	// State returns the latest state, without waiting. It is shared: change nothing in it.
	State() State
	// Set turns knobs and changes options, all at once. It takes them from a ramp, and ends a search.
	Set(...Setting) error
	// Pause holds or resumes the load, and with it a ramp or a search.
	Pause(paused bool) error
	// Find starts a search in place of any ramp. The run goes on afterwards, at or just under the load found.
	Find(by engine.Knob) error
	// CancelFind ends a search, if there is one, at the best load so far.
	CancelFind() error
	// Watch begins to sample a source, written as for --watch. It may take a moment to try it.
	Watch(target int, source string) error
	// Stop ends the run as its user wished, and returns its last state. Requests in
	// flight get until ctx ends. It may be called again, and after the end.
	Stop(ctx context.Context) State
	// Done is closed once State is the last one.
	Done() <-chan struct{}
}

// About holds the user's choices that every view of a run follows.
type About struct {
	Title     string      // such as the preset's name
	PerMinute bool        // rates are shown per minute
	FindBy    engine.Knob // the knob for a search that is started by hand
	// Live lists the options that the workloads can change during the run. The session sets it.
	Live []protocol.LiveOption
	// InTurns says that the targets take turns, which rules out a search.
	InTurns bool
}

// State is all that is known of a run. It is plain data.
type State struct {
	About
	Seq      uint64 // rises whenever anything else changes
	Started  time.Time
	Snapshot engine.RunSnapshot
	Targets  []TargetState
	// Generator is the history of what making the load costs, aligned with each target's.
	Generator []GeneratorSample

	// Duration and Requests are where the run ends by itself; 0 is no such limit.
	Duration time.Duration
	Requests int64

	// Objective is the user's, or the one that a search went by.
	Objective search.Objective
	Ramp      *RampState // nil without a ramp
	// Sweep marks a ramp that goes through loads to compare them, and so may pass the knee on purpose.
	Sweep  bool
	Search *search.Result // the latest search, or nil

	// Table is set if the run is one of a table's. The rest of the state is then that run's.
	Table *Table

	// Invalid says why the latencies cannot be trusted. The state then has none, and no verdict.
	Invalid string
	// Saturated says that this machine held the load back for a fifth of the run or more.
	Saturated   bool
	Interrupted bool
}

// Searching reports whether a search is under way.
func (s State) Searching() bool { return s.Search != nil && s.Search.Verdict == "" }

// HasEnd reports whether the run, or at least the search under way, will end by itself.
func (s State) HasEnd() bool {
	return s.Duration > 0 || s.Requests > 0 || s.Table != nil || s.Searching()
}

// Missed reports whether the run missed its objective. A search and a sweep overload on
// purpose, so they have missed only if no load passed.
func (s State) Missed() bool {
	if s.Search != nil && (len(s.Search.Trials) > 0 || s.Search.Derived || s.Search.Required) {
		return s.Search.Missed()
	}
	return slices.ContainsFunc(s.Targets, func(t TargetState) bool {
		missed := t.Overall.Outcome == search.Fail
		switch {
		case !s.Sweep || len(s.Objective) == 0:
			return missed
		case t.Best >= 0:
			return missed && !s.Objective.ReachedIn(t.Steps[t.Best])
		}
		return missed || slices.ContainsFunc(t.Verdicts, func(v search.StepVerdict) bool { return v.Outcome == search.Fail })
	})
}

// TargetState is a target's figures, and what the session has worked out from them.
// Its Readings include the watched ones.
type TargetState struct {
	engine.TargetSnapshot
	// Label is the user's name for the target, if any. Name is that, or else its letter.
	Label, Name string

	// Recent holds the last few seconds, which Window says exactly. Rate is the
	// throughput achieved in them.
	Recent stats.Stats
	Window time.Duration
	Rate   float64
	// With journeys, Rate counts those, and these hold the same seconds as Recent.
	RecentOperations, RecentJourneys []engine.Row

	// History covers the run after its warm-up (until then, the warm-up), oldest
	// first: a sample a second for the recent past, and longer ones before that.
	History []Sample
	Blocks  Blocks // in the last state

	// Limit is what holds the load back now. In the last state it is what did so
	// for a fifth of the run or more, and says when.
	Limit search.Limit
	// Live judges Recent, and Overall the whole run.
	Live, Overall search.Verdict
	// Verdicts has the verdict on each of the steps. Without an objective they
	// are held only to the errors that any objective implies.
	Verdicts []search.StepVerdict
	// Best is the index of the step that a search's answer rests on or, without a search,
	// of the passing step with the highest throughput. It is -1 if there is none.
	Best int

	Bottleneck bottleneck.Finding
	Recovery   bottleneck.Recovery
	Usage      []bottleneck.Usage // for each of the steps, if anything is watched
}

// A Sample describes a span of time. Its counts are what that span added.
type Sample struct {
	// At is its end, counted from the start of the history with pauses included.
	At, Span time.Duration

	Wanted     float64 // requests per second; 0 in a closed loop
	Rate       float64 // successes per second
	Requests   stats.Requests
	Deliveries stats.Deliveries
	Delivered  int64 // without those after the end, which the last sample has in Deliveries
	Latency    stats.Summary

	Load    engine.Load   // at its end
	Actual  engine.Actual // at its end
	Resting bool          // at its end
	Changed bool          // a knob was set, other than by a smooth ramp

	BytesSent, BytesReceived int64
	Opened                   int64   // connections
	Counters                 []int64 // in the order of the target's counters
	Readings                 []stats.Reading
}

// A GeneratorSample describes knee itself over a span of time.
type GeneratorSample struct {
	At, Span   time.Duration
	CPU        float64 // cores in use
	Busiest    float64 // the share of its time, from 0 to 1, that the busiest shard worked
	Memory     int64
	Goroutines int
	Threads    int
	Files      int
}

// RampState says how far a ramp has come.
type RampState struct {
	Stage, Stages     int    // Stage counts from 1
	Name              string // of the stage; may be empty
	Elapsed, Duration time.Duration
	// Knobs are those that it still moves: none once it has ended or been taken over.
	Knobs []engine.Knob
}
