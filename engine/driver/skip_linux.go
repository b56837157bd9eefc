package driver

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// readBuffer is the most that one system call reads, and skipBuffer the most that it skips.
	readBuffer, skipBuffer = 128 << 10, 1 << 20
	// minSkip is the size from which copying bytes costs more than the system call that skips them.
	minSkip = 16 << 10
	// headSize is the size of a short read, which fetches the headers and little of a skippable body.
	headSize = 4 << 10
	// maxHeads is how many short reads in a row may find nothing to skip before full reads resume.
	maxHeads = 16
	// maxReads bounds how long one socket can keep the others waiting.
	maxReads = 8
	// SO_RCVLOWAT lets skippable bytes pile up in the kernel to this size, for about this long. That saves
	// wake-ups and delays no reply's end, and a slow download is still counted as it comes.
	maxLowWater, lowWaterLife = 256 << 10, 50 * time.Millisecond
)

// A reader reads a driver's sockets with recvfrom. While replies have large bodies that the codec
// ignores, it reads only their start and discards the rest in the kernel with MSG_TRUNC.
type reader struct {
	buffer   []byte
	raised   []*nativeSocket // those that may have a low-water mark
	raisedAt time.Time       // when raised[0] was added
}

// read gives the socket's handler what has arrived.
func (r *reader) read(s *nativeSocket) {
	if r.buffer == nil {
		r.buffer = make([]byte, skipBuffer)
	}
	for range maxReads {
		if !s.readOnce(r.buffer) {
			break
		}
	}
	if s.handler == nil || s.heads == 0 && s.lowWater == 0 {
		return
	}
	mark := min(s.handler.Skippable(), maxLowWater)
	if mark < minSkip || s.heads == 0 {
		mark = 0
	}
	if s.setLowWater(mark); mark > 0 && !s.listed {
		if len(r.raised) == 0 {
			r.raisedAt = time.Now()
		}
		s.listed, r.raised = true, append(r.raised, s)
	}
}

// lowerOldMarks resets SO_RCVLOWAT after lowWaterLife, so that the bytes under it get read.
func (r *reader) lowerOldMarks() {
	if len(r.raised) == 0 || time.Since(r.raisedAt) < lowWaterLife {
		return
	}
	for _, s := range r.raised {
		if s.listed = false; s.handler != nil {
			s.setLowWater(0)
		}
	}
	clear(r.raised)
	r.raised = r.raised[:0]
}

func (s *nativeSocket) setLowWater(mark int) {
	if int32(mark) != s.lowWater {
		s.lowWater = int32(mark)
		SetOption(int(s.fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, max(mark, 1))
	}
}

// readOnce makes one read, and reports whether another should follow at once.
func (s *nativeSocket) readOnce(buffer []byte) bool {
	into, flags, short := buffer[:readBuffer], 0, s.heads > 0
	if short {
		into = buffer[:headSize]
		if n := s.handler.Skippable(); n >= minSkip {
			into, flags, s.heads = buffer[:min(n, len(buffer))], unix.MSG_TRUNC, maxHeads
		}
	}
	switch n, errno := transfer(unix.SYS_RECVFROM, s.fd, into, flags); {
	case errno == unix.EAGAIN, errno == unix.EINTR:
	case errno != 0:
		s.handler.Broken(errno)
	case n == 0:
		s.handler.Broken(io.EOF)
	default:
		if short {
			s.heads--
		}
		s.deliver(into[:n])
		return short && n == len(into) && s.handler != nil
	}
	return false
}

// deliver hands over data, and notices when it ends in bytes that could be skipped.
func (s *nativeSocket) deliver(data []byte) {
	if s.handler.Received(data); len(data) >= headSize && s.handler != nil && s.handler.Skippable() >= minSkip {
		s.heads = maxHeads
	}
}
