package machine

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Go leaves as much room for garbage as there is live heap. Connections live long and make next
// to no garbage, so most of that room would only double what they cost.
const (
	usualRoom, smallRoom = 100, 20 // in percent
	// The small room is taken if it would last for calmTime, and given up if not for busyTime.
	calmTime, busyTime = 3 * time.Second, time.Second
	smallestHeap       = 10 << 20
)

// A heapRoom follows how fast the process makes garbage.
type heapRoom struct {
	at        time.Time
	allocated uint64
	small     bool
}

var room struct {
	sync.Mutex
	heapRoom
}

// FitHeap chooses the room for garbage, unless GOGC is set. It is cheap to call often.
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

// observe returns the room to change to, or 0.
func (r *heapRoom) observe(now time.Time, allocated, live uint64) (percent int) {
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
