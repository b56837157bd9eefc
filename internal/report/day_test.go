package report

import (
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/session"
)

func TestADayLongRunHasFlatMemoryAndASmallReport(t *testing.T) {
	if os.Getenv("KNEE_THOROUGH") == "" {
		t.Skip("takes two minutes of CPU: set KNEE_THOROUGH=1")
	}
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		target := &sim.Server{Serve: func(sim.Request) sim.Reply {
			return sim.Reply{After: time.Duration(rand.ExpFloat64() * float64(20*ms))}
		}}
		controller, err := engine.Start(engine.Config{
			Workloads: []protocol.Workload{target}, Load: engine.DefaultLoad().With(engine.Rate, 10),
			Duration: day, Threads: 1, Driver: sim.Machine{}.Driver(),
		})
		if err != nil {
			t.Fatal(err)
		}
		run := session.Start(controller, session.Config{Engine: engine.Config{Duration: day}})
		heapAfter := func(d time.Duration) uint64 {
			time.Sleep(d)
			runtime.GC()
			runtime.GC() // empties the pools
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			return memory.HeapAlloc
		}
		// The history fills and is thinned in turn, so the halves of the day are compared at their most.
		var heaps []uint64
		for range 24 {
			heaps = append(heaps, heapAfter(time.Hour-time.Second))
		}
		early, late := slices.Max(heaps[:12]), slices.Max(heaps[12:])
		<-run.Done()
		r := reportOf(run.State())
		size := len(written(t, r.WriteJSON))
		t.Logf("the heap went from %d to %d bytes, and the report has %d", early, late, size)
		if late > early+512<<10 || size > 3<<20 || r.Targets[0].Requests.OK != 864_000 {
			t.Errorf("too large, or %d is not all of the requests", r.Targets[0].Requests.OK)
		}
	})
}
