package http

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/protocols/internal/codectest"
)

type frameScript = codectest.Script

var overHTTP2 = []string{"http2", "true"}

func http2Case(name, want string, write func(*frameScript), flags ...string) replyCase {
	return replyCase{name: name, want: want, data: codectest.HTTP2(write), flags: append(flags, overHTTP2...)}
}

var http2Cases = []replyCase{
	http2Case("out of order", "HTTP 500 E, ok, HTTP 404", func(s *frameScript) {
		s.Headers(1, false, ":status", "200")
		s.Reply(5, "500", `{"errorCode":"E"}`)
		_ = s.WriteData(1, true, nil)
		s.Headers(3, true, ":status", "404")
	}),
	http2Case("interim, and with trailers", "ok", func(s *frameScript) {
		s.Headers(1, false, ":status", "103", "content-length", "7")
		s.Headers(1, false, ":status", "200", "content-length", "2")
		_ = s.WriteData(1, false, []byte("o"))
		_ = s.WriteData(1, false, []byte("k"))
		s.Headers(1, true, "content-length", "1")
	}, "expect-body", "ok"),
	http2Case("failure as 200", "HTTP 200 with header X-Error", func(s *frameScript) {
		s.Headers(1, true, ":status", "200", "x-error", "")
	}, "fail-on-header", "X-Error"),
	http2Case("HEAD", "ok", func(s *frameScript) { s.Headers(1, true, ":status", "200", "content-length", "9") }, "method", "HEAD"),
	http2Case("short body", causeWrongLength, func(s *frameScript) { s.Headers(1, true, ":status", "200", "content-length", "9") }),
	http2Case("going away", "retire, resend, resend, ok", func(s *frameScript) {
		_ = s.WriteGoAway(1, http2.ErrCodeNo, nil)
		s.Reply(1, "200", "")
	}),
	http2Case("resets", "resend, HTTP/2 stream reset: INTERNAL_ERROR, ok", func(s *frameScript) {
		_ = s.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		_ = s.WriteRSTStream(3, http2.ErrCodeInternal)
		s.Reply(3, "201", "this still changes the table")
		s.Reply(5, "201", "")
	}),
	http2Case("bad length", failed(errBadLength), func(s *frameScript) { s.Headers(1, true, ":status", "200", "content-length", "-1") }),
}

func TestHTTP2Replies(t *testing.T) {
	for _, c := range http2Cases {
		if got := c.play(t); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestHTTP2AnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkAnySplit(t, http2Cases) })
}

func FuzzHTTP2(f *testing.F) { fuzzReplies(f, http2Cases, "http2", "true", "size", "40KB") }

func TestTheLibraryReadsRequestsWhileTheTableChanges(t *testing.T) {
	long := strings.Repeat("~", 32<<10)
	for _, own := range []string{"short", long} {
		b := newBench(t, "http://h/", "http2", "true", "path", "/{seq}", "header", "Connection: close", "header", "X-Own: "+own, "header", "X-User: {user}")
		var in bytes.Buffer
		server := http2.NewFramer(nil, &in)
		server.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		for i, size := range []uint32{4096, 0, 100, 1 << 20} {
			b.Receive(codectest.HTTP2(func(s *frameScript) { _ = s.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize, Val: size}) })).Reset()
			in.Write(b.Send(3).Written)
			for j := range 3 {
				f, err := server.ReadFrame()
				testrig.Check(t, err)
				var got []string
				for _, field := range f.(*http2.MetaHeadersFrame).Fields {
					got = append(got, field.Value)
				}
				if want := []string{fmt.Sprint("/", 3*i+j+1), "GET", "http", "h", "knee", "*/*", own, "1"}; !slices.Equal(got, want) {
					t.Fatalf("got %.20q, want %.20q", got, want)
				}
			}
		}
	}
}

// roundTrip returns a function that sends a request and answers it as nginx does,
// which adds every field to the table anew.
func roundTrip(b *codectest.Bench) func() {
	block := []byte{0x88}
	for index, value := range map[byte]string{54: "nginx/1.22.1", 33: "Fri, 25 Dec 2026 06:00:00 GMT", 31: "text/plain", 28: "2"} {
		block = hpack.AppendHuffmanString(append(block, 0x40|index, 0x80|byte(hpack.HuffmanEncodeLength(value))), value)
	}
	reply := []byte(codectest.HTTP2(func(s *frameScript) {
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, EndHeaders: true, BlockFragment: block})
		_ = s.WriteData(1, true, []byte("ok"))
		_ = s.WriteWindowUpdate(0, 20)
	}))
	return func() { b.RoundTrip(reply) }
}

func TestHTTP2AllocatesNothing(t *testing.T) {
	for _, flags := range [][]string{overHTTP2, slices.Concat(varied, overHTTP2)} {
		b := newBench(t, "http://h/", flags...)
		if n := testing.AllocsPerRun(5000, roundTrip(b)); n != 0 || b.Outcome() != "ok" {
			t.Errorf("%v: %v allocations for %q", flags, n, b.Outcome())
		}
	}
}

func BenchmarkHTTP2(bm *testing.B) {
	once := roundTrip(newBench(bm, "http://h/", overHTTP2...))
	for bm.Loop() {
		once()
	}
}
