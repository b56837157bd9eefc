//go:build unix

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// A detachRig is a user with a target to load.
type detachRig struct {
	*testrig.Knee
	t      *testing.T
	target *serve.Server
	url    string
}

func newDetachRig(t *testing.T) detachRig {
	t.Parallel()
	target := loadtest.BuiltIn(t)
	r := detachRig{testrig.NewKnee(t), t, target, target.URLs["http"]}
	t.Cleanup(func() { _ = r.Command("ctl", "stop", "--all").Run() })
	return r
}

// detach starts a run and returns its number. The duration bounds it if the test is killed.
func (r detachRig) detach(args ...string) string {
	result := r.Run(append([]string{"run", r.url, "--rate", "20", "-d", "5m", "--detach"}, args...)...)
	id := regexp.MustCompile(`knee attach (\d+)`).FindStringSubmatch(result.Stderr)
	if result.Status != 0 || id == nil {
		r.t.Fatalf("%+v", result)
	}
	return id[1]
}

func (r detachRig) expect(status int, words string, args ...string) {
	r.t.Helper()
	if got := r.Run(args...); got.Status != status || !strings.Contains(got.Stdout+got.Stderr, words) {
		r.t.Errorf("knee %q: got %+v, want status %d and %q", args, got, status, words)
	}
}

func (r detachRig) awaitLoad() {
	before := r.target.Count("http")
	testrig.Wait(r.t, "more requests", func() bool { return r.target.Count("http") > before+3 })
}

func (r detachRig) awaitReport() (saved *report.Report) {
	testrig.Wait(r.t, "the report", func() bool {
		saved, _ = report.Open(filepath.Join(r.Dir, "out.json"))
		return saved != nil
	})
	return saved
}

func TestADetachedRunObeysCtl(t *testing.T) {
	r := newDetachRig(t)
	r.expect(3, "no run is going", "ctl", "status")
	r.expect(3, "refused", "run", "http://"+testrig.Addr(testrig.Port(t)), "--detach")
	r.detach("--json", "out.json", "--max-rate", "100")
	r.awaitLoad()
	r.expect(0, "users=5 spawn-rate=max connections=5 pipeline=1 rate=50", "ctl", "set", "users=5", "rate=3k/m")
	r.expect(2, "--max-rate", "ctl", "set", "users=6", "rate=2k")
	r.expect(2, "not a knob", "ctl", "set", "speed=1")
	r.expect(0, "paused", "ctl", "pause")
	r.expect(0, "users=5 ", "ctl", "status")
	r.expect(0, `"targets"`, "ctl", "status", "--json")
	r.expect(0, "running", "ctl", "resume")
	r.expect(2, "terminal", "attach")
	r.awaitLoad()
	r.expect(0, r.url, "ctl", "stop")
	if got := r.awaitReport(); got.Interrupted || got.Targets[0].Requests.OK != r.target.Count("http") {
		t.Errorf("interrupted is %t after %+v, and the target counted %d", got.Interrupted, got.Targets[0].Requests, r.target.Count("http"))
	}
	r.expect(3, "no run is going", "ctl", "status")
}

func TestADetachedFleetObeysCtl(t *testing.T) {
	r := newDetachRig(t)
	// One agent comes, and the login to the other fails a moment later.
	login := testrig.WriteFile(t, "login", "sleep 1; echo no such machine >&2; exit 1")
	r.expect(3, "no such machine", "run", r.url, "--detach", "-d", "5m", "--local-agents", "1", "--ssh", "vm", "--ssh-command", "sh "+login)

	r.detach("--local-agents", "2", "--json", "out.json")
	r.expect(0, "rate=50", "ctl", "set", "rate=50")
	r.awaitLoad()
	r.expect(0, "2, none lost", "ctl", "status")
	r.expect(0, "local-2", "ctl", "stop")
	if ok := r.awaitReport().Targets[0].Requests.OK; ok != r.target.Count("http") {
		t.Errorf("knee counted %d, and the target %d", ok, r.target.Count("http"))
	}
}

func TestSeveralRunsAndAKilledOne(t *testing.T) {
	r := newDetachRig(t)
	killed, other := r.detach(), r.detach()
	r.expect(2, "several runs", "ctl", "pause")
	r.expect(0, "Run "+other+", paused", "ctl", "pause", other)
	r.expect(0, killed, "ctl", "list")
	signalProcess(t, killed, syscall.SIGKILL)
	testrig.Wait(t, "the killed run to go", func() bool { return !strings.Contains(r.Run("ctl", "list").Stdout, "\n"+killed+" ") })
	r.expect(3, "is not going", "ctl", "stop", killed)
	r.expect(0, "Run "+other+", running", "ctl", "resume")
}

func TestTheDetachKeyGivesTheShellBack(t *testing.T) {
	r := newDetachRig(t)
	shell := r.Shell(`"$@"; echo "shell is back: $?"; read line`, "run", r.url, "--rate", "20", "-d", "5m", "--json", "out.json")
	first := testrig.StartTerminal(t, 120, 40, shell)
	first.WaitFor("p99")
	first.Type("d")
	first.WaitFor("shell is back: 0")
	first.Tmux("kill-pane")
	r.awaitLoad()

	second, third := r.Terminal(120, 40, "attach"), r.Terminal(120, 40, "attach")
	second.WaitFor("p99")
	third.WaitFor("p99")
	second.Type("u137\r")
	third.WaitFor("137")
	third.Type("q")
	if a, b := second.Wait(), third.Wait(); a != 0 || b != 0 || r.awaitReport().Interrupted {
		t.Errorf("statuses %d and %d, or the report is marked interrupted", a, b)
	}
}

func TestLoadEndsWhenItsFirstProcessIsKilled(t *testing.T) {
	r := newDetachRig(t)
	term := r.Terminal(120, 40, "run", r.url, "--rate", "20", "-d", "5m", "--json", "out.json")
	term.WaitFor("p99")
	r.awaitLoad()
	signalPane(t, term, syscall.SIGKILL)
	if !r.awaitReport().Interrupted {
		t.Error("the report is not marked interrupted")
	}
}

func (r detachRig) awaitList(words string) {
	testrig.Wait(r.t, words, func() bool { return strings.Contains(r.Run("ctl", "list").Stdout, words) })
}

func TestARunWithAnEndOutlivesItsTerminal(t *testing.T) {
	r := newDetachRig(t)
	term := r.Terminal(120, 40, "run", r.url, "--rate", "20", "-d", "5m", "--local-agents", "1", "--json", "out.json")
	term.WaitFor("running")
	term.Tmux("kill-pane")
	r.awaitList("  detached")
	r.awaitLoad()
	r.expect(0, r.url, "ctl", "stop")
	if r.awaitReport().Interrupted {
		t.Error("the report is marked interrupted")
	}
}

func TestAnEndlessRunPausesWheneverItLosesItsTerminal(t *testing.T) {
	r := newDetachRig(t)
	term := r.Terminal(120, 40, "run", r.url, "--rate", "20")
	term.WaitFor("running")
	term.Tmux("kill-pane")
	r.awaitList("lost; ends in")

	term = r.Terminal(120, 40, "attach")
	term.WaitFor("paused")
	term.Type(" ")
	r.awaitLoad()
	term.Type("wkept\r")
	term.WaitFor("saved")
	term.Tmux("kill-pane")
	r.awaitList("lost; ends in")
	r.expect(0, "rate: 20", "presets", "show", "kept")
}
