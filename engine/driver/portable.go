package driver

import (
	"net"
	"time"
)

// Portable works everywhere, at the cost of a goroutine for each connection.
var Portable = Kind{Name: "portable", New: func() (Driver, error) {
	d := &portable{Sleeper: NewSleeper()}
	d.wake = d.Wake
	return d, nil
}}

type portable struct {
	*Sleeper
	pumps
}

func (d *portable) Detach(conn net.Conn) (Socket, error) { return d.pump(conn), nil }
func (d *portable) Dispatch()                            { d.dispatch() }
func (d *portable) Close()                               { d.running.Wait() }

// A Sleeper gives a driver Flush, Wait and Wake on the Go runtime's timers.
type Sleeper struct {
	timer *time.Timer
	woken chan struct{}
}

// NewSleeper returns a Sleeper.
func NewSleeper() *Sleeper {
	return &Sleeper{timer: time.NewTimer(0), woken: make(chan struct{}, 1)}
}

// Flush does nothing.
func (s *Sleeper) Flush() {}

// Wait sleeps until Wake is called or timeout has passed.
func (s *Sleeper) Wait(timeout time.Duration) error {
	if timeout > 0 {
		s.timer.Reset(timeout)
		select {
		case <-s.woken:
		case <-s.timer.C:
		}
	}
	return nil
}

// Wake ends the current or the next Wait.
func (s *Sleeper) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}
