package driver

import (
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/machine"
)

// nativeKinds leaves out io_uring where the kernel is too old, or a container or a
// setting forbids it. A later ring can still fail, for want of locked memory.
var nativeKinds = sync.OnceValue(func() []Kind {
	fileTableSize.Store(firstFileTable)
	growFileTable(firstFileTable)
	epoll := Kind{Name: "epoll", New: newEpoll}
	kinds := []Kind{epoll}
	if probe, err := newUring(); err == nil {
		probe.Close()
		kinds = slices.Insert(kinds, 0, Kind{Name: "io_uring", New: newUring, Fallback: &epoll})
	}
	return slices.Clip(kinds)
})

// pinThread gives the goroutine its own OS thread and P, and turns off the kernel's 50 µs timer slack,
// which would be recorded as latency.
//
// The drivers then sleep in raw syscalls. With ordinary ones the Go scheduler would take the P away
// and poll every 20 µs, which costs a tenth of a busy shard's CPU. The garbage collector's preemption
// signal still ends the sleep.
func pinThread() {
	machine.TakeProcessor()
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
}

func unpinThread() {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0)
	runtime.UnlockOSThread()
	machine.LeaveProcessor()
}

// A waker is an eventfd to which other goroutines write to end a wait.
type waker int

func newWaker() (waker, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return waker(fd), err
}

func (w waker) wake() {
	one := [8]byte{0: 1}
	_, _ = unix.Write(int(w), one[:])
}
