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

// A stretch is what happened to one target between two snapshots.
type stretch struct {
	before, after engine.Snapshot
	index         int // of the target
	then, now     engine.TargetSnapshot
	span          time.Duration
	gained        stats.Stats
}

func between(before, after engine.Snapshot, target int) stretch {
	w := stretch{before: before, after: after, index: target, now: after.Targets[target]}
	if target < len(before.Targets) {
		w.then = before.Targets[target]
	}
	w.span = w.now.Measured - w.then.Measured
	w.gained = w.now.Total.Since(w.then.Total)
	return w
}

func (w stretch) rate() float64 { return float64(w.gained.Replies) / w.span.Seconds() }

// wanted is the lower of the wanted rates at the two ends, which a smooth ramp sets apart.
func (w stretch) wanted() float64 {
	if w.now.ListenOnly {
		return 0
	}
	if w.after.Load.Ramping {
		return min(w.before.Load.WantedRate(), w.after.Load.WantedRate())
	}
	return w.after.Load.WantedRate()
}

// short reports whether the wanted rate was missed. No reply can come in a step's
// first moments, however able the target.
func (w stretch) short() bool {
	span := w.span
	if n := len(w.now.Steps); n > 0 && !w.after.Load.Ramping {
		span -= max(w.now.Steps[n-1].Start+w.gained.Service.Min()-w.then.Measured, 0)
	}
	return fallsShort(w.gained.Replies, w.wanted()*span.Seconds(), w.after.Load.Poisson)
}

// fallsShort allows for the requests that chance puts on either side of a stretch's ends.
func fallsShort(got int64, expected float64, random bool) bool {
	slack := 1 + math.Sqrt(max(expected, 0))/2
	if random {
		slack *= 6
	}
	return float64(got) < reachedShare*expected-slack
}

func (w stretch) lateness(percent float64) time.Duration {
	return w.now.Lateness.Since(w.then.Lateness).Percentile(percent)
}

// causes returns the errors of the stretch, most frequent first.
func (w stretch) causes() []engine.Cause {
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

func (w stretch) commonestCause() string {
	if causes := w.causes(); len(causes) > 0 {
		return " (" + causes[0].Text + ")"
	}
	return ""
}
