package tui

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// diagnosisTakes is how long after a knob change the session needs before it can name a limit.
const diagnosisTakes = 1300 * time.Millisecond

// After this long without a reply the status says so, even of a target that is always slow.
const longSilence = 8 * time.Second

func (d *dashboard) limitStatus() (statuses []status) {
	switch snapshot := d.state.Snapshot; {
	case snapshot.Phase == engine.Preparing:
		return nil
	case snapshot.Phase == engine.Connecting:
		return []status{{"status", draw.Muted, draw.Muted.Text("Opening the first connections.")}}
	case snapshot.Load.Paused:
		return []status{{"paused", draw.Warn, draw.Plain.Text("Nothing falls due. Space resumes.")}}
	case d.betweenTurns():
		return []status{{"status", draw.Muted, d.tagged(d.targets()[1], draw.Muted.Text("Warming up for its turn, which the figures leave out."))}}
	}
	targets := d.targets()
	for _, t := range targets {
		statuses = append(statuses, d.limitOf(t))
	}
	if d.paired() && slices.Equal(statuses[0].text, statuses[1].text) {
		return statuses[:1]
	}
	for i, t := range targets {
		statuses[i].text = d.tagged(t, statuses[i].text)
	}
	return statuses
}

// limitOf names the limit or, if there is none, says what sets the pace.
func (d *dashboard) limitOf(t target) status {
	calm := func(text string) status { return status{"status", draw.Good, draw.Muted.Text(text)} }
	load, steps := d.load(), t.Steps
	switch {
	case t.Resting:
		return status{"status", draw.Muted, draw.Muted.Text(pick(t.Measured > 0, "It rests during the other's turn.", "Its turn is next."))}
	case t.Limit.Kind != search.NoLimit:
		return status{"status", pick(t.Limit.Kind == search.MachineLimit, draw.Bad, draw.Warn), draw.Plain.Text(t.Limit.Text)}
	case t.ListenOnly, load.Get(engine.Users) == 0:
		return calm("Holding the connections open; nothing is sent.")
	case t.silence() >= longSilence && t.recentRate(t.increaseOf("events")) > 0:
		return calm("Events are coming, and no stream has ended lately.")
	case t.silence() >= longSilence:
		return status{"status", draw.Warn, draw.Plain.Textf("No reply for %s, with %s in flight.", units.Duration(t.silence().Round(time.Second)), units.Count(t.Actual.InFlight))}
	case len(steps) == 0, len(t.History) == 0, !load.Ramping && !steps[len(steps)-1].Moving && steps[len(steps)-1].Duration < diagnosisTakes:
		return status{"status", draw.Muted, draw.Muted.Text("Measuring.")}
	case load.WantedRate() > 0 && t.Rate < 0.9*load.WantedRate() && !load.Ramping:
		return status{"status", draw.Muted, draw.Muted.Textf("%s succeed of %s wanted.", d.rate(t.Rate), d.rate(load.WantedRate()))}
	case load.WantedRate() > 0 && t.Live.Outcome == search.Fail:
		return status{"status", draw.Warn, draw.Plain.Text("The wanted rate is reached, but the objective is missed.")}
	case d.atCapacity():
		return calm("Running at the load that the search found.")
	case load.WantedRate() > 0:
		return calm("Nothing holds the load back: the wanted rate is reached.")
	}
	return calm("Closed loop: users wait for replies, so users and latency set the pace.")
}

// silence is how long requests have been in flight with no reply to any.
func (t target) silence() (span time.Duration) {
	for _, s := range slices.Backward(t.History) {
		if s.Actual.InFlight == 0 || s.Requests.OK+s.Requests.Failed > 0 {
			break
		}
		span += s.Span
	}
	return span
}

func (d *dashboard) atCapacity() bool {
	result := d.state.Search
	return result != nil && result.Verdict == search.Found && d.load().Get(result.By) == result.Capacity
}
