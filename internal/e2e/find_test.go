package e2e

import (
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestFindStopsAtTheCeilingAndEndsTheRun(t *testing.T) {
	t.Parallel()
	knee, url := testrig.NewKnee(t), startReportTarget(t)
	r := reportIn(t, knee.OK("find", url, "--slo", "p50<5s", "--max-rate", "80", "--json", "-"))
	if s := r.Search; s.Verdict != "at_least" || s.Capacity == 0 || s.Capacity > 80 || s.Stopped || r.Interrupted {
		t.Errorf("%+v", s)
	}
	for _, step := range r.Targets[0].Steps {
		if step.Load.Rate > 80 {
			t.Errorf("step %d asked for %v", step.ID, step.Load.Rate)
		}
	}
}
