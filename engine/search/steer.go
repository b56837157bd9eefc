package search

import (
	"cmp"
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
	// longestFirstRecovery bounds the wait when no load has passed yet, so that
	// there is nothing to recover to.
	longestFirstRecovery = 2 * time.Second
	// restTime is given to a target that has collapsed, since under a light load it looks
	// well before it is.
	restTime = 15 * time.Second
	// connectPatience is how long the count of connections or logins may stand still.
	connectPatience = 5 * time.Second
)

// poll takes the next snapshot of the running load. It returns false if it had to wait
// out a pause, or if the search is over.
func (s *searcher) poll(wait time.Duration) (unbroken bool) {
	for unbroken = true; s.err == nil; unbroken = false {
		select {
		case <-s.ctx.Done():
			s.err = s.ctx.Err()
			return false
		case <-time.After(wait):
		}
		switch now := s.controller.Snapshot(); {
		case now.Phase == engine.Draining || now.Phase == engine.Done:
			s.err = engine.ErrEnded
		case now.Phase == engine.Running && !now.Load.Paused:
			s.latest = now
			return unbroken
		}
	}
	return false
}

// await polls until something is so, and returns false if the time or the search ended first.
func (s *searcher) await(longest time.Duration, ready func() bool) bool {
	for start := s.latest.Measured; !ready(); {
		waited := s.latest.Measured - start
		if waited >= longest || s.err != nil {
			return false
		}
		s.poll(max(pollEvery, min(waited/10, longest-waited, time.Second)))
	}
	return true
}

func (s *searcher) idle(d time.Duration) { s.await(d, func() bool { return false }) }

// awaitZero waits until a figure is 0, or has not fallen for a while.
func (s *searcher) awaitZero(patience time.Duration, figure func() int) {
	least, since := math.MaxInt, s.latest.Measured
	s.await(forever, func() bool {
		if now := figure(); now < least {
			least, since = now, s.latest.Measured
		}
		return least == 0 || s.latest.Measured-since >= patience
	})
}

// set changes the load, and waits until the figures have reached the change.
func (s *searcher) set(load engine.Load) {
	if s.err == nil && s.By != engine.Rate && load.SpawnRate > 0 && load.Get(s.By) < s.latest.Load.Get(s.By) {
		// Retire the extra users at once: at the spawn rate they would overload the lighter step.
		s.err = s.controller.SetLoad(load.With(engine.SpawnRate, 0))
	}
	if s.err == nil {
		s.err, s.latest = s.controller.SetLoad(load), s.controller.Snapshot()
	}
	s.await(forever, func() bool { return s.latest.Targets[0].LastStep().Duration > 0 })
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

// leadIn brings a load to its steady state, so that a trial measures that and not the way
// there. Connections and logins cost a target work, so they are made under a quarter of the traffic.
func (s *searcher) leadIn(load engine.Load) {
	now, light := s.latest.Load, load
	switch {
	case s.By != engine.Rate && load.SpawnRate == 0 && load.Get(engine.Connections) > now.Get(engine.Connections) && !holdsStreams(s.latest.Targets[0]):
		light = light.With(engine.Connections, load.Get(engine.Connections)).With(engine.Users, math.Ceil(load.Get(engine.Users)/4))
		s.connect(light.With(engine.Rate, load.Rate/4))
		s.awaitSettled()
	case load.Rate > now.Rate && slices.ContainsFunc(s.latest.Targets, func(t engine.TargetSnapshot) bool { return t.HasLogin && t.Actual.Growing }):
		light.Rate, light.RateAhead = min(now.Rate, load.Rate/4), load.Rate
		s.connect(light)
	}
	s.connect(load)
	s.idle(max(2*pollEvery, s.usualLatency(), s.journeyLength()) + s.base.ThinkMax)
}

// connect sets a load, and waits until its users and connections are there and logged in, or
// stop coming.
func (s *searcher) connect(load engine.Load) {
	s.set(load)
	patience, rush := connectPatience, false
	if load.SpawnRate > 0 {
		patience += seconds(1 / load.SpawnRate)
	}
	s.awaitZero(patience, func() (missing int) {
		for _, t := range s.latest.Targets {
			if !t.Actual.Growing {
				missing += max(int(load.Get(engine.Connections))*t.Actual.Primaries-t.Actual.Connections-t.Actual.Dialing, 0)
				missing += max(int(load.Get(engine.Users))-t.Actual.Users, 0) + t.LastStep().Unopened
			}
			missing, rush = missing+t.Actual.Doing.LoggingIn, rush || t.Actual.Doing.LoggingIn > 0
		}
		return missing
	})
	if rush {
		s.awaitSettled()
	}
}

// awaitSettled waits while the target works off what connections or logins cost it. Once latency
// has stopped falling for a second, what is left is due to the load.
func (s *searcher) awaitSettled() {
	lowest := stats.Never
	for fell := s.latest.Measured; s.err == nil && s.latest.Measured-fell < time.Second; {
		before, slowest := s.latest, time.Duration(0)
		if s.sample(1); s.every(before, func(w window) bool { return s.healthy(w, 0) }) {
			return
		}
		for i := range s.latest.Targets {
			slowest = max(slowest, between(before, s.latest, i).gained.Latency.Mean())
		}
		if slowest < lowest-lowest/20 {
			lowest, fell = slowest, s.latest.Measured
		}
	}
}

// journeyLength is how long the longest journey takes when all is well, or 0 without journeys.
func (s *searcher) journeyLength() (longest time.Duration) {
	for _, t := range s.latest.Targets {
		for _, j := range t.Journeys {
			if j.Share > 0 {
				// The longest think times and polls seldom all coincide, so twice the mean is enough.
				thinking := min(j.LongestThinking, 2*j.Thinking)
				longest = max(longest, thinking+max(j.Stats.Service.Min(), time.Duration(j.End-j.First)*s.usualLatency()))
			}
		}
	}
	return longest
}

// usualLatency is how long replies take when all is well, the slowest aside.
func (s *searcher) usualLatency() (latency time.Duration) {
	for _, unloaded := range s.unloaded {
		latency = max(latency, unloaded.Percentile(90))
	}
	if s.pass != nil {
		latency = max(latency, s.pass.latency)
	}
	return latency
}

// light returns a value that the target should bear with ease.
func (s *searcher) light() float64 {
	value := s.base.Get(s.By) / 2
	if s.pass != nil {
		value = s.sustainable(s.pass) / 4
		if s.By != engine.Rate && s.base.SpawnRate > 0 {
			value *= 3 // spawning them all again would take as long as the search so far
		}
	}
	return max(s.round(value), s.floor())
}

// setLight sets a light load, and waits until what earlier steps sent has ended.
func (s *searcher) setLight(value float64) {
	s.set(s.base.With(s.By, value))
	s.await(longestRecovery+s.journeyLength(), func() bool { return !s.earlierOpen() })
}

// earlierOpen reports whether requests or deliveries of earlier steps than the current have yet to end.
func (s *searcher) earlierOpen() bool {
	return slices.ContainsFunc(s.latest.Targets, func(t engine.TargetSnapshot) bool {
		step := t.LastStep().Stats
		return t.Paced().Requests.Open() > step.Requests.Open() || t.Total.Deliveries.Open() > step.Deliveries.Open()
	})
}

// recover keeps up a light load after a trial until the backlog is gone and the target
// answers as it did before, so that the next trial inherits neither.
func (s *searcher) recover() {
	last := s.trials[len(s.trials)-1]
	s.recovered = true
	s.report("Waiting for the target to recover from " + s.amount(last.Value))
	s.setLight(s.light())
	for start := s.latest.Measured; s.err == nil; {
		before := s.latest
		s.sample(8)
		s.review()
		waited := before.Measured - start
		if !s.every(before, window.serving) {
			s.longestOutage = max(s.longestOutage, waited)
		}
		switch lightest := max(s.round(s.light()/10), s.floor()); {
		case s.err != nil, s.pass == nil && waited >= longestFirstRecovery:
			return
		case last.collapsed && s.latest.Measured-last.last.Measured < restTime:
		case s.every(before, func(w window) bool { return s.healthy(w, waited) }):
			return
		case waited >= longestRecovery:
			s.err, s.result.Unrecovered = errNoRecovery, true
		case waited >= longestRecovery/2 && s.latest.Load.Get(s.By) > lightest:
			// Retries or a cold cache can keep a target down under a load that it used to bear.
			s.set(s.base.With(s.By, lightest))
		}
	}
}

// sample waits for some requests to fall due, and for as many of each operation to end.
func (s *searcher) sample(requests int64) {
	start := s.latest
	s.await(longestRecovery/4, func() bool {
		return s.every(start, func(w window) bool { return w.span >= 2*pollEvery && (w.gained.Requests.Due >= requests || w.idle()) })
	})
	due := s.latest
	s.await(longestRecovery/4, func() bool { return s.every(due, window.caughtUp) })
}

// healthy reports whether each operation is about as quick as before the overload. A target may
// also have grown slower for good, as when it fills up, so after a while the objective is enough.
func (s *searcher) healthy(w window, waited time.Duration) bool {
	allowed := 2 * s.usualLatency()
	if waited > longestRecovery/6 {
		allowed = max(allowed, cmp.Or(s.latencyLimit(), stats.Never/2))
	}
	for i, row := range w.now.Operations[:min(len(w.now.Operations), len(w.then.Operations))] {
		median, _ := row.Stats.Since(w.then.Operations[i].Stats).Percentile(50)
		if median > max(allowed, 3*row.Stats.Service.Min())+time.Millisecond {
			return false
		}
	}
	return w.serving()
}
