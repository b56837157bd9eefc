package engine_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/engine/driver/tlsio"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

// lines is a protocol in which a line is answered by the same line.
type lines struct {
	address string
	tls     *tls.Config
	line    []byte
	served  atomic.Int64
	stalled sync.RWMutex // while it is held, the server reads nothing from new connections
}

func (l *lines) Describe() protocol.Description {
	return protocol.Description{URL: "lines://test", Operations: []string{"line"}}
}
func (l *lines) Prepare(context.Context, protocol.Run) error { return nil }
func (l *lines) NewWorker(s protocol.Shard) protocol.Worker  { return &lineWorker{lines: l, shard: s} }

type lineWorker struct {
	protocol.QuietCodec
	*lines
	shard protocol.Shard
}

func (w *lineWorker) Draw(*protocol.Request) {}

// Send shares all but the two ends of a long line.
func (w *lineWorker) Send(buf []byte, _ *protocol.Request) []byte {
	last := len(w.line) - 1
	return append(w.shard.AppendShared(append(buf, w.line[0]), w.line[1:last]), w.line[last])
}

func (w *lineWorker) Dial(ctx context.Context, _ protocol.ConnSlot) (protocol.Link, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", w.address)
	if err == nil && w.tls != nil {
		conn, err = tlsio.Client(ctx, conn, w.tls)
	}
	return protocol.Link{Socket: conn, Codec: w, Ordered: true}, err
}

func (w *lineWorker) Receive(c protocol.Conn, data []byte) (used int, err error) {
	for ; len(data)-used >= len(w.line); used += len(w.line) {
		if c.Oldest() == nil || !bytes.HasPrefix(data[used:], w.line) {
			return 0, errors.New("not the line that was sent")
		}
		w.shard.Succeed(c.Oldest())
	}
	return used, nil
}

// serve answers each connection's lines until answer says no.
func (l *lines) serve(t *testing.T, listener net.Listener, answer func(n int) bool) {
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				if secure, ok := conn.(*tls.Conn); ok {
					_ = secure.Handshake()
				}
				l.stalled.RLock()
				defer l.stalled.RUnlock()
				reader := bufio.NewReaderSize(conn, len(l.line))
				for n := 0; ; n++ {
					line, err := reader.ReadSlice('\n')
					if err != nil || !answer(n) {
						return
					}
					l.served.Add(1)
					_, _ = conn.Write(line)
				}
			})
		}
	})
}

// onDrivers runs a test on every real driver, in plain text and over TLS 1.2 and 1.3.
func onDrivers(t *testing.T, size int, answer func(n int) bool, test func(*rig, *lines, engine.Config)) {
	ca := testrig.NewCA(t)
	for _, kind := range driver.Kinds() {
		for name, version := range map[string]uint16{"plain": 0, "TLS 1.2": tls.VersionTLS12, "TLS 1.3": tls.VersionTLS13} {
			t.Run(kind.Name+" "+name, func(t *testing.T) {
				before := goleak.IgnoreCurrent()
				t.Cleanup(func() { goleak.VerifyNone(t, before) })
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					t.Fatal(err)
				}
				l := &lines{address: listener.Addr().String(), line: append(bytes.Repeat([]byte("abcdefg"), size)[:size], '\n')}
				if version != 0 {
					listener = tls.NewListener(listener, ca.ServerConfig())
					l.tls = &tls.Config{InsecureSkipVerify: true, MaxVersion: version}
				}
				l.serve(t, listener, answer)
				test(&rig{T: t}, l, engine.Config{Workloads: []protocol.Workload{l}, Driver: kind, Threads: 2, Timeout: time.Minute})
			})
		}
	}
}

func (r *rig) runForReal(config engine.Config) engine.TargetSnapshot {
	r.Helper()
	var err error
	if r.Controller, err = engine.Start(config); err != nil {
		r.Fatal(err)
	}
	testrig.Wait(r, "the end of the run", func() bool { return r.Snapshot().Phase == engine.Done })
	end := r.finish()
	same(r, "failure", end.Failure, "")
	return end.Targets[0]
}

func always(int) bool { return true }

func TestDriversCountWhatTheServerCounts(t *testing.T) {
	onDrivers(t, 100, always, func(r *rig, l *lines, config engine.Config) {
		config.Load, config.Requests = load(knobs{engine.Connections: 20, engine.Pipeline: 8}), 5000
		target := r.runForReal(config)
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 5000, OK: 5000})
		same(r, "served", l.served.Load(), 5000)
		same(r, "bytes", [2]int64{target.BytesSent, target.BytesReceived}, [2]int64{505_000, 505_000})
	})
}

// A holdUps is a driver that counts the times it read replies with a write put off.
type holdUps struct {
	driver.Driver
	count   *atomic.Int64
	written bool
}

type heldSocket struct {
	driver.Socket
	driver *holdUps
}

func (d *holdUps) Detach(conn net.Conn) (driver.Socket, error) {
	socket, err := d.Driver.Detach(conn)
	return heldSocket{socket, d}, err
}

func (s heldSocket) Write(data []byte) bool {
	s.driver.written = true
	return s.Socket.Write(data)
}

func (d *holdUps) Flush() {
	d.written = false
	d.Driver.Flush()
}

func (d *holdUps) Dispatch() {
	if d.written {
		d.count.Add(1)
	}
	d.Driver.Dispatch()
}

func TestDueRequestsLeaveBeforeRepliesAreRead(t *testing.T) {
	onDrivers(t, 10, always, func(r *rig, _ *lines, config engine.Config) {
		var held atomic.Int64
		inner := config.Driver.New
		config.Driver.New = func() (driver.Driver, error) {
			d, err := inner()
			return &holdUps{Driver: d, count: &held}, err
		}
		config.Load, config.Requests = load(knobs{engine.Connections: 2, engine.Rate: 1000}), 20
		r.runForReal(config)
		same(r, "rounds that held a request up", held.Load(), 0)
	})
}

func TestDriversCarryMoreThanASocketHolds(t *testing.T) {
	onDrivers(t, 6<<20, always, func(r *rig, _ *lines, config engine.Config) {
		config.Load, config.Requests = load(knobs{engine.Connections: 1, engine.Pipeline: 2}), 3
		same(r, "requests", r.runForReal(config).Total.Requests, stats.Requests{Due: 3, OK: 3})
	})
}

func TestAStalledTargetCostsNoCopyOfASharedBody(t *testing.T) {
	const size, connections = 16 << 20, 8
	heap := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	onDrivers(t, size, always, func(r *rig, l *lines, config engine.Config) {
		l.stalled.Lock()
		defer l.stalled.Unlock()
		before := heap()
		config.Load = load(knobs{engine.Connections: connections})
		var err error
		if r.Controller, err = engine.Start(config); err != nil {
			r.Fatal(err)
		}
		testrig.Wait(r, "every request to be sent", func() bool { return r.target().Actual.InFlight == connections })
		if grown := heap() - before; grown > size {
			r.Errorf("%d connections hold %d MB", connections, grown>>20)
		}
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		r.Stop(ctx)
	})
}

func TestDriversReportAClosedConnectionAndReconnect(t *testing.T) {
	onDrivers(t, 10, func(n int) bool { return n < 4 }, func(r *rig, _ *lines, config engine.Config) {
		config.Load, config.Requests = load(knobs{engine.Connections: 1}), 20
		target := r.runForReal(config)
		same(r, "requests", target.Total.Requests, stats.Requests{Due: 20, OK: 16, Failed: 4})
		same(r, "errors", target.Errors[0], engine.Cause{Text: protocol.CauseClosed, Count: 4})
	})
}

func TestTheFastPathAllocatesNothingForARequest(t *testing.T) {
	onDrivers(t, 10, always, func(r *rig, l *lines, config engine.Config) {
		if config.Driver.Name == driver.Portable.Name || l.tls != nil {
			return // goroutines allocate there, and so does this test's TLS server
		}
		var before, after runtime.MemStats
		config.Load, config.Requests = load(knobs{engine.Connections: 2, engine.Pipeline: 50}), 50_000
		runtime.ReadMemStats(&before)
		r.runForReal(config)
		runtime.ReadMemStats(&after)
		// Snapshots and polls allocate with time, so a slow machine is allowed more.
		if allowed := 5000 + 300*uint64(r.Snapshot().Age/(10*ms)); after.Mallocs-before.Mallocs > allowed {
			r.Errorf("%d allocations for 50,000 requests", after.Mallocs-before.Mallocs)
		}
	})
}
