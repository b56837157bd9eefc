// Package driver is the I/O layer of a shard's event loop: io_uring, epoll, or portable goroutines.
package driver

import (
	"net"
	"time"
)

// A Kind makes drivers of one sort.
type Kind struct {
	Name string
	// New runs on the goroutine that will use the driver.
	New func() (Driver, error)
	// Fallback, if not nil, serves a shard for which New fails.
	Fallback *Kind
	// Simulated marks a driver that runs on fake time, where the machine's own
	// figures mean nothing.
	Simulated bool
}

// A Driver serves one shard. Only Detach and Wake are safe on other goroutines.
type Driver interface {
	// Detach takes conn from the Go runtime, if this driver can poll it itself.
	// It is the slow half of adopting a connection, and owns conn even on error.
	Detach(conn net.Conn) (Socket, error)
	// Flush submits batched I/O. It comes before every Wait, so that time in Wait is idle time, and may
	// also come between Wait and Dispatch.
	Flush()
	// Wait sleeps until there is I/O, Wake is called or timeout has passed.
	Wait(timeout time.Duration) error
	// Dispatch hands the I/O that Wait found to the handlers.
	Dispatch()
	// Wake ends the current or the next Wait.
	Wake()
	// Close frees the driver, after all its sockets have been closed.
	Close()
}

// A Connector is a Driver that can wait for a non-blocking connect to finish.
type Connector interface {
	// Connecting starts a socket on which connect has been called. Drained follows when the
	// target has accepted, unless data comes first. The socket must be closed even on error.
	Connecting(descriptor int, handler Handler) (Socket, error)
}

// LargeWrite is the size from which a write is worth a system call of its own.
const LargeWrite = 128 << 10

// A Socket is a connection that never blocks.
type Socket interface {
	// Start begins to deliver events.
	Start(Handler) error
	// Write sends data or buffers a copy. false is backpressure: Drained is called once the buffer has
	// emptied. An error arrives through Broken.
	Write(data []byte) bool
	// Backlog is the number of bytes that have been written and not yet sent.
	Backlog() int
	// Close ends all events. Before Start it is safe on any goroutine.
	Close()
}

// A ReadChecker is a Socket that can tell whether the target read all that was written before it closed.
type ReadChecker interface {
	AllRead() bool
}

// A Handler receives a socket's events during Dispatch.
type Handler interface {
	// Received may change data but not keep it.
	Received(data []byte)
	// Skippable is how many of the next bytes Received only counts. The driver may discard them and pass
	// garbage of the same length.
	Skippable() int
	Drained()
	// Broken gives io.EOF for a clean close. The handler must close the socket.
	Broken(err error)
}
