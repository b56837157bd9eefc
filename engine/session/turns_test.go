package session

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// simulatedTurns runs each target for a second of warm-up and ten measured, at 100/s.
func simulatedTurns(t *testing.T, a, b *sim.Server) engine.Controller {
	t.Helper()
	run, err := StartTurns(engine.Config{
		Workloads: []protocol.Workload{a, b}, Load: engine.DefaultLoad().With(engine.Rate, 100),
		Warmup: time.Second, Duration: 10 * time.Second, Threads: 1, Driver: sim.Machine{}.Driver(),
	}, func(_ int, config engine.Config) (engine.Controller, error) { return engine.Start(config) })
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
