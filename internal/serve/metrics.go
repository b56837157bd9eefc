package serve

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

type gauges struct {
	queued, poolThreads, webSockets atomic.Int64
	activations                     atomic.Int64
	queue                           *queue
}

func newCounts(s *countedTarget) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.count.Add(1)
		counts := map[string]int64{}
		for name := range s.counts {
			counts[name] = s.Count(name)
		}
		writeJSON(w, http.StatusOK, counts)
	})
}

func newMetrics(s *countedTarget) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count.Add(1)
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		var otherThreads int64
		if r.URL.Query().Get("without") == "blocking" { // so that /async is not charged for the threads of /blocking
			otherThreads = s.gauges.poolThreads.Load()
		}
		writeProcess(w, otherThreads)
		metric(w, "knee_queue_requests", "gauge", float64(s.gauges.queued.Load()))
		busy, waiting := s.gauges.queue.use(time.Now())
		metric(w, "busy_workers", "gauge", float64(busy))
		metric(w, "waiting_requests", "gauge", float64(waiting))
		metric(w, "knee_pool_threads", "gauge", float64(s.gauges.poolThreads.Load()))
		metric(w, "knee_websockets", "gauge", float64(s.gauges.webSockets.Load()))
		metric(w, "knee_actor_activations_total", "counter", float64(s.gauges.activations.Load()))
		fmt.Fprintln(w, "# TYPE knee_requests_total counter")
		for _, target := range Targets() {
			fmt.Fprintf(w, "knee_requests_total{target=%q} %d\n", target.Name, s.Count(target.Name))
		}
	})
}

// writeProcess uses the names of Prometheus's own clients, and leaves out
// what the system does not tell.
func writeProcess(w io.Writer, otherThreads int64) {
	metric(w, "go_goroutines", "gauge", float64(runtime.NumGoroutine()))
	self := process.Process{Pid: int32(os.Getpid())}
	if threads, err := self.NumThreads(); err == nil {
		metric(w, "process_threads", "gauge", float64(max(int64(threads)-otherThreads, 1)))
	}
	if times, err := self.Times(); err == nil {
		metric(w, "process_cpu_seconds_total", "counter", times.User+times.System)
	}
	if memory, err := self.MemoryInfo(); err == nil {
		metric(w, "process_resident_memory_bytes", "gauge", float64(memory.RSS))
	}
}

func metric(w io.Writer, name, kind string, value float64) {
	fmt.Fprintf(w, "# TYPE %s %s\n%[1]s %[3]g\n", name, kind, value)
}
