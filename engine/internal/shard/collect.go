package shard

import (
	"sync"
	"time"

	"github.com/knee/knee/engine/backend"
)

// A Report holds a shard's figures and state. Its deltas are valid until the next Collect.
type Report struct {
	backend.TargetUpdate
	Busy    time.Duration
	SpentAt time.Duration // when it first hit the request limit, or backend.Forever
	Err     error

	Usable int  // connections that take requests, or soon will
	Short  bool // some of its connections fail to open or are not served

	Failures []Failure
}

// Collect returns a report of each shard. The first has the bins of all, summed by key.
// The halves are collected in parallel, so that doubling the shards adds only one more sum to the wait.
func Collect(shards []*Shard) []Report {
	switch len(shards) {
	case 0: // the first could not start
		return nil
	case 1:
		return []Report{shards[0].collect()}
	}
	var second []Report
	var collecting sync.WaitGroup
	collecting.Go(func() { second = Collect(shards[len(shards)/2:]) })
	first := Collect(shards[:len(shards)/2])
	collecting.Wait()
	sums := shards[0].collected
	for _, bin := range second[0].Delta.Bins {
		if !bin.Stats.Empty() {
			sums.bin(bin.Key).Add(*bin.Stats)
		}
	}
	first[0].Delta.Bins, second[0].Delta.Bins = sums.Bins, nil
	return append(first, second...)
}

func (s *Shard) collect() Report {
	s.collected.reset()
	answer := make(chan Report, 1)
	if !s.post(func() { answer <- s.report() }) {
		<-s.done
		return s.report()
	}
	return <-answer
}

func (s *Shard) report() Report {
	if !s.halted {
		s.advance()
		s.send()
	}
	s.returnBudget()
	s.recording, s.collected = s.collected, s.recording
	state := backend.State{
		Shards: 1, Reached: s.reached, Applied: s.spec.At,
		Users: s.users.active, Open: s.open - s.standingBy, StandingBy: s.standingBy, Peak: s.peak,
		InFlight: s.inFlight.count, Spread: s.spread, LastActive: s.lastActive,
	}
	s.peak = state.Open
	if s.dialsOnDemand() { // dialling is part of the request, so it counts as open
		state.Open += s.dialer.dialing
	}
	for _, p := range s.pools {
		p.describe(&state)
	}
	if s.tracker != nil && s.ending.begun && !s.halted && s.queued() == 0 {
		state.Pending = s.tracker.Pending()
	}
	if s.journeys != nil {
		s.journeys.describe(&state)
	} else if s.connLogin() != nil {
		state.Doing.LoggingIn = state.Untried
	}
	usable, short := s.usable()
	return Report{
		Usable: usable, Short: short,
		TargetUpdate: backend.TargetUpdate{Delta: s.collected.Delta, State: state},
		Busy:         s.busy, SpentAt: s.ending.spentAt, Err: s.err, Failures: s.failures.collect(s.now),
	}
}
