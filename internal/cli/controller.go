package cli

import (
	"context"
	"io"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/option"
	"github.com/knee/knee/internal/plan"
)

// A job is a run as a controller needs it.
type job struct {
	// Plan and Inputs build the same workloads again on another machine.
	Plan   plan.Plan
	Inputs option.Recorded
	// Config has the first load, the seed and the limits, which Plan may lack.
	Config engine.Config
}

// fleetFlags say where the load is made. They are no part of a plan, because a
// preset must not be able to start programs.
type fleetFlags struct{}

func (f *fleetFlags) options() []option.Option { return nil }

// check refuses flags that contradict each other. Its error is a usage error.
func (f *fleetFlags) check() error { return nil }

// remote reports whether other processes make the load.
func (f *fleetFlags) remote() bool { return false }

// start starts a job. ctx bounds only the start, and notes takes lines for the user.
func (f *fleetFlags) start(_ context.Context, j job, _ io.Writer) (engine.Controller, error) {
	return engine.Start(j.Config)
}
