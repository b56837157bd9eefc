package session

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session/ramp"
)

// An activeRamp is a ramp under way.
type activeRamp struct {
	ramp    ramp.Ramp
	stage   int
	over    bool // it has ended, or been taken over
	endsRun bool
}

// advanceRamp sets the load that the ramp wants now, and returns how long that holds.
func (s *Session) advanceRamp(now engine.Snapshot) time.Duration {
	f := s.ramp
	if f.over || s.load.Paused || now.Phase != engine.Running {
		return tick
	}
	load, stage, holds := f.ramp.At(s.load, now.Measured)
	f.over = stage == len(f.ramp)
	if f.over && f.endsRun {
		s.finish()
		return tick
	}
	if newStage := stage != f.stage; load != s.load || newStage && !f.over {
		// Only a knob set by hand can make the load invalid, and then it has the say.
		_ = s.setLoad(load)
	}
	f.stage = stage
	if f.over {
		return tick
	}
	return holds
}

// release leaves a knob to the user. Once it has none left, the ramp no longer ends the run.
func (f *activeRamp) release(k engine.Knob) {
	if f == nil || f.over || !slices.Contains(f.ramp.Knobs(), k) {
		return
	}
	if f.ramp = f.ramp.Without(k); len(f.ramp.Knobs()) == 0 {
		f.over, f.endsRun = true, false
	}
}

func (f *activeRamp) state(now engine.Snapshot) *RampState {
	stage := min(f.stage, len(f.ramp)-1)
	state := &RampState{Stage: stage + 1, Stages: len(f.ramp), Name: f.ramp[stage].Name, Duration: f.ramp.Duration()}
	if measuring(now.Phase) {
		state.Elapsed = min(now.Measured, state.Duration)
	}
	if !f.over {
		state.Knobs = f.ramp.Knobs()
	}
	return state
}
