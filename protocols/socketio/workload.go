package socketio

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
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
	callback    []byte              // how the data of that event begins; nil without one
	reply       *realtime.Pattern   // nil if any answer will do

	timeout  time.Duration
	exchange *fanout.Exchange
	joining  atomic.Int32
}

func (w *workload) Describe() protocol.Description {
	summary := w.Plan.String()
	if w.settings.event != "" {
		summary += " by " + w.settings.event
	}
	if w.carries {
		summary += ", " + units.Bytes(len(w.Filler))
	}
	d := w.Base.Describe(Protocol.Name, summary)
	d.Advise = w.advise
	if !w.Plan.FansOut() && !w.Plan.Silent() {
		d.Counters, d.Invalid = reply.Counters(), reply.Invalid(orderAdvice)
	}
	return d
}

// advise explains silence, which is all that a server gives for an event that it does not know.
func (w *workload) advise(totals protocol.Totals) []string {
	switch requests := totals.Stats.Requests; {
	case requests.OK > 0 || requests.TimedOut == 0:
		return w.Plan.Advise(totals)
	case w.Plan.FansOut() || w.callback != nil:
		return []string{"No event brought a message back: check --event, --arguments and --callback against the server's handler."}
	}
	return []string{"No event was acknowledged: check --event, and if the server answers with an event of its own, name that with --callback."}
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) error {
	w.Base.Prepare(run)
	if w.timeout = run.Timeout(); w.Plan.FansOut() {
		w.exchange = fanout.NewExchange(ctx, run, w.Plan, w.Describe().URL)
	}
	return nil
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	k := w.newWorker(shard)
	return realtime.Tracked(k, k.tracker, k.audit)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	k := &worker{workload: w, shard: shard, masker: frame.NewMasker(), marker: reply.NewMarker(shard), values: w.MessageValues(w.markSize())}
	if w.exchange != nil {
		k.tracker = w.exchange.NewTracker(shard)
	} else if w.callback != nil && !w.carries && !w.Plan.Silent() {
		k.audit = reply.NewAudit(shard, w.timeout)
	}
	return k
}

// A worker holds all that the connections of a shard can share.
type worker struct {
	*workload
	shard   protocol.Shard
	tracker *fanout.Tracker // nil without fan-out
	audit   *reply.Audit    // nil unless callbacks are matched by order
	masker  frame.Masker
	marker  reply.Marker
	values  realtime.Values

	mark, message []byte
}

func (k *worker) Draw(r *protocol.Request) {
	k.Plan.Weights.Draw(r, k.shard.Rand())
	k.Templates.Draw(r, k.shard.Rand())
}
