package signalr

import (
	"fmt"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/fanout"
)

// What one unit of Azure SignalR Service allows, from Microsoft's performance guide.
// Its arithmetic has 1,024 bytes in a KB and 1,000 KB in an MB.
const (
	unitConnections = 1000
	unitInbound     = 2 * megabyte
	unitOutbound    = 4 * megabyte
	megabyte        = 1000 * 1024
	smallestMessage = 1024

	// leeway keeps a rate measured just above a limit from calling for the next size.
	leeway = 1.02
)

// unitSizes are those that Azure sells.
var unitSizes = []int{
	1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
	20, 30, 40, 50, 60, 70, 80, 90, 100,
	200, 300, 400, 500, 600, 700, 800, 900, 1000,
}

// traffic is a load as the guide sizes it. Rates are per second.
type traffic struct {
	connections int
	sends       []sends
	outbound    float64
	size        float64
	rest        bool
}

type sends struct {
	scenario fanout.Scenario
	rate     float64
}

func (t traffic) bandwidth() (inbound, outbound float64) {
	for _, s := range t.sends {
		inbound += s.rate
	}
	size := max(t.size, smallestMessage)
	return inbound * size, t.outbound * size
}

// routable is the guide's limit on sends a second for a scenario, or 0 if only bandwidth limits it.
func (t traffic) routable(scenario fanout.Scenario, size int) float64 {
	n := float64(size * unitConnections)
	switch {
	case scenario == fanout.Group:
		return min(n/5, max(10_000, n/10))
	case t.rest:
		return n / 5
	case scenario == fanout.Connection, scenario == fanout.User:
		return min(n, max(20_000, n/5))
	}
	return 0
}

// exceeds names the limit of an instance of this size that the traffic passes, if any.
func (t traffic) exceeds(size int) string {
	inbound, outbound := t.bandwidth()
	var routing float64
	for _, s := range t.sends {
		if most := t.routable(s.scenario, size); most > 0 {
			routing += s.rate / most
		}
	}
	switch {
	case t.connections > size*unitConnections:
		return "connections"
	case outbound > float64(size)*unitOutbound*leeway:
		return "outbound bandwidth"
	case inbound > float64(size)*unitInbound*leeway:
		return "inbound bandwidth"
	case routing > leeway:
		return "routing"
	}
	return ""
}

// unitsNeeded returns the smallest size that carries the traffic, or 0, and what
// rules out the size below.
func (t traffic) unitsNeeded() (size int, limit string) {
	for _, size := range unitSizes {
		exceeded := t.exceeds(size)
		if exceeded == "" {
			return size, limit
		}
		limit = exceeded
	}
	return 0, limit
}

func (w *workload) adviseUnits(totals protocol.Totals) []string {
	seconds := totals.Measured.Seconds()
	if seconds <= 0 || totals.Connections == 0 || len(totals.Counters) <= fanout.OutboundBytes {
		return nil
	}
	counters := totals.Counters
	t := traffic{connections: totals.Connections, size: float64(len(w.Filler)), rest: w.service != nil}
	t.outbound = float64(max(counters[fanout.Outbound], totals.Stats.Deliveries.Expected)) / seconds
	if messages := counters[fanout.Inbound] + counters[fanout.Outbound]; !w.hub.carries && messages > 0 {
		t.size = float64(counters[fanout.InboundBytes]+counters[fanout.OutboundBytes]) / float64(messages)
	}
	for _, part := range w.Scenarios.Mix {
		t.sends = append(t.sends, sends{part.Scenario, part.Share * float64(counters[fanout.Inbound]) / seconds})
	}

	size, limit := t.unitsNeeded()
	needs := fmt.Sprintf("%s units, for its %s", units.Count(size), limit)
	switch size {
	case 0:
		needs = "more than the largest size, 1,000 units, for its " + limit
	case 1:
		needs = "1 unit"
	}
	inbound, outbound := t.bandwidth()

	return []string{fmt.Sprintf("On Azure this traffic needs %s. That is by Microsoft's guide to Azure SignalR Service, for %s, %s MB/s in and %s MB/s out.",
		needs, units.Plural(t.connections, "connection"), units.Number(inbound/megabyte), units.Number(outbound/megabyte))}
}
