package http

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/internal/wire"
)

// A bench stands in for the engine around one codec.
type bench struct {
	wire.Shard
	worker *worker
	codec  wire.Codec
	random *rand.Rand
	now    time.Duration

	inFlight []*wire.Request
	spare    []*wire.Request
	resent   []wire.Request
	lastID   uint64

	written, unread []byte
	events          []string
	err             error
}

type benchRun struct{ wire.Run }

func (benchRun) Now() time.Duration           { return 0 }
func (benchRun) Timeout() time.Duration       { return time.Second }
func (benchRun) Agent() (index, count int)    { return 0, 1 }
func (benchRun) SetEndpoints([]wire.Endpoint) {}

// newBench has an HTTP/2 codec if the flags ask for it.
func newBench(t rapid.TB, target string, flags ...string) *bench {
	t.Helper()
	w, err := loadtest.Build(Protocol, target, flags...)
	if err == nil {
		err = w.Prepare(context.Background(), benchRun{})
	}
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{random: rand.New(rand.NewPCG(1, 2))}
	b.worker = w.NewWorker(b).(*worker)
	b.codec = &http1Codec{worker: b.worker}
	if b.worker.http2 {
		b.codec = newHTTP2Codec(b.worker)
	}
	b.codec.Opened(b)
	return b
}

// send draws and sends n requests.
func (b *bench) send(n int) *bench {
	for range n {
		b.worker.Draw(b.takeOff(wire.Request{}))
		b.written = b.codec.Send(b.written, b.inFlight[len(b.inFlight)-1])
	}
	return b
}

// sendAs returns what is written for r.
func (b *bench) sendAs(r wire.Request) string { return string(b.codec.Send(nil, b.takeOff(r))) }

func (b *bench) takeOff(request wire.Request) *wire.Request {
	if len(b.spare) == 0 {
		b.spare = append(b.spare, new(wire.Request))
	}
	r := b.spare[len(b.spare)-1]
	b.lastID++
	*r = request
	r.ID = b.lastID
	b.spare, b.inFlight = b.spare[:len(b.spare)-1], append(b.inFlight, r)
	return r
}

// receive offers data in pieces of the given sizes, and then the rest.
func (b *bench) receive(data string, sizes ...int) *bench {
	for i := 0; len(data) > 0 && b.err == nil; i++ {
		n := len(data)
		if i < len(sizes) {
			n = min(n, sizes[i])
		}
		b.unread, data = append(b.unread, data[:n]...), data[n:]
		var used int
		used, b.err = b.codec.Receive(b, b.unread)
		b.unread = append(b.unread[:0], b.unread[used:]...)
	}
	return b
}

// outcome closes the connection as a target would, and tells all that has happened.
func (b *bench) outcome() string {
	if b.err != nil {
		b.codec.Closed(b, b.err)
		return strings.Join(append(b.events, "error: "+b.err.Error()), ", ")
	}
	b.codec.Closed(b, io.EOF)
	return strings.Join(b.events, ", ")
}

// reset forgets what has happened, and keeps the memory.
func (b *bench) reset() { b.written, b.events = b.written[:0], b.events[:0] }

func (b *bench) end(r *wire.Request, event string) {
	i := slices.Index(b.inFlight, r)
	b.inFlight, b.spare, b.events = slices.Delete(b.inFlight, i, i+1), append(b.spare, r), append(b.events, event)
}

func (b *bench) Now() time.Duration                 { return b.now }
func (b *bench) Rand() *rand.Rand                   { return b.random }
func (b *bench) Count(*wire.Request, int, int64)    {}
func (b *bench) Succeed(r *wire.Request)            { b.end(r, "ok") }
func (b *bench) Fail(r *wire.Request, cause string) { b.end(r, cause) }
func (b *bench) Write(data []byte)                  { b.written = append(b.written, data...) }
func (b *bench) Retire()                            { b.events = append(b.events, "retire") }
func (b *bench) SetWindow(int)                      {}

func (b *bench) Resend(r *wire.Request) {
	r.Hops++
	b.resent = append(b.resent, *r)
	b.end(r, "resend")
}

func (b *bench) Oldest() *wire.Request {
	if len(b.inFlight) == 0 {
		return nil
	}
	return b.inFlight[0]
}

func (b *bench) Find(id uint64) *wire.Request {
	if i := slices.IndexFunc(b.inFlight, func(r *wire.Request) bool { return r.ID == id }); i >= 0 {
		return b.inFlight[i]
	}
	return nil
}

// A replyCase is what a target sends for three requests, and what must come of it.
type replyCase struct {
	name, data, want string
	flags            []string
}

func (c replyCase) play(t rapid.TB, sizes ...int) string {
	t.Helper()
	return newBench(t, "http://h/", c.flags...).send(3).receive(c.data, sizes...).outcome()
}

func checkAnySplit(t *rapid.T, cases []replyCase) {
	c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
	if got := c.play(t, rapid.SliceOfN(rapid.IntRange(1, 20), 1, 200).Draw(t, "sizes")...); got != c.want {
		t.Fatalf("%s: got %q, want %q", c.name, got, c.want)
	}
}
