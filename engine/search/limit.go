package search

import (
	"cmp"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
)

// A LimitKind says what holds a load back.
type LimitKind string

// The kinds of limit. The ceiling is --max-rate, or --max-users in a search.
const (
	NoLimit      LimitKind = ""
	TargetLimit  LimitKind = "target"
	KnobLimit    LimitKind = "knob"
	MachineLimit LimitKind = "machine"
	CeilingLimit LimitKind = "ceiling"
)

// A Limit names what keeps a run from its wanted load.
type Limit struct {
	Kind LimitKind
	Knob engine.Knob // of a KnobLimit
	Text string      // one sentence, with what to do about it
}

// Diagnose names what held one target back from the wanted load between two
// snapshots. They should lie a second or more apart, with no knob set in between.
func Diagnose(before, after engine.Snapshot, target int) Limit {
	w := between(before, after, target)
	if w.span <= 0 || after.Load.Paused {
		return Limit{}
	}
	if limit := w.outOfSockets(); limit.Kind != NoLimit {
		return limit
	}
	if limit := w.ownLimit(); limit.Kind != NoLimit && w.gained.Replies > 0 && w.gained.Requests.TimedOut == 0 {
		return limit
	}
	closed := after.Load.WantedRate() == 0
	dialsFail := w.now.Actual.Dialing > 0 && w.now.Connections.Failed > w.then.Connections.Failed
	switch {
	case dialsFail && w.now.Actual.Dialing > w.now.Actual.Usable(), closed && w.frozen():
		return w.target()
	case closed && w.paced.Throttled*10 > w.paced.Requests.Due && w.atCeiling():
		return Limit{Kind: CeilingLimit, Text: "Limited by --max-rate: these users would send more; raise it, or use fewer."}
	case w.now.Actual.Doing.LoggedOut > 0 && w.then.Actual.Doing.LoggedOut > 0 && (closed || w.underRate()):
		return targetLimit(units.Count(w.now.Actual.Doing.LoggedOut) + " of " + units.Count(w.now.Actual.Users) + " users cannot log in")
	case closed && w.outOfCPU().Kind != NoLimit:
		return w.outOfCPU()
	case closed && w.queued():
		return cmp.Or(w.knob(), w.target())
	case !closed && w.underRate():
		return cmp.Or(w.silentAgent(), w.outOfCPU(), w.late(), w.knob(), w.sharesBusyMachine(), w.target())
	case dialsFail, w.errorsGrew():
		return w.target()
	case closed:
		return w.plateau()
	}
	return Limit{}
}
