package bottleneck

import (
	"fmt"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

const (
	// staysWell is how long a target must answer as it did before to count as recovered.
	staysWell = 3 * time.Second
	// Within relapseWithin of recovering, being unhealthy for shortestRelapse cancels the recovery.
	relapseWithin, shortestRelapse = time.Minute, 2 * time.Second
)

// A Recovery says how a target came back from an overload. Its Text is empty if there was none.
type Recovery struct {
	Recovered bool
	// Took is the time from the end of the overload to the recovery, or to the last check.
	Took time.Duration
	// Load is the load at which it recovered. Lowered says that it did not at a higher one first.
	Load    engine.Load
	Lowered bool
	Text    string
}

// A RecoveryTimer times the recovery whenever the load falls from an overload to one that passed.
type RecoveryTimer struct {
	worst   Recovery
	handled int // the ID of the last step that was followed by a fall
	episode *episode
}

type episode struct {
	usual          engine.Step // the lightest that passed at this load or more
	start, unwell  time.Duration
	well           time.Duration         // the end of the last healthy check
	window         engine.TargetSnapshot // where the next check begins
	first, load    engine.Load
	loweredAt      time.Duration
	lastLookUnwell bool
	bySearch, over bool
}

// Observe returns the worst recovery so far. passed and failed give the steps' verdicts by index.
// searching says that a search sets the load. vouched says that the search has not given up, so its
// moving on proves a recovery.
func (r *RecoveryTimer) Observe(now engine.Snapshot, t engine.TargetSnapshot, passed, failed func(step int) bool, searching, vouched bool) Recovery {
	if r.episode == nil && now.Phase == engine.Running {
		r.begin(now.Load, t, passed, failed, searching)
	}
	e := r.episode
	if e == nil {
		return r.worst
	}
	over := e.over || now.Phase != engine.Running || heavier(now.Load, e.load) > 1
	if e.over = over; !over {
		e.look(t, now.Load)
	}
	switch {
	case over && e.bySearch && e.lastLookUnwell && !anyStep(t, passed):
		return r.worst // a search without a pass moves on whether or not the target is well
	case over && e.bySearch && vouched:
		e.lastLookUnwell = false
	case over && e.lastLookUnwell && e.unwell-e.start < staysWell:
		r.episode = nil // observed too briefly to report a failure to recover
		return r.worst
	case !over && (e.lastLookUnwell || e.window.Measured-e.unwell < staysWell):
		if e.unwell-e.start > max(r.worst.Took, staysWell) {
			return e.recovery()
		}
		return r.worst
	case !over && !e.bySearch && e.window.Measured-e.unwell < relapseWithin:
		if got := e.recovery(); got.Took >= r.worst.Took {
			return got
		}
		return r.worst
	}
	if got := e.recovery(); got.Took >= r.worst.Took || !got.Recovered {
		r.worst = got
	}
	r.episode = nil
	return r.worst
}

func anyStep(t engine.TargetSnapshot, is func(step int) bool) bool {
	for i := range t.Steps {
		if is(i) {
			return true
		}
	}
	return false
}

func (r *RecoveryTimer) begin(load engine.Load, t engine.TargetSnapshot, passed, failed func(int) bool, searching bool) {
	last := t.LastStep()
	// A smooth ramp's step, and a transition without a rate, span several loads.
	varies := load.Ramping || last.Load.Purpose == engine.Transition && load.Rate == 0
	if !varies && heavier(last.Load, load) != 1 {
		return // the steps have yet to show the change
	}
	high := len(t.Steps) - 2
	for high >= 0 && t.Steps[high].Load.Purpose == engine.Transition {
		high--
	}
	if high < 0 || t.Steps[high].ID == r.handled || heavier(t.Steps[high].Load, load) <= 1 || t.ListenOnly {
		return
	}
	usual := -1
	for i, step := range t.Steps[:high] {
		if passed(i) && step.Settled.Latency.Count() > 0 && heavier(step.Load, load) >= 1 && (usual < 0 || Heavier(step, t.Steps[usual]) < 1) {
			usual = i
		}
	}
	if usual < 0 && searching { // the first trial failed, so go by the load before it
		usual = slices.IndexFunc(t.Steps[:high], func(s engine.Step) bool { return s.Load.Purpose == engine.Transition && s.Stats.Latency.Count() > 0 })
	}
	if usual < 0 {
		return
	}
	before := t.Steps[usual]
	if before.Load.Purpose == engine.Transition {
		before.Settled = before.Stats
	}
	overload, start := t.Steps[high], last.Start
	if varies {
		start = t.Measured
	}
	r.handled = overload.ID
	switch {
	case failed(high), !searching && load.WantedRate() > 0 && strained(overload, before.Settled):
		r.episode = &episode{usual: before, start: start, unwell: start, window: t, first: load, load: load, lastLookUnwell: true, bySearch: searching}
	case !searching && r.worst.Text == "" && before.Load == load && Heavier(overload, before) >= 2 && load.WantedRate() > 0 && overload.Settled.Requests.ErrorShare() < 0.01:
		r.worst = Recovery{Recovered: true, Load: load, Text: "It kept up with " + amount(overload.Load) + ", so there was nothing to recover from."}
	}
}

// strained reports whether a step that has just ended was slow. Behind a long backlog none
// of its replies has come yet, and then the requests still open show it.
func strained(step engine.Step, usual stats.Stats) bool {
	return slow(step.Settled, usual) || float64(step.Settled.Requests.Open()) > 5+step.Load.WantedRate()*tooLong(usual).Seconds()
}

// tooLong is far longer than any reply used to take.
func tooLong(usual stats.Stats) time.Duration {
	return 2*usual.Latency.Percentile(99) + 10*time.Millisecond
}

// slow reports whether one reply in twenty took too long.
func slow(now, usual stats.Stats) bool {
	limit := tooLong(usual)
	late := now.Latency.CountAbove(limit)
	return usual.Latency.Count() > 0 && 20*late >= now.Latency.Count() && (late >= 2 || now.Latency.CountAbove(4*limit) > 0)
}

// look checks the target's health since the last check, once there are enough requests. Time-outs are
// ignored, since the overload's own arrive long after it.
func (e *episode) look(t engine.TargetSnapshot, load engine.Load) {
	const few = 5
	if e.lastLookUnwell && heavier(load, e.load) <= 0.5 {
		e.load, e.loweredAt = load, t.Measured
	}
	gained, span, usual := t.Total.Since(e.window.Total), t.Measured-e.window.Measured, e.usual.Settled
	if span < max(settling, 2*usual.Latency.Percentile(90)) || gained.Requests.Due < few && span < staysWell {
		return
	}
	answered := gained.Requests.OK + gained.Requests.Failed
	unwell := slow(gained, usual) || 2*answered < gained.Requests.Due || answered == 0 && t.Actual.InFlight > 0 ||
		gained.Requests.Failed >= 2 && float64(gained.Requests.Failed) > (0.1+2*usual.Requests.ErrorShare())*float64(answered)
	for i, row := range e.usual.Operations {
		unwell = unwell || i < len(e.window.Operations) && slow(t.Operations[i].Stats.Since(e.window.Operations[i].Stats), row.Stats)
	}
	switch e.window = t; {
	case !unwell:
		e.well, e.lastLookUnwell = t.Measured, false
	case e.well-e.unwell < staysWell || t.Measured-e.well >= shortestRelapse:
		e.unwell, e.lastLookUnwell = t.Measured, true
	}
}

func (e *episode) recovery() Recovery {
	r := Recovery{Recovered: !e.lastLookUnwell, Took: e.unwell - e.start, Load: e.load, Lowered: e.load != e.first}
	whole := func(d time.Duration) string { return units.Number(d.Round(time.Second).Seconds()) + " s" }
	switch {
	case !r.Recovered:
		r.Text = fmt.Sprintf("%s after overload it had not recovered, at %s.", whole(r.Took), amount(e.load))
	case r.Lowered:
		r.Text = fmt.Sprintf("After overload it had not recovered in %s at %s. It did once the load was cut to %s, after %s in all.",
			whole(e.loweredAt-e.start), amount(e.first), amount(e.load), whole(max(r.Took, e.loweredAt-e.start)))
	case r.Took < time.Second:
		r.Text = fmt.Sprintf("After overload it recovered within a second, at %s.", amount(e.load))
	default:
		r.Text = fmt.Sprintf("After overload it recovered in %s, at %s.", whole(r.Took), amount(e.load))
	}
	return r
}

func amount(load engine.Load) string {
	users := load.Get(engine.Users)
	switch {
	case load.Rate > 0:
		return units.Rate(load.Rate)
	case users == 1:
		return "1 user"
	}
	return units.Number(users) + " users"
}
