package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

func TestEveryKnobTurnsBothWaysWithoutAnError(t *testing.T) {
	onShards(t, func(r *rig) {
		target := sim.Constant(10 * ms)
		target.DialTime = 30 * ms
		r.start(engine.Config{Load: engine.DefaultLoad()}, target)
		for _, turn := range []struct {
			knob              engine.Knob
			value             float64
			connections, rate int
		}{
			{engine.Connections, 40, 40, 4000},
			{engine.Pipeline, 5, 40, 20_000},
			{engine.Users, 8, 40, 4000},
			{engine.Pipeline, 1, 40, 800},
			{engine.Connections, 2, 2, 200},
			{engine.Rate, 50, 2, 50},
			{engine.Rate, 0, 2, 200},
			{engine.Users, 0, 2, 0},
		} {
			r.set(turn.knob, turn.value)
			time.Sleep(2500 * ms)
			steps := r.target().Steps
			_, rate, _ := steps[len(steps)-1].Point()
			near(r, "rate after "+turn.knob.String(), rate, float64(turn.rate))
			same(r, "connections at the target", target.Open(), turn.connections)
		}
		end := r.Stop(context.Background()).Targets[0]
		same(r, "errors", end.Total.Requests.Errors()+end.Total.Requests.Cancelled, 0)
		same(r, "connections opened", end.Connections.Opened, 40)
		same(r, "latency while connecting", end.Steps[1].Stats.Latency.Max(), 10*ms)
		same(r, "left open", target.Open(), 0)
	})
}

func TestUsersQueueForAConnection(t *testing.T) {
	onShards(t, func(r *rig) {
		total := r.run(engine.Config{Load: load(knobs{engine.Users: 40, engine.Connections: 4}), Duration: 10 * time.Second},
			sim.Constant(10*ms)).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 4000, OK: 4000})
		near(r, "latency", total.Latency.Percentile(50), 100*ms)
		near(r, "service time", total.Service.Percentile(50), 10*ms)
	})
}

func TestSpawningGoesAtItsRateBothWays(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Users: 100, engine.SpawnRate: 10})}, sim.Constant(50*ms))
		time.Sleep(4950 * ms)
		same(r, "users half way", r.target().Actual.Users, 50)
		time.Sleep(10 * time.Second)
		steps := r.target().Steps
		same(r, "steps", len(steps), 6)
		same(r, "moving", [2]bool{steps[4].Moving, steps[5].Moving}, [2]bool{true, false})
		r.set(engine.Users, 20)
		time.Sleep(2980 * ms)
		same(r, "users on the way down", r.target().Actual.Users, 70)
		same(r, "errors", r.target().Total.Requests.Errors(), 0)
	})
}

func TestAnIntervalKeepsEachUsersBeat(t *testing.T) {
	onShards(t, func(r *rig) {
		beats := map[int][]time.Duration{}
		l := load(knobs{engine.Users: 20})
		l.Interval = time.Second
		total := r.run(engine.Config{Load: l, Duration: 10 * time.Second}, &sim.Server{Sessions: true, Serve: func(q sim.Request) sim.Reply {
			beats[q.User] = append(beats[q.User], q.At)
			return sim.Reply{After: 3 * time.Second}
		}}).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 200, OK: 200})
		for user, times := range beats {
			for i, at := range times {
				same(r, "beat", at-beats[0][0], time.Duration(user)*50*ms+time.Duration(i)*time.Second)
			}
		}
	})
}

func TestThinkTimeIsNotLatency(t *testing.T) {
	onShards(t, func(r *rig) {
		l := load(knobs{engine.Users: 75})
		l.ThinkMin, l.ThinkMax = 500*ms, time.Second
		total := r.run(engine.Config{Load: l, Duration: 2 * time.Minute}, sim.Constant(100*ms)).Total
		near(r, "requests", total.Requests.OK, 75*120*1000/850)
		same(r, "latency", total.Latency.Max(), 100*ms)
	})
}

func TestPoissonArrivalsHaveTheRateAndItsSpread(t *testing.T) {
	onShards(t, func(r *rig) {
		l := load(knobs{engine.Rate: 2000, engine.Connections: 32})
		l.Poisson = true
		var last time.Duration
		var gaps stats.Histogram
		r.run(engine.Config{Load: l, Duration: time.Minute}, &sim.Server{Serve: func(q sim.Request) sim.Reply {
			gaps.Record(q.At - last)
			last = q.At
			return sim.Reply{}
		}})
		near(r, "requests", gaps.Count(), 120_000)
		near(r, "share of gaps below the mean", 1-float64(gaps.CountAbove(500*time.Microsecond))/float64(gaps.Count()), 0.632)
	})
}

func TestWarmupAndPausesAreOutsideEveryCount(t *testing.T) {
	onShards(t, func(r *rig) {
		served := 0
		r.start(engine.Config{Load: load(knobs{engine.Rate: 100}), Warmup: 2 * time.Second, Duration: 5 * time.Second},
			&sim.Server{Serve: func(sim.Request) sim.Reply {
				if served++; served <= 200 {
					return sim.Reply{Cause: "cold"}
				}
				return sim.Reply{After: ms}
			}})
		time.Sleep(time.Second)
		same(r, "phase", r.Snapshot().Phase, engine.WarmingUp)
		same(r, "errors while warming up", r.target().Errors[0].Text, "cold")
		time.Sleep(2 * time.Second)
		for _, paused := range []bool{true, false} {
			l := r.Snapshot().Load
			l.Paused = paused
			same(r, "error", r.SetLoad(l), nil)
			time.Sleep(time.Minute)
		}
		end := r.finish()
		same(r, "requests", end.Targets[0].Total.Requests, stats.Requests{Due: 500, OK: 500})
		same(r, "served", served, 700)
		same(r, "measured", end.Measured, 5*time.Second)
		same(r, "steps and errors", [2]int{len(end.Targets[0].Steps), len(end.Targets[0].Errors)}, [2]int{1, 0})
	})
}

func TestTheRequestLimitIsExact(t *testing.T) {
	onShards(t, func(r *rig) {
		target := r.run(engine.Config{Load: load(knobs{engine.Users: 50, engine.Connections: 7, engine.Pipeline: 3}), Requests: 1001, Warmup: time.Second},
			sim.Constant(ms))
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 1001, OK: 1001})
	})
}

// A numbered workload gives each request the next number of a sequence.
type numbered struct {
	*sim.Server
	sequence protocol.Sequence
	uses     [300_000]atomic.Int32
	ahead    atomic.Bool // numbers were taken before they were needed
	drawn    atomic.Uint64
}

type numberedWorker struct {
	protocol.Worker
	*numbered
	shard protocol.Shard
}

func (n *numbered) NewWorker(shard protocol.Shard) protocol.Worker {
	return numberedWorker{n.Server.NewWorker(shard), n, shard}
}

func (w numberedWorker) Draw(r *protocol.Request) {
	if r.Key = w.shard.Take(&w.sequence, 1); w.sequence.Take(0) > w.drawn.Add(1)+10 {
		w.ahead.Store(true)
	}
}

func (w numberedWorker) Ended(r *protocol.Request, how protocol.End) {
	if how == protocol.OK {
		w.uses[r.Key%uint64(len(w.uses))].Add(1)
	}
}

func TestBusyShardsTakeInBatchesAndLeaveNoNumberOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, target := &rig{T: t, shards: 2}, &numbered{Server: sim.Constant(ms)}
		n := int64(len(target.uses))
		r.start(engine.Config{Load: load(knobs{engine.Users: 300, engine.Connections: 101}), Requests: n, Workloads: []protocol.Workload{target}})
		time.Sleep(450 * ms)
		r.set(engine.Users, 101) // which withdraws the requests that wait
		time.Sleep(200 * ms)
		r.set(engine.Users, 1) // which leaves a shard with its batch and no user
		time.Sleep(time.Second)
		r.set(engine.Users, 101)
		same(r, "requests", r.finish().Targets[0].Total.Requests, stats.Requests{Due: n, OK: n})
		same(r, "taken in batches", target.ahead.Load(), true)
		for i := range target.uses {
			if uses := target.uses[i].Load(); uses != 1 {
				t.Fatalf("number %d was used %d times", i, uses)
			}
		}
	})
}

func TestTheRequestLimitSurvivesAPauseAndASlowPrimary(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Users: 200, engine.Connections: 4}), Requests: 500},
			&sim.Server{Primaries: 2, Serve: func(q sim.Request) sim.Reply {
				return sim.Reply{After: time.Duration(1+q.Endpoint*50) * ms}
			}})
		for _, paused := range []bool{true, false} {
			time.Sleep(time.Second)
			l := r.Snapshot().Load
			l.Paused = paused
			same(r, "error", r.SetLoad(l), nil)
		}
		same(r, "requests", r.finish().Targets[0].Total.Requests, stats.Requests{Due: 500, OK: 500})
	})
}

func TestConnectionsGrowWithTheRateAndShrinkAgain(t *testing.T) {
	onShards(t, func(r *rig) {
		target := sim.Constant(500 * ms)
		target.DialTime = 200 * time.Microsecond
		r.start(engine.Config{Load: load(knobs{engine.Rate: 1000}), MaxUsers: 800}, target)
		time.Sleep(5 * time.Second)
		same(r, "latency", r.target().Total.Latency.Max(), 500*ms)
		same(r, "steps", len(r.target().Steps), 1)
		r.set(engine.Rate, 4000)
		time.Sleep(5 * time.Second)
		same(r, "connections at the limit", target.Open(), 800)
		r.set(engine.Rate, 10)
		time.Sleep(10 * time.Second)
		same(r, "connections at rest", target.Open() <= 20, true)
		steps := r.target().Steps
		same(r, "the old backlog is unsent", steps[1].Stats.Requests.Unsent > 11_000, true)
		same(r, "the new step is clean", steps[2].Stats.Requests.Errors(), 0)
	})
}

func TestASmoothRampIsCutByTimeAndKeepsItsRate(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Rate: 2})}, sim.Constant(ms))
		for range 99 {
			l := r.Snapshot().Load
			l.Ramping = true
			same(r, "error", r.SetLoad(l), nil)
			time.Sleep(100 * ms)
		}
		target := r.target()
		same(r, "steps", len(target.Steps) <= 6, true)
		same(r, "due", target.Total.Requests.Due, 20)
	})
}

func TestOldStepsAreMerged(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: load(knobs{engine.Rate: 50}), Duration: 50 * time.Second}, sim.Constant(300*ms))
		for range 450 {
			time.Sleep(100 * ms)
			r.set(engine.Rate, 50)
		}
		target := r.finish().Targets[0]
		same(r, "steps", len(target.Steps), 200)
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 2500, OK: 2500})
	})
}

func TestAnImpossibleRateIsAccountedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each shard holds only its part of the backlog.
		r := &rig{T: t, shards: 16, machine: sim.Machine{Grain: ms / 100}}
		total := r.run(engine.Config{Load: load(knobs{engine.Rate: 1e9, engine.Connections: 1}), Duration: 3 * ms, Timeout: time.Second},
			sim.Constant(time.Second/2)).Total
		same(r, "requests", total.Requests, stats.Requests{Due: 3e6, OK: 1, Unsent: 3e6 - 1})
	})
}

func TestStopCancelsWhatItCannotWaitFor(t *testing.T) {
	onShards(t, func(r *rig) {
		r.start(engine.Config{Load: engine.DefaultLoad()}, sim.Constant(5*time.Second))
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		same(r, "requests", r.Stop(ctx).Targets[0].Total.Requests, stats.Requests{Due: 10, Cancelled: 10})
	})
}

func TestFarMoreThreadsThanCoresAreRefused(t *testing.T) {
	r := &rig{T: t}
	r.Controller, _ = engine.Start(engine.Config{Workloads: []protocol.Workload{&sim.Server{}}, Load: load(nil), Threads: 1024, Driver: driver.Portable})
	if failure := r.finish().Failure; !strings.Contains(failure, "--threads at most") {
		t.Errorf("the run ended with %q", failure)
	}
}

func TestAbsurdLoadsAreRefused(t *testing.T) {
	for want, config := range map[string]engine.Config{
		"users must be between":   {Load: load(knobs{engine.Users: 1e9})},
		"connections must be":     {Load: load(knobs{engine.Connections: 1e9})},
		"users x pipeline":        {Load: load(knobs{engine.Users: 1e6, engine.Pipeline: 1e3})},
		"users need a connection": {Load: load(knobs{engine.Users: 1, engine.Connections: 0})},
		"above --max-rate":        {Load: load(knobs{engine.Rate: 11}), MaxRate: 10},
	} {
		config.Workloads = []protocol.Workload{sim.Constant(ms)}
		if _, err := engine.Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnyKnobsAndFaultsKeepTheIdentity(t *testing.T) {
	type turn struct {
		Knob   engine.Knob
		Value  int
		Paused bool
		Hold   int
	}
	turns := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) turn {
		return turn{
			rapid.SampledFrom(engine.Knobs()).Draw(t, "knob"), rapid.IntRange(0, 40).Draw(t, "value"),
			rapid.IntRange(0, 5).Draw(t, "pause") == 5, rapid.IntRange(0, 1500).Draw(t, "hold"),
		}
	}), 5, 20)
	for seed := range 25 {
		// A bubble fails the test if a goroutine outlives it.
		onShards(t, func(r *rig) {
			chance, served := rand.New(rand.NewPCG(uint64(seed), 0)), int64(0)
			target := &sim.Server{
				Unordered: seed%2 == 0, Sessions: seed%3 == 0, Primaries: seed % 4, DialTime: 20 * ms, LateDials: seed%5 != 0,
				ConnectionPerRequest: seed%6 == 1,
				Serve: func(sim.Request) sim.Reply {
					served++
					fault := chance.IntN(200)
					return sim.Reply{After: time.Duration(chance.IntN(300)) * ms, Hang: fault == 0, Drop: fault == 1, Cause: map[int]string{2: "refused"}[fault]}
				},
				Accept: func(at time.Duration, _ protocol.ConnSlot) error {
					if at > time.Second && chance.IntN(5) == 0 {
						return errors.New("refused")
					}
					return nil
				},
			}
			r.start(engine.Config{Load: engine.DefaultLoad(), Timeout: time.Second}, target)
			for _, turn := range turns.Example(seed) {
				l := r.Snapshot().Load.With(turn.Knob, float64(turn.Value))
				l.Paused = turn.Paused
				if r.SetLoad(l) != nil && l.Validate(0) == nil {
					r.Fatalf("%+v was refused", l)
				}
				time.Sleep(time.Duration(turn.Hold) * ms)
			}
			ctx, cancel := context.WithTimeout(context.Background(), time.Duration(seed)*50*ms)
			defer cancel()
			r.Stop(ctx)
			requests := r.finish().Targets[0].Total.Requests
			if !target.ConnectionPerRequest { // where a refused connection fails its request
				same(r, "sent", requests.Due-requests.Unsent, served)
			}
			same(r, "left open", target.Open(), 0)
		})
	}
}
