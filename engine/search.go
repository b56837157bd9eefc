package engine

import "time"

// A Search looks for the highest load at which every target meets an objective.
type Search struct {
	By        Knob      // Rate, Users or Connections
	Objective Objective // if empty, one is derived from the latency at low load
	From      float64   // the first value tried; 0 picks one
	MaxRate   float64   // a wanted rate that is never passed; 0 is no ceiling
}

// A SearchVerdict is how a search came out. It is empty while the search goes on.
type SearchVerdict string

// The verdicts of a search.
const (
	Found   SearchVerdict = "found"
	AtLeast SearchVerdict = "at_least" // the ceiling, a knob, this machine or the end of the run came first
	None    SearchVerdict = "none"     // no load passed
)

// A Finding is what a search knows so far, and in the end its answer.
type Finding struct {
	By        Knob
	Objective Objective
	Derived   bool // the objective came from the latency at low load

	Verdict SearchVerdict
	// Capacity is the highest value of the knob that passed, and FailedAt the lowest
	// at which a target failed. Each is 0 while there is none.
	Capacity, FailedAt float64
	Limit              Limit // what ended the climb
	Stopped            bool  // cancelled, or the run ended first
	// Text says what the search is doing, and in the end gives its answer.
	Text string

	Trials  []Trial // oldest first
	Elapsed time.Duration
}

// A Trial is one load that a search has judged.
type Trial struct {
	Step    int     // the ID of its step
	Value   float64 // of the knob
	Rate    float64 // achieved
	Outcome Outcome
	Text    string // such as "p99 14 ms", or why it failed
}
