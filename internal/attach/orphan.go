package attach

import (
	"context"
	"errors"
	"time"

	"github.com/knee/knee/engine/session"
)

// longestPause is how long a run that has lost its terminal stays paused before it ends.
const longestPause = 15 * time.Minute

// Orphan detaches a run whose terminal has gone.
func (s *Server) Orphan() error {
	if s == nil {
		return errors.New("the run has no socket to be reached by")
	}
	return leaveTerminal(func() { s.detached.Store(true) })
}

// ManageOrphan supervises a run that has lost its terminal, until it ends, ctx ends, or it has been
// paused for longestPause with nobody attached. It pauses an unattended run unless mayGoOn allows it
// to continue, or someone has left it running on purpose.
func (s *Server) ManageOrphan(ctx context.Context, mayGoOn func(session.State) bool) {
	// since is when the run was last attended or unpaused.
	for since := time.Now(); time.Since(since) < longestPause; {
		state, attended := s.run.State(), s.leftRunning.Load() || s.dashboards.Load() > 0
		if !attended && !mayGoOn(state) {
			_ = s.run.Pause(true) // only a run that has ended refuses
		}
		if s.expiry.Store(new(since.Add(longestPause))); attended || !state.Snapshot.Load.Paused {
			since = time.Now()
			s.expiry.Store(nil)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.run.Done():
			return
		case <-time.After(refresh):
		}
	}
}
