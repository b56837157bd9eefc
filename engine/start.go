package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/internal/local"
	"github.com/knee/knee/engine/protocol"
)

const defaultTimeout = 10 * time.Second

// Config describes a run.
type Config struct {
	Workloads []protocol.Workload // one for each target; all get the same load
	Load      Load
	Later     []Load // that a ramp will set, so that one which would be refused stops the run before it starts
	Reopen    bool   // endless streams, as in a search, so that every step has first events

	Duration time.Duration // 0 is no limit
	Requests int64         // for each target; 0 is no limit
	Warmup   time.Duration
	Timeout  time.Duration // 0 is 10 s

	MaxUsers int     // bounds growth under a rate; 0 is 10,000, or what files and memory allow
	MaxRate  float64 // slows a closed loop, and a higher rate is refused; 0 is no ceiling
	Memory   int64   // bytes that the load may take; 0 is what the machine has free
	Threads  int     // shards for each target; 0 uses up to one a core, as the load needs
	Seed     uint64
	Driver   driver.Kind // the zero value is the best that this machine offers
	// SampleSuccesses adds the first successes to a target's FailureSamples, with an empty cause.
	SampleSuccesses bool
}

// limitUsers returns how many users send at once throughout the run, or 0 if a rate or a ramp decides that.
func (c Config) limitUsers() int {
	switch users, connections := c.Load.counts(); {
	case c.Load.Rate > 0, len(c.Later) > 0:
		return 0
	case c.Load.Interval == 0 && c.Load.ThinkMax == 0 && c.MaxRate == 0:
		return min(users, connections)
	default:
		return users
	}
}

// Start begins a run in this process and returns at once. Its error is one of
// usage; a target that cannot be reached shows as the snapshot's Failure.
func Start(config Config) (Controller, error) {
	return Coordinate(config, NewLocalBackend(config, backend.Placement{Share: backend.Whole, Epoch: time.Now()}))
}

// NewLocalBackend returns this process's shards, for a coordinator here or elsewhere.
func NewLocalBackend(config Config, placement backend.Placement) backend.Backend {
	return local.New(local.Config{
		Placement: placement, Workloads: config.Workloads, Driver: config.Driver, Threads: config.Threads, Seed: config.Seed,
		Limits: backend.Limits{
			Timeout: cmp.Or(config.Timeout, defaultTimeout), Requests: config.Requests, MaxUsers: config.MaxUsers, Memory: config.Memory,
			SampleSuccesses: config.SampleSuccesses,
		},
	})
}

// Coordinate is Start for a run whose load is made by the given backend.
func Coordinate(config Config, maker backend.Backend) (Controller, error) {
	switch {
	case len(config.Workloads) == 0:
		return nil, errors.New("a run needs a target")
	case config.Duration < 0, config.Warmup < 0, config.Timeout < 0, config.Requests < 0, config.Threads < 0:
		return nil, errors.New("duration, warm-up, timeout, requests and threads must not be negative")
	}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	ctx, cancel := context.WithCancel(context.Background())
	c := &coordinator{
		config: config, backend: maker, cancel: cancel,
		phase: Preparing, load: config.Load,
		clock: runClock{warmup: config.Warmup, duration: config.Duration},
		mu:    make(lock, 1), nudge: make(chan struct{}, 1), done: make(chan struct{}),
	}
	for _, workload := range config.Workloads {
		c.targets = append(c.targets, &targetTotals{about: workload.Describe()})
	}
	c.collect()
	if err := c.checkPlanned(); err != nil {
		cancel()
		return nil, err
	}
	go c.run(ctx)
	return c, nil
}
