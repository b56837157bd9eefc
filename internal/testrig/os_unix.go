//go:build unix

package testrig

import (
	"os"
	"os/signal"
	"syscall"
)

// Under nohup, children would inherit the ignoring of a hang-up that tests send them.
// Catching it keeps this process just as safe, and is not inherited.
func init() {
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
}

func killGroup(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
	_ = p.Kill()
}
