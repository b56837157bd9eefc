package protocol

import (
	"context"
	"time"
)

// A Journey is a series of requests that one user makes. Where a workload has journeys,
// they are what falls due, and its worker is a [JourneyWorker].
type Journey struct {
	Name string
	// Its requests are the operations from First up to End, in the order of the flow.
	First, End int
	Share      float64 // of all journeys, from 0 to 1
	// Thinking is about how long its user pauses on average, and LongestThinking at most.
	Thinking, LongestThinking time.Duration
}

// MeanThinking is how long a user pauses within the average journey.
func MeanThinking(journeys []Journey) (mean time.Duration) {
	for _, j := range journeys {
		mean += time.Duration(j.Share * float64(j.Thinking))
	}
	return mean
}

// A JourneyWorker is a Worker whose requests belong to journeys. Op is already set when Draw is
// called. A user is on one shard at a time, so its state needs no lock.
type JourneyWorker interface {
	// DrawJourney chooses what a journey that has fallen due will be.
	DrawJourney() int
	// Begin starts a user on a journey, whatever became of its last.
	Begin(user int32, journey int)
	// Next says what the user does after Begin, after a request has succeeded, and after thinking.
	Next(user int32) Action
	// LoginDue reports whether the user has to log in before its next journey.
	LoginDue(user int32) bool
}

// A Login is how users log in: before their journeys or, without those, before each Dial.
// Then all that a connection sends belongs to the user who opened it.
type Login struct {
	// Run runs on a goroutine of its own, and returns the sum of its requests' latencies.
	Run func(ctx context.Context, user int32) (time.Duration, error)
	// Every is how long a login may be used, or 0.
	Every time.Duration
	// OnRefusal reconnects with a new login when a reply has the Unauthenticated status.
	OnRefusal bool
}

// Renewal returns the age at which to renew a login: 70% to 95% of every, as chance goes from 0 to 1.
// The jitter keeps users who logged in together from renewing together.
func Renewal(every time.Duration, chance float64) time.Duration {
	return time.Duration(float64(every) * (0.7 + 0.25*chance))
}

// An Action is what a user does next in its journey.
type Action struct {
	Kind  ActionKind
	Op    uint16
	Pause time.Duration
	Cause string
}

// An ActionKind tells which fields of an Action apply.
type ActionKind uint8

// The kinds of moves.
const (
	Send   ActionKind = iota // a request, which is Op
	Think                    // for Pause
	Finish                   // the journey has succeeded, and the user is free after Pause
	GiveUp                   // the journey has failed between its requests, with Cause
)
