package e2e

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/internal/testrig"
)

func TestATerminalThatNobodyReadsHoldsUpNeitherTheLoadNorItsEnd(t *testing.T) {
	t.Parallel()
	redis, knee := testrig.StartRedis(t), testrig.NewKnee(t)
	term := knee.Terminal(120, 40, redis.URL, "--rate", "200")
	term.WaitFor("running")
	tty, err := os.OpenFile(term.Show("#{pane_tty}"), os.O_RDWR|unix.O_NOCTTY, 0)
	testrig.Check(t, err)
	defer tty.Close()
	// From here on every write to the terminal blocks.
	testrig.Check(t, unix.IoctlSetInt(int(tty.Fd()), unix.TCXONC, unix.TCOOFF))
	before := redis.Figure("cmdstat_get:calls=")
	testrig.Wait(t, "three seconds of load", func() bool { return redis.Figure("cmdstat_get:calls=") > before+600 })

	signalPane(t, term, syscall.SIGTERM)
	saved := awaitFinishedRun(t, knee)
	if requests := saved.Targets[0].Requests; !saved.Interrupted || float64(requests.Due) < 200*saved.Seconds-2 {
		t.Errorf("interrupted %v, with %+v in %v s", saved.Interrupted, requests, saved.Seconds)
	}
	if modes, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); err == nil && modes.Lflag&unix.ECHO == 0 {
		t.Error("the terminal was left raw")
	}
	_ = tty.Close()
	term.Wait()
}

func TestKneeAsksTheTerminalNothing(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminals here:", err)
	}
	defer master.Close()
	testrig.Check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, _ := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	tty, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	testrig.Check(t, err)
	cmd := knee.Command("version")
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "CI=")
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testrig.Check(t, errors.Join(cmd.Run(), tty.Close()))
	if out, _ := io.ReadAll(master); !strings.HasPrefix(string(out), "knee ") {
		t.Errorf("knee version wrote %q", out)
	}
}
