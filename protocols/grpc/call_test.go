package grpc

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig/loadtest"
	"github.com/knee/knee/protocols/internal/codectest"
)

const echoProto = "../../internal/serve/echo.proto"

type script = codectest.Script

// newBench calls a method of knee.Echo, or else the health check.
func newBench(t rapid.TB, method string, flags ...string) *codectest.Bench {
	t.Helper()
	if method != "" {
		flags = append(flags, "proto", echoProto, "method", "knee.Echo/"+method)
	}
	b := codectest.NewBench()
	built, err := loadtest.Build(Protocol, "grpc://h:1", flags...)
	if err == nil {
		err = built.Prepare(context.Background(), b.Run)
	}
	if err != nil {
		t.Fatal(err)
	}
	b.Worker = built.NewWorker(b)
	return b.Open(b.Worker.(*worker).client.NewCodec())
}

// reopen gives a bench a new connection, since compiling a .proto for each is slow.
func reopen(b *codectest.Bench) *codectest.Bench {
	b.Outcome()
	for b.Oldest() != nil {
		b.End(b.Oldest().ID)
	}
	b.Reset()
	b.Unread, b.Err, b.Status, b.Counters = nil, nil, 0, [8]int64{}
	return b.Open(b.Worker.(*worker).client.NewCodec())
}

func message(payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(payload)))) + payload
}

var (
	serving = message("\x08\x01")
	grpcOK  = []string{":status", "200", "content-type", contentType}
)

// A replyCase is a reply to one call, and what must come of it.
type replyCase struct {
	name, method string
	head         []string // grpcOK if nil
	body         string
	trailers     []string // grpc-status 0 if nil
	want         string
	code         codes.Code
	messages     int64
}

func (f *fault) cause() string { return kinds[f.code] + ": " + f.text }

var replyCases = []replyCase{
	{name: "unary", method: "Say", body: message("hello"), want: "ok", messages: 1},
	{name: "empty message", method: "Say", body: message(""), want: "ok", messages: 1},
	{name: "subtype", method: "Say", head: []string{":status", "200", "content-type", "application/grpc+proto"}, body: message(""), want: "ok", messages: 1},
	{name: "stream", method: "Repeat", body: message("a") + message("") + message(strings.Repeat("b", 300)), want: "ok", messages: 3},
	{name: "empty stream", method: "Repeat", want: "ok"},
	{name: "serving", body: serving, want: "ok", messages: 1},
	{name: "serving, with more", body: message("\x12\x01x\x08\x02\x08\x01"), want: "ok", messages: 1},
	{name: "not serving", body: message("\x08\x02"), want: "health check: NOT_SERVING", messages: 1},
	{name: "health unknown", body: message(""), want: "health check: UNKNOWN", messages: 1},
	{name: "escapes", body: serving, trailers: []string{"grpc-message", "caf%C3%a9 100% %zz%1b%4", "grpc-status", "8"}, want: "gRPC ResourceExhausted: café 100% %zz%4", code: codes.ResourceExhausted, messages: 1},
	{name: "failure within a message", body: serving[:6], trailers: []string{"grpc-status", "14"}, want: "gRPC Unavailable", code: codes.Unavailable},
	{name: "undefined code", trailers: []string{"grpc-status", "-1"}, want: "gRPC Unknown", code: codes.Unknown},

	{name: "proxy", head: []string{":status", "502", "content-type", "text/html"}, body: "<html>", want: "gRPC Unavailable: the reply is HTTP 502, not gRPC", code: codes.Unavailable},
	{name: "no content type", head: []string{":status", "200"}, body: serving, want: "gRPC Unknown: the reply is HTTP 200, not gRPC", code: codes.Unknown},
	{name: "gRPC-Web", head: []string{":status", "200", "content-type", "application/grpc-web"}, body: serving, want: "gRPC Unknown: the reply is HTTP 200, not gRPC", code: codes.Unknown},
	{name: "OK under 401", head: []string{":status", "401", "content-type", contentType}, body: serving, want: "gRPC Unauthenticated: the reply is HTTP 401, not gRPC", code: codes.Unauthenticated, messages: 1},

	{name: "no message", method: "Say", want: noMessage.cause(), code: codes.Internal},
	{name: "three messages", method: "Say", body: strings.Repeat(message("a"), 3), want: extraMessage.cause(), code: codes.Internal, messages: 2},
	{name: "cut prefix", method: "Repeat", body: message("a") + "\x00", want: cutMessage.cause(), code: codes.Internal, messages: 1},
	{name: "cut message", method: "Say", body: "\x00\x04\x00\x00\x00", want: cutMessage.cause(), code: codes.Internal},
	{name: "huge", method: "Say", body: "\x00\x04\x00\x00\x01", want: tooLarge.cause(), code: codes.ResourceExhausted},
	{name: "compressed", method: "Say", body: "\x01\x00\x00\x00\x01x", want: compressed.cause(), code: codes.Internal},
	{name: "bad flag", method: "Say", body: "\x80\x00\x00\x00\x00", want: badPrefix.cause(), code: codes.Internal},
	{name: "garbled health", body: message("\x08"), want: badHealthReply.cause(), code: codes.Internal, messages: 1},
	{name: "huge health", body: "\x00\x00\x10\x00\x00", want: badHealthReply.cause(), code: codes.Internal},
	{name: "no status", body: serving, trailers: []string{"a", "b"}, want: noStatus.cause(), code: codes.Internal, messages: 1},
	{name: "bad status", body: serving, trailers: []string{"grpc-status", "OK"}, want: noStatus.cause(), code: codes.Internal, messages: 1},
	{name: "status too early", head: append([]string{":status", "200", "grpc-status", "0"}, grpcOK[2:]...), body: serving, trailers: []string{"a", "b"}, want: noStatus.cause(), code: codes.Internal, messages: 1},
}

// frames cuts the body into DATA frames of the given sizes, and then the rest.
func (c replyCase) frames(sizes ...int) string {
	head, trailers := c.head, c.trailers
	if head == nil {
		head = grpcOK
	}
	if trailers == nil {
		trailers = []string{"grpc-status", "0"}
	}
	return codectest.HTTP2(func(s *script) {
		s.Headers(1, false, head...)
		rest := []byte(c.body)
		for _, size := range append(slices.Clip(sizes), len(rest)) {
			size = min(size, len(rest))
			_ = s.WriteData(1, false, rest[:size])
			rest = rest[size:]
		}
		s.Headers(1, true, trailers...)
	})
}

func TestRepliesSplitAnywhere(t *testing.T) {
	for _, c := range replyCases {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, c.method)
			rapid.Check(t, func(t *rapid.T) {
				frames := c.frames(rapid.SliceOfN(rapid.IntRange(0, 9), 0, 12).Draw(t, "frames")...)
				got := reopen(b).Send(1).Receive(frames, rapid.SliceOfN(rapid.IntRange(1, 20), 0, 30).Draw(t, "reads")...).Outcome()
				if messages := b.Counters[messagesCounter]; got != c.want || b.Status != statusNumber(c.code) || messages != c.messages {
					t.Fatalf("got %q, %s and %d messages", got, statusName(int(b.Status)), messages)
				}
			})
		})
	}
}

func TestOtherEndsOfACall(t *testing.T) {
	for want, reply := range map[string]func(*script){
		"gRPC NotFound: none": func(s *script) { s.Headers(1, true, append(grpcOK, "grpc-status", "5", "grpc-message", "none")...) },
		noMessage.cause():     func(s *script) { s.Headers(1, true, append(grpcOK, "grpc-status", "0")...) },
		noStatus.cause(): func(s *script) {
			s.Headers(1, false, grpcOK...)
			_ = s.WriteData(1, true, []byte(serving))
		},
		"gRPC Canceled: stream reset: CANCEL":      func(s *script) { _ = s.WriteRSTStream(1, http2.ErrCodeCancel) },
		"gRPC Internal: stream reset: NO_ERROR":    func(s *script) { _ = s.WriteRSTStream(1, http2.ErrCodeNo) },
		"gRPC Unknown: stream reset: unknown code": func(s *script) { _ = s.WriteRSTStream(1, 99) },
		"retire, resend":                           func(s *script) { _ = s.WriteGoAway(1, http2.ErrCodeNo, nil) },
		"error: HTTP/2 GOAWAY: ENHANCE_YOUR_CALM":  func(s *script) { _ = s.WriteGoAway(1, http2.ErrCodeEnhanceYourCalm, nil) },
	} {
		if got := newBench(t, "").Send(2).Receive(codectest.HTTP2(reply)).Outcome(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFaultCancelsOnlyItsCall(t *testing.T) {
	b := newBench(t, "").Send(1).Receive(replyCase{body: "\x00\xff\xff\xff\xff"}.frames())
	b.Send(1).Receive(codectest.HTTP2(func(s *script) {
		s.Headers(3, false, grpcOK...)
		_ = s.WriteData(3, false, []byte(serving))
		s.Headers(3, true, "grpc-status", "0")
	}))
	if got, sent := b.Outcome(), b.SentFrames(t); got != tooLarge.cause()+", ok" || sent != "HEADERS 1, DATA 1 5 true, RST_STREAM 1, HEADERS 3, DATA 3 5 true" {
		t.Errorf("got %q, and sent %s", got, sent)
	}
}

func TestATimeOutSendsNoPing(t *testing.T) {
	if sent := newBench(t, "").Send(1).Expire().SentFrames(t); sent != "HEADERS 1, DATA 1 5 true, RST_STREAM 1, SETTINGS 0" {
		t.Errorf("sent %s", sent)
	}
}

func TestAStreamOfNoMessagesEndsWithData(t *testing.T) {
	if sent := newBench(t, "Collect", "body", "[]").Send(1).SentFrames(t); sent != "HEADERS 1, DATA 1 0 true" {
		t.Errorf("sent %s", sent)
	}
}

// FuzzReply holds the codec to a plain reading of the body, however it is cut.
func FuzzReply(f *testing.F) {
	for _, c := range replyCases {
		f.Add(c.body, "0", "a%20b", uint8(3))
	}
	stream, health := newBench(f, "Repeat"), newBench(f, "")
	f.Fuzz(func(t *testing.T, body, status, text string, size uint8) {
		c := replyCase{body: body[:min(len(body), 4000)], trailers: []string{"grpc-status", status, "grpc-message", text}}
		for _, b := range []*codectest.Bench{health, stream} {
			whole := reopen(b).Send(1).Receive(c.frames()).Outcome()
			if split := reopen(b).Send(1).Receive(c.frames(slices.Repeat([]int{int(size)}, 100)...)).Outcome(); whole != split {
				t.Fatalf("got %q whole and %q split", whole, split)
			}
		}
		rest, messages := []byte(c.body), int64(0)
		for ; len(rest) >= prefixSize && rest[0] == 0 && int64(binary.BigEndian.Uint32(rest[1:])) <= int64(len(rest)-prefixSize); messages++ {
			rest = rest[prefixSize+binary.BigEndian.Uint32(rest[1:]):]
		}
		if got := stream.Outcome(); status == "0" && stream.Err == nil && ((got == "ok") != (len(rest) == 0) || stream.Counters[messagesCounter] != messages) {
			t.Errorf("%d messages and %d bytes came to %q and %v", messages, len(rest), got, stream.Counters)
		}
	})
}

// steadyReply adds nothing to the table of headers, so that it can be sent over and over.
func steadyReply(body string, trailers ...string) []byte {
	literal := func(pairs ...string) []byte {
		var block strings.Builder
		for pair := range slices.Chunk(pairs, 2) {
			_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true})
		}
		return []byte(block.String())
	}
	return []byte(codectest.HTTP2(func(s *script) {
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, EndHeaders: true, BlockFragment: literal(grpcOK...)})
		_ = s.WriteData(1, false, []byte(body))
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, EndHeaders: true, EndStream: true, BlockFragment: literal(trailers...)})
		_ = s.WriteWindowUpdate(0, 2000)
	}))
}

func TestAFixedCallAllocatesNothing(t *testing.T) {
	for _, c := range []struct {
		bench *codectest.Bench
		reply []byte
		want  string
	}{
		{newBench(t, ""), steadyReply(serving, "grpc-status", "0"), "ok"},
		{newBench(t, "Chat", "size", "1KB", "header", "x-id: {uuid}"), steadyReply(serving+serving, "grpc-status", "0", "grpc-message", ""), "ok"},
		{newBench(t, "Say"), steadyReply("", "grpc-status", "14", "grpc-message", "too%20busy"), "gRPC Unavailable: too busy"},
	} {
		if n := testing.AllocsPerRun(2000, func() { c.bench.RoundTrip(c.reply) }); n != 0 || c.bench.Outcome() != c.want {
			t.Errorf("%v allocations for %q", n, c.bench.Outcome())
		}
	}
}

func BenchmarkCall(bm *testing.B) {
	reply := steadyReply(serving, "grpc-status", "0")
	for name, b := range map[string]*codectest.Bench{
		"health": newBench(bm, ""),
		"fixed":  newBench(bm, "Say", "body", `{"text": "a", "count": 1}`),
		"varied": newBench(bm, "Say", "body", `{"text": "{uuid}", "count": {int:1..1000}}`),
	} {
		bm.Run(name, func(bm *testing.B) {
			for bm.Loop() {
				b.RoundTrip(reply)
			}
		})
	}
}
