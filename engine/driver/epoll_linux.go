package driver

import (
	"errors"
	"fmt"
	"net"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents bounds the reads per loop iteration, which delay due requests. It must exceed the writes
// per iteration, or a saturated shard would leave ever more replies unread.
const maxEvents = 512

// epoll is level-triggered and reads each ready socket once per iteration, which costs one syscall a
// reply and lets no connection starve another.
type epoll struct {
	pumps
	reader
	fd      int
	waker   waker
	timer   int            // a timerfd where the kernel lacks epoll_pwait2, else -1
	sockets []*epollSocket // by descriptor
	events  [maxEvents]unix.EpollEvent
	ready   int
}

func newEpoll() (Driver, error) {
	d := &epoll{waker: -1, timer: -1}
	d.wake = d.Wake
	pinThread()
	if err := d.open(); err != nil {
		d.Close()
		return nil, fmt.Errorf("setting up epoll: %w", err)
	}
	return d, nil
}

func (d *epoll) open() (err error) {
	if d.fd, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if d.waker, err = newWaker(); err != nil {
		return err
	}
	// Edge-triggered, the waker and the timer never need to be read.
	if err = d.watch(unix.EPOLL_CTL_ADD, int(d.waker), unix.EPOLLIN|unix.EPOLLET); err != nil {
		return err
	}
	if d.Wait(0) == nil {
		return nil
	}
	return d.useTimerfd()
}

func (d *epoll) useTimerfd() (err error) {
	if d.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return err
	}
	return d.watch(unix.EPOLL_CTL_ADD, d.timer, unix.EPOLLIN|unix.EPOLLET)
}

func (d *epoll) watch(op, fd int, events uint32) error {
	return unix.EpollCtl(d.fd, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

func (d *epoll) Detach(conn net.Conn) (Socket, error) {
	fd, err := takeDescriptor(conn)
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return d.pump(conn), nil
	}
	return &epollSocket{nativeSocket: nativeSocket{fd: int32(fd)}, driver: d}, nil
}

func (d *epoll) Connecting(fd int, handler Handler) (Socket, error) {
	keepFileTableAhead(fd)
	s := &epollSocket{nativeSocket: nativeSocket{fd: int32(fd), unused: true}, driver: d}
	return s, s.start(handler, unix.EPOLLIN|unix.EPOLLOUT)
}

func (d *epoll) Flush() { d.lowerOldMarks() }

func (d *epoll) Wait(timeout time.Duration) (err error) {
	d.ready = 0
	if d.timer >= 0 {
		d.ready, err = d.waitOnTimerfd(timeout)
	} else {
		d.ready, err = d.waitPrecisely(timeout)
	}
	if errors.Is(err, unix.EINTR) {
		err = nil
	}
	d.ready = max(d.ready, 0)
	return err
}

func (d *epoll) waitPrecisely(timeout time.Duration) (int, error) {
	// The kernel may overshoot by a thousandth of the time-out, so a long sleep
	// ends early and is followed by a short one.
	if timeout > 5*time.Millisecond {
		timeout -= timeout / 500
	}
	limit := unix.NsecToTimespec(int64(timeout))
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT2, uintptr(d.fd),
		uintptr(unsafe.Pointer(&d.events)), maxEvents, uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func (d *epoll) waitOnTimerfd(timeout time.Duration) (int, error) {
	if timeout <= 0 {
		return unix.EpollWait(d.fd, d.events[:], 0)
	}
	alarm := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(timeout))}
	if err := unix.TimerfdSettime(d.timer, 0, &alarm, nil); err != nil {
		return 0, err
	}
	return unix.EpollWait(d.fd, d.events[:], -1)
}

func (d *epoll) Dispatch() {
	for _, event := range d.events[:d.ready] {
		if int(event.Fd) >= len(d.sockets) {
			continue
		}
		if s := d.sockets[event.Fd]; s != nil && event.Events&^unix.EPOLLOUT != 0 {
			d.read(&s.nativeSocket)
		}
		if s := d.sockets[event.Fd]; s != nil && event.Events&unix.EPOLLOUT != 0 {
			s.flush()
		}
	}
	d.dispatch()
}

func (d *epoll) Wake() { d.waker.wake() }

func (d *epoll) Close() {
	d.running.Wait()
	for _, fd := range []int{d.fd, int(d.waker), d.timer} {
		_ = unix.Close(fd)
	}
	unpinThread()
}

type epollSocket struct {
	nativeSocket
	driver *epoll
	unsent []byte
}

func (s *epollSocket) Start(handler Handler) error { return s.start(handler, unix.EPOLLIN) }

func (s *epollSocket) start(handler Handler, events uint32) error {
	d := s.driver
	if missing := int(s.fd) + 1 - len(d.sockets); missing > 0 {
		d.sockets = append(d.sockets, make([]*epollSocket, missing)...)
	}
	s.handler, d.sockets[s.fd] = handler, s
	return d.watch(unix.EPOLL_CTL_ADD, int(s.fd), events)
}

func (s *epollSocket) Write(data []byte) bool {
	if len(s.unsent) == 0 {
		if data = s.sendNow(data); len(data) == 0 {
			return true
		}
		_ = s.driver.watch(unix.EPOLL_CTL_MOD, int(s.fd), unix.EPOLLIN|unix.EPOLLOUT)
	}
	s.unsent = append(s.unsent, data...)
	return false
}

func (s *epollSocket) Backlog() int { return len(s.unsent) }

func (s *epollSocket) AllRead() bool { return len(s.unsent) == 0 && s.acknowledged() }

func (s *epollSocket) flush() {
	if s.unsent = s.sendNow(s.unsent); len(s.unsent) == 0 {
		s.unsent = nil
		_ = s.driver.watch(unix.EPOLL_CTL_MOD, int(s.fd), unix.EPOLLIN)
		s.handler.Drained()
	}
}

func (s *epollSocket) Close() {
	if s.handler != nil {
		s.driver.sockets[s.fd], s.handler = nil, nil
	}
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(s.fd), 0, 0)
}
