//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

// signalProcess signals one process. To kill, an id below 1 means a whole group, and 1 is init.
func signalProcess(t *testing.T, id string, signal syscall.Signal) {
	t.Helper()
	pid, err := strconv.ParseInt(id, 10, 32)
	if err != nil || pid <= 1 {
		t.Fatalf("%q is not the id of a process that the test started", id)
	}
	testrig.Check(t, syscall.Kill(int(pid), signal))
}

func signalPane(t *testing.T, term *testrig.Terminal, signal syscall.Signal) {
	t.Helper()
	signalProcess(t, term.Show("#{pane_pid}"), signal)
}

func TestDashboardKeysChangeWhatTheServerSees(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t, "--user", "ann", "on", ">hunter2", "~*", "+@all"), testrig.NewKnee(t)
	term := knee.Terminal(80, 24, strings.Replace(redis.URL, "redis://", "redis://ann:hunter2@", 1), "-c", "5", "--rate", "100")
	clients := func(want int64) {
		t.Helper()
		const others = 2 // knee's reader of INFO, and redis-cli
		testrig.Wait(t, fmt.Sprint(want, " clients"), func() bool { return redis.Figure("connected_clients:") == want+others })
	}
	term.WaitFor("running")
	clients(5)
	term.Type("c40\r")
	clients(40)
	term.Press("Left", "Left")
	clients(25)

	for _, size := range [][2]int{{20, 5}, {200, 60}, {2, 1}, {61, 19}, {120, 40}} {
		term.Resize(size[0], size[1])
	}
	screen := term.Until("the large layout, with the server's readings", func(screen string) bool {
		return strings.Count(screen, "╯\n") == 4 && strings.Contains(screen, "operations") && strings.Contains(screen, "q quit")
	})
	term.Type("wmine\r")
	term.WaitFor("✓ saved")
	term.Type("q")
	if status := term.Wait(); status != 0 {
		t.Errorf("status %d:\n%s", status, term.History())
	}
	preset := knee.OK("presets", "show", "mine")
	if !strings.Contains(preset, "connections: 25") || strings.Contains(screen+preset+term.History(), "hunter2") {
		t.Errorf("the knobs are missing, or the password shows:\n%s\n%s", preset, screen)
	}
}

func TestDashboardRestoresTheTerminalHoweverItEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *testrig.Terminal){
		"q":       func(_ *testing.T, term *testrig.Terminal) { term.Type("q") },
		"Ctrl-C":  func(_ *testing.T, term *testrig.Terminal) { term.Press("C-c") },
		"SIGINT":  func(t *testing.T, term *testrig.Terminal) { signalPane(t, term, syscall.SIGINT) },
		"SIGTERM": func(t *testing.T, term *testrig.Terminal) { signalPane(t, term, syscall.SIGTERM) },
		"SIGHUP":  func(t *testing.T, term *testrig.Terminal) { signalPane(t, term, syscall.SIGHUP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			knee := testrig.NewKnee(t)
			term := knee.Terminal(80, 24, "demo", "--rate", "20", "--on-hangup", "stop")
			term.Until("a latency", regexp.MustCompile(`p50 +\d`).MatchString)
			output := filepath.Join(knee.Dir, "output") // tmux itself hides the cursor of a program that has ended
			term.Tmux("pipe-pane", "cat > "+output)
			end(t, term)
			term.Wait()
			testrig.Wait(t, "the cursor and the main screen", func() bool {
				written, _ := os.ReadFile(output)
				return bytes.Contains(written, []byte("\x1b[?25h")) && term.Show("#{alternate_on}") == "0"
			})
			// Left raw, the terminal would indent each line further than the last.
			if history := term.History(); !strings.Contains(history, "\n  Throughput ") {
				t.Errorf("the summary is not in the scrollback:\n%s", history)
			}
			if saved := awaitFinishedRun(t, knee); saved.Interrupted != (name != "q") {
				t.Errorf("interrupted is %v", saved.Interrupted)
			}
		})
	}
}

func TestDashboardStopsTheLoadWhenItsTerminalCloses(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t), testrig.NewKnee(t)
	term := knee.Terminal(80, 24, redis.URL, "--rate", "50", "--on-hangup", "stop")
	term.WaitFor("running")
	term.Tmux("kill-server")
	if !awaitFinishedRun(t, knee).Interrupted {
		t.Error("the run is not marked as interrupted")
	}
	testrig.Wait(t, "knee to leave", func() bool { return redis.Figure("connected_clients:") == 1 })
}

func TestDashboardOnATerminalWithoutASize(t *testing.T) {
	t.Parallel()
	shell := testrig.NewKnee(t).Shell(`stty rows 0 cols 0 && exec "$@"`, "demo", "--rate", "20", "-d", "1m")
	term := testrig.StartTerminal(t, 80, 24, shell)
	term.WaitFor("throughput")
	term.Type("q")
	term.Wait()
}

func TestLauncherRunsAPresetAndReturns(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t), testrig.NewKnee(t)
	term := knee.Terminal(100, 30)
	term.WaitFor("type to search")
	term.Type("smok\r")
	term.WaitFor("$ knee demo smoke")

	closed := "redis://" + testrig.Addr(testrig.Port(t))
	term.Type(closed + "\r")
	term.Until("the form, with the cause", regexp.MustCompile(`(?s)the same as a command.*✗.*refused`).MatchString)

	term.Press("C-u")
	term.Type(redis.URL + "\t\t\t\t1x")
	term.WaitFor(`✗ duration: "1x"`)
	term.Press("BSpace")
	term.WaitFor("$ knee run " + redis.URL + " --preset smoke --duration 1")
	term.Press("Enter")
	term.WaitFor("the run has ended")
	first := redis.Figure("cmdstat_get:calls=")

	term.Press("Escape")
	term.WaitFor("recent runs")
	term.Press("Down", "Down", "Down", "Enter")
	term.WaitFor("Throughput")
	term.Press("Enter", "Enter")
	term.WaitFor("the run has ended")
	if both := redis.Figure("cmdstat_get:calls="); first == 0 || both <= first {
		t.Errorf("the server counted %d requests, and %d after the repeat", first, both)
	}
	term.Type("q")
	if status := term.Wait(); status != 0 {
		t.Errorf("status %d", status)
	}
}

func TestLauncherShowsItsOwnRunAndNotAnother(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t), testrig.NewKnee(t)
	term := knee.Terminal(100, 30)
	term.WaitFor("type to search")
	term.Type("\r\r") // the demo, which runs until q
	term.WaitFor("● running")
	knee.Run(redis.URL, "-n", "1")
	term.Type("q")
	term.Until("the demo's summary", regexp.MustCompile(`(?s)the run has ended.*/queue`).MatchString)
}
