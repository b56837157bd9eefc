// Package local is the backend of one process: it prepares the workloads, splits each
// spec among the shards and adds up their figures.
package local

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/internal/shard"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// usageEvery spaces the readings of /proc, which cost more than a collection.
const usageEvery = 500 * time.Millisecond

// Config is engine.Config as far as it concerns a backend.
type Config struct {
	backend.Placement
	backend.Limits
	Workloads []protocol.Workload
	Driver    driver.Kind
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
	drivers  []string // the names of those in use
}

// New returns a backend that has yet to be prepared.
func New(config Config) *Backend {
	if config.Driver.New == nil {
		config.Driver = driver.Kinds()[0]
	}
	if config.Memory == 0 && !config.Driver.Simulated {
		config.Memory = machine.FreeMemory()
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

// startShard starts a shard on the run's driver, or else on that driver's fallback.
func (c *Backend) startShard(config shard.Config) (*shard.Shard, error) {
	config.Driver = c.config.Driver
	s, err := shard.Start(config)
	if err != nil && config.Driver.Fallback != nil {
		config.Driver = *config.Driver.Fallback
		s, err = shard.Start(config)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.drivers, config.Driver.Name) {
		c.drivers = append(c.drivers, config.Driver.Name)
	}
	return s, err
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
	drivers := cmp.Or(strings.Join(c.drivers, " and "), c.config.Driver.Name)
	c.mu.Unlock()
	collected.Generator = c.generator()
	collected.Generator.Driver = drivers
	collected.Targets = make([]backend.TargetUpdate, len(c.targets))
	for i, t := range c.targets {
		if started {
			t.collect(&collected)
		}
		collected.Targets[i].State.Memory = c.config.Memory
	}
	return collected
}

func (c *Backend) generator() stats.Generator {
	if c.config.Driver.Simulated {
		return stats.Generator{Cores: max(c.config.Threads, 1)}
	}
	if time.Since(c.usageAt) >= usageEvery {
		c.usage, c.usageAt = machine.ReadUsage(), time.Now()
	}
	return stats.Generator{
		Cores: machine.Cores(), CPU: machine.CPU() - c.cpuAtStart,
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
