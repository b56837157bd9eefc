package socketio

import (
	"context"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/template"
)

const orderAdvice = "Put {payload} in --arguments where the callback sends it back; or leave out --callback to time the acknowledgement; " +
	"or, if each message goes to everyone, use --scenario broadcast."

type workload struct {
	*realtime.Base
	settings *settings

	auth        template.Template
	firstEvents []template.Template
	events      []template.Template // indexed by Request.Op
	carries     bool                // they hold a payload
	callback    []byte              // the prefix of a callback event's JSON; nil without one
	reply       *realtime.Pattern   // nil if any answer will do

	joining atomic.Int32
}

func (w *workload) Describe() protocol.Description {
	summary := w.Scenarios.String()
	if w.settings.event != "" {
		summary += " by " + w.settings.event
	}
	if w.carries {
		summary += ", " + units.Bytes(len(w.Filler))
	}
	d := w.Base.Describe(Protocol.Name, summary, orderAdvice)
	d.Advise = w.advise
	return d
}

// advise explains a run in which all requests timed out: a server silently ignores unknown events.
func (w *workload) advise(totals protocol.Totals) []string {
	switch requests := totals.Stats.Requests; {
	case requests.OK > 0 || requests.TimedOut == 0:
		return w.Scenarios.Advise(totals)
	case w.Scenarios.FansOut() || w.callback != nil:
		return []string{"No event brought a message back: check --event, --arguments and --callback against the server's handler."}
	}
	return []string{"No event was acknowledged: check --event, and if the server answers with an event of its own, name that with --callback."}
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) error {
	w.Base.Prepare(ctx, run)
	return nil
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	k := w.newWorker(shard)
	return k.Tracked(k)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	return &worker{workload: w, Worker: w.WorkerOn(shard, w.markSize(), w.callback != nil && !w.carries && !w.Scenarios.Silent())}
}

// A worker holds all that the connections of a shard can share.
type worker struct {
	*workload
	realtime.Worker

	mark, message []byte
}
