package stats

import "time"

// Progress says how far a task before the load, such as a prefill, has come.
type Progress struct {
	Task        string
	Done, Total int64
}

// Generator describes what making the load costs.
type Generator struct {
	Driver string
	Cores  int           // that the process may use
	CPU    time.Duration // of the whole process, cumulative
	// Busy is each shard's cumulative time spent not waiting for work. A shard whose Busy grows as fast as
	// the clock is out of CPU.
	Busy []time.Duration

	Memory     int64 // resident bytes
	Goroutines int
	Threads    int
	Files      int
	FileLimit  int
}

// Add merges another process into g.
func (g *Generator) Add(other Generator) {
	if g.Driver == "" {
		g.Driver = other.Driver
	}
	g.Cores += other.Cores
	g.CPU += other.CPU
	g.Busy = append(g.Busy, other.Busy...)
	g.Memory += other.Memory
	g.Goroutines += other.Goroutines
	g.Threads += other.Threads
	g.Files += other.Files
	g.FileLimit += other.FileLimit
}

// Since returns how many cores were in use since a reading taken span earlier, and
// the share of that time, from 0 to 1, that the busiest shard worked.
func (g Generator) Since(earlier Generator, span time.Duration) (cores, busiest float64) {
	if span <= 0 {
		return 0, 0
	}
	for i, busy := range g.Busy {
		if i < len(earlier.Busy) {
			busy -= earlier.Busy[i]
		}
		busiest = max(busiest, min(busy.Seconds()/span.Seconds(), 1))
	}
	return max(g.CPU-earlier.CPU, 0).Seconds() / span.Seconds(), busiest
}

// Agent describes one process of a fleet.
type Agent struct {
	Name      string
	Total     Stats // over all targets
	Generator Generator
	Silence   time.Duration // since it was last heard
	Lost      bool
	// Its clock is ClockOffset ahead of the controller's, give or take ClockError.
	ClockOffset, ClockError time.Duration
}
