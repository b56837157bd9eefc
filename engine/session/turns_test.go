package session

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// simulatedTurns runs each target for a second of warm-up and ten measured, at 100/s.
func simulatedTurns(t *testing.T, a, b protocol.Workload) engine.Controller {
	t.Helper()
	run, err := StartTurns(engine.Config{
		Workloads: []protocol.Workload{a, b}, Load: engine.DefaultLoad().With(engine.Rate, 100),
		Warmup: time.Second, Duration: 10 * time.Second, Threads: 1, Driver: sim.Machine{}.Driver(),
	}, 0, func(_ int, config engine.Config) (engine.Controller, error) { return engine.Start(config) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { run.Stop(context.Background()) })
	return run
}

func TestTargetsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := sim.Constant(time.Millisecond), sim.Constant(3*time.Millisecond)
		run := simulatedTurns(t, a, b)
		watched := func(target engine.TargetSnapshot) []stats.Reading {
			target.Readings = []stats.Reading{{Name: stats.CPU}}
			one := []engine.TargetSnapshot{target}
			new(explainer).read(engine.Snapshot{Targets: one}, 0, nil)
			return one[0].Readings
		}
		var last engine.Snapshot
		for ; last.Phase != engine.Done; time.Sleep(70 * time.Millisecond) {
			synctest.Wait()
			now := run.Snapshot()
			if a.Open() > 0 && b.Open() > 0 {
				t.Fatalf("both targets have connections at %v", now.Age)
			}
			if last.Phase == engine.Running && (now.Measured < last.Measured || now.Age < last.Age || now.Phase == engine.WarmingUp) {
				t.Fatalf("the run went back from %v to %v, %s", last.Measured, now.Measured, now.Phase)
			}
			if measured := now.Targets[1].Measured; now.Age < 12*time.Second && !watched(now.Targets[1])[0].Gap {
				t.Fatalf("the second target is watched out of its turn, at %v", now.Age)
			} else if measured > time.Second && watched(now.Targets[1])[0].Gap {
				t.Fatalf("the second target is not watched in its turn, at %v", now.Age)
			}
			last = now
		}
		for i, target := range last.Targets {
			if target.Total.Requests.OK != 1000 || target.Measured != 10*time.Second {
				t.Errorf("target %d: %+v in %v", i, target.Total.Requests, target.Measured)
			}
		}
		if last.Measured != 20*time.Second {
			t.Errorf("measured %v", last.Measured)
		}
	})
}

// alternate runs two targets in turns of 2 s for 20 s each, and returns the last state.
func alternate(t *testing.T, load engine.Load, a, b *sim.Server) State {
	t.Helper()
	config := engine.Config{Workloads: []protocol.Workload{a, b}, Load: load, Warmup: time.Second, Duration: 20 * time.Second, Threads: 1, Driver: sim.Machine{}.Driver()}
	controller, err := StartTurns(config, 2*time.Second, func(_ int, config engine.Config) (engine.Controller, error) { return engine.Start(config) })
	if err != nil {
		t.Fatal(err)
	}
	run := Start(controller, Config{About: About{InTurns: true}, Engine: config})
	<-run.Done()
	return run.State()
}

func TestAlternatingTurnsCancelDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var busyUntil [2]time.Time
		drifting := func(i int) *sim.Server {
			return sim.Queue(1, func() time.Duration {
				work := 3*time.Millisecond + time.Since(began)/10_000
				if busyUntil[i] = time.Now().Add(work); time.Now().Before(busyUntil[1-i]) {
					t.Errorf("both targets are loaded at %v", time.Since(began))
				}
				return work
			})
		}
		last := alternate(t, engine.DefaultLoad().With(engine.Rate, 100), drifting(0), drifting(1))
		for _, target := range last.Targets {
			var inBlocks int64
			for _, block := range target.Blocks.Total {
				inBlocks += block.Requests.OK
			}
			if want := (stats.Requests{Due: 2000, OK: 2000}); target.Total.Requests != want || target.Turns < 9 || len(target.Steps) != 1 || target.Throughput() < 99.9 ||
				len(target.Blocks.Total) != BlockCount || inBlocks != 2000 || target.Limit.Text != "" {
				t.Errorf("%+v at %v/s in %d turns and %d steps, %d in blocks; %s", target.Total.Requests, target.Throughput(), target.Turns, len(target.Steps), inBlocks, target.Limit.Text)
			}
		}
		// One after the other they would be 2 ms apart.
		if a, b := last.Targets[0].Total.Latency.Mean(), last.Targets[1].Total.Latency.Mean(); (b-a).Abs() > 100*time.Microsecond || last.Snapshot.Measured != 40*time.Second {
			t.Errorf("means of %v and %v in %v", a, b, last.Snapshot.Measured)
		}
	})
}

func TestTurnsLeaveEachTargetsFiguresAsTheyAreAlone(t *testing.T) {
	paced, thinking := engine.DefaultLoad().With(engine.Rate, 100), engine.DefaultLoad().With(engine.Users, 20)
	thinking.ThinkMin, thinking.ThinkMax = 100*time.Millisecond, 100*time.Millisecond
	for name, c := range map[string]struct {
		load engine.Load
		work time.Duration
	}{
		"slightly overloaded": {paced, 10100 * time.Microsecond},
		"overloaded":          {paced.With(engine.Connections, 2), 12 * time.Millisecond},
		"a closed loop":       {engine.DefaultLoad(), 5 * time.Millisecond},
		"thinking":            {thinking, time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			target := func() *sim.Server { return sim.Queue(1, func() time.Duration { return c.work }) }
			controller, err := engine.Start(engine.Config{Workloads: []protocol.Workload{target()}, Load: c.load, Warmup: time.Second, Duration: 20 * time.Second, Threads: 1, Driver: sim.Machine{}.Driver()})
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			alone := controller.Stop(t.Context()).Targets[0]
			for _, got := range alternate(t, c.load, target(), target()).Targets {
				p99, want := got.Total.Latency.Percentile(99), alone.Total.Latency.Percentile(99)
				if math.Abs(got.Throughput()/alone.Throughput()-1) > 0.015 || (p99-want).Abs() > want/50 || got.Total.Requests.Errors() != alone.Total.Requests.Errors() {
					t.Errorf("%s: %v/s at p99 %v with %+v in %d turns; alone %v/s at %v", name, got.Throughput(), p99, got.Total.Requests, got.Turns, alone.Throughput(), want)
				}
			}
		})
	}
}

func TestKnobCarriesOverToTheNextTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := simulatedTurns(t, sim.Constant(time.Millisecond), sim.Constant(time.Millisecond))
		time.Sleep(5 * time.Second)
		if err := run.SetLoad(engine.DefaultLoad().With(engine.Rate, 7)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if got := run.Snapshot().Targets[1].Total.Requests.OK; got != 70 {
			t.Errorf("the second target answered %d requests", got)
		}
	})
}

// resizable is a target whose payload can have up to most bytes.
type resizable struct {
	*sim.Server
	most int
}

func (r resizable) Describe() protocol.Description {
	about := r.Server.Describe()
	about.Change = protocol.Resizing(1, r.most, func(int) {})
	return about
}

func TestAChangeThatTheWaitingTargetRefusesIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := simulatedTurns(t, resizable{sim.Constant(time.Millisecond), 1000}, resizable{sim.Constant(time.Millisecond), 10})
		time.Sleep(5 * time.Second)
		load := run.Snapshot().Load
		if load.Changes = load.Changes.With("size", "100"); run.SetLoad(load) == nil {
			t.Error("the size was accepted")
		}
		time.Sleep(time.Minute)
		if last := run.Snapshot(); last.Failure != "" || last.Targets[1].Total.Requests.OK != 1000 {
			t.Errorf("the second target answered %d requests: %s", last.Targets[1].Total.Requests.OK, last.Failure)
		}
	})
}

func TestStopInTheFirstTurnSkipsTheSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &sim.Server{Accept: func(time.Duration, protocol.ConnSlot) error { t.Error("the second target was dialled"); return nil }}
		run := simulatedTurns(t, sim.Constant(time.Millisecond), b)
		time.Sleep(5 * time.Second)
		first, again := run.Stop(t.Context()), run.Stop(t.Context())
		if first.Phase != engine.Done || first.Targets[0].Total.Requests.OK == 0 || again.Measured != first.Measured {
			t.Errorf("got %s after %v, then %v", first.Phase, first.Measured, again.Measured)
		}
	})
}

func TestSecondTargetDownKeepsTheFirstOnesFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &sim.Server{Accept: func(time.Duration, protocol.ConnSlot) error { return errors.New("connection refused") }}
		run := simulatedTurns(t, sim.Constant(time.Millisecond), b)
		time.Sleep(time.Minute)
		if last := run.Snapshot(); last.Phase != engine.Done || last.Failure == "" || last.Targets[0].Total.Requests.OK != 1000 {
			t.Errorf("got %s, failure %q, %+v", last.Phase, last.Failure, last.Targets[0].Total.Requests)
		}
	})
}

func TestAgentsKeepTheirEarlierTurns(t *testing.T) {
	agent := func(name string, ok int64) stats.Agent {
		return stats.Agent{Name: name, Total: stats.Stats{Requests: stats.Requests{OK: ok}}, Generator: stats.Generator{CPU: time.Second}}
	}
	got := withPastTurns([]stats.Agent{agent("vm2", 5)}, []stats.Agent{agent("vm1", 1), agent("vm2", 2)})
	if len(got) != 2 || got[0].Total.Requests.OK != 7 || got[0].Generator.CPU != 2*time.Second || got[1].Total.Requests.OK != 1 {
		t.Errorf("got %+v", got)
	}
}

// slowToPrepare fails the test if it is described while it prepares.
type slowToPrepare struct {
	protocol.Workload
	t         *testing.T
	preparing atomic.Bool
}

func (w *slowToPrepare) Prepare(ctx context.Context, run protocol.Run) error {
	w.preparing.Store(true)
	defer w.preparing.Store(false)
	time.Sleep(10 * time.Second)
	return w.Workload.Prepare(ctx, run)
}

func (w *slowToPrepare) Describe() protocol.Description {
	if w.preparing.Load() {
		w.t.Error("described during Prepare")
	}
	return w.Workload.Describe()
}

func TestAKnobLeavesAPreparingTargetAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := simulatedTurns(t, sim.Constant(time.Millisecond), &slowToPrepare{Workload: sim.Constant(time.Millisecond), t: t})
		time.Sleep(15 * time.Second)
		if err := run.SetLoad(run.Snapshot().Load.With(engine.Rate, 50)); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Minute)
	})
}
