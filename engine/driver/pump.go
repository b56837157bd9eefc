package driver

import (
	"net"
	"sync"
	"time"
)

const (
	// A pump's read buffer starts small, since many connections are idle, and doubles while reads fill it.
	firstRead, largestRead = 1 << 10, 64 << 10
	// pumpBacklog is the number of unwritten bytes above which Write signals backpressure.
	pumpBacklog = 256 << 10
	// lastWriteWait bounds how long a closed pump tries to send what it was given.
	lastWriteWait = 500 * time.Millisecond
)

// pumps serves any net.Conn with blocking reader and writer goroutines. Every real driver embeds it,
// for the streams that are not plain sockets.
type pumps struct {
	wake    func()
	running sync.WaitGroup

	mu            sync.Mutex
	queued, spare []pumpEvent
}

// A pumpEvent with neither data nor an error says that the pump has drained.
type pumpEvent struct {
	pump *pump
	data []byte
	err  error
}

func (ps *pumps) pump(conn net.Conn) Socket {
	return &pump{pumps: ps, conn: conn, readOn: make(chan struct{}, 1)}
}

func (ps *pumps) report(event pumpEvent) {
	ps.mu.Lock()
	ps.queued = append(ps.queued, event)
	first := len(ps.queued) == 1
	ps.mu.Unlock()
	if first {
		ps.wake()
	}
}

func (ps *pumps) dispatch() {
	ps.mu.Lock()
	events := ps.queued
	ps.queued = ps.spare
	ps.mu.Unlock()
	for _, event := range events {
		event.pump.handle(event)
	}
	clear(events)
	ps.spare = events[:0]
}

type pump struct {
	*pumps
	conn    net.Conn
	handler Handler       // nil before Start and after Close
	readOn  chan struct{} // lets the reader reuse its buffer

	outMu                  sync.Mutex
	out, idle              []byte
	writing, full, closing bool
}

func (p *pump) Start(handler Handler) error {
	p.handler = handler
	p.running.Go(p.read)
	return nil
}

func (p *pump) read() {
	buffer := make([]byte, firstRead)
	for {
		n, err := p.conn.Read(buffer)
		if n == 0 && err == nil {
			continue
		}
		p.report(pumpEvent{p, buffer[:n], err})
		if _, open := <-p.readOn; !open || err != nil {
			return
		}
		if n == len(buffer) && n < largestRead {
			buffer = make([]byte, 2*n)
		}
	}
}

func (p *pump) handle(event pumpEvent) {
	if p.handler == nil {
		return
	}
	if len(event.data) == 0 && event.err == nil {
		p.handler.Drained()
		return
	}
	if len(event.data) > 0 {
		p.handler.Received(event.data)
	}
	if event.err != nil && p.handler != nil {
		p.handler.Broken(event.err)
	}
	if p.handler != nil && event.err == nil {
		p.readOn <- struct{}{}
	}
}

func (p *pump) Write(data []byte) bool {
	p.outMu.Lock()
	defer p.outMu.Unlock()
	p.out = append(p.out, data...)
	p.full = p.full || len(p.out) > pumpBacklog
	if !p.writing {
		p.writing = true
		p.running.Go(p.write)
	}
	return !p.full
}

func (p *pump) Backlog() int {
	p.outMu.Lock()
	defer p.outMu.Unlock()
	return len(p.out)
}

func (p *pump) write() {
	p.outMu.Lock()
	defer p.outMu.Unlock()
	for len(p.out) > 0 {
		batch := p.out
		p.out = p.idle[:0]
		p.outMu.Unlock()
		_, err := p.conn.Write(batch)
		p.outMu.Lock()
		p.idle = batch
		if err != nil {
			p.report(pumpEvent{pump: p, err: err})
			p.out = nil
		}
	}
	p.writing = false
	if p.full {
		p.full = false
		p.report(pumpEvent{pump: p})
	}
	if p.closing {
		_ = p.conn.Close()
	}
}

func (p *pump) Close() {
	if p.handler == nil {
		_ = p.conn.Close()
		return
	}
	p.handler = nil
	close(p.readOn)
	p.outMu.Lock()
	defer p.outMu.Unlock()
	if p.writing {
		p.closing = true
		time.AfterFunc(lastWriteWait, func() { _ = p.conn.Close() })
		return
	}
	// Closing a stream tunnelled over HTTP may block for a round trip.
	p.running.Go(func() { _ = p.conn.Close() })
}
