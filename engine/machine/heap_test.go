package machine

import (
	"testing"
	"time"
)

func TestTheRoomForGarbageIsSmallOnlyWhileLittleIsMade(t *testing.T) {
	const mb = 1 << 20
	now := time.Now()
	r, allocated := gcTuner{at: now}, uint64(0)
	for i, second := range []struct {
		garbage, live uint64
		want          int
	}{
		{0, 5 * mb, 0}, {50 * mb, 100 * mb, 0}, {mb, 100 * mb, smallRoom}, {10 * mb, 100 * mb, 0},
		{30 * mb, 100 * mb, usualRoom}, {10 * mb, 100 * mb, 0},
	} {
		now, allocated = now.Add(time.Second), allocated+second.garbage
		if got := r.observe(now, allocated, second.live); got != second.want {
			t.Errorf("second %d: got %d, want %d", i, got, second.want)
		}
	}
}
