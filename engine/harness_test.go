package engine_test

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

const ms = time.Millisecond

// A rig runs simulated load on a given number of shards.
type rig struct {
	*testing.T
	shards  int
	machine sim.Machine
	engine.Controller
}

// onShards runs a test in simulated time on 1, 3 and 16 shards, whose figures must agree.
func onShards(t *testing.T, test func(*rig)) {
	for _, shards := range []int{1, 3, 16} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(&rig{T: t, shards: shards}) })
		})
	}
}

func load(knobs map[engine.Knob]float64) engine.Load {
	l := engine.DefaultLoad()
	for knob, value := range knobs {
		l = l.With(knob, value)
	}
	return l
}

type knobs = map[engine.Knob]float64

// start returns when the clock has started.
func (r *rig) start(config engine.Config, targets ...*sim.Server) {
	r.Helper()
	config.Threads, config.Driver = r.shards, r.machine.Driver()
	for _, target := range targets {
		config.Workloads = append(config.Workloads, protocol.Workload(target))
	}
	var err error
	if r.Controller, err = engine.Start(config); err != nil {
		r.Fatal(err)
	}
	controller := r.Controller
	r.Cleanup(func() { controller.Stop(r.Context()) })
	for phase := engine.Preparing; phase == engine.Preparing || phase == engine.Connecting; phase = r.Snapshot().Phase {
		time.Sleep(ms)
	}
}

// finish waits for the run to end, and checks the accounting identity.
func (r *rig) finish() engine.Snapshot {
	r.Helper()
	for r.Snapshot().Phase != engine.Done {
		time.Sleep(time.Second)
	}
	snapshot := r.Snapshot()
	for _, target := range snapshot.Targets {
		var inSteps stats.Stats
		for _, step := range target.Steps {
			inSteps.Add(step.Stats)
			if step.Stats.Requests.Open() != 0 {
				r.Errorf("step %d does not add up: %+v", step.ID, step.Stats.Requests)
			}
		}
		if inSteps.Requests != target.Total.Requests {
			r.Errorf("the steps hold %+v, the total %+v", inSteps.Requests, target.Total.Requests)
		}
	}
	return snapshot
}

func (r *rig) run(config engine.Config, target *sim.Server) engine.TargetSnapshot {
	r.Helper()
	r.start(config, target)
	return r.finish().Targets[0]
}

func (r *rig) set(knob engine.Knob, value float64) {
	r.Helper()
	if err := r.SetLoad(r.Snapshot().Load.With(knob, value)); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) target() engine.TargetSnapshot { return r.Snapshot().Targets[0] }

func same[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// near allows 1%, the precision of a histogram.
func near[T ~int | ~int64 | ~float64](r *rig, what string, got, want T) {
	r.Helper()
	if math.Abs(float64(got-want)) > float64(want)/100 {
		r.Errorf("%s = %v, want %v within 1%%", what, got, want)
	}
}

func objective(t testing.TB, text string) search.Objective {
	t.Helper()
	o, err := search.ParseObjective(text)
	if err != nil {
		t.Fatal(err)
	}
	return o
}
