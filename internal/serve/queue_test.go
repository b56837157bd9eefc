package serve

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueueHasItsKneeAtWorkersOverServiceTime(t *testing.T) {
	const work = 10 * time.Millisecond
	offer := func(rate int) (slowest time.Duration, refused int) {
		q := &queue{maxWait: time.Second, free: make([]time.Time, 20)}
		start := time.Now()
		for i := range 20 * rate {
			now := start.Add(time.Duration(i) * time.Second / time.Duration(rate))
			end, ok := q.reserve(now, work)
			slowest = max(slowest, end.Sub(now))
			if !ok {
				refused++
			}
		}
		return slowest, refused
	}
	if slowest, refused := offer(2000); slowest != work || refused != 0 {
		t.Errorf("at capacity: %v, %d refused", slowest, refused)
	}
	// Of 10,000 too many, a second's worth is still queued at the end.
	if slowest, refused := offer(2500); slowest != time.Second+work || refused != 8000 {
		t.Errorf("beyond it: %v, %d refused", slowest, refused)
	}
}

func TestPoolGrowsSlowlyAndShrinksWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var threads atomic.Int64
		p := newPool(t.Context(), Config{PoolThreads: 4, PoolGrowth: time.Second}, &threads)
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { p.run(t.Context(), func() { time.Sleep(time.Minute) }) })
		}
		time.Sleep(time.Millisecond)
		for second := range int64(9) {
			if got, want := threads.Load(), min(4+second, 10); got != want {
				t.Fatalf("%d threads after %d s, want %d", got, second, want)
			}
			time.Sleep(time.Second)
		}
		callers.Wait()
		time.Sleep(threadIdle + time.Second)
		if got := threads.Load(); got != 0 {
			t.Fatalf("%d idle threads", got)
		}
	})
}
