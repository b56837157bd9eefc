package tui

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/tui/internal/draw"
)

// The session looks for a limit only this long after a knob was turned.
const diagnosisTakes = 1300 * time.Millisecond

func (d *dashboard) limitStatus() (statuses []status) {
	switch snapshot := d.state.Snapshot; {
	case snapshot.Phase == engine.Preparing:
		return nil
	case snapshot.Phase == engine.Connecting:
		return []status{{"status", draw.Muted, draw.Muted.Text("Opening the first connections.")}}
	case snapshot.Load.Paused:
		return []status{{"paused", draw.Warn, draw.Plain.Text("Nothing falls due. Space resumes.")}}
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
	load, steps := d.load(), t.Target.Steps
	switch {
	case t.resting:
		return status{"status", draw.Muted, draw.Muted.Text(pick(t.Measured > 0, "Its turn is over.", "Its turn is next."))}
	case t.Limit.Kind != engine.NoLimit:
		return status{"status", pick(t.Limit.Kind == engine.MachineLimit, draw.Bad, draw.Warn), draw.Plain.Text(t.Limit.Text)}
	case t.ListenOnly, load.Get(engine.Users) == 0:
		return calm("Holding the connections open; nothing is sent.")
	case len(steps) == 0, len(t.History) == 0, !load.Gliding && !steps[len(steps)-1].Moving && steps[len(steps)-1].Duration < diagnosisTakes:
		return status{"status", draw.Muted, draw.Muted.Text("Measuring.")}
	case load.WantedRate() > 0:
		return calm("Nothing holds the load back: the wanted rate is reached.")
	}
	return calm("Closed loop: users wait for replies, so users and latency set the pace.")
}
