//go:build unix

package machine

import (
	"math"
	"syscall"
	"time"
)

// CPU returns the processor time that the process has used, in user and system mode.
func CPU() time.Duration {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// OwnSession shields a child process from Ctrl-C and SIGHUP, so that it lasts until the run ends.
func OwnSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// FileLimit returns the most files that the process may hold, or 0 if there is no
// such limit. The Go runtime has already raised the soft limit to the hard one.
func FileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || limit.Cur > math.MaxInt32 {
		return 0
	}
	return int(limit.Cur)
}
