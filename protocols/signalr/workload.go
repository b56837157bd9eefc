package signalr

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gobwas/ws"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/events"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/realtime"
	"github.com/knee/knee/protocols/internal/reply"
)

type workload struct {
	*realtime.Base
	settings *settings
	encoding encoding
	hub      hub
	service  *service // nil unless it is serverless

	ctx       context.Context // ends the run's REST sends
	rest      *http.Client
	restSends atomic.Int64 // in progress

	heldByLogins atomic.Int64
	isClassic    atomic.Bool
	aborting     chan struct{} // semaphore for the aborts in progress
}

func (w *workload) Describe() protocol.Description {
	summary := w.Scenarios.String()
	if w.settings.method != "" {
		summary += " by " + w.settings.method
	} else if w.service != nil && !w.Scenarios.Silent() {
		summary += " by REST"
	}
	if w.hub.carries {
		summary += ", " + units.Bytes(len(w.Filler))
	}
	d := w.Base.Describe(Protocol.Name, fmt.Sprintf("%s, %s over %s", summary, w.settings.hubProtocol, w.settings.transport), orderAdvice)
	d.Advise = func(totals protocol.Totals) []string {
		return append(w.Scenarios.Advise(totals), w.adviseUnits(totals)...)
	}
	if w.hub.streams {
		var items events.Series
		items, d.Timers, d.Counters = streamFigures()
		d.Summary, d.Invalid, d.Advise = "stream"+strings.TrimPrefix(d.Summary, string(fanout.Echo)), nil, items.Advise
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
	w.Base.Prepare(ctx, run)
	w.ctx = ctx
	if w.service != nil {
		w.rest = w.newRESTClient()
		context.AfterFunc(ctx, w.rest.CloseIdleConnections)
	}
	if agent, _ := run.Agent(); agent > 0 || w.settings.skipProbe || w.Scenarios.Silent() {
		return nil
	}
	return w.probe(ctx)
}

func (w *workload) markSize() int {
	if w.Scenarios.FansOut() {
		return fanout.TagSize
	}
	return reply.MarkSize
}

func (w *workload) newSplitBuffers(held *atomic.Int64) splitBuffers {
	return splitBuffers{encoding: w.encoding, limit: maxRecord + len(w.Filler), held: held}
}

func (w *workload) opCode() ws.OpCode {
	if w.settings.hubProtocol == messagePack {
		return ws.OpBinary
	}
	return ws.OpText
}

// wrap frames records off the hot path, if the transport has frames.
func (w *workload) wrap(records []byte) []byte {
	if w.settings.transport == webSocket {
		return frame.New(w.opCode(), records)
	}
	return records
}

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	k := w.newWorker(shard)
	return k.Tracked(k)
}

func (w *workload) newWorker(shard protocol.Shard) *worker {
	k := &worker{workload: w, Worker: w.WorkerOn(shard, w.markSize(), w.hub.byOrder()), buffers: w.newSplitBuffers(new(atomic.Int64))}
	k.items, _, _ = streamFigures()
	return k
}

// A worker holds all that the connections of a shard can share.
type worker struct {
	*workload
	realtime.Worker
	buffers splitBuffers
	items   events.Series // of streaming methods
	flows   protocol.Slab[events.StreamState]

	mark, arguments, record []byte

	// The reply or error that is ending a request, for its transcript.
	answer    []byte
	restError error
}

func (k *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	c, err := k.connect(ctx, slot.Index)
	if err != nil {
		return protocol.Link{}, err
	}
	link := c.link
	codec := k.newCodec(c.messageReader, slot.Index, c.id)
	if link.Codec = codec; c.classic != nil {
		link.Codec = classicCodec{codec}
	}
	return link, nil
}

func (k *worker) newCodec(in messageReader, slot int, id string) *codec {
	c := &codec{worker: k, messageReader: in, slot: int32(slot), id: id}
	if k.Checker != nil {
		c.order = k.Checker.NewFIFOMatcher(func() bool { return c.running == 0 })
	}
	return c
}
