//go:build unix

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

// redisFigure reads one number of INFO, such as "connected_clients:".
func redisFigure(redis *testrig.Redis, name string) int {
	match := regexp.MustCompile(regexp.QuoteMeta(name) + `(\d+)`).FindStringSubmatch(redis.CLI("info", "all"))
	if match == nil {
		return 0
	}
	figure, _ := strconv.Atoi(match[1])
	return figure
}

// onlySavedRun waits for the one run of a test to be saved whole.
func onlySavedRun(t *testing.T, knee *testrig.Knee) (saved *report.Report) {
	t.Helper()
	testrig.Wait(t, "the saved run", func() bool {
		paths, _ := filepath.Glob(filepath.Join(knee.Dir, "state", "knee", "runs", "*.json"))
		if len(paths) == 1 {
			saved, _ = report.Open(paths[0])
		}
		return saved != nil && !saved.Partial
	})
	return saved
}

// signalProcess signals one process. To kill, an id below 1 means a whole group, and 1 is init.
func signalProcess(t *testing.T, id string, signal syscall.Signal) {
	t.Helper()
	pid, err := strconv.ParseInt(id, 10, 32)
	if err != nil || pid <= 1 {
		t.Fatalf("%q is not the id of a process that the test started", id)
	}
	if err := syscall.Kill(int(pid), signal); err != nil {
		t.Fatal(err)
	}
}

func signalPane(t *testing.T, term *testrig.Terminal, signal syscall.Signal) {
	t.Helper()
	signalProcess(t, term.Show("#{pane_pid}"), signal)
}

func TestDashboardKeysChangeWhatTheServerSees(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t, "--user", "ann", "on", ">hunter2", "~*", "+@all"), testrig.NewKnee(t)
	term := knee.Terminal(80, 24, strings.Replace(redis.URL, "redis://", "redis://ann:hunter2@", 1), "-c", "5", "--rate", "100")
	clients := func(want int) {
		t.Helper()
		const others = 2 // knee's reader of INFO, and redis-cli
		testrig.Wait(t, strconv.Itoa(want)+" clients", func() bool { return redisFigure(redis, "connected_clients:") == want+others })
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
			if saved := onlySavedRun(t, knee); saved.Interrupted != (name != "q") {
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
	if !onlySavedRun(t, knee).Interrupted {
		t.Error("the run is not marked as interrupted")
	}
	testrig.Wait(t, "knee to leave", func() bool { return redisFigure(redis, "connected_clients:") == 1 })
}

func TestDashboardOnATerminalWithoutASize(t *testing.T) {
	t.Parallel()
	cmd := testrig.NewKnee(t).Command("demo", "--rate", "20", "-d", "1m")
	shell := exec.Command("/bin/sh", append([]string{"-c", `stty rows 0 cols 0 && exec "$@"`, "sh"}, cmd.Args...)...)
	shell.Dir, shell.Env = cmd.Dir, cmd.Env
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
	first := redisFigure(redis, "cmdstat_get:calls=")

	term.Press("Escape")
	term.WaitFor("recent runs")
	term.Press("Down", "Down", "Down", "Enter")
	term.WaitFor("Throughput")
	term.Press("Enter", "Enter")
	term.WaitFor("the run has ended")
	if both := redisFigure(redis, "cmdstat_get:calls="); first == 0 || both <= first {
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
