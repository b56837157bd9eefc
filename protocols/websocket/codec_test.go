package websocket

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
	"github.com/knee/knee/protocols/internal/reply"
)

// A bench is one open connection, without a socket.
type bench struct {
	*codectest.Shard
	t     testing.TB
	codec protocol.Codec
}

func newBench(t testing.TB, flags ...string) bench {
	w := loadtest.Workload(t, Protocol, "ws://host/", flags...).(*workload)
	shard := &codectest.Shard{Run: new(codectest.Run)}
	testrig.Check(t, w.Prepare(t.Context(), shard.Run))
	s := baseCodec{worker: w.newWorker(shard)}
	b := bench{shard, t, s.codec()}
	b.codec.Opened(shard)
	return b
}

func (b bench) send() []byte {
	return codectest.Unmask(b.t, b.codec.Send(nil, b.Begin(0)))[0].Payload
}

func (b bench) reply(messages ...[]byte) (err error) {
	for _, message := range messages {
		err = errors.Join(err, b.Feed(b.codec, codectest.Frame(ws.OpBinary, true, message)))
	}
	return err
}

func (b bench) expect(ok int, causes ...string) {
	b.t.Helper()
	if b.OK != ok || !slices.Equal(b.Causes, causes) {
		b.t.Errorf("%d ok and %q, want %d and %q", b.OK, b.Causes, ok, causes)
	}
}

var scenarios = [][]string{
	{"size", "300"}, {"size", "3"}, {"size", "0"}, {"message", `{"n":{seq},"text":"{payload}"}`},
	{"message", "hello, hello world", "reply", "hello w"}, {"scenario", "broadcast"},
}

func TestAnySplitGivesTheSameFigures(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t, rapid.SampledFrom(scenarios).Draw(rt, "flags")...)
		var stream []byte
		for range 3 {
			message := b.send()
			cut := rapid.IntRange(0, len(message)).Draw(rt, "cut")
			stream = slices.Concat(stream, codectest.Frame(ws.OpBinary, false, message[:cut]),
				codectest.Frame(ws.OpPing, true, nil), codectest.Frame(ws.OpContinuation, true, message[cut:]))
		}
		err := b.Feed(b.codec, codectest.Split(rt, stream)...)
		if err != nil || b.OK != 3 || b.Causes != nil || [2]int64(b.Counters[:2]) != [2]int64(b.Counters[2:4]) || len(codectest.Unmask(t, b.Written)) != 3 {
			rt.Fatalf("%v, %+v", err, b.Figures)
		}
	})
}

func TestARequestAllocatesNothing(t *testing.T) {
	for _, flags := range scenarios {
		b := newBench(t, flags...)
		var buf []byte
		allocations := testing.AllocsPerRun(1000, func() {
			buf = b.codec.Send(buf[:0], b.Begin(0))
			_, _ = b.codec.Receive(b.Shard, codectest.Reflect(buf))
		})
		if allocations > 0 || b.OK != 1001 {
			t.Errorf("%v: %v allocations, %+v", flags, allocations, b.Figures)
		}
	}
}

func TestEchoesMayOvertakeAndComeLate(t *testing.T) {
	b := newBench(t)
	late, first, second := b.send(), b.send(), b.send()
	b.codec.Expired(b.Shard, b.Oldest())
	b.End(b.Oldest().ID)
	_ = b.reply(late)
	b.expect(0)
	_ = b.reply(second, first, first)
	if b.expect(2); b.Counters[reply.Unmatched] != 2 {
		t.Errorf("%d unmatched, want the late echo and the second copy", b.Counters[reply.Unmatched])
	}
}

func TestAnEchoIsVerified(t *testing.T) {
	b := newBench(t)
	_ = b.reply([]byte("a greeting"))
	flipped, cut := b.send(), b.send()
	b.send()
	flipped[63] ^= 1
	_ = b.reply(flipped, cut[:63], bytes.Repeat([]byte("?"), 64))
	b.expect(0, causeDiffers, causeDiffers)
	b.codec.Expired(b.Shard, b.Oldest())
	b.expect(0, causeDiffers, causeDiffers, causeDiffers)
}

func TestWhatATargetPushesIsNoReply(t *testing.T) {
	for _, flags := range [][]string{{}, {"message", "hello"}, {"message", "hello", "reply", "hell"}, {"message", "say {payload}", "reply", "say"}} {
		b, stranger := newBench(t, flags...), newBench(t, flags...)
		own := b.send()
		_ = b.reply([]byte("alive"))
		if others := stranger.send(); !bytes.Equal(others, own) { // under the same request id
			_ = b.reply(others)
		}
		b.expect(0)
		_ = b.reply(own, []byte("alive"))
		if b.expect(1); b.Counters[reply.Surplus] != 0 {
			t.Errorf("%q: %+v", flags, b.Figures)
		}
	}
}

func TestAnUnansweredPingClosesTheConnection(t *testing.T) {
	b := newBench(t, "scenario", "hold", "ping", "5s")
	var err error
	for err == nil && b.Run.At < time.Minute {
		b.Run.At += time.Second
		if err = b.codec.Tick(b.Shard); b.Run.At == 6*time.Second {
			_ = b.Feed(b.codec, codectest.Frame(ws.OpPong, true, nil))
		}
	}
	if pings := codectest.Unmask(t, b.Written); !errors.Is(err, errNoPong) || len(pings) != 2 || b.Run.At != 10*time.Second+codectest.Timeout {
		t.Errorf("%v at %v, after %d pings", err, b.Run.At, len(pings))
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(codectest.Frame(ws.OpText, true, []byte("_ID0000000000001")), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, scenario uint8) {
		flags := scenarios[int(scenario)%len(scenarios)]
		whole, bytewise := newBench(t, flags...), newBench(t, flags...)
		whole.send()
		bytewise.send()
		a := fmt.Sprint(whole.Feed(whole.codec, data), whole.Figures)
		if b := fmt.Sprint(bytewise.Feed(bytewise.codec, slices.Collect(slices.Chunk(data, 1))...), bytewise.Figures); a != b {
			t.Errorf("whole: %s\nbytewise: %s", a, b)
		}
	})
}

func TestWrongSettingsNameTheirFix(t *testing.T) {
	loadtest.Refuses(t, Protocol, "ws://host/", map[string][]string{
		"no scenario":               {"scenario", "shout"},
		"cannot be part of a mix":   {"scenario", "echo,hold"},
		"named twice":               {"scenario", "echo,echo"},
		"number above 0":            {"scenario", "echo=0"},
		"not both":                  {"scenario", "group", "groups", "2", "group-size", "2"},
		"need --scenario group":     {"groups", "2"},
		"at least 60":               {"scenario", "broadcast", "size", "59"},
		"needs {payload}":           {"scenario", "broadcast", "message", "hello"},
		"put {group}":               {"scenario", "group"},
		"put {client}":              {"scenario", "connection"},
		"put {to}":                  {"scenario", "connection", "header", "Name: {client}"},
		"use --first-message":       {"scenario", "listen", "message", "hello"},
		"use --frame binary":        {"frame", "text", "message", "\xff"},
		"belong in a message":       {"first-message", "{payload}"},
		"a subprotocol is one word": {"subprotocol", "a\r\nb"},
	})
}
