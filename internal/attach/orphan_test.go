package attach

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
)

func TestAnOrphanWaitsPausedForAsLongAsNobodyIsAttached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := engine.RunSnapshot{Phase: engine.Running, Load: engine.DefaultLoad()}
		run := session.Start(&idle{snapshot: engine.Snapshot{RunSnapshot: running}}, session.Config{})
		defer run.Stop(t.Context())
		s, began := &Server{run: run}, time.Now()
		time.AfterFunc(10*time.Minute, func() { s.dashboards.Add(1) })
		time.AfterFunc(20*time.Minute, func() { s.dashboards.Add(-1) })
		s.ManageOrphan(t.Context(), session.State.HasEnd)
		if waited := time.Since(began).Round(time.Minute); waited != 20*time.Minute+longestPause || !run.State().Snapshot.Load.Paused {
			t.Errorf("it waited %s, with %+v", waited, run.State().Snapshot.Load)
		}
	})
}
