// Package codectest stands in for the engine around a codec or a delivery tracker, for tests
// that set the clock and cut the bytes themselves.
package codectest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

// Timeout is that of every Run.
const Timeout = 2 * time.Second

// A Run is a fake protocol.Run. Its zero value has no fleet, and a clock stopped at At.
type Run struct {
	protocol.Run
	At            time.Duration
	Clock         func() time.Duration
	Index, Others int
	Post          protocol.Peers
}

// Now implements protocol.Run.
func (r *Run) Now() time.Duration {
	if r.Clock != nil {
		return r.Clock()
	}
	return r.At
}

// Timeout implements protocol.Run.
func (*Run) Timeout() time.Duration { return Timeout }

// Seed implements protocol.Run.
func (*Run) Seed() uint64 { return 7 }

// Agent implements protocol.Run.
func (r *Run) Agent() (index, count int) { return r.Index, r.Others + 1 }

// Peers implements protocol.Run.
func (r *Run) Peers() protocol.Peers { return r.Post }

// Figures are what has been recorded.
type Figures struct {
	stats.Deliveries
	OK       int
	Causes   []string // of failures and other errors, in order
	Counters [8]int64
	Timed    [4]int // samples of each timer
}

// A Shard is a fake protocol.Shard, and also a protocol.Conn for tests with one connection.
type Shard struct {
	Stopped bool // the run's clock
	protocol.Shard
	protocol.Conn
	Figures
	Run           *Run
	Place, Others int
	Written       []byte

	inFlight []protocol.Request
	lastID   uint64
	random   *rand.Rand
	mu       sync.Mutex
	posted   []func()
}

// Begin puts a request in flight. It is valid until the next outcome.
func (s *Shard) Begin(op uint16) *protocol.Request {
	s.lastID++
	s.inFlight = append(s.inFlight, protocol.Request{ID: s.lastID, Stamp: protocol.Stamp{Due: s.Now(), Sent: s.Now(), Period: 2, Op: op}})
	return &s.inFlight[len(s.inFlight)-1]
}

// End takes a request out of flight without an outcome, as a time-out does.
func (s *Shard) End(id uint64) {
	s.inFlight = slices.DeleteFunc(s.inFlight, func(r protocol.Request) bool { return r.ID == id })
}

// RunPosted runs what has been posted.
func (s *Shard) RunPosted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.posted {
		f()
	}
	s.posted = s.posted[:0]
}

// Feed passes the parts to a codec in turn, with unconsumed bytes carried over.
func (s *Shard) Feed(codec protocol.Codec, parts ...[]byte) error {
	var pending []byte
	for _, part := range parts {
		pending = append(pending, part...)
		used, err := codec.Receive(s, pending)
		if pending = pending[used:]; err != nil {
			return err
		}
	}
	return nil
}

// Split cuts data into parts of random sizes.
func Split(t *rapid.T, data []byte) (parts [][]byte) {
	for most := rapid.SampledFrom([]int{1, 3, 50, 1000}).Draw(t, "longest"); len(data) > 0; {
		size := min(len(data), rapid.IntRange(1, most).Draw(t, "size"))
		parts, data = append(parts, data[:size]), data[size:]
	}
	return parts
}

// Frame returns a frame as a server sends it.
func Frame(op ws.OpCode, final bool, payload []byte) []byte {
	return ws.MustCompileFrame(ws.NewFrame(op, final, payload))
}

// Unmask reads a client's frames.
func Unmask(t testing.TB, data []byte) (frames []ws.Frame) {
	t.Helper()
	for r := bytes.NewReader(data); r.Len() > 0; {
		header, err := ws.ReadHeader(r)
		if err != nil || !header.Masked || header.Length > int64(r.Len()) {
			t.Fatalf("no client's frame: %+v, %v", header, err)
		}
		payload := make([]byte, header.Length)
		_, _ = r.Read(payload)
		ws.Cipher(payload, header.Mask, 0)
		frames = append(frames, ws.Frame{Header: header, Payload: payload})
	}
	return frames
}

// Reflect turns a client's frame of under 64 KB into its echo, in place.
func Reflect(frame []byte) []byte {
	header := 2
	if frame[1] &^= 0x80; frame[1] == 126 {
		header = 4
	}
	ws.Cipher(frame[header+4:], [4]byte(frame[header:]), 0)
	return append(frame[:header], frame[header+4:]...)
}
