package driver

import (
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxUnsubmitted bounds a batch of submissions, and so how long its first request is delayed.
	maxUnsubmitted = 32
	sendMemory     = 256 << 10
	// maxTurns is how many starved sockets have their receive re-armed per loop iteration.
	maxTurns = 32
	// receivesPerEnter is how many receives a recent kernel completes in one non-waiting io_uring_enter.
	receivesPerEnter = 20
)

// uring keeps a multishot receive armed on every socket. One io_uring_enter sends a batch of requests
// and reaps the next replies, so neither costs a syscall of its own.
type uring struct {
	pumps
	reader // for the sockets that skip bytes
	*ring
	waker   waker
	sockets []*uringSocket // by descriptor
	serial  uint32
	// outgoing holds the bytes of the sends under way, and is reused when there is none.
	outgoing []byte
	sends    int
	flushed  bool
	// starved queues the sockets whose receive ended for lack of buffers. They are re-armed in order, or
	// the same socket would fill the buffers every time.
	starved []*uringSocket
	turns   int // receives re-armed in this iteration
}

// An operation is the low byte of a submission's tag. The rest names the socket.
type operation uint8

const (
	ignored operation = iota
	waking
	receiving
	sending
	awaitingRoom
	awaitingData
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
	return &uringSocket{nativeSocket: nativeSocket{fd: int32(fd)}, driver: d}, nil
}

func (d *uring) Connecting(fd int, handler Handler) (Socket, error) {
	keepFileTableAhead(fd)
	s := &uringSocket{nativeSocket: nativeSocket{fd: int32(fd), unused: true}, driver: d, full: true}
	err := s.Start(handler)
	s.awaitRoom()
	return s, err
}

// Flush submits the sends and reaps completions. A busy shard needs no other syscall.
func (d *uring) Flush() {
	d.lowerOldMarks()
	if d.flushed = d.unsubmitted() > 0 || d.sends > receivesPerEnter; d.flushed {
		d.receiveAll()
	}
}

// receiveAll reaps up to as many replies as there were sends. Otherwise a saturated shard would leave
// ever more replies unread, and their wait would count as the target's latency.
func (d *uring) receiveAll() {
	for full := receivesPerEnter; ; full += receivesPerEnter {
		_ = d.wait(0, 0) // Wait reports an error that lasts
		if taken := d.completed() - d.sends; taken < full || taken >= d.sends {
			return
		}
	}
}

// Wait does not wake for send completions, which come at once and need no action, unless a socket has
// bytes left to send.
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
		// Leave errors to the receive: flush would report a failed connect as a success.
		if s != nil && c.result&unix.POLLERR == 0 {
			s.flush()
		}
	case awaitingData:
		if s != nil {
			s.readable()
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
