//go:build unix

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

func TestWatchesThroughSSHAndInMidRun(t *testing.T) {
	r := newDetachRig(t)
	process := fmt.Sprint("pid:", os.Getpid())
	r.detach("--ssh-command", testrig.StartSSH(t, r.Dir), "--watch", "ssh://vm/"+process, "--watch", "ssh://stranger")
	if got := r.Run("ctl", "watch", "no-such-program"); got.Status != 2 || !strings.Contains(got.Stderr, "no such process") {
		t.Errorf("a mistaken watch gave %+v", got)
	}
	r.OK("ctl", "watch", r.target.URLs["metrics"])
	r.OK("ctl", "watch", "ssh://other")
	var target report.TargetReport
	has := func(source, name string) bool {
		return slices.ContainsFunc(target.Watched, func(w report.Watched) bool {
			return strings.HasPrefix(w.Source, source) && w.Name == name && slices.ContainsFunc(w.Values, func(v *float64) bool { return v != nil })
		})
	}
	testrig.Wait(t, "figures from every watch", func() bool {
		target = reportIn(t, r.OK("ctl", "status", "--json")).Targets[0]
		return has("vm/"+process, "cpu") && has("vm", "host cpu") && has("other", "host cpu") && has("127.0.0.1", "goroutines")
	})
	if len(target.Advice) != 1 || !strings.Contains(target.Advice[0], "Cannot watch stranger") {
		t.Errorf("the notes are %q", target.Advice)
	}
}

func TestAPresetCannotLogIn(t *testing.T) {
	t.Parallel()
	preset := testrig.WriteFile(t, "shared.yaml", "watch: ssh://vm/nginx\n")
	got := testrig.NewKnee(t).Run("run", startReportTarget(t), "--preset", preset, "--ssh-command", "false", "-n", "1")
	if got.Status != 2 || !strings.Contains(got.Stderr, "a preset cannot log in") {
		t.Errorf("got %+v", got)
	}
}
