package tui

import (
	"math"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

func TestTheWholeRunsRatesLeaveOutABacklog(t *testing.T) {
	var drained target
	drained.Measured, drained.Counters = 10*time.Second, []engine.Counter{{Name: stats.Outbound, Value: 1000}}
	drained.Steps = []engine.Step{{Load: engine.DefaultLoad().With(engine.Rate, 100)}}
	drained.Total = stats.Stats{Requests: stats.Requests{Due: 1000, OK: 1000}, Replies: 600, Deliveries: stats.Deliveries{Received: 1000}}
	for due := time.Duration(0); due < drained.Measured; due += 10 * time.Millisecond {
		drained.Total.Record(due, due, due*5/3)
	}
	for _, drained.FanOut = range []bool{true, false} {
		if got := drained.wholeTraffic(); math.Round(got.rate) != 60 || math.Round(got.counters[stats.Outbound]) != 60 {
			t.Errorf("fan-out %v: %v sends and %v", drained.FanOut, got.rate, got.counters)
		}
	}
}
