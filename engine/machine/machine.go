// Package machine reads this process's use of the machine, and its limits.
package machine

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/shirou/gopsutil/v4/process"
)

// Usage is what the process holds at one moment.
type Usage struct {
	Memory     int64 // resident bytes
	Goroutines int
	Threads    int
	Files      int
}

// self is made anew for each use, because reading a Process writes to it.
func self() *process.Process { return &process.Process{Pid: int32(os.Getpid())} }

// ReadUsage leaves at 0 what the system does not tell.
func ReadUsage() Usage {
	usage := Usage{Goroutines: runtime.NumGoroutine(), Files: openFiles()}
	if memory, err := self().MemoryInfo(); err == nil {
		usage.Memory = int64(memory.RSS)
	}
	if threads, err := self().NumThreads(); err == nil {
		usage.Threads = int(threads)
	}
	return usage
}

func openFiles() int {
	// Since Linux 6.2 the directory's size is the count, which spares listing it.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return int(info.Size())
	}
	files, _ := self().NumFDs()
	return int(files)
}

// ReservedFiles is how many files connections must leave for reports, name look-ups and the like.
const ReservedFiles = 24

var cores = runtime.GOMAXPROCS(0)

// Cores returns how many cores the process may use, by its affinity and CPU quota.
func Cores() int { return cores }

// CheckThreads refuses more shards than the machine can run. Those that wait for a core
// record that wait as latency, and hundreds stall the process.
func CheckThreads(threads int) error {
	if most := max(16, 2*cores); threads > most {
		return fmt.Errorf("%d threads would only wait for each other on this machine: give --threads at most %d, or leave it out", threads, most)
	}
	return nil
}

var taken struct {
	sync.Mutex
	processors int
}

// TakeProcessor raises GOMAXPROCS to give a shard a P of its own. Otherwise the shard would be
// descheduled, for milliseconds, to let a dial or a redraw run.
func TakeProcessor() {
	taken.Lock()
	defer taken.Unlock()
	if taken.processors++; runtime.GOMAXPROCS(0) < cores+taken.processors {
		runtime.GOMAXPROCS(cores + taken.processors)
	}
}

// LeaveProcessor frees that P for the next TakeProcessor. GOMAXPROCS is not lowered.
func LeaveProcessor() {
	taken.Lock()
	defer taken.Unlock()
	taken.processors--
}
