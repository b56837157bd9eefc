//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

// awaitSavedRun waits until the one saved run is as wanted.
func awaitSavedRun(t *testing.T, k *testrig.Knee, what string, wanted func(*report.Report) bool) (r *report.Report) {
	t.Helper()
	testrig.Wait(t, what, func() bool {
		paths, _ := filepath.Glob(filepath.Join(k.Dir, "state", "knee", "runs", "[0-9]*.json"))
		if len(paths) != 1 {
			return false
		}
		r, _ = report.Open(paths[0])
		return r != nil && wanted(r)
	})
	return r
}

func awaitFinishedRun(t *testing.T, k *testrig.Knee) *report.Report {
	t.Helper()
	return awaitSavedRun(t, k, "the last report", func(r *report.Report) bool { return !r.Partial })
}

func awaitInterruptedRun(t *testing.T, k *testrig.Knee) {
	t.Helper()
	r := awaitFinishedRun(t, k)
	if !r.Interrupted || r.Targets[0].Requests.OK == 0 {
		t.Errorf("interrupted is %t, after %+v", r.Interrupted, r.Targets[0].Requests)
	}
}

func hasReplies(r *report.Report) bool { return len(r.Targets) > 0 && r.Targets[0].Requests.OK > 0 }

func TestSignalSavesAnInterruptedReport(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			k := testrig.NewKnee(t)
			p := k.Start(startWitness(t).URL, "--rate", "50", "-d", "5m")
			awaitSavedRun(t, k, "a reply", hasReplies)
			p.Signal(signal)
			if status := p.Wait(); status != 0 || !strings.Contains(p.Stdout(), "Throughput") {
				t.Errorf("status %d:\n%s", status, p.Output())
			}
			awaitInterruptedRun(t, k)
		})
	}
}

func TestClosedPipeSavesAnInterruptedReport(t *testing.T) {
	t.Parallel()
	k := testrig.NewKnee(t)
	reader, writer, err := os.Pipe()
	testrig.Check(t, err)
	cmd := k.Command(startWitness(t).URL, "--rate", "50", "-d", "1m")
	cmd.Stdout, cmd.Stderr = writer, writer
	testrig.Check(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill() }()
	writer.Close()
	awaitSavedRun(t, k, "a reply", hasReplies)
	reader.Close()
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	awaitInterruptedRun(t, k)
}

func TestClosedTerminalSavesAnInterruptedReport(t *testing.T) {
	t.Parallel()
	k := testrig.NewKnee(t)
	terminal := k.Terminal(80, 24, startWitness(t).URL, "--rate", "50", "-d", "5m", "--on-hangup", "stop")
	awaitSavedRun(t, k, "a reply", hasReplies)
	terminal.Tmux("kill-server")
	awaitInterruptedRun(t, k)
}

func TestFileLimitIsNamedBeforeTheRun(t *testing.T) {
	t.Parallel()
	k := testrig.NewKnee(t)
	p := testrig.Start(t, k.Shell(`ulimit -n 64 && exec "$@"`, startWitness(t).URL, "-c", "200", "--rate", "100", "-d", "1500ms", "--json", "-"))
	p.Wait()
	if !regexp.MustCompile(`^knee: warning: this machine .* open files and has 64; .*ulimit -n`).MatchString(p.Stderr()) {
		t.Errorf("no warning first:\n%s", p.Stderr())
	}
	if r := reportIn(t, p.Stdout()); !hasReplies(&r) || !strings.Contains(p.Stdout(), "this machine") {
		t.Errorf("the report does not blame this machine:\n%s", p.Stderr())
	}
	awaitFinishedRun(t, k)
}
