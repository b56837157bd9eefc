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
	a := s.ramp
	if a.over || s.load.Paused || now.Phase != engine.Running {
		return tick
	}
	load, stage, holds := a.ramp.At(s.load, now.Measured)
	a.over = stage == len(a.ramp)
	if a.over && a.endsRun {
		s.finish()
		return tick
	}
	if newStage := stage != a.stage; load != s.load || newStage && !a.over {
		// Only a knob set by hand can make the load invalid, and the user's setting then stands.
		_ = s.setLoad(load)
	}
	a.stage = stage
	if a.over {
		return tick
	}
	return holds
}

// release takes a knob from the ramp after the user has set it. A ramp with none left no longer ends the run.
func (a *activeRamp) release(k engine.Knob) {
	if a == nil || a.over || !slices.Contains(a.ramp.Knobs(), k) {
		return
	}
	if a.ramp = a.ramp.Without(k); len(a.ramp.Knobs()) == 0 {
		a.over, a.endsRun = true, false
	}
}

func (a *activeRamp) state(now engine.Snapshot) *RampState {
	stage := min(a.stage, len(a.ramp)-1)
	state := &RampState{Stage: stage + 1, Stages: len(a.ramp), Name: a.ramp[stage].Name, Duration: a.ramp.Duration()}
	if measuring(now.Phase) {
		state.Elapsed = min(now.Measured, state.Duration)
	}
	if !a.over {
		state.Knobs = a.ramp.Knobs()
	}
	return state
}
