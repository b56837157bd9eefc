package fleet

import (
	"os/exec"
	"syscall"
)

// ignoreTerminalSignals keeps Ctrl-C from the command: the controller ends its agents in order.
func ignoreTerminalSignals(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
