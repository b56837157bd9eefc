//go:build unix

package fleet

import (
	"os/exec"
	"syscall"
)

// ignoreTerminalSignals keeps Ctrl-C and a hang-up from the command. The controller ends
// its agents in order, and a detached run keeps them.
func ignoreTerminalSignals(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
