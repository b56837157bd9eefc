package signalr

import (
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func streamsAreTimed(h dotnetHub) {
	w := h.workload("/chat", "stream", "true", "method", "Count", "arguments", "[5, 200]", "skip-probe", "true")
	got := loadtest.Start(h.T, w, engine.Config{Requests: 6, Load: loadtest.Closed(2, 3)}).Wait()
	h.waitFor(hubCounts{Messages: 6, Deliveries: loadtest.Counter(got, "events")})
	first, gaps := got.Total.Timers[0], got.Total.Timers[1]
	if got.Total.Latency.Count() != 6 || first.Count() != 6 || gaps.Count() != 24 || first.Min() < 190*time.Millisecond || got.Total.Latency.Min() < 950*time.Millisecond {
		h.Errorf("%+v, with %d first items from %v and %d gaps", got.Total.Requests, first.Count(), first.Min(), gaps.Count())
	}
}

func endlessStreamsAreHeldAndCancelled(h dotnetHub) {
	config := engine.Config{Load: loadtest.Closed(1, 3)}
	r := loadtest.Start(h.T, h.workload("/chat", "stream", "true", "method", "Endless", "skip-probe", "true"), config)
	r.Until("three streams", func(target engine.TargetSnapshot) bool { return target.Total.Requests.Held == 3 })
	testrig.Check(h, r.SetLoad(config.Load.With(engine.Pipeline, 1)))
	h.waitFor(hubCounts{Messages: 2, Open: 1})
	if got := r.End(); got.Total.Requests.OK != 3 || got.Total.Latency.Count() != 0 || len(got.Errors) > 0 {
		h.Errorf("%+v, %v", got.Total.Requests, got.Errors)
	}
}

func TestStreamsInMessagePack(t *testing.T) {
	w := loadtest.Workload(t, Protocol, startBuiltIn(t, false).URLs["hub"], "hub-protocol", messagePack, "stream", "true", "method", "Counter", "arguments", "[3, 1]")
	if got := loadtest.Start(t, w, twelve).Wait(); got.Total.Requests.OK != 30 || loadtest.Counter(got, "events") != 90 {
		t.Errorf("%+v, %v", got.Total.Requests, got.Counters)
	}
}
