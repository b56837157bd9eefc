package driver

import (
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxUnsubmitted bounds how long a request can wait for the others of its round.
	maxUnsubmitted = 32
	sendMemory     = 256 << 10
	// maxTurns is how many sockets may try for the receive buffers in one round, while those are short.
	maxTurns = 32
	// receivesPerEnter is how many sockets a recent kernel serves in a call that does not wait.
	receivesPerEnter = 20
)

// uring keeps a receive armed on every socket and sends a round's requests with the
// system call that takes in the next replies, so neither costs a system call of its own.
type uring struct {
	pumps
	*ring
	waker   waker
	sockets []*uringSocket // by descriptor
	serial  uint32
	// outgoing holds the bytes of the sends under way, and is reused when there is none.
	outgoing []byte
	sends    int
	flushed  bool
	// starved holds the sockets that found the receive buffers full. They take turns,
	// or the first to be armed again would fill them every time.
	starved []*uringSocket
	turns   int // given in this round
}

// An operation is the low byte of a submission's tag. The rest names the socket.
type operation uint8

const (
	ignored operation = iota
	waking
	receiving
	sending
	awaitingRoom
)

func newUring() (Driver, error) {
	pinThread()
	d := &uring{outgoing: make([]byte, 0, sendMemory)}
	d.wake = d.Wake
	var err error
	if d.ring, err = openRing(); err == nil {
		if d.waker, err = newWaker(); err != nil {
			d.close()
		}
	}
	if err != nil {
		unpinThread()
		return nil, fmt.Errorf("setting up io_uring: %w", err)
	}
	d.armWaker()
	return d, nil
}

func (d *uring) armWaker() {
	d.queue(submission{opcode: opPollAdd, fd: int32(d.waker), len: pollMultishot, opFlags: unix.POLLIN, userData: uint64(waking)})
}

func (d *uring) Detach(conn net.Conn) (Socket, error) {
	fd, err := takeDescriptor(conn)
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return d.pump(conn), nil
	}
	return &uringSocket{driver: d, fd: int32(fd)}, nil
}

// Flush sends, and takes in what has arrived. A busy shard needs no other system call.
func (d *uring) Flush() {
	if d.flushed = d.unsubmitted() > 0 || d.sends > receivesPerEnter; d.flushed {
		d.receiveAll()
	}
}

// receiveAll takes in as many replies as the round has sent requests. Otherwise a shard at its limit would leave ever
// more replies unread, and their wait would count as the target's.
func (d *uring) receiveAll() {
	for full := receivesPerEnter; ; full += receivesPerEnter {
		_ = d.wait(0, 0) // Wait reports an error that lasts
		if taken := d.completed() - d.sends; taken < full || taken >= d.sends {
			return
		}
	}
}

// Wait sleeps through the completions of sends, which come at once and need no action,
// unless the target still waits for bytes.
func (d *uring) Wait(timeout time.Duration) error {
	wanted := d.sends + 1
	if len(d.starved) > 0 || d.completed() < wanted && !d.sentAll() {
		timeout = 0
	}
	if d.flushed && (timeout <= 0 || d.completed() >= wanted) {
		return nil
	}
	return d.wait(wanted, timeout)
}

// sentAll reports whether every send has completed in full, with nothing written behind it.
func (d *uring) sentAll() bool {
	whole := 0
	for i := range d.completed() {
		if c := d.peek(i); operation(c.userData) == sending {
			if s := d.socketOf(c); s == nil || int(c.result) == len(s.underWay) && len(s.unsent) == 0 {
				whole++
			}
		}
	}
	return whole == d.sends
}

// sentWhole reports whether the send that a socket has under way has completed in full.
func (d *uring) sentWhole(s *uringSocket) bool {
	for i := range d.completed() {
		if c := d.peek(i); c.userData == s.tag(sending) {
			return int(c.result) == len(s.underWay)
		}
	}
	return false
}

func (d *uring) Dispatch() {
	d.turns = 0
	for c, ok := d.next(); ok; c, ok = d.next() {
		d.complete(c)
	}
	for ; len(d.starved) > 0 && d.turns < maxTurns; d.starved = d.starved[1:] {
		if s := d.starved[0]; d.sockets[s.fd] == s {
			s.takeTurn()
		}
	}
	d.dispatch()
}

// socketOf returns nil if the socket has been closed since.
func (d *uring) socketOf(c completion) *uringSocket {
	if fd := int(c.userData >> 32); fd < len(d.sockets) {
		if s := d.sockets[fd]; s != nil && s.tag(operation(c.userData)) == c.userData {
			return s
		}
	}
	return nil
}

func (d *uring) complete(c completion) {
	s := d.socketOf(c)
	switch operation(c.userData) {
	case waking:
		if c.flags&cqeMore == 0 {
			d.armWaker()
		}
	case receiving:
		if data := d.received(c); s != nil {
			s.received(c, data)
		}
		d.release(c)
	case sending:
		if s != nil {
			s.sent(c.result)
		}
		if d.sends--; d.sends == 0 {
			d.outgoing = d.outgoing[:0]
		}
	case awaitingRoom:
		if s != nil {
			s.flush()
		}
	}
}

func (d *uring) Wake() { d.waker.wake() }

func (d *uring) Close() {
	d.running.Wait()
	_ = d.wait(0, 0) // closes the sockets
	d.close()
	_ = unix.Close(int(d.waker))
	unpinThread()
}

type uringSocket struct {
	driver  *uring
	handler Handler
	fd      int32
	serial  uint32
	// At most one send is under way, since one that is cut short must be finished
	// before the next. What comes meanwhile is unsent.
	underWay, unsent []byte
	awaitsRoom, full bool
	hasTurn          bool // it has left starved, and received nothing since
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

func (s *uringSocket) receive() {
	s.driver.queue(submission{opcode: opRecv, flags: sqeBufferSelect, priority: recvMultishot, fd: s.fd, userData: s.tag(receiving)})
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
		s.handler.Received(data)
	case c.result == 0:
		s.handler.Broken(io.EOF)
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
	if len(data) >= LargeWrite || len(data) > cap(d.outgoing)-len(d.outgoing) {
		if rest := send(int(s.fd), data); len(rest) > 0 {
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
	if s.unsent = send(int(s.fd), s.unsent); len(s.unsent) > 0 {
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
	d.sockets[s.fd] = nil
	if s.underWay != nil && len(s.unsent) > 0 {
		if d.submit(); d.sentWhole(s) {
			send(int(s.fd), s.unsent)
		}
	}
	d.queue(submission{opcode: opCancel, flags: sqeSkipSuccess, addr: s.tag(receiving)})
	if s.awaitsRoom {
		d.queue(submission{opcode: opCancel, flags: sqeSkipSuccess, addr: s.tag(awaitingRoom)})
	}
	d.queue(submission{opcode: opClose, flags: sqeSkipSuccess, fd: s.fd})
}
