package engine_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/machine"
)

func threadCPU() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t)
	return time.Duration(t.Nano())
}

// TestCostOfATick measures what taking a snapshot costs its caller, which is the part that more
// cores cannot shorten, and the whole process. It is no benchmark because it needs simulated time.
func TestCostOfATick(t *testing.T) {
	if os.Getenv("KNEE_THOROUGH") == "" {
		t.Skip("set KNEE_THOROUGH=1")
	}
	for _, operations := range []int{1, 500} {
		for _, shards := range []int{1, 16, 128} {
			synctest.Test(t, func(t *testing.T) { measureTicks(&rig{T: t, shards: shards}, operations) })
		}
	}
}

func measureTicks(r *rig, operations int) {
	const ticks, ratePerShard = 4, 25_000
	random := rand.New(rand.NewPCG(1, 2))
	target := &sim.Server{Unordered: true, Serve: func(sim.Request) sim.Reply {
		return sim.Reply{After: time.Duration(random.ExpFloat64() * float64(3*ms))}
	}}
	for op := range operations {
		target.Operations = append(target.Operations, fmt.Sprint(op))
		target.Weights.Add(1)
	}
	r.machine.Grain = ms
	r.start(engine.Config{Load: load(knobs{
		engine.Rate: float64(ratePerShard * r.shards), engine.Connections: float64(10 * r.shards), engine.Pipeline: 50,
	})}, target)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var serial, all time.Duration
	for tick := range 3 + ticks {
		if tick == 3 { // the histograms have their memory by now
			serial, all = 0, 0
		}
		time.Sleep(90 * ms) // to just before the coordinator's own tick
		synctest.Wait()
		serial, all = serial-threadCPU(), all-machine.CPU()
		r.Snapshot()
		serial, all = serial+threadCPU(), all+machine.CPU()
		time.Sleep(10 * ms)
	}
	if got := len(r.target().Operations); got != operations {
		r.Errorf("%d operations, want %d", got, operations)
	}
	r.Logf("%3d operations, %3d shards: %v in series, %v in all", operations, r.shards, serial/ticks, all/ticks)
}
