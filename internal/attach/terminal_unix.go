//go:build unix

package attach

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Supported says whether a run can leave its terminal on this system.
const Supported = true

const (
	parentSocketVariable = "KNEE_PARENT_FD"
	errRefused           = unix.ECONNREFUSED
)

// parentSocket is connected to the parent that Fork left waiting. It is nil in any other process.
var parentSocket = sync.OnceValue(func() *os.File {
	fd, err := strconv.Atoi(os.Getenv(parentSocketVariable))
	if err != nil {
		return nil
	}
	_ = os.Unsetenv(parentSocketVariable)
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "parent")
})

// Fork makes it possible to detach later. A shell waits for the process that it started, so
// that process runs knee again as a child on the same terminal, and waits until the child exits
// or detaches. Fork then returns the status to exit with.
//
// In the child, or if no child can be started, it returns at once with parent false.
func Fork() (status int, parent bool) {
	if parentSocket() != nil {
		return 0, false
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, unix.SIGTERM)
	if !signal.Ignored(unix.SIGHUP) { // under nohup the child must inherit that
		signal.Notify(signals, unix.SIGHUP)
	}
	defer signal.Stop(signals)
	child, line, err := startChild()
	if err != nil {
		return 0, false
	}
	defer line.Close()

	detached := make(chan bool)
	go func() {
		n, _ := line.Read(make([]byte, 1))
		detached <- n == 1
	}()
	for told := false; ; {
		select {
		case s := <-signals:
			if s == unix.SIGHUP { // the child applies --on-hangup, and may not have got the signal itself
				_ = child.Process.Signal(s)
				continue
			}
			// The terminal signals the child as well, and one Ctrl-C must not count as two.
			if told {
				_ = child.Process.Signal(s)
			}
			told = true
			_ = unix.Shutdown(int(line.Fd()), unix.SHUT_WR)
		case left := <-detached:
			if left {
				return 0, true
			}
			_ = child.Wait() // ProcessState has the result
			return exitStatus(child.ProcessState), true
		}
	}
}

func startChild() (*exec.Cmd, *os.File, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	// The child inherits its end under the same number. ExtraFiles would renumber it from 3, over
	// any descriptor that the shell has passed on, as for --body @<(...).
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(ends[1])
	unix.CloseOnExec(ends[0])
	child := &exec.Cmd{
		Path: self, Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Env: append(os.Environ(), parentSocketVariable+"="+strconv.Itoa(ends[1])),
	}
	if err := child.Start(); err != nil {
		unix.Close(ends[0])
		return nil, nil, err
	}
	return child, os.NewFile(uintptr(ends[0]), "parent"), nil
}

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

var (
	detachMu    sync.Mutex
	hasDetached bool // after which the parent is expected to exit
	// parentGone ends when the parent is signalled or dies before the run has detached.
	parentGone = sync.OnceValue(func() context.Context {
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			_, _ = parentSocket().Read(make([]byte, 1))
			detachMu.Lock()
			defer detachMu.Unlock()
			if !hasDetached {
				cancel()
			}
		}()
		return ctx
	})
)

// WithParent returns a context that also ends when the parent that Fork left waiting
// is asked to end or killed, unless the run has detached.
func WithParent(ctx context.Context) context.Context {
	if parentSocket() == nil {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(parentGone(), cancel)
	return ctx
}

// leaveTerminal calls announce once detaching can no longer fail, and then lets the parent exit.
func leaveTerminal(announce func()) error {
	if parentSocket() == nil {
		return errors.New("knee could not start a second process")
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	if _, err := unix.Setsid(); err != nil {
		return err
	}
	detachMu.Lock()
	hasDetached = true
	detachMu.Unlock()
	announce()
	for fd := range 3 {
		_ = unix.Dup2(int(null.Fd()), fd)
	}
	_, _ = parentSocket().Write([]byte{0}) // a parent that has died need not be told
	return nil
}

func temporaryFolder() string { return "/tmp" } // TMPDIR differs between logins, and can be long

func private(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode().Perm()&0o077 == 0
}
