package testrig

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Process is a program that a test started.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

// Start starts cmd and keeps whatever output it does not send elsewhere. The
// process and its group are killed when the test ends.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 2 * time.Second
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = ownGroup()
	}
	started := make(chan error)
	go func() {
		// Linux ties the child to the thread that started it, so that must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	Check(t, <-started)
	t.Cleanup(p.Kill)
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output returns the standard output and then the standard error.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Signal(signal))
}

// Kill ends the process and its group at once, and waits for that.
func (p *Process) Kill() {
	if !p.Ended() {
		killGroup(p.cmd.Process)
	}
	<-p.ended
}

// Wait waits for the process to exit, and returns its status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * Patience):
		p.t.Fatalf("%s did not exit:\n%s", p.cmd, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Until waits for a condition, and fails with the output if the process exits first.
func (p *Process) Until(what string, done func() bool) {
	p.t.Helper()
	met := false
	eventually(func() bool {
		ended := p.Ended()
		met = done()
		return met || ended
	})
	if !met {
		p.t.Fatalf("waited in vain for %s from %s:\n%s", what, p.cmd, p.Output())
	}
}

// WaitOutput waits until the process has printed text.
func (p *Process) WaitOutput(text string) {
	p.t.Helper()
	p.Until(text, func() bool { return strings.Contains(p.Output(), text) })
}

// WaitListening waits until addr accepts connections.
func (p *Process) WaitListening(addr string) {
	p.t.Helper()
	p.Until("a listener on "+addr, func() bool { return Listening(addr) })
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
