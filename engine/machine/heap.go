package machine

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// By default (GOGC=100) the heap may grow to twice the live data. Connections live long and make next
// to no garbage, so that would mostly just double their cost.
const (
	usualRoom, smallRoom = 100, 20 // GOGC values
	// smallRoom is used if collections would be over calmTime apart, and dropped once under busyTime.
	calmTime, busyTime = 3 * time.Second, time.Second
	smallestHeap       = 10 << 20
)

// A gcTuner chooses GOGC by the allocation rate.
type gcTuner struct {
	at        time.Time
	allocated uint64
	small     bool
}

var room struct {
	sync.Mutex
	gcTuner
}

// FitHeap tunes the garbage collector, unless GOGC is set. It is cheap to call often.
func FitHeap() {
	room.Lock()
	defer room.Unlock()
	now := time.Now()
	if now.Sub(room.at) < busyTime || os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	if percent := room.observe(now, heap[0].Value.Uint64(), heap[1].Value.Uint64()); percent > 0 {
		debug.SetGCPercent(percent)
	}
}

// observe returns the new GOGC, or 0 for no change.
func (r *gcTuner) observe(now time.Time, allocated, live uint64) (percent int) {
	rate := float64(allocated-r.allocated) / now.Sub(r.at).Seconds()
	lasts := func(d time.Duration) bool { return rate*d.Seconds() < float64(live)*smallRoom/100 }
	switch r.at, r.allocated = now, allocated; {
	case !r.small && live >= smallestHeap && lasts(calmTime):
		r.small = true
		return smallRoom
	case r.small && !lasts(busyTime):
		r.small = false
		return usualRoom
	}
	return 0
}
