package driver

import (
	"net"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func nativeKinds() []Kind { return []Kind{{Name: "epoll", New: newEpoll}} }

// takeDescriptor closes conn and returns a copy of its descriptor that the Go
// runtime does not poll. It returns -1, and leaves conn alone, if that is no socket.
func takeDescriptor(conn net.Conn) (fd int, err error) {
	var raw syscall.RawConn
	switch conn := conn.(type) {
	case *net.TCPConn:
		raw, err = conn.SyscallConn()
	case *net.UnixConn:
		raw, err = conn.SyscallConn()
	default:
		return -1, nil
	}
	defer conn.Close()
	if err != nil {
		return -1, err
	}
	if closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return -1, closed
	}
	return fd, err
}

// sharpenTimers pins the goroutine to its thread and stops the kernel from
// delaying that thread's timers by 50 µs, which would be booked as latency.
func sharpenTimers() {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
}

func restoreTimers() {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0)
	runtime.UnlockOSThread()
}

// A doorbell is an eventfd that other goroutines ring to end a wait.
type doorbell int

func newDoorbell() (doorbell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return doorbell(fd), err
}

func (d doorbell) ring() {
	one := [8]byte{0: 1}
	_, _ = unix.Write(int(d), one[:])
}
