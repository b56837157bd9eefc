// Package local is the backend of one process: it prepares the workloads, splits each
// spec among the shards and adds up their figures.
package local

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// usageEvery spaces the readings of /proc, which cost more than a collection.
const usageEvery = 500 * time.Millisecond

// Config is engine.Config as far as it concerns a backend.
type Config struct {
	backend.Placement
	Workloads []protocol.Workload
	Driver    driver.Kind
	Timeout   time.Duration
	Requests  int64
	MaxUsers  int
	Threads   int
	Seed      uint64
}

// Backend implements backend.Backend.
type Backend struct {
	config  Config
	targets []*targetRun
	files   *atomic.Int64 // left for connections; nil without a limit

	cpuAtStart time.Duration
	usage      machine.Usage
	usageAt    time.Time

	mu       sync.Mutex
	progress stats.Progress
	started  bool
}

// New returns a backend that has yet to be prepared.
func New(config Config) *Backend {
	if config.Driver.New == nil {
		config.Driver = driver.Kinds()[0]
	}
	c := &Backend{config: config, cpuAtStart: machine.CPU()}
	for i, workload := range config.Workloads {
		c.targets = append(c.targets, &targetRun{backend: c, index: i, workload: workload, description: workload.Describe()})
	}
	return c
}

// Now implements backend.Backend.
func (c *Backend) Now() time.Duration { return time.Since(c.config.Epoch) }

// Lead implements backend.Backend.
func (c *Backend) Lead() time.Duration { return 2 * time.Millisecond }

// Prepare implements backend.Backend.
func (c *Backend) Prepare(ctx context.Context) error {
	// Shards that wait for a core record that wait as latency, and hundreds stall the process.
	if most := max(16, 2*machine.Cores()); c.config.Threads > most {
		return fmt.Errorf("%d threads would only wait for each other on this machine: give --threads at most %d, or leave it out", c.config.Threads, most)
	}
	for _, t := range c.targets {
		if err := t.prepare(ctx); err != nil {
			return err
		}
	}
	shards := cmp.Or(c.config.Threads, max(machine.Cores()/len(c.targets), 1))
	if limit := machine.FileLimit(); limit > 0 && !c.config.Driver.Simulated {
		const filesPerShard = 2
		c.files = new(atomic.Int64)
		c.files.Store(int64(limit - machine.ReadUsage().Files - machine.ReservedFiles - filesPerShard*shards*len(c.targets)))
	}
	var err error
	for _, t := range c.targets {
		err = cmp.Or(err, t.start(shards))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started, c.progress = true, stats.Progress{}
	return err
}

// Apply implements backend.Backend.
func (c *Backend) Apply(spec backend.LoadSpec) {
	for _, t := range c.targets {
		t.apply(spec)
	}
}

// Collect implements backend.Backend.
func (c *Backend) Collect() backend.Collected {
	c.mu.Lock()
	collected, started := backend.Collected{Progress: c.progress}, c.started
	c.mu.Unlock()
	collected.Generator = c.generator()
	collected.Targets = make([]backend.TargetUpdate, len(c.targets))
	if started {
		for _, t := range c.targets {
			t.collect(&collected)
		}
	}
	return collected
}

func (c *Backend) generator() stats.Generator {
	if c.config.Driver.Simulated {
		return stats.Generator{Driver: c.config.Driver.Name, Cores: max(c.config.Threads, 1)}
	}
	if time.Since(c.usageAt) >= usageEvery {
		c.usage, c.usageAt = machine.ReadUsage(), time.Now()
	}
	return stats.Generator{
		Driver: c.config.Driver.Name, Cores: machine.Cores(), CPU: machine.CPU() - c.cpuAtStart,
		Memory: c.usage.Memory, Goroutines: c.usage.Goroutines, Threads: c.usage.Threads,
		Files: c.usage.Files, FileLimit: machine.FileLimit(),
	}
}

// Halt implements backend.Backend.
func (c *Backend) Halt() {
	for _, t := range c.targets {
		for _, s := range t.shards {
			s.Halt()
		}
	}
	for _, t := range c.targets {
		for _, s := range t.shards {
			<-s.Done()
		}
	}
}
