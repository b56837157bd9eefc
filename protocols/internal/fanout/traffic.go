package fanout

import (
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// The indices of Counters. Inbound is toward the target, as in Microsoft's SignalR performance guide.
const (
	Inbound = iota
	InboundBytes
	Outbound
	OutboundBytes
	OutsideClock // unawaited messages before the start, during a pause or after the end
)

// Counters declares the figures of messages each way. Their bytes leave out framing.
func Counters() []protocol.Counter {
	return []protocol.Counter{
		Inbound:       {Name: "inbound", Unit: stats.Count},
		InboundBytes:  {Name: "inbound_bytes", Unit: stats.Bytes},
		Outbound:      {Name: "outbound", Unit: stats.Count},
		OutboundBytes: {Name: "outbound_bytes", Unit: stats.Bytes},
		OutsideClock:  {Name: "outside_the_clock", Unit: stats.Count},
	}
}

// CountInbound counts a message to the target.
func CountInbound(shard protocol.Shard, r *protocol.Request, size int) {
	shard.Count(r, Inbound, 1)
	shard.Count(r, InboundBytes, int64(size))
}

// CountOutbound counts a message from the target. r is nil for one that nothing awaits, such as a greeting
// or a late reply. While the clock is stopped those are counted apart, so as not to inflate the rate.
func CountOutbound(shard protocol.Shard, r *protocol.Request, size int) {
	if r == nil && shard.Paused() {
		shard.Count(nil, OutsideClock, 1)
		return
	}
	shard.Count(r, Outbound, 1)
	shard.Count(r, OutboundBytes, int64(size))
}

// Advise explains losses that have the pattern of a wrong setting.
func (p *Scenarios) Advise(totals protocol.Totals) []string {
	lost, sent := totals.Stats.Deliveries.Lost, totals.Stats.Requests.OK
	if !p.SkipSender && p.Has(Broadcast, Group) && sent > 1 && lost == sent {
		return []string{"One delivery of each message was lost: if the target leaves the sender out, add --skip-sender."}
	}
	return nil
}
