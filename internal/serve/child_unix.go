//go:build unix

package serve

import "syscall"

// detached keeps Ctrl-C from the child, which must answer the run's last requests.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
