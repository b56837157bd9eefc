package grpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/h2"
)

// A worker is the workload on one shard.
type worker struct {
	*workload
	shard  protocol.Shard
	client *h2.Client
	recent map[string]lastCause // by kind

	// These are scratch space.
	text        []byte
	healthReply grpc_health_v1.HealthCheckResponse
}

// A lastCause caches the cause for the latest failure's text.
type lastCause struct{ text, cause string }

func (w *workload) NewWorker(shard protocol.Shard) protocol.Worker {
	own := &worker{workload: w, shard: shard, recent: map[string]lastCause{}}
	own.client = &h2.Client{
		Shard: shard, Timeout: w.timeout, NoPings: true,
		NewExchange: func() h2.Exchange { return &call{worker: own} },
	}
	return own
}

func (w *worker) Draw(r *protocol.Request) {
	w.weights.Draw(r, w.shard.Rand())
	w.placeholders.Draw(r, w.shard)
}

func (w *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	if w.useLibrary {
		return w.dialLibrary(ctx, slot.Index, w.shard)
	}
	link, err := w.dial(ctx, slot.Index)
	if err != nil {
		return link, err
	}
	if link, err = w.client.Open(ctx, link); err != nil && ctx.Err() == nil {
		err = w.notGRPC()
	}
	return link, err
}

var alpn = []string{"h2"}

func (w *workload) dial(ctx context.Context, slot int) (protocol.Link, error) {
	return w.dialer.Dial(ctx, dial.Options{Slot: slot, ALPN: alpn})
}

// notGRPC is the error for a target that accepts a connection but sends no HTTP/2 settings.
func (w *workload) notGRPC() error {
	if w.url.TLS {
		return errors.New("the target does not speak gRPC here (check the port, and whether it wants --cert)")
	}
	return errors.New("the target does not speak gRPC in clear text (check the port, or use grpcs://)")
}

// cause is causes.of with a cache, so that a repeated failure takes no lock and no allocation.
func (w *worker) cause(kind string, text []byte) string {
	last, ok := w.recent[kind]
	if !ok || last.text != string(text) {
		last.text = string(text)
		last.cause = w.causes.of(kind, last.text, w.secrets)
		w.recent[kind] = last
	}
	return last.cause
}

// failLater posts the failure, since no outcome may be reported during Codec.Send.
func (w *worker) failLater(id uint64, cause string) {
	w.shard.Post(func() {
		if r := w.shard.Find(id); r != nil {
			w.shard.Fail(r, cause)
		}
	})
}
