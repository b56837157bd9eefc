package fleet

import (
	"os/exec"
	"syscall"
)

// leaveTerminal keeps Ctrl-C from the command: the controller ends its agents in order.
func leaveTerminal(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
