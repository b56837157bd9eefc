package search

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	pollEvery = 100 * time.Millisecond
	forever   = time.Duration(math.MaxInt64)

	longestRecovery = time.Minute
	// longestBlindRecovery bounds the wait when no load has passed yet, so that
	// there is nothing to recover to.
	longestBlindRecovery = 2 * time.Second
	// connectPatience is how long the count of connections may stand still.
	connectPatience = 5 * time.Second
)

// poll takes the next snapshot of a run that is going, and says if it waited out a pause.
func (s *searcher) poll(ctx context.Context) (paused bool, err error) {
	return s.pollIn(ctx, pollEvery)
}

func (s *searcher) pollIn(ctx context.Context, wait time.Duration) (paused bool, err error) {
	for {
		select {
		case <-ctx.Done():
			return paused, ctx.Err()
		case <-time.After(wait):
		}
		switch now := s.controller.Snapshot(); {
		case now.Phase == engine.Draining || now.Phase == engine.Done:
			return paused, engine.ErrEnded
		case now.Phase == engine.Running && !now.Load.Paused:
			s.latest = now
			return paused, nil
		}
		paused = true
	}
}

// set changes the load, and waits until the figures have reached the change.
func (s *searcher) set(ctx context.Context, load engine.Load) error {
	if s.By != engine.Rate && load.SpawnRate > 0 && load.Get(s.By) < s.latest.Load.Get(s.By) {
		// Users who lingered at the spawn rate would fail a step that has no part in them.
		if err := s.controller.SetLoad(load.With(engine.SpawnRate, 0)); err != nil {
			return err
		}
	}
	if err := s.controller.SetLoad(load); err != nil {
		return err
	}
	s.latest = s.controller.Snapshot()
	return s.await(ctx, forever, func() bool { return s.latest.Targets[0].LastStep().Duration > 0 })
}

// await polls until something is so, or the time has passed.
func (s *searcher) await(ctx context.Context, longest time.Duration, ready func() bool) error {
	for start := s.latest.Measured; s.latest.Measured-start < longest && !ready(); {
		if _, err := s.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *searcher) idle(ctx context.Context, d time.Duration) error {
	return s.await(ctx, d, func() bool { return false })
}

// every reports whether something is so of each target's figures since a snapshot.
func (s *searcher) every(since engine.Snapshot, holds func(window) bool) bool {
	for i := range s.latest.Targets {
		if !holds(between(since, s.latest, i)) {
			return false
		}
	}
	return true
}

// gather waits until every target has ended some more requests.
func (s *searcher) gather(ctx context.Context, requests int64) error {
	start := s.latest
	return s.await(ctx, longestRecovery/4, func() bool {
		return s.every(start, func(w window) bool { return w.gained.Requests.OK+w.gained.Requests.Errors() >= requests || w.idle() })
	})
}

// leadIn brings a load to its steady state, so that a trial measures that and not the way there.
func (s *searcher) leadIn(ctx context.Context, load engine.Load) error {
	if s.By != engine.Rate && load.SpawnRate == 0 && load.Get(engine.Connections) > s.latest.Load.Get(engine.Connections) && !holdsStreams(s.latest.Targets[0]) {
		// Opening connections costs a target work, so that is done under a quarter of the traffic.
		light := load.With(engine.Connections, load.Get(engine.Connections)).With(engine.Users, math.Ceil(load.Get(engine.Users)/4))
		if err := s.connect(ctx, light.With(engine.Rate, load.Rate/4)); err != nil {
			return err
		}
		if err := s.absorb(ctx); err != nil {
			return err
		}
	}
	if err := s.logInAhead(ctx, load); err != nil {
		return err
	}
	if err := s.connect(ctx, load); err != nil {
		return err
	}
	if err := s.awaitLogins(ctx); err != nil {
		return err
	}
	return s.idle(ctx, max(2*pollEvery, s.usualLatency(), s.journeyLength())+s.base.ThinkMax)
}

// logInAhead has the users that a load needs log in while few journeys are under way,
// so that the rush leaves no backlog for the trial.
func (s *searcher) logInAhead(ctx context.Context, load engine.Load) error {
	now := s.latest.Load
	if !slices.ContainsFunc(s.latest.Targets, func(t engine.TargetSnapshot) bool { return t.HasLogin && t.Actual.Growing }) || load.Rate <= now.Rate {
		return nil
	}
	load.Rate, load.RateAhead = min(now.Rate, load.Rate/4), load.Rate
	if err := s.set(ctx, load); err != nil {
		return err
	}
	return s.awaitLogins(ctx)
}

// awaitLogins waits until new users have logged in and the target has worked that off. An
// overload calls for ever more users, so it also ends when their number stops falling.
func (s *searcher) awaitLogins(ctx context.Context) error {
	fewest, since, rush := math.MaxInt, s.latest.Measured, false
	err := s.await(ctx, forever, func() bool {
		loggingIn := 0
		for _, t := range s.latest.Targets {
			loggingIn += t.Actual.Doing.LoggingIn
		}
		if rush = rush || loggingIn > 0; loggingIn < fewest {
			fewest, since = loggingIn, s.latest.Measured
		}
		return loggingIn == 0 || s.latest.Measured-since >= connectPatience
	})
	if err != nil || !rush {
		return err
	}
	return s.absorb(ctx)
}

// journeyLength is how long the longest journey takes when all is well, or 0 without journeys.
func (s *searcher) journeyLength() (longest time.Duration) {
	for _, t := range s.latest.Targets {
		for _, j := range t.Journeys {
			if j.Share > 0 {
				// Many pauses are seldom all at their longest, and few polls use all of their tries.
				thinking := min(j.LongestThinking, 2*j.Thinking)
				longest = max(longest, thinking+max(j.Stats.Service.Min(), time.Duration(j.End-j.First)*s.usualLatency()))
			}
		}
	}
	return longest
}

// connect sets a load, and waits until its users and connections are there or stop coming.
func (s *searcher) connect(ctx context.Context, load engine.Load) error {
	if err := s.set(ctx, load); err != nil {
		return err
	}
	patience := connectPatience
	if load.SpawnRate > 0 {
		patience += seconds(1 / load.SpawnRate)
	}
	fewest, since := math.MaxInt, s.latest.Measured
	return s.await(ctx, forever, func() bool {
		missing := 0
		for _, t := range s.latest.Targets {
			if !t.Actual.Growing {
				missing += max(int(load.Get(engine.Connections))*t.Actual.Primaries-t.Actual.Connections-t.Actual.Dialing, 0)
				missing += max(int(load.Get(engine.Users))-t.Actual.Users, 0) + t.LastStep().Unopened
			}
		}
		if missing < fewest {
			fewest, since = missing, s.latest.Measured
		}
		return missing == 0 || s.latest.Measured-since >= patience
	})
}

// absorb waits while the target works off what opening connections cost it. Latency that
// has stopped falling is the load's own.
func (s *searcher) absorb(ctx context.Context) error {
	lowest := stats.Never
	for fell := s.latest.Measured; s.latest.Measured-fell < time.Second; {
		before, slowest := s.latest, time.Duration(0)
		if err := s.gather(ctx, 1); err != nil || s.every(before, func(w window) bool { return s.healthy(w, 0) }) {
			return err
		}
		for i := range s.latest.Targets {
			slowest = max(slowest, between(before, s.latest, i).gained.Latency.Mean())
		}
		if slowest < lowest-lowest/20 {
			lowest, fell = slowest, s.latest.Measured
		}
	}
	return nil
}

// light returns a value that the target should bear with ease.
func (s *searcher) light() float64 {
	value := s.base.Get(s.By) / 2
	if pass := s.highestPass(anyTrial); pass != nil {
		value = pass.Value / 4
		if steady := s.steadyRate(); steady > 0 && pass.Throughput > steady {
			value *= steady / pass.Throughput
		}
		if s.By != engine.Rate && s.base.SpawnRate > 0 {
			value *= 3 // spawning them all again would take as long as the search so far
		}
	}
	return max(s.round(value), s.floor())
}

// ease sets a light load, and waits until what earlier steps sent has ended.
func (s *searcher) ease(ctx context.Context, value float64) error {
	if err := s.set(ctx, s.base.With(s.By, value)); err != nil {
		return err
	}
	return s.await(ctx, longestRecovery+s.journeyLength(), func() bool { return !s.earlierOpen() })
}

// earlierOpen reports whether requests of earlier steps than the current have yet to end.
func (s *searcher) earlierOpen() bool {
	return slices.ContainsFunc(s.latest.Targets, func(t engine.TargetSnapshot) bool {
		return t.Paced().Requests.Open() > t.LastStep().Stats.Requests.Open()
	})
}

// recover keeps up a light load after a failure until the backlog is gone and the target
// answers as it did before, so that the next trial inherits neither.
func (s *searcher) recover(ctx context.Context) error {
	s.recovered = true
	s.report("Waiting for the target to recover from " + s.amount(s.trials[len(s.trials)-1].Value))
	if err := s.ease(ctx, s.light()); err != nil {
		return err
	}
	last := s.trials[len(s.trials)-1]
	for start, lowered := s.latest.Measured, false; ; {
		before := s.latest
		if err := s.sample(ctx); err != nil {
			return err
		}
		waited := before.Measured - start
		s.review()
		if !s.every(before, window.serving) {
			s.longestOutage = max(s.longestOutage, waited)
		}
		switch blind := s.highestPass(anyTrial) == nil; {
		case blind && waited >= longestBlindRecovery:
			return nil
		case last.collapsed && s.latest.Measured-last.end < restTime:
		case s.every(before, func(w window) bool { return s.healthy(w, waited) }):
			return nil
		case waited >= longestRecovery:
			s.result.Unrecovered = true
			return errNoRecovery
		case waited >= longestRecovery/2 && !lowered:
			// Retries or a cold cache can keep a target down under a load that it used to bear.
			lowered = true
			if err := s.set(ctx, s.base.With(s.By, max(s.round(s.light()/10), s.floor()))); err != nil {
				return err
			}
		}
	}
}

// sample waits for a few requests to fall due, and for as many of each operation to end.
func (s *searcher) sample(ctx context.Context) error {
	start := s.latest
	err := s.await(ctx, longestRecovery/4, func() bool {
		return s.every(start, func(w window) bool { return w.span >= 2*pollEvery && (w.gained.Requests.Due >= 8 || w.idle()) })
	})
	due := s.latest
	return cmp.Or(err, s.await(ctx, longestRecovery/4, func() bool { return s.every(due, window.caughtUp) }))
}

// healthy asks for the latency of before, in each operation. A target may also have grown
// slower for good, as when it fills up, so after a while the objective is enough.
func (s *searcher) healthy(w window, waited time.Duration) bool {
	allowed := 2 * s.usualLatency()
	if waited > longestRecovery/6 {
		allowed = max(allowed, cmp.Or(s.patience(), stats.Never/2))
	}
	for i, row := range w.now.Operations[:min(len(w.now.Operations), len(w.then.Operations))] {
		median, _ := row.Stats.Since(w.then.Operations[i].Stats).Percentile(50)
		if median > max(allowed, 3*row.Stats.Service.Min())+time.Millisecond {
			return false
		}
	}
	return w.serving()
}

// usualLatency is how long replies take when all is well, the slowest aside.
func (s *searcher) usualLatency() (latency time.Duration) {
	for _, unloaded := range s.unloaded {
		latency = max(latency, unloaded.Percentile(90))
	}
	if pass := s.highestPass(anyTrial); pass != nil {
		latency = max(latency, pass.latency)
	}
	return latency
}
