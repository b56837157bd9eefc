package driver

import (
	"net"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/engine/machine"
)

// A nativeSocket is what the sockets of both Linux drivers have in common.
type nativeSocket struct {
	handler  Handler // nil before Start and after Close
	fd       int32
	lowWater int32 // SO_RCVLOWAT, or 0 for the default
	listed   bool  // in reader.raised
	heads    uint8 // short reads left; see headSize
	unused   bool  // it began as a connecting socket, and has not been written to
}

// sendNow returns what the kernel did not take.
func (s *nativeSocket) sendNow(data []byte) []byte {
	rest := send(s.fd, data)
	if s.unused && len(data) > 0 {
		// Data sent with the handshake's last ACK turns on delayed ACKs. A server that writes a reply in two
		// parts would then wait 40 ms, which it does not for other clients.
		s.unused = false
		SetOption(int(s.fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1)
	}
	return rest
}

// acknowledged reports whether the target has ACKed all that was sent. A target that closes with
// unread data sends a reset, which makes this false.
func (s *nativeSocket) acknowledged() bool {
	info, err := unix.GetsockoptTCPInfo(int(s.fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State != unix.BPF_TCP_CLOSE && info.Unacked == 0 && info.Notsent_bytes == 0
}

// SetOption is setsockopt as a raw syscall (see pinThread). Errors are ignored.
func SetOption(fd, level, option, value int) {
	word := int32(value)
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(&word)), unsafe.Sizeof(word), 0)
}

// transfer calls recvfrom or sendto, which unlike read and write skip the file
// layer. The socket never blocks, so the Go scheduler need not be told.
func transfer(call uintptr, fd int32, data []byte, flags int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), uintptr(flags), 0, 0)
	return int(n), errno
}

// send returns what the kernel did not take.
func send(fd int32, data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	n, errno := transfer(unix.SYS_SENDTO, fd, data, unix.MSG_NOSIGNAL)
	return leftOver(data, n, errno)
}

// leftOver returns the bytes still to send. After a hard error that is none: the next read reports the
// error, once the replies that came before it have been read.
func leftOver(data []byte, sent int, errno unix.Errno) []byte {
	switch errno {
	case 0:
		return data[sent:]
	case unix.EAGAIN, unix.EINTR, unix.ENOBUFS, unix.ENOMEM:
		return data
	}
	return nil
}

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

// The kernel doubles a process's table of descriptors when it is full, which stops the
// thread that opens the next one for tens of milliseconds. That must not be a shard's,
// so the table is made to grow ahead of need.
var fileTableSize atomic.Int64

const firstFileTable = 4096

func growFileTable(size int64) {
	if limit := machine.FileLimit(); limit > 0 {
		size = min(size, int64(limit))
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(size)-1); err == nil {
		_ = unix.Close(fd)
	}
}

// keepFileTableAhead doubles the table in the background once fd passes half its size.
func keepFileTableAhead(fd int) {
	if size := fileTableSize.Load(); int64(fd) > size/2 && fileTableSize.CompareAndSwap(size, 2*size) {
		go growFileTable(2 * size)
	}
}
