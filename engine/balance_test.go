package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// opensOnly returns a target that takes 10 ms a request, on the connections that it lets open.
func opensOnly(opens func(at time.Duration, slot int) bool) *sim.Server {
	target := sim.Constant(10 * ms)
	target.Accept = func(at time.Duration, slot protocol.ConnSlot) error {
		if !opens(at, slot.Index) {
			return errors.New("full")
		}
		return nil
	}
	return target
}

// Of 48 connections on 3 shards, these are three on the first, one on the second and none on the third.
func fourSlots(_ time.Duration, slot int) bool { return slot == 1 || slot%3 == 0 && slot < 9 }

func TestARateIsSentOnTheConnectionsThatOpen(t *testing.T) {
	for _, kind := range []string{"requests", "sessions", "journeys"} {
		t.Run(kind, func(t *testing.T) {
			onShards(t, func(r *rig) {
				server := opensOnly(fourSlots)
				if server.Sessions = kind == "sessions"; kind == "journeys" {
					server.Journey, server.Operations = &sim.Journey{}, []string{"call"}
				}
				l := load(knobs{engine.Rate: 300, engine.Connections: 48, engine.Pipeline: 1})
				total := r.run(engine.Config{Load: l, Duration: 2 * time.Second, Timeout: time.Second}, server).Total
				same(r, "requests", total.Requests, stats.Requests{Due: 600, OK: 600})
				atMost(r, "latency", total.Latency.Max(), 60*ms)
			})
		})
	}
}

func TestConnectionsInAListenQueueLoseOnlyTheirOwnRequests(t *testing.T) {
	onShards(t, func(r *rig) {
		server := sim.Constant(10 * ms)
		server.MaxServed = 2
		l := load(knobs{engine.Rate: 100, engine.Connections: 16})
		total := r.run(engine.Config{Load: l, Duration: 5 * time.Second, Timeout: 2 * time.Second}, server).Total
		same(r, "due", total.Requests.Due, 500)
		same(r, "unsent", total.Requests.Unsent, 0)
		atMost(r, "timed out", total.Requests.TimedOut, 3*14)
	})
}

func TestAClosedLoopQueuesForTheConnectionsThatOpen(t *testing.T) {
	onShards(t, func(r *rig) {
		total := r.run(engine.Config{Load: load(knobs{engine.Users: 48}), Duration: 2 * time.Second, Timeout: time.Second}, opensOnly(fourSlots)).Total
		same(r, "errors", total.Requests.Errors(), 0)
		near(r, "requests", total.Requests.OK, 800)
		near(r, "latency", total.Latency.Percentile(50), 120*ms)
	})
}

func TestUsersLeaveAShardThatLosesItsConnectionsAndReturn(t *testing.T) {
	for _, rate := range []float64{0, 100} {
		onShards(t, func(r *rig) {
			shut := func(at time.Duration, slot int) bool { return at > 2*time.Second && at < 6*time.Second && slot >= 2 }
			server := opensOnly(func(at time.Duration, slot int) bool { return !shut(at, slot) })
			dropped, usedLater := int64(0), map[int]bool{}
			server.Serve = func(q sim.Request) sim.Reply {
				if shut(q.At, q.Slot) {
					dropped++
				} else if q.At > 9*time.Second {
					usedLater[q.Slot] = true
				}
				return sim.Reply{After: 10 * ms, Drop: shut(q.At, q.Slot)}
			}
			l := load(knobs{engine.Connections: 16, engine.Rate: rate})
			target := r.run(engine.Config{Load: l, Duration: 10 * time.Second, Timeout: time.Second}, server)
			same(r, "errors", target.Total.Requests.Errors(), dropped)
			same(r, "connections in use afterwards", len(usedLater), 16)
			same(r, "opened", target.Connections.Opened, 16+14)
			if rate > 0 {
				same(r, "due", target.Total.Requests.Due, 1000)
			}
		})
	}
}
