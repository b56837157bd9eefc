package signalr

import (
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/events"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/internal/reply"
)

// streamFigures are those of a workload that invokes a streaming method.
func streamFigures() (items events.Series, timers []string, counters []protocol.Counter) {
	counters = fanout.Counters()
	items = events.DeclareEvents(&timers, &counters)
	return items, timers, counters
}

// streamed takes an item or the completion of a streaming method. Both may still come
// for a stream that knee has cancelled.
func (c *codec) streamed(m message, size int) {
	r, _ := c.Marker.Find(new(reply.Scanner), c.slot, m.id)
	switch fanout.CountOutbound(c.Shard, r, size); {
	case r == nil:
	case m.kind == streamItem:
		c.items.Add(c.Shard, c.flows.Take(r), r)
		c.Shard.MarkEndless(r)
	case m.failed:
		c.answer = []byte(m.problem)
		c.Shard.Fail(r, "hub error: "+m.problem)
	default:
		c.flows.Take(r).CountIfEmpty(c.Shard, r)
		c.flows.Free(r)
		c.Shard.Succeed(r)
	}
}

// cancelStream has the hub stop a stream that has timed out or is no longer wanted.
func (c *codec) cancelStream(conn protocol.Conn, r *protocol.Request) {
	conn.Write(c.wrap(c.encoding.appendCancel(nil, c.Marker.Append(nil, c.slot, r))))
}

func (k *worker) Silence(r *protocol.Request) (d time.Duration, timer int, ok bool) {
	return k.items.Silence(k.Shard, k.flows.Take(r), r)
}

func (k *worker) Ended(r *protocol.Request, how protocol.End) {
	if flow := k.flows.Find(r); flow != nil {
		k.items.RecordFinalGap(k.Shard, flow, r, how)
		k.flows.Free(r)
	}
}
