package realtime

import (
	"errors"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/frame"
	"github.com/knee/knee/protocols/internal/reply"

	"github.com/knee/knee/protocols/template"
)

// A Worker holds what the connections of a shard share in every real-time protocol.
type Worker struct {
	Shard   protocol.Shard
	Tracker *fanout.Tracker     // nil without fan-out
	Checker *reply.MatchChecker // nil unless replies are matched by order
	Masker  frame.Masker
	Marker  reply.IDMatcher
	Values  Values // of the message that is being written
	base    *Base
}

// WorkerOn returns a shard's Worker, for payloads that begin with a mark of this size.
// byOrder says that an echo may come back without its mark.
func (b *Base) WorkerOn(shard protocol.Shard, markSize int, byOrder bool) Worker {
	k := Worker{Shard: shard, Masker: frame.NewMasker(), Marker: reply.NewIDMatcher(shard), base: b}
	k.Values = Values{Filler: b.Filler[min(markSize, len(b.Filler)):], Epoch: b.epoch, resized: &b.resized, markSize: markSize}
	if b.trackers != nil {
		k.Tracker = b.trackers.NewTracker(shard)
	} else if byOrder {
		k.Checker = reply.NewMatchChecker(shard, b.Run.Timeout())
	}
	return k
}

// Draw implements protocol.Worker.
func (k *Worker) Draw(r *protocol.Request) {
	k.base.Scenarios.Weights.Draw(r, k.Shard.Rand())
	k.base.Templates.Draw(r, k.Shard)
}

// AppendMessage writes the message that a slot sends for a request.
func (k *Worker) AppendMessage(buf []byte, message *template.Template, slot int32, r *protocol.Request) []byte {
	k.Values.Request, k.Values.Slot, k.Values.Group = r, int(slot), k.base.Scenarios.GroupOf(int(slot))
	return k.Values.Append(buf, message)
}

// Tracked lets the engine drive the tracker or the audit of the worker that embeds k.
func (k *Worker) Tracked(worker protocol.Worker) protocol.Worker {
	switch {
	case k.Tracker != nil:
		return tracked{worker, k.Tracker}
	case k.Checker != nil:
		return tracked{worker, k.Checker}
	}
	return worker
}

type tracked struct {
	protocol.Worker
	protocol.DeliveryTracker
}

func (t tracked) DialDirect(slot protocol.ConnSlot, awaited bool) (protocol.Opening, error) {
	if direct, ok := t.Worker.(protocol.DirectDialer); ok {
		return direct.DialDirect(slot, awaited)
	}
	return protocol.Opening{}, errors.ErrUnsupported
}
