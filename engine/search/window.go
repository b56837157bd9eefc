package search

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// reachedShare is how much of a wanted rate counts as reaching it.
const reachedShare = 0.97

// A window is what happened to one target between two snapshots.
type window struct {
	before, after engine.Snapshot
	index         int // of the target
	then, now     engine.TargetSnapshot
	span          time.Duration
	gained        stats.Stats
	paced         stats.Stats // gained, counted in journeys if there are any
}

func between(before, after engine.Snapshot, target int) window {
	w := window{before: before, after: after, index: target, now: after.Targets[target]}
	if target < len(before.Targets) {
		w.then = before.Targets[target]
	}
	w.span = w.now.Measured - w.then.Measured
	w.gained = w.now.Total.Since(w.then.Total)
	if w.paced = w.gained; w.now.Journeys != nil {
		w.paced = w.now.Paced().Counts().Since(w.then.Paced().Counts())
	}
	return w
}

func (w window) rate() float64 { return float64(w.paced.Replies) / w.span.Seconds() }

// servedRate returns the rate of the whole mix at which the operations that fell short would
// just have been served, or 0 if none did. The total would not do: quick operations keep raising it.
func (w window) servedRate() (rate float64) {
	then, now := w.then.Operations, w.now.Operations
	if w.now.Journeys != nil {
		then, now = w.then.JourneyRows(), w.now.JourneyRows()
	}
	if len(now) == 0 || len(then) != len(now) {
		then, now = []engine.Row{{Stats: w.then.Paced()}}, []engine.Row{{Stats: w.now.Paced()}}
	}
	var share float64
	for i, row := range now {
		gained := row.Stats.Counts().Since(then[i].Stats.Counts())
		if due := float64(gained.Requests.Due); float64(gained.Replies) < reachedShare*due-math.Sqrt(due)/2 {
			rate += float64(gained.Replies) / w.span.Seconds()
			share += float64(row.Stats.Requests.Due) / float64(w.now.Paced().Requests.Due)
		}
	}
	return rate / cmp.Or(share, 1)
}

// wanted is the lower of the wanted rates at the two ends, which a smooth ramp sets apart.
func (w window) wanted() float64 {
	if w.now.ListenOnly {
		return 0
	}
	if w.after.Load.Ramping {
		return min(w.before.Load.WantedRate(), w.after.Load.WantedRate())
	}
	return w.after.Load.WantedRate()
}

// underRate reports whether the target answered fewer requests than were wanted. It allows for
// the service time at the start of a step, and is false until the run's first outcome shows that time.
func (w window) underRate() bool {
	total, span := w.now.Total, w.span
	if total.Requests.OK+total.Requests.Errors()+total.Waited == 0 && total.Requests.Due > 0 {
		return false
	}
	if w.now.Journeys != nil {
		// They end long after they begin, so what counts is whether they pile up.
		backlog := func(t engine.TargetSnapshot) int64 { return int64(t.Actual.Waiting + t.Actual.InFlight) }
		counts := w.paced.Requests
		return fallsShort(counts.Due-counts.Unsent-counts.TimedOut-backlog(w.now)+backlog(w.then), w.wanted()*span.Seconds(), w.after.Load.Poisson)
	}
	if !w.after.Load.Ramping {
		span -= max(w.now.LastStep().Start+w.gained.Service.Min()-w.then.Measured, 0)
	}
	return fallsShort(w.gained.Replies+w.gained.Requests.Failed, w.wanted()*span.Seconds(), w.after.Load.Poisson)
}

// fallsShort allows for the requests that chance puts on either side of a window's ends.
func fallsShort(got int64, expected float64, random bool) bool {
	slack := 1 + math.Sqrt(max(expected, 0))/2
	if random {
		slack *= 6
	}
	return float64(got) < reachedShare*expected-slack
}

func (w window) lateness(percent float64) time.Duration {
	return w.now.Lateness.Since(w.then.Lateness).Percentile(percent)
}

// causes returns the errors of the window, most frequent first.
func (w window) causes() []engine.Cause {
	var causes []engine.Cause
	for _, cause := range w.now.Errors {
		if at := slices.IndexFunc(w.then.Errors, func(c engine.Cause) bool { return c.Text == cause.Text }); at >= 0 {
			cause.Count -= w.then.Errors[at].Count
		}
		if cause.Count > 0 {
			causes = append(causes, cause)
		}
	}
	slices.SortStableFunc(causes, func(a, b engine.Cause) int { return cmp.Compare(b.Count, a.Count) })
	return causes
}

// idle reports whether the load only holds connections.
func (w window) idle() bool {
	return w.now.ListenOnly || holdsStreams(w.now) || w.after.Load.Get(engine.Users) == 0
}

// serving reports whether most requests succeeded.
func (w window) serving() bool {
	return w.idle() || w.gained.Requests.OK > 0 && w.gained.Requests.Failed <= w.gained.Requests.OK/3
}

// caughtUp reports whether as many requests of each operation have ended as were open before.
func (w window) caughtUp() bool {
	for i, then := range w.then.Operations {
		if now := w.now.Operations[i].Stats.Requests; now.Due-now.Open() < then.Stats.Requests.Due {
			return false
		}
	}
	return true
}

// atCeiling reports whether about as many requests fell due as --max-rate allows.
func (w window) atCeiling() bool {
	return float64(w.paced.Requests.Due) > 0.8*w.after.MaxRate*w.span.Seconds()
}
