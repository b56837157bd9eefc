// Package engine makes load and measures it. It knows no protocol and prints nothing.
package engine

import (
	"context"
	"time"

	"github.com/knee/knee/internal/driver"
	"github.com/knee/knee/internal/wire"
)

// A Controller steers a run, wherever its load is made. It is safe for concurrent use.
type Controller interface {
	// SetLoad replaces the wanted load. It begins a new step, even for the same
	// load, unless it only pauses, resumes or glides.
	SetLoad(Load) error
	// Snapshot returns the figures so far. They are shared: Clone before adding to them.
	Snapshot() Snapshot
	// Stop ends the run and returns its last snapshot. Requests in flight get until
	// ctx ends or their time-out passes. It may be called again, and after the end.
	Stop(ctx context.Context) Snapshot
}

// Config describes a run.
type Config struct {
	Workloads []wire.Workload // one for each target; all get the same load
	Load      Load

	Duration time.Duration // 0 is no limit
	Requests int64         // for each target; 0 is no limit
	Warmup   time.Duration
	Timeout  time.Duration // 0 is 10 s

	MaxUsers int     // bounds growth under a rate; 0 is 10,000, or what the file limit allows
	MaxRate  float64 // SetLoad refuses a higher rate; 0 is no ceiling
	Threads  int     // shards for each target; 0 uses up to one a core, as the load needs
	Seed     uint64
	Driver   driver.Kind // the zero value is the best that this machine offers
}
