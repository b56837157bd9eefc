package driver

import (
	"io"

	"golang.org/x/sys/unix"
)

type uringSocket struct {
	nativeSocket
	driver *uring
	serial uint32
	// At most one send is under way, since a partial send must be finished before the next. Later writes
	// are buffered in unsent.
	underWay, unsent []byte
	awaitsRoom, full bool
	hasTurn          bool      // it has left starved, and received nothing since
	armed            operation // receiving or awaitingData
}

func (s *uringSocket) tag(op operation) uint64 {
	return uint64(s.fd)<<32 | uint64(s.serial<<8) | uint64(op)
}

func (s *uringSocket) Start(handler Handler) error {
	d := s.driver
	if missing := int(s.fd) + 1 - len(d.sockets); missing > 0 {
		d.sockets = append(d.sockets, make([]*uringSocket, missing)...)
	}
	d.serial++
	s.handler, s.serial, d.sockets[s.fd] = handler, d.serial, s
	s.receive()
	return nil
}

// receive arms a multishot receive. That copies every byte, so a socket with bytes to skip polls for
// POLLIN instead, and is read by reader.
func (s *uringSocket) receive() {
	entry := submission{opcode: opRecv, flags: sqeBufferSelect, priority: recvMultishot}
	if s.armed = receiving; s.heads > 0 {
		s.armed, entry = awaitingData, submission{opcode: opPollAdd, opFlags: unix.POLLIN}
	}
	entry.fd, entry.userData = s.fd, s.tag(s.armed)
	s.driver.queue(entry)
}

func (s *uringSocket) readable() {
	if s.driver.read(&s.nativeSocket); s.handler != nil {
		s.receive()
	}
}

func (s *uringSocket) cancel(op operation) {
	s.driver.queue(submission{opcode: opCancel, flags: sqeSkipSuccess, addr: s.tag(op)})
}

func (s *uringSocket) takeTurn() {
	s.hasTurn = true
	s.driver.turns++
	s.receive()
}

func (s *uringSocket) received(c completion, data []byte) {
	switch errno := unix.Errno(-c.result); {
	case c.result > 0:
		if s.hasTurn = false; c.flags&cqeMore == 0 {
			s.driver.starved = append(s.driver.starved, s)
		}
		skipping := s.heads > 0
		if s.deliver(data); s.heads > 0 && !skipping && c.flags&cqeMore != 0 {
			s.cancel(receiving)
		}
	case c.result == 0:
		s.handler.Broken(io.EOF)
	case errno == unix.ECANCELED:
		s.receive()
	case errno != unix.ENOBUFS:
		s.handler.Broken(errno)
	case s.hasTurn:
		s.takeTurn()
	default:
		s.driver.starved = append(s.driver.starved, s)
	}
}

func (s *uringSocket) Write(data []byte) bool {
	d := s.driver
	if s.underWay != nil || s.awaitsRoom {
		s.unsent = append(s.unsent, data...)
		s.full = s.full || s.awaitsRoom || len(s.unsent) > sendMemory
		return !s.full
	}
	if s.unused || len(data) >= LargeWrite || len(data) > cap(d.outgoing)-len(d.outgoing) {
		if rest := s.sendNow(data); len(rest) > 0 {
			s.unsent, s.full = append(s.unsent, rest...), true
			s.awaitRoom()
		}
		return !s.full
	}
	start := len(d.outgoing)
	d.outgoing = append(d.outgoing, data...)
	s.underWay = d.outgoing[start:]
	d.sends++
	d.queue(submission{
		opcode: opSend, fd: s.fd, addr: addressOf(s.underWay), len: uint32(len(data)),
		opFlags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL, userData: s.tag(sending),
	})
	if d.unsubmitted() >= maxUnsubmitted {
		d.submit()
	}
	return true
}

func (s *uringSocket) Backlog() int { return len(s.unsent) }

func (s *uringSocket) AllRead() bool {
	return len(s.unsent) == 0 && (s.underWay == nil || s.driver.sentWhole(s)) && s.acknowledged()
}

func (s *uringSocket) sent(result int32) {
	if rest := leftOver(s.underWay, int(result), unix.Errno(max(-result, 0))); len(rest) > 0 {
		s.unsent = append(append([]byte(nil), rest...), s.unsent...)
	}
	if s.underWay = nil; len(s.unsent) > 0 {
		s.flush()
	}
}

// flush sends what is unsent by a plain system call: it is rare, and may be large.
func (s *uringSocket) flush() {
	if s.unsent = s.sendNow(s.unsent); len(s.unsent) > 0 {
		s.awaitRoom()
		return
	}
	if s.unsent, s.awaitsRoom = nil, false; s.full {
		s.full = false
		s.handler.Drained()
	}
}

func (s *uringSocket) awaitRoom() {
	s.awaitsRoom = true
	s.driver.queue(submission{opcode: opPollAdd, fd: s.fd, opFlags: unix.POLLOUT, userData: s.tag(awaitingRoom)})
}

func (s *uringSocket) Close() {
	if s.handler == nil {
		_ = unix.Close(int(s.fd))
		return
	}
	d := s.driver
	d.sockets[s.fd], s.handler = nil, nil
	if s.underWay != nil && len(s.unsent) > 0 {
		if d.submit(); d.sentWhole(s) {
			s.sendNow(s.unsent)
		}
	}
	if s.cancel(s.armed); s.awaitsRoom {
		s.cancel(awaitingRoom)
	}
	d.queue(submission{opcode: opClose, flags: sqeSkipSuccess, fd: s.fd})
}
