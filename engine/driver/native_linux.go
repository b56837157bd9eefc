package driver

import (
	"net"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/machine"
)

// nativeKinds leaves out io_uring where the kernel is too old, or a container or a
// setting forbids it. A later ring can still fail, for want of locked memory.
var nativeKinds = sync.OnceValue(func() []Kind {
	epoll := Kind{Name: "epoll", New: newEpoll}
	kinds := []Kind{epoll}
	if probe, err := newUring(); err == nil {
		probe.Close()
		kinds = slices.Insert(kinds, 0, Kind{Name: "io_uring", New: newUring, Fallback: &epoll})
	}
	return slices.Clip(kinds)
})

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

// pinThread gives the goroutine a thread and a processor of its own, and stops the
// kernel from delaying that thread's timers by 50 µs, which would be recorded as latency.
//
// The drivers then sleep in raw system calls. If the Go scheduler were told, it would
// take the processor away and go back to polling every 20 µs, which costs a tenth of
// a busy shard's CPU. A signal still ends the sleep when the garbage collector needs it.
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

// transfer calls recvfrom or sendto, which unlike read and write skip the file
// layer. The socket never blocks, so the Go scheduler need not be told.
func transfer(call uintptr, fd int, data []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// send returns what the kernel did not take.
func send(fd int, data []byte) []byte {
	n, errno := transfer(unix.SYS_SENDTO, fd, data)
	return leftOver(data, n, errno)
}

// leftOver returns what a send has left. After an error that is nothing: the next
// read reports the error, once the replies that came before it have been read.
func leftOver(data []byte, sent int, errno unix.Errno) []byte {
	switch errno {
	case 0:
		return data[sent:]
	case unix.EAGAIN, unix.EINTR, unix.ENOBUFS, unix.ENOMEM:
		return data
	}
	return nil
}
