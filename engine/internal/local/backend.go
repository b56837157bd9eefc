// Package local is the backend of one process: it prepares the workloads, splits each
// spec among the shards and adds up their figures.
package local

import (
	"cmp"
	"context"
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

// usageEvery is the interval between reads of /proc, which cost more than a collection.
const usageEvery = 500 * time.Millisecond

// Config is the part of engine.Config that a backend needs.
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
	files   *atomic.Int64 // file descriptors left for connections; nil without a limit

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
	b := &Backend{config: config, cpuAtStart: machine.CPU()}
	for i, workload := range config.Workloads {
		b.targets = append(b.targets, &targetRun{backend: b, index: i, workload: workload, description: workload.Describe()})
	}
	return b
}

// Now implements backend.Backend.
func (b *Backend) Now() time.Duration { return time.Since(b.config.Epoch) }

// Lead implements backend.Backend.
func (b *Backend) Lead() time.Duration { return 2 * time.Millisecond }

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context) error {
	if err := machine.CheckThreads(b.config.Threads); err != nil && !b.config.Driver.Simulated {
		return err
	}
	for _, t := range b.targets {
		if err := t.prepare(ctx); err != nil {
			return err
		}
	}
	shards := cmp.Or(b.config.Threads, max(machine.Cores()/len(b.targets), 1))
	if limit := machine.FileLimit(); limit > 0 && !b.config.Driver.Simulated {
		const filesPerShard = 2
		b.files = new(atomic.Int64)
		b.files.Store(int64(limit - machine.ReadUsage().Files - machine.ReservedFiles - filesPerShard*shards*len(b.targets)))
	}
	var err error
	for _, t := range b.targets {
		err = cmp.Or(err, t.start(shards))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started, b.progress = true, stats.Progress{}
	return err
}

// startShard starts a shard on the run's driver, or else on that driver's fallback.
func (b *Backend) startShard(config shard.Config) (*shard.Shard, error) {
	config.Driver = b.config.Driver
	s, err := shard.Start(config)
	if err != nil && config.Driver.Fallback != nil {
		config.Driver = *config.Driver.Fallback
		s, err = shard.Start(config)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.drivers, config.Driver.Name) {
		b.drivers = append(b.drivers, config.Driver.Name)
	}
	return s, err
}

// Apply implements backend.Backend.
func (b *Backend) Apply(spec backend.LoadSpec) {
	for _, t := range b.targets {
		t.apply(spec)
	}
}

// Collect implements backend.Backend.
func (b *Backend) Collect() backend.Collected {
	b.mu.Lock()
	collected, started := backend.Collected{Progress: b.progress}, b.started
	drivers := cmp.Or(strings.Join(b.drivers, " and "), b.config.Driver.Name)
	b.mu.Unlock()
	collected.Generator = b.generator()
	collected.Generator.Driver = drivers
	collected.Targets = make([]backend.TargetUpdate, len(b.targets))
	for i, t := range b.targets {
		if started {
			t.collect(&collected)
		}
		collected.Targets[i].State.Memory = b.config.Memory
	}
	return collected
}

func (b *Backend) generator() stats.Generator {
	if b.config.Driver.Simulated {
		return stats.Generator{Cores: max(b.config.Threads, 1)}
	}
	if time.Since(b.usageAt) >= usageEvery {
		b.usage, b.usageAt = machine.ReadUsage(), time.Now()
		machine.FitHeap()
	}
	return stats.Generator{
		Cores: machine.Cores(), CPU: machine.CPU() - b.cpuAtStart,
		Memory: b.usage.Memory, Goroutines: b.usage.Goroutines, Threads: b.usage.Threads,
		Files: b.usage.Files, FileLimit: machine.FileLimit(),
	}
}

// Halt implements backend.Backend.
func (b *Backend) Halt() {
	for _, t := range b.targets {
		t.halted = true
		for _, s := range t.shards {
			s.Halt()
		}
	}
	for _, t := range b.targets {
		for _, s := range t.shards {
			<-s.Done()
		}
	}
}
