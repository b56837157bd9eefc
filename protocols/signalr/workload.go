package signalr

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
)

type workload struct {
	*realtime.Base
	settings *settings
	dialect  dialect
	hub      hub
	service  *service // nil unless it is serverless

	ctx    context.Context // ends the run's REST sends
	run    protocol.Run
	ledger *fanout.Ledger
	rest   *http.Client

	heldByLogins atomic.Int64
}

func (w *workload) Describe() protocol.Description {
	summary := w.Plan.String()
	if w.settings.method != "" {
		summary += " by " + w.settings.method
	} else if w.service != nil && !w.Plan.Silent() {
		summary += " by REST"
	}
	if w.hub.carries {
		summary += ", " + units.Bytes(len(w.Filler))
	}
	d := w.Base.Describe(Protocol.Name, fmt.Sprintf("%s, %s over %s", summary, w.settings.hubProtocol, w.settings.transport))
	d.Advise = func(totals protocol.Totals) []string { return append(w.Plan.Advise(totals), w.adviseUnits(totals)...) }
	if !w.Plan.FansOut() && !w.Plan.Silent() {
		d.Counters, d.Invalid = reply.Counters(), reply.Invalid(orderAdvice)
	}
	if d.Indirect = w.service != nil && w.URL.Hostname() == anyService; w.service != nil {
		d.RequestBytes = w.MessageSize // each REST send has a body of its own
	}
	if w.settings.transport != webSocket {
		d.Sockets = 2
	}
	return d
}

func (w *workload) Prepare(ctx context.Context, run protocol.Run) error {
	w.Base.Prepare(run)
	w.ctx, w.run = ctx, run
	if w.service != nil {
		w.rest = w.newRESTClient()
		context.AfterFunc(ctx, w.rest.CloseIdleConnections)
	}
	if w.Plan.FansOut() {
		w.ledger = fanout.NewLedger(ctx, run, w.Plan, w.Describe().URL)
	}
	if agent, _ := run.Agent(); agent > 0 || w.settings.skipProbe || w.Plan.Silent() {
		return nil
	}
	return w.probe(ctx)
}

func (w *workload) markSize() int {
	if w.Plan.FansOut() {
		return fanout.TagSize
	}
	return reply.MarkSize
}

func (w *workload) newStore(held *atomic.Int64) store {
	return store{dialect: w.dialect, limit: maxRecord + len(w.Filler), held: held}
}

func (w *workload) opCode() ws.OpCode {
	if w.settings.hubProtocol == messagePack {
		return ws.OpBinary
	}
	return ws.OpText
}

// wrap makes a rare message ready for the transport.
func (w *workload) wrap(records []byte) []byte {
	if w.settings.transport == webSocket {
		return frame.New(w.opCode(), records)
	}
	return records
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	k := w.newWorker(shard)
	return realtime.Tracked(k, k.book, k.audit)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	k := &worker{
		workload: w, shard: shard, masker: frame.NewMasker(), marker: reply.NewMarker(shard),
		store: w.newStore(new(atomic.Int64)), values: w.MessageValues(w.markSize()),
	}
	if w.ledger != nil {
		k.book = w.ledger.NewBook(shard)
	} else if w.hub.byOrder() {
		k.audit = reply.NewAudit(shard, w.run.Timeout())
	}
	return k
}

// A worker holds all that the connections of a shard can share.
type worker struct {
	*workload
	shard  protocol.Shard
	book   *fanout.Book // nil without fan-out
	masker frame.Masker
	audit  *reply.Audit // nil unless callbacks are matched by order
	marker reply.Marker
	store  store
	values realtime.Values

	mark, arguments, record []byte
}

func (k *worker) Draw(r *protocol.Request) {
	r.Op = k.Plan.Draw(k.shard.Rand())
	k.Templates.Draw(r, k.shard.Rand())
}

func (k *worker) Dial(ctx context.Context, seat protocol.ConnSlot) (protocol.Link, error) {
	c, err := k.connect(ctx, seat.Index)
	if err != nil {
		return protocol.Link{}, err
	}
	link := c.link
	link.Codec = k.newCodec(c.inbox, seat.Index, c.id)
	return link, nil
}

func (k *worker) newCodec(in inbox, seat int, id string) *codec {
	c := &codec{worker: k, inbox: in, seat: int32(seat), id: id}
	if k.audit != nil {
		c.order = k.audit.NewOrder(func() bool { return c.running == 0 })
	}
	return c
}
