package engine_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// onOneShard is for growth, which by default stays on one shard below 20,000 a second.
func onOneShard(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(&rig{T: t, shards: 1}) })
}

func atMost[T ~int | ~int64](r *rig, what string, got, most T) {
	r.Helper()
	if got > most {
		r.Errorf("%s = %v, want at most %v", what, got, most)
	}
}

// limitedTargets serve the given number of connections, at 100 ms a request.
var limitedTargets = map[string]func(served int) *sim.Server{
	"listen queue": func(served int) *sim.Server {
		target := sim.Constant(100 * ms)
		target.MaxServed = served
		return target
	},
	"listen queue, multiplexed": func(served int) *sim.Server {
		target := sim.Constant(100 * ms)
		target.MaxServed, target.Unordered = served, true
		return target
	},
	"refused": func(served int) *sim.Server {
		target := sim.Constant(100 * ms)
		target.Accept = func(_ time.Duration, slot protocol.ConnSlot) error {
			if slot.Index >= served {
				return errors.New("max number of clients reached")
			}
			return nil
		}
		return target
	},
	"closed": func(served int) *sim.Server {
		return &sim.Server{Serve: func(q sim.Request) sim.Reply {
			if q.Slot >= served {
				return sim.Reply{Drop: true}
			}
			return sim.Reply{After: 100 * ms}
		}}
	},
}

func TestARateThatTheServedConnectionsCanBearIsBorne(t *testing.T) {
	for name, limited := range limitedTargets {
		for _, served := range []int{5, 20, 200} {
			t.Run(name, func(t *testing.T) {
				onOneShard(t, func(r *rig) {
					l := load(knobs{engine.Rate: 8.5 * float64(served)})
					l.Poisson = true
					target := r.run(engine.Config{Load: l, Duration: time.Minute}, limited(served))
					atMost(r, "errors", target.Total.Requests.Errors(), target.Total.Requests.Due/100)
					atMost(r, "connections", target.PeakConnections, 2*served+10)
				})
			})
		}
	}
}

func TestATargetWithAConnectionLimitRecoversFromAnOverload(t *testing.T) {
	for name, limited := range limitedTargets {
		t.Run(name, func(t *testing.T) {
			onOneShard(t, func(r *rig) {
				server := limited(20)
				r.start(engine.Config{Load: load(knobs{engine.Rate: 400})}, server)
				time.Sleep(30 * time.Second)
				atMost(r, "connections in the overload", server.Open(), 21)
				r.set(engine.Rate, 170)
				time.Sleep(30 * time.Second)
				target := r.target()
				near(r, "replies in the overload", target.Steps[0].Stats.Replies, 6000)
				atMost(r, "connections at the peak", target.PeakConnections, 200)
				atMost(r, "errors afterwards", target.Steps[1].Stats.Requests.Errors(), 1) // a probe
				near(r, "p95 afterwards", target.Steps[1].Stats.Latency.Percentile(95), 100*ms)
			})
		})
	}
}

func TestGrowthGoesOnWhenALimitRises(t *testing.T) {
	onOneShard(t, func(r *rig) {
		server := sim.Constant(100 * ms)
		server.Accept = func(at time.Duration, slot protocol.ConnSlot) error {
			if at < 5*time.Second && slot.Index >= 20 {
				return errors.New("full")
			}
			return nil
		}
		total := r.run(engine.Config{Load: load(knobs{engine.Rate: 400}), Duration: 15 * time.Second}, server).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 6000, OK: 6000})
	})
}

func TestSlowAndFrozenTargetsAreNotTakenForLimited(t *testing.T) {
	for name, delay := range map[string]func(*rand.Rand, time.Duration) time.Duration{
		"slow": func(chance *rand.Rand, _ time.Duration) time.Duration {
			return time.Duration(2000+chance.IntN(3000)) * ms
		},
		"half slow": func(chance *rand.Rand, _ time.Duration) time.Duration {
			return ms + time.Duration(chance.IntN(2))*3*time.Second
		},
		"frozen": func(_ *rand.Rand, at time.Duration) time.Duration {
			if at > 2*time.Second && at < 7*time.Second {
				return 7*time.Second - at
			}
			return ms
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(10) {
				onOneShard(t, func(r *rig) {
					chance := rand.New(rand.NewPCG(seed, 0))
					total := r.run(engine.Config{Load: load(knobs{engine.Rate: 200}), Duration: 15 * time.Second},
						&sim.Server{Serve: func(q sim.Request) sim.Reply { return sim.Reply{After: delay(chance, q.At)} }}).Total
					same(r, "requests", total.Requests, stats.Requests{Due: 3000, OK: 3000})
					near(r, "mean latency", total.Latency.Mean(), total.Service.Mean())
				})
			}
		})
	}
}

func TestTheCeilingHoldsAClosedLoopAndIsNotLatency(t *testing.T) {
	for _, users := range []float64{1, 10, 500} {
		onShards(t, func(r *rig) {
			perSecond := map[time.Duration]int{}
			total := r.run(engine.Config{Load: load(knobs{engine.Users: users, engine.Pipeline: 2}), MaxRate: 100, Duration: 10 * time.Second},
				&sim.Server{Serve: func(q sim.Request) sim.Reply {
					perSecond[q.At/time.Second]++
					return sim.Reply{After: ms}
				}}).Total
			near(r, "requests", total.Requests.OK, 1000)
			near(r, "throttled", total.Throttled, 1000)
			same(r, "latency", total.Latency.Max(), ms)
			for _, n := range perSecond {
				atMost(r, "requests in a second", n, 100+r.shards)
			}
		})
	}
}

func TestTheCeilingHoldsWhenTheRateIsTurnedOff(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Rate: 50}), MaxRate: 100}, sim.Constant(ms))
		time.Sleep(5 * time.Second)
		r.set(engine.Rate, 0)
		time.Sleep(10 * time.Second)
		near(r, "requests", r.target().Steps[1].Stats.Requests.Due, 1000)
	})
}

func TestALoopBelowTheCeilingIsNotHeldBack(t *testing.T) {
	onShards(t, func(r *rig) {
		total := r.run(engine.Config{Load: load(knobs{engine.Users: 10}), MaxRate: 200, Duration: 10 * time.Second}, sim.Constant(100*ms)).Total
		same(r, "requests", total.Requests.OK, 1000)
		atMost(r, "throttled", total.Throttled, 10)
	})
}

func TestOverflowIsSharedAmongTheRowsOfAMix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, server := &rig{T: t, shards: 16, machine: sim.Machine{Grain: ms / 100}}, sim.Constant(time.Second/2)
		server.Operations, server.Weights = []string{"rare", "common"}, protocol.Weights{10, 100}
		target := r.run(engine.Config{Load: load(knobs{engine.Rate: 1e9, engine.Connections: 1}), Duration: 3 * ms, Timeout: time.Second}, server)
		same(r, "due", target.Total.Requests.Due, 3e6)
		near(r, "the common row", target.Operations[1].Stats.Requests.Due, 2.7e6)
	})
}

func TestUsersBeyondTheQueueKeepTheirLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// On 16 shards the queue holds 16,384 requests.
		r := &rig{T: t, shards: 16}
		total := r.run(engine.Config{Load: load(knobs{engine.Users: 20_000, engine.Connections: 1}), Duration: 6 * time.Second},
			sim.Constant(ms/10)).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 60_000, OK: 60_000})
		near(r, "latency", total.Latency.Percentile(50), 2*time.Second)
	})
}

func TestUsersWhoThinkDoNotStartInAHerd(t *testing.T) {
	onShards(t, func(r *rig) {
		l := load(knobs{engine.Users: 100})
		l.ThinkMin, l.ThinkMax = time.Second, time.Second
		total := r.run(engine.Config{Load: l, Duration: 5 * time.Second}, sim.Queue(1, func() time.Duration { return 2 * ms })).Total
		same(r, "latency", total.Latency.Max(), 2*ms)
	})
}
