package redis

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/protocols/redis/internal/resp"
)

// quietRun is a run that only says which agent it is.
type quietRun struct {
	protocol.Run
	agent, agents int
}

func (quietRun) Timeout() time.Duration           { return time.Minute }
func (quietRun) Seed() uint64                     { return 1 }
func (r quietRun) Agent() (index, count int)      { return r.agent, r.agents }
func (quietRun) Progress(string, int64, int64)    {}
func (quietRun) SetEndpoints([]protocol.Endpoint) {}
func (quietRun) SetReadings([]stats.Reading)      {}

func newWorkload(url string, inputs option.Inputs, pairs ...string) (protocol.Workload, error) {
	s := Protocol.New()
	if err := option.Apply(s.Options(), pairs...); err != nil {
		return nil, err
	}
	return s.Workload(protocol.Target{URL: url, Inputs: inputs})
}

func prepare(t testing.TB, url string, run quietRun, pairs ...string) protocol.Workload {
	t.Helper()
	w, err := newWorkload(url, option.Recorded{}, pairs...)
	if err == nil {
		err = w.Prepare(t.Context(), run)
	}
	testrig.Check(t, err)
	return w
}

// A bench is a shard with one connection, whose replies the test makes up.
type bench struct {
	protocol.Shard
	protocol.Conn
	worker   protocol.Worker
	codec    *codec
	requests []protocol.Request
	out      []byte
	outcomes
}

type outcomes struct {
	ended, ok, resent int
	counters          [4]int64
	lastCause         string
}

// newBench prepares against miniredis, which passes for a cluster of one.
func newBench(t testing.TB, pairs ...string) *bench {
	t.Helper()
	b := new(bench)
	w := prepare(t, "redis://"+miniredis.RunT(t).Addr(), quietRun{agent: 1, agents: 2}, pairs...)
	b.worker = w.NewWorker(b)
	link, err := b.worker.Dial(t.Context(), protocol.ConnSlot{})
	testrig.Check(t, err)
	_ = link.Socket.Close()
	b.codec = link.Codec.(*codec)
	return b
}

func (b *bench) Rand() *rand.Rand                            { return rand.New(rand.NewPCG(1, 2)) }
func (*bench) Take(from *protocol.Sequence, n uint64) uint64 { return from.Take(n) }
func (*bench) AppendShared(buf, data []byte) []byte          { return append(buf, data...) }
func (b *bench) Succeed(*protocol.Request)                   { b.ended++; b.ok++ }
func (b *bench) Resend(*protocol.Request)                    { b.ended++; b.resent++ }
func (b *bench) Fail(_ *protocol.Request, cause string)      { b.ended++; b.lastCause = cause }
func (b *bench) Count(_ *protocol.Request, i int, n int64)   { b.counters[i] += n }

func (b *bench) Oldest() *protocol.Request {
	if b.ended == len(b.requests) {
		return nil
	}
	return &b.requests[b.ended]
}

// send starts afresh with n requests in flight.
func (b *bench) send(n int) {
	b.requests, b.out, b.outcomes = slices.Grow(b.requests[:0], n)[:n], b.out[:0], outcomes{}
	clear(b.requests)
	router, routes := b.worker.(protocol.Router)
	for i := range b.requests {
		r := &b.requests[i]
		b.worker.Draw(r)
		if routes {
			router.Route(r)
		}
		b.out = b.codec.Send(b.out, r)
	}
}

func value(size int) string { return string(resp.AppendString(nil, strings.Repeat("x", size))) }

func TestOutcomesAreTheSameHoweverRepliesAreSplit(t *testing.T) {
	b := newBench(t, "mget", "2")
	replies := []string{"*2\r\n" + value(100) + "$-1\r\n", "*2\r\n_\r\n_\r\n", "-LOADING wait\r\n", "-ASK 1 :1\r\n", ">1\r\n+push\r\n*2\r\n" + value(0) + value(1)}
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfN(rapid.SampledFrom(replies), 1, 20).Draw(t, "replies")
		stream := []byte(strings.Join(chosen, ""))
		b.send(len(chosen))
		if used, err := b.codec.Receive(b, stream); used != len(stream) || err != nil || b.ended != len(chosen) {
			t.Fatalf("used %d of %d bytes and ended %d requests: %v", used, len(stream), b.ended, err)
		}
		whole := b.outcomes
		b.send(len(chosen))
		for from, to := 0, 0; to < len(stream); {
			to = min(to+rapid.IntRange(1, 30).Draw(t, "piece"), len(stream))
			used, err := b.codec.Receive(b, stream[from:to])
			if from += used; err != nil {
				t.Fatal(err)
			}
		}
		if b.outcomes != whole {
			t.Fatalf("split: %+v; whole: %+v", b.outcomes, whole)
		}
	})
}

func TestTheReplyToAskingIsNoOutcome(t *testing.T) {
	b := newBench(t, "keys", "1")
	b.send(1)
	if _, err := b.codec.Receive(b, []byte("-ASK 1 :1\r\n")); err != nil || b.resent != 1 {
		t.Fatalf("got %+v, %v", b.outcomes, err)
	}
	if got := string(b.codec.Send(nil, &b.requests[0])); got != asking+string(b.out) {
		t.Errorf("sent %q again", got)
	}
	b.ended = 0
	if _, err := b.codec.Receive(b, []byte("+OK\r\n$-1\r\n")); err != nil || b.ok != 1 || b.counters != [4]int64{misses: 1, asked: 1} {
		t.Errorf("got %+v, %v", b.outcomes, err)
	}
}

func TestARequestAllocatesNothing(t *testing.T) {
	stream := []byte(value(1024) + "$-1\r\n+OK\r\n*2\r\n_\r\n" + value(5) + "-OOM no room\r\n")
	for _, pairs := range [][]string{
		{"cluster", "off"},
		{"ratio", "1:1", "size", "1..2KB", "random-data", "true", "expiry", "1..9", "key-pattern", "P:Z"},
		{"mget", "10", "key-pattern", "G"},
		{"command", "HSET u:{__key__} f __data__", "command", "PING"},
		{"command", "HSET {{user}}:{seq}:__key__ {uuid} <__data__>"},
	} {
		b := newBench(t, pairs...)
		b.out, b.requests = make([]byte, 0, 1<<16), make([]protocol.Request, 5)
		allocations := testing.AllocsPerRun(1000, func() {
			b.send(5)
			_, _ = b.codec.Receive(b, stream)
		})
		if allocations != 0 || b.ended != 5 {
			t.Errorf("%q: %v allocations, %+v", pairs, allocations, b.outcomes)
		}
	}
}

// BenchmarkCodec measures one request and its reply, without the engine or a socket.
func BenchmarkCodec(b *testing.B) {
	const pipeline = 10
	for _, test := range []struct {
		name, reply string
		pairs       []string
	}{
		{"get", value(1024), []string{"cluster", "off"}},
		{"get-cluster", value(1024), nil},
		{"get-zipf", value(1024), []string{"cluster", "off", "key-pattern", "zipf"}},
		{"set", "+OK\r\n", []string{"cluster", "off", "ratio", "1:0", "size", "1KB"}},
	} {
		b.Run(test.name, func(b *testing.B) {
			shard := newBench(b, append(test.pairs, "keys", "1699396")...)
			stream := bytes.Repeat([]byte(test.reply), pipeline)
			b.ReportAllocs()
			b.ResetTimer()
			for i := 0; i < b.N; i += pipeline {
				shard.send(pipeline)
				_, _ = shard.codec.Receive(shard, stream)
			}
		})
	}
}
