package serve

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A queue simulates FIFO workers. It books each request's finishing time on arrival, so a
// late timer costs no capacity and the knee does not move.
type queue struct {
	maxWait time.Duration

	mu     sync.Mutex
	free   []time.Time // when each worker is next free, soonest first
	starts []time.Time // start times of the queued requests, in order
}

func newQueue(s *countedTarget) http.Handler {
	q := s.queueOf(s.config.Workers)
	s.gauges.queue = q
	return s.replying(s.config.ServiceTime, func(r *http.Request, mean time.Duration) bool { return s.work(r.Context(), q, mean) })
}

func (s *Server) queueOf(workers int) *queue {
	return &queue{maxWait: s.config.MaxWait, free: make([]time.Time, workers)}
}

// work waits for a worker and for its work. It reports false if the queue is full, or ctx has ended.
func (s *Server) work(ctx context.Context, q *queue, mean time.Duration) bool {
	// A random service time makes latency rise gradually near capacity, as in a real service.
	end, ok := q.reserve(time.Now(), mean/2+time.Duration(rand.Float64()*float64(mean)))
	s.gauges.queued.Add(1)
	defer s.gauges.queued.Add(-1)
	return ok && sleep(ctx, time.Until(end))
}

// reserve returns when work that arrives now will be done, unless it must wait too long.
func (q *queue) reserve(now time.Time, work time.Duration) (end time.Time, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wait := max(q.free[0].Sub(now), 0)
	if wait > q.maxWait {
		return now, false
	}
	if q.dropBegun(now); wait > 0 {
		q.starts = append(q.starts, now.Add(wait))
	}
	end = now.Add(wait + work)
	at, _ := slices.BinarySearchFunc(q.free[1:], end, time.Time.Compare)
	copy(q.free, q.free[1:at+1])
	q.free[at] = end
	return end, true
}

func (q *queue) dropBegun(now time.Time) {
	begun, _ := slices.BinarySearchFunc(q.starts, now, time.Time.Compare)
	q.starts = q.starts[begun:]
}

// use returns how many workers are busy, and how many requests wait for one.
func (q *queue) use(now time.Time) (busy, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropBegun(now)
	idle, _ := slices.BinarySearchFunc(q.free, now, time.Time.Compare)
	return len(q.free) - idle, len(q.starts)
}
