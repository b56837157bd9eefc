package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

// These tests are ways in which load testers have misled their users.

func TestAFreezeShowsInLatencyAndNotInServiceTime(t *testing.T) {
	onShards(t, func(r *rig) {
		start := time.Duration(-1)
		frozen := &sim.Server{Serve: func(q sim.Request) sim.Reply {
			if start < 0 {
				start = q.At
			}
			if at := q.At - start; at >= 2*time.Second && at < 7*time.Second {
				return sim.Reply{After: 7*time.Second - at}
			}
			return sim.Reply{After: 10 * time.Microsecond}
		}}
		total := r.run(engine.Config{
			Load: load(knobs{engine.Rate: 1000, engine.Connections: 16}), Duration: 10 * time.Second, Timeout: 30 * time.Second,
		}, frozen).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 10_000, OK: 10_000})
		near(r, "p75", total.Latency.Percentile(75), 2500*ms)
		near(r, "p99", total.Latency.Percentile(99), 4900*ms)
		near(r, "service p99", total.Service.Percentile(99), 10*time.Microsecond)
	})
}

func TestLongRepliesAreNotClipped(t *testing.T) {
	onShards(t, func(r *rig) {
		total := r.run(engine.Config{Load: load(knobs{engine.Users: 2}), Duration: time.Second, Timeout: time.Minute},
			&sim.Server{Serve: func(q sim.Request) sim.Reply {
				return sim.Reply{After: []time.Duration{4 * time.Second, 20 * time.Second}[q.User]}
			}}).Total
		same(r, "min", total.Latency.Min(), 4*time.Second)
		same(r, "max", total.Latency.Max(), 20*time.Second)
	})
}

func TestALateReplyIsNotCreditedToTheNextRequest(t *testing.T) {
	for _, unordered := range []bool{false, true} {
		onShards(t, func(r *rig) {
			slow := sim.Constant(3 * time.Second)
			slow.Unordered = unordered
			target := r.run(engine.Config{Load: engine.DefaultLoad(), Duration: 9 * time.Second, Timeout: 2 * time.Second}, slow)
			same(r, "requests", target.Total.Requests, stats.Requests{Due: 50, TimedOut: 50})
			p50, _ := target.Total.Percentile(50)
			same(r, "p50", p50, stats.Never)
			same(r, "errors", target.Errors[0], engine.Cause{Text: protocol.CauseTimedOut, Count: 50})
		})
	}
}

func TestRequestsBehindATimeOutFailWithThatCause(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{
			Load: load(knobs{engine.Rate: 2, engine.Users: 1, engine.Pipeline: 4}), Requests: 3, Timeout: 2 * time.Second,
		}, &sim.Server{Serve: func(sim.Request) sim.Reply { return sim.Reply{Hang: true} }})
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 3, TimedOut: 1, Failed: 2})
		same(r, "errors", target.Errors[0], engine.Cause{Text: protocol.CauseBehindTimeout, Count: 2})
	})
}

func TestFastRefusalsFlatterNothing(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		total := r.run(engine.Config{Load: load(knobs{engine.Rate: 100}), Duration: 10 * time.Second},
			&sim.Server{Serve: func(sim.Request) sim.Reply {
				if served++; served%4 != 0 {
					return sim.Reply{Cause: "HTTP 429"}
				}
				return sim.Reply{After: 2 * time.Second}
			}}).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 1000, OK: 250, Failed: 750})
		near(r, "p50", total.Latency.Percentile(50), 2*time.Second)
		same(r, "failures", total.Failure.Count(), 750)
	})
}

func TestARateBeyondTheWindowIsUnsent(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: load(knobs{engine.Rate: 5, engine.Connections: 1}), Duration: 9500 * ms},
			sim.Constant(time.Second))
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 48, OK: 10, Unsent: 38})
		same(r, "waited", target.Total.Waited, 47)
		_, achieved, _ := target.Steps[0].Point()
		same(r, "achieved", achieved, 1)
	})
}

func TestCuttingUsersKeepsTheRate(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		r.start(engine.Config{Load: load(knobs{engine.Rate: 100, engine.Users: 500}), Duration: 20 * time.Second, Timeout: time.Second},
			&sim.Server{Serve: func(sim.Request) sim.Reply {
				served++
				return sim.Reply{After: ms, Hang: served%20 == 0}
			}})
		time.Sleep(10 * time.Second)
		r.set(engine.Users, 50)
		total := r.finish().Targets[0].Total
		same(r, "due", total.Requests.Due, 2000)
		same(r, "timed out", total.Requests.TimedOut, int64(served/20))
		p99, _ := total.Percentile(99)
		same(r, "p99", p99, stats.Never)
		same(r, "objective", objective(r.T, "p99<100ms,errors<50%").Judge(search.Figures{Stats: total}).Outcome, search.Fail)
	})
}

func TestRatesAreExactAndEven(t *testing.T) {
	for _, c := range []struct{ rate, connections float64 }{{101, 10}, {0.5, 10}, {10, 50}, {30_000, 7}} {
		onShards(t, func(r *rig) {
			var arrivals []time.Duration
			slots := map[int]bool{}
			r.run(engine.Config{Load: load(knobs{engine.Rate: c.rate, engine.Connections: c.connections}), Requests: 202},
				&sim.Server{Serve: func(q sim.Request) sim.Reply {
					arrivals, slots[q.Slot] = append(arrivals, q.At), true
					return sim.Reply{After: time.Microsecond}
				}})
			same(r, "arrivals", len(arrivals), 202)
			same(r, "connections used", len(slots), int(c.connections))
			for i, at := range arrivals {
				if off := at - arrivals[0] - time.Duration(float64(i)/c.rate*1e9); off.Abs() > 2 {
					r.Fatalf("at %v/s, request %d is %v off its time", c.rate, i, off)
				}
			}
			near(r, "rate", 202/r.Snapshot().Measured.Seconds(), c.rate)
		})
	}
}

func TestEachPrimaryHasAWindowOfItsOwn(t *testing.T) {
	onShards(t, func(r *rig) {
		cluster := sim.Constant(time.Second)
		cluster.Primaries = 3
		r.start(engine.Config{Load: load(knobs{engine.Users: 300, engine.Pipeline: 10}), Duration: 1500 * ms}, cluster)
		time.Sleep(500 * ms)
		same(r, "actual", r.target().Actual, engine.Actual{Users: 300, Connections: 900, Primaries: 3, InFlight: 9000, MaxInFlight: 9000})
		target := r.finish().Targets[0]
		same(r, "latency", target.Total.Latency.Max(), time.Second)
		same(r, "one primary's share", target.Endpoints[2].Stats.Requests, stats.Requests{Due: 6000, OK: 6000})
	})
}

func TestATargetThatStopsAnsweringDoesNotHoldTheEnd(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Users: 6}), Duration: 5 * time.Second}, &sim.Server{
			Primaries: 3,
			Serve: func(q sim.Request) sim.Reply {
				return sim.Reply{After: 10 * ms, Hang: q.Endpoint == 1 && q.At > 4*time.Second}
			}})
		snapshot := r.finish()
		same(r, "timed out", snapshot.Targets[0].Total.Requests.TimedOut, 6)
		same(r, "measured", snapshot.Measured, 5*time.Second)
		if snapshot.Age > 15*time.Second {
			r.Errorf("the run took %v", snapshot.Age)
		}
	})
}

func TestTheLimitNamesAFrozenPrimary(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Connections: 16, engine.Rate: 300}), Duration: 5 * time.Second}, &sim.Server{
			Primaries: 3,
			Serve: func(q sim.Request) sim.Reply {
				return sim.Reply{After: ms, Hang: q.Endpoint == 1 && q.At > time.Second}
			}})
		time.Sleep(2 * time.Second)
		before := r.Snapshot()
		time.Sleep(time.Second)
		want := "Limited by the target: " + before.Targets[0].Endpoints[1].Name + " is not answering."
		same(r, "limit", search.Diagnose(before, r.Snapshot(), 0).Text, want)
		r.finish()
	})
}

func TestLoadResumesAfterAnOutage(t *testing.T) {
	onShards(t, func(r *rig) {
		down := func(at time.Duration) bool { return at > 2*time.Second && at < 6*time.Second }
		target := r.run(engine.Config{Load: engine.DefaultLoad(), Duration: 12 * time.Second}, &sim.Server{
			Serve: func(q sim.Request) sim.Reply { return sim.Reply{After: 10 * ms, Drop: down(q.At)} },
			Accept: func(at time.Duration, _ protocol.ConnSlot) error {
				if down(at) {
					return errors.New("connection refused")
				}
				return nil
			}})
		same(r, "errors", target.Total.Requests.Errors(), 10)
		same(r, "opened", target.Connections.Opened, 20)
		same(r, "cause", target.Errors[0].Text, "connection refused")
		if attempts := target.Connections.Failed; attempts > 100 {
			r.Errorf("%d attempts in 4 s is no backoff", attempts)
		}
		if target.Total.Requests.OK < 6000 || target.Total.Latency.Max() < 3900*ms {
			r.Errorf("%d ok, at most %v: want the load back and the outage shown", target.Total.Requests.OK, target.Total.Latency.Max())
		}
	})
}

func TestAnUnreachableTargetEndsTheRun(t *testing.T) {
	for _, spawnRate := range []float64{0, 1} {
		onShards(t, func(r *rig) {
			r.start(engine.Config{Load: load(knobs{engine.SpawnRate: spawnRate})},
				&sim.Server{Accept: func(time.Duration, protocol.ConnSlot) error { return errors.New("no \x1b[2Jentry") }})
			snapshot := r.finish()
			same(r, "failure", snapshot.Failure, "sim://target: no entry")
			if snapshot.Age > time.Second {
				r.Errorf("it took %v to say so", snapshot.Age)
			}
		})
	}
}

func TestAStalledTargetDoesNotSlowTheOther(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Users: 4}), Duration: time.Second}, sim.Constant(10*ms), sim.Constant(time.Hour))
		targets := r.finish().Targets
		same(r, "the fast one", targets[0].Total.Requests, stats.Requests{Due: 400, OK: 400})
		same(r, "the stalled one", targets[1].Total.Requests, stats.Requests{Due: 4, TimedOut: 4})
	})
}

func TestASlowTargetDoesNotLowerTheOthersRate(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Users: 1}), Requests: 100}, sim.Constant(10*ms), sim.Constant(time.Second))
		targets := r.finish().Targets
		same(r, "seconds", [2]time.Duration{targets[0].Measured, targets[1].Measured}, [2]time.Duration{time.Second, 100 * time.Second})
	})
}

func TestABacklogIsNotThroughput(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: load(knobs{engine.Rate: 200}), Duration: 5500 * ms},
			sim.Queue(1, func() time.Duration { return 10 * ms }))
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 1100, OK: 1100})
		_, achieved, _ := target.Steps[0].Point()
		near(r, "achieved", achieved, 100)
	})
}

func TestRepliesThatComeInWavesDoNotSkewThroughput(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: load(knobs{engine.Users: 70}), Duration: 3 * time.Second}, sim.Constant(2*time.Second))
		_, achieved, _ := target.Steps[0].Point()
		near(r, "achieved", achieved, 35)
	})
}

func TestCausesAreBounded(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: engine.DefaultLoad(), Requests: 1000},
			&sim.Server{Serve: func(q sim.Request) sim.Reply {
				return sim.Reply{After: ms, Cause: q.At.String() + string(rune('a'+q.User))}
			}})
		var counted int64
		for cause := range slices.Values(target.Errors) {
			counted += cause.Count
		}
		same(r, "errors counted", counted, 1000)
		same(r, "causes are few", len(target.Errors) <= 101, true)
	})
}

// The simulated driver has no files, so this turns the knobs on the real ones too.
func TestKnobsAndFaultsLeakNoFileOnAnyDriver(t *testing.T) {
	files := func() int {
		open, _ := os.ReadDir("/dev/fd")
		return len(open)
	}
	var asked atomic.Int64
	onDrivers(t, 10, func(int) bool { return asked.Add(1)%37 != 0 }, func(r *rig, l *lines, config engine.Config) {
		before, chance := files(), rand.New(rand.NewPCG(1, 2))
		config.Load = engine.DefaultLoad()
		var err error
		if r.Controller, err = engine.Start(config); err != nil {
			r.Fatal(err)
		}
		for range 5 {
			served := l.served.Load()
			testrig.Wait(r, "more requests", func() bool { return l.served.Load() > served+20 })
			knob := []engine.Knob{engine.Users, engine.Connections, engine.Pipeline}[chance.IntN(3)]
			r.set(knob, float64(1+chance.IntN(20)))
		}
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		r.Stop(ctx)
		same(r, "some failed", r.finish().Targets[0].Total.Requests.Failed > 0, true)
		testrig.Wait(r, "every file to be closed", func() bool { return files() <= before })
	})
}

func TestAUserWhoWaitsForANewConnectionAtTheEndIsNoError(t *testing.T) {
	onShards(t, func(r *rig) {
		target := &sim.Server{DialTime: 600 * ms, Serve: func(q sim.Request) sim.Reply {
			return sim.Reply{After: 100 * ms, Drop: q.At > 2200*ms}
		}}
		requests := r.run(engine.Config{Load: load(knobs{engine.Connections: 1}), Duration: 2 * time.Second}, target).Total.Requests
		same(r, "the dropped and the unsent", [2]int64{requests.Failed, requests.Unsent}, [2]int64{1, 0})
	})
}

// advised is a target whose advice is the time that it is given to work out rates from.
type advised struct{ *sim.Server }

func (a advised) Describe() protocol.Description {
	d := a.Server.Describe()
	d.Advise = func(totals protocol.Totals) []string { return []string{totals.Measured.String()} }
	return d
}

func TestAdviceTakesNoRateFromARunThatWasLargelySpawning(t *testing.T) {
	for spawnRate, want := range map[float64]string{0: "20s", 2: "0s"} {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, shards: 1}
			r.start(engine.Config{
				Workloads: []protocol.Workload{advised{sim.Constant(time.Second)}}, Duration: 20 * time.Second,
				Load: load(knobs{engine.Connections: 20, engine.SpawnRate: spawnRate}),
			})
			same(r, "the time", r.finish().Targets[0].Advice[0], want)
		})
	}
}

func TestAQueueThatFillsAndStaysFullEarnsNoThroughput(t *testing.T) {
	for _, knobs := range []knobs{{engine.Rate: 80}, {engine.Rate: 400}, {engine.Users: 200}} {
		onShards(t, func(r *rig) {
			var freeAt time.Duration
			limiter := &sim.Server{Serve: func(q sim.Request) sim.Reply { // 40 a second, with room for 200
				if freeAt-q.At > 5*time.Second {
					return sim.Reply{Cause: "refused"}
				}
				freeAt = max(freeAt, q.At) + 25*ms
				return sim.Reply{After: freeAt - q.At}
			}}
			near(r, "throughput", r.run(engine.Config{Load: load(knobs), Duration: 8 * time.Second}, limiter).Throughput(), 40)
		})
	}
}

func TestTurningConnectionsDownLosesNoRequestOnABusyMachine(t *testing.T) {
	onShards(t, func(r *rig) {
		r.machine.Grain = 7 * ms
		r.start(engine.Config{Load: load(knobs{engine.Rate: 2000, engine.Connections: 64}), Duration: time.Second}, &sim.Server{
			Sessions: true, Serve: func(sim.Request) sim.Reply { return sim.Reply{After: ms} },
		})
		time.Sleep(500 * ms)
		r.set(engine.Connections, 1)
		same(r, "unsent", r.finish().Targets[0].Total.Requests.Unsent, 0)
	})
}

func TestThePeakLeavesOutConnectionsThatWereNotDialled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, server := &rig{T: t, shards: 1}, sim.Constant(10*ms)
		server.ConnectionPerRequest = true
		target := r.run(engine.Config{Load: load(knobs{engine.Rate: 20, engine.Connections: 10}), Duration: time.Second}, server)
		same(r, "opened", target.Connections.Opened, 20)
		same(r, "peak", target.PeakConnections, 1)
	})
}

func TestAConnectionForEachRequestNeverWaitsOutABackOff(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		server := &sim.Server{
			ConnectionPerRequest: true,
			Serve:                func(sim.Request) sim.Reply { served++; return sim.Reply{After: 10 * ms, Drop: served%5 == 0} },
			Accept: func(at time.Duration, _ protocol.ConnSlot) error {
				if at >= 2*time.Second && at < 5*time.Second {
					return errors.New("connection refused")
				}
				return nil
			},
		}
		total := r.run(engine.Config{Load: load(knobs{engine.Rate: 50, engine.Connections: 16}), Duration: 7 * time.Second}, server).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 350, OK: 160, Failed: 150 + 40})
		same(r, "slowest", total.Latency.Max(), 10*ms)
	})
}

func TestASlowTargetGetsItsThroughputHoweverTheRunEnds(t *testing.T) {
	for want, config := range map[float64]engine.Config{
		5:        {Load: load(knobs{engine.Rate: 5, engine.Connections: 16}), Requests: 10},
		16.0 / 3: {Load: load(knobs{engine.Users: 16}), Duration: 10 * time.Second},
	} {
		onShards(t, func(r *rig) {
			near(r, "throughput", r.run(config, sim.Constant(3*time.Second)).Throughput(), want)
		})
	}
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Rate: 10, engine.Connections: 48}), Requests: 100}, sim.Constant(3*time.Second))
		time.Sleep(1950 * ms)
		r.set(engine.Connections, 64)
		time.Sleep(time.Minute)
		near(r, "throughput over two steps", r.target().Throughput(), 10)
	})
	onShards(t, func(r *rig) {
		queue := sim.Queue(1, func() time.Duration { return 100 * ms })
		config := engine.Config{Load: load(knobs{engine.Rate: 20, engine.Connections: 160}), Requests: 150}
		near(r, "throughput with a backlog", r.run(config, queue).Throughput(), 10)
	})
}

func TestBytesAfterTheEndAreToldApart(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: load(knobs{engine.Rate: 10}), Duration: 4 * time.Second}, sim.Constant(950*ms))
		same(r, "late", target.BytesLate*40, target.BytesReceived*9)
	})
}

func TestOnlyDialledConnectionsCountAsOpen(t *testing.T) {
	onShards(t, func(r *rig) {
		server := sim.Constant(100 * ms)
		server.ConnectionPerRequest, server.DialTime = true, 100*ms
		r.start(engine.Config{Load: load(knobs{engine.Rate: 20, engine.Connections: 16})}, server)
		time.Sleep(1025 * ms)
		target := r.target()
		same(r, "open or being opened", target.Actual.Connections, 4)
		same(r, "missing", target.Actual.Dialing, 0)
		same(r, "the step's", target.LastStep().Connections, 16)
	})
}

func TestAPauseCountsWhatAnOutageKeptWaiting(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: engine.DefaultLoad()}, &sim.Server{
			Serve: func(q sim.Request) sim.Reply { return sim.Reply{After: 10 * ms, Drop: q.At > time.Second} },
			Accept: func(at time.Duration, _ protocol.ConnSlot) error {
				if at > time.Second {
					return errors.New("connection refused")
				}
				return nil
			}})
		time.Sleep(9 * time.Second)
		paused := r.Snapshot().Load
		paused.Paused = true
		same(r, "error", r.SetLoad(paused), nil)
		time.Sleep(time.Second)
		same(r, "unsent", r.target().Total.Requests.Unsent, 10)
	})
}

func TestTurningTheLoadOffDoesNotTimeOutARedirect(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: engine.DefaultLoad(), Duration: 20 * time.Second},
			&sim.Server{Serve: func(sim.Request) sim.Reply { return sim.Reply{After: time.Second, Cause: sim.Redirect} }})
		time.Sleep(500 * ms)
		r.set(engine.Users, 0)
		same(r, "requests", r.finish().Targets[0].Total.Requests, stats.Requests{Due: 10, Cancelled: 10})
	})
}

func TestARunWhoseFirstShardCannotStartSaysWhy(t *testing.T) {
	onOneShard(t, func(r *rig) {
		failing := driver.Kind{Simulated: true, New: func() (driver.Driver, error) { return nil, errors.New("too many open files") }}
		var err error
		r.Controller, err = engine.Start(engine.Config{Workloads: []protocol.Workload{sim.Constant(ms)}, Load: engine.DefaultLoad(), Driver: failing})
		same(r, "error", err, nil)
		same(r, "the cause is named", strings.Contains(r.finish().Failure, "too many open files"), true)
	})
}
