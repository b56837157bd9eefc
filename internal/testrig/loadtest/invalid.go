package loadtest

import (
	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
)

// Invalid returns why the workload does not trust a run's latencies, or "".
func Invalid(workload protocol.Workload, target engine.TargetSnapshot) string {
	invalid := workload.Describe().Invalid
	if invalid == nil {
		return ""
	}
	totals := protocol.Totals{Stats: target.Total}
	for _, counter := range target.Counters {
		totals.Counters = append(totals.Counters, counter.Value)
	}
	return invalid(totals)
}
