package http

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

// A script is a server's side of a connection, written by the library.
type script struct {
	*http2.Framer
	out, block bytes.Buffer
	encoder    *hpack.Encoder
}

func frames(write func(*script)) string {
	s := new(script)
	s.Framer, s.encoder = http2.NewFramer(&s.out, nil), hpack.NewEncoder(&s.block)
	s.AllowIllegalWrites = true
	write(s)
	return s.out.String()
}

func (s *script) fields(pairs ...string) []byte {
	s.block.Reset()
	for pair := range slices.Chunk(pairs, 2) {
		_ = s.encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return s.block.Bytes()
}

func (s *script) headers(stream uint32, end bool, pairs ...string) {
	_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, EndStream: end, EndHeaders: true, BlockFragment: s.fields(pairs...)})
}

func (s *script) reply(stream uint32, status, body string) {
	s.headers(stream, false, ":status", status, "server", "script", "content-length", fmt.Sprint(len(body)))
	_ = s.WriteData(stream, true, []byte(body))
}

var overHTTP2 = []string{"http2", "true"}

func http2Case(name, want string, write func(*script), flags ...string) replyCase {
	return replyCase{name: name, want: want, data: frames(write), flags: append(flags, overHTTP2...)}
}

var http2Cases = []replyCase{
	http2Case("out of order", "HTTP 500 E, ok, HTTP 404", func(s *script) {
		s.headers(1, false, ":status", "200")
		s.reply(5, "500", `{"errorCode":"E"}`)
		_ = s.WriteData(1, true, nil)
		s.headers(3, true, ":status", "404")
	}),
	http2Case("interim, padded, continued and with trailers", "ok", func(s *script) {
		s.headers(1, false, ":status", "103", "link", "</a>")
		block := s.fields(":status", "200", "content-length", "2")
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block[:2], PadLength: 3, Priority: http2.PriorityParam{Weight: 1}})
		_ = s.WriteContinuation(1, true, block[2:])
		_ = s.WriteRawFrame(0xfa, 0, 99, []byte("an extension"))
		_ = s.WriteDataPadded(1, false, []byte("o"), make([]byte, 9))
		_ = s.WriteData(1, false, []byte("k"))
		s.headers(1, true, "checksum", "1")
	}, "expect-body", "ok"),
	http2Case("failure as 200", "HTTP 200 with header X-Error", func(s *script) {
		s.headers(1, true, ":status", "200", "x-error", "")
	}, "fail-on-header", "X-Error"),
	http2Case("HEAD", "ok", func(s *script) { s.headers(1, true, ":status", "200", "content-length", "9") }, "method", "HEAD"),
	http2Case("short body", errWrongLength.Error(), func(s *script) { s.headers(1, true, ":status", "200", "content-length", "9") }),
	http2Case("going away", "retire, retire, resend, resend, ok", func(s *script) {
		_ = s.WriteGoAway(maxWindow, http2.ErrCodeNo, nil)
		_ = s.WriteGoAway(1, http2.ErrCodeNo, nil)
		s.reply(1, "200", "")
	}),
	http2Case("resets", "resend, HTTP/2 stream reset: INTERNAL_ERROR, ok", func(s *script) {
		_ = s.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		_ = s.WriteRSTStream(3, http2.ErrCodeInternal)
		s.reply(3, "201", "this still changes the table")
		s.reply(5, "201", "")
	}),

	http2Case("none taken", "resend, resend, resend, error: "+errSpurned.Error(), func(s *script) { _ = s.WriteGoAway(0, http2.ErrCodeNo, nil) }),
	http2Case("sent away", "error: HTTP/2 GOAWAY: ENHANCE_YOUR_CALM", func(s *script) { _ = s.WriteGoAway(0, http2.ErrCodeEnhanceYourCalm, nil) }),
	http2Case("unasked", failed(errUnasked), func(s *script) { s.reply(7, "200", "") }),
	http2Case("push", failed(errUnasked), func(s *script) { _ = s.WritePushPromise(http2.PushPromiseParam{StreamID: 1, PromiseID: 2}) }),
	http2Case("no status", failed(errNoStatus), func(s *script) { s.headers(1, true, "a", "b") }),
	http2Case("body first", failed(errNoStatus), func(s *script) { _ = s.WriteData(1, true, nil) }),
	http2Case("huge frame", failed(errBadFrame), func(s *script) { _ = s.WriteData(1, true, make([]byte, maxFrame+1)) }),
	http2Case("too much padding", failed(errBadFrame), func(s *script) { _ = s.WriteRawFrame(http2.FrameData, http2.FlagDataPadded, 1, []byte{1}) }),
	http2Case("bad index", failed(errBadHPACK), func(s *script) { _ = s.WriteRawFrame(http2.FrameHeaders, http2.FlagHeadersEndHeaders, 1, []byte{0xfe}) }),
	http2Case("window overflow", failed(errBadWindow), func(s *script) { _ = s.WriteWindowUpdate(0, maxWindow) }),
	http2Case("endless headers", failed(errLongHeaders), func(s *script) {
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
		for range maxHeaders/maxFrame + 1 {
			_ = s.WriteContinuation(1, false, make([]byte, maxFrame))
		}
	}),
	http2Case("compression bomb", failed(errLongHeaders), func(s *script) {
		s.headers(1, true, slices.Repeat([]string{"a", strings.Repeat("x", 4000)}, 300)...)
	}),
	http2Case("ping flood", failed(errFlood), func(s *script) {
		for range maxAnswers + 1 {
			_ = s.WritePing(false, [8]byte{})
		}
	}),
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

// sent has the library read what the codec has written since the last call.
func (b *bench) sent(t *testing.T) string {
	t.Helper()
	var seen []string
	for in := bytes.NewReader(b.written); in.Len() > 0; {
		f, err := http2.NewFramer(nil, in).ReadFrame()
		if err != nil {
			t.Fatal(err)
		}
		text := fmt.Sprint(f.Header().Type, " ", f.Header().StreamID)
		if data, ok := f.(*http2.DataFrame); ok {
			text += fmt.Sprint(" ", len(data.Data()), " ", data.StreamEnded())
		}
		seen = append(seen, text)
	}
	b.written = b.written[:0]
	return strings.Join(seen, ", ")
}

func TestBodiesKeepToTheTargetsWindows(t *testing.T) {
	b := newBench(t, "http://h/", "http2", "true", "size", "40000")
	window := func(size uint32) func(*script) {
		return func(s *script) { _ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: size}) }
	}
	b.receive(frames(window(10_000))).send(2)
	for _, step := range []struct {
		target func(*script)
		want   string
	}{
		{func(*script) {}, "SETTINGS 0, HEADERS 1, DATA 1 10000 false, HEADERS 3, DATA 3 10000 false"},
		{window(9_000), "SETTINGS 0"},
		{func(s *script) { _ = s.WriteWindowUpdate(3, 1_500) }, "DATA 3 500 false"},
		{window(50_000), "SETTINGS 0, DATA 1 16384 false, DATA 1 13616 true, DATA 3 15035 false"},
		{func(s *script) { _ = s.WriteWindowUpdate(0, 100) }, "DATA 3 100 false"},
		{func(s *script) { s.reply(3, "413", ""); _ = s.WriteWindowUpdate(0, 100) }, "RST_STREAM 3"},
	} {
		if got := b.receive(frames(step.target)).sent(t); got != step.want || b.err != nil {
			t.Fatalf("sent %s (%v), want %s", got, b.err, step.want)
		}
	}
}

func TestUploadsWaitForTheTargetToReadWhateverItsWindows(t *testing.T) {
	b := newBench(t, "http://h/", "http2", "true", "size", "3MB").receive(frames(func(s *script) {
		_ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
		_ = s.WriteWindowUpdate(0, 1<<30)
	})).send(10)
	for _, strides := range []int{uploadAhead / uploadStride, 1, 1} {
		written := len(b.written)
		if pings := strings.Count(b.sent(t), "PING"); written/uploadStride != strides || pings != strides {
			t.Fatalf("wrote %d bytes with %d pings, want %d strides", written, pings, strides)
		}
		b.receive(frames(func(s *script) { _ = s.WritePing(true, [8]byte{3: uploadPing}) }))
	}
}

func TestALongReplyOpensTheWindowsAgain(t *testing.T) {
	b := newBench(t, "http://h/", overHTTP2...).send(1).receive(frames(func(s *script) { s.headers(1, false, ":status", "200") }))
	data := []byte(frames(func(s *script) { _ = s.WriteData(1, false, make([]byte, maxFrame)) }))
	for range receiveWindow / 2 / maxFrame {
		_, _ = b.codec.Receive(b, data)
	}
	if got := b.sent(t); got != "HEADERS 1, WINDOW_UPDATE 0, WINDOW_UPDATE 1" {
		t.Errorf("sent %s", got)
	}
}

func TestATimeOutCancelsItsStreamAndReplacesOnlyADeadConnection(t *testing.T) {
	for alive, want := range map[bool]string{true: "timed out, HTTP 503", false: "timed out, HTTP 503, retire"} {
		b := newBench(t, "http://h/", overHTTP2...).send(2)
		b.codec.Expired(b, b.Oldest())
		b.end(b.Oldest(), "timed out")
		b.receive(frames(func(s *script) {
			s.reply(1, "200", "late")
			s.reply(3, "503", "")
			_ = s.WritePing(alive, [8]byte{})
		}))
		b.now += time.Second
		_ = b.codec.Tick(b)
		if got, sent := b.outcome(), b.sent(t); got != want || !strings.HasPrefix(sent, "HEADERS 1, HEADERS 3, RST_STREAM 1, PING 0") {
			t.Errorf("got %q, and sent %s", got, sent)
		}
	}
}

func TestTheLibraryReadsRequestsWhileTheTableChanges(t *testing.T) {
	long := strings.Repeat("~", 2*maxFrame)
	for _, own := range []string{"short", long} {
		b := newBench(t, "http://h/", "http2", "true", "path", "/{seq}", "header", "Connection: close", "header", "X-Own: "+own, "header", "X-User: {user}")
		var in bytes.Buffer
		server := http2.NewFramer(nil, &in)
		server.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
		for i, size := range []uint32{4096, 0, 100, 1 << 20} {
			b.receive(frames(func(s *script) { _ = s.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize, Val: size}) })).reset()
			in.Write(b.send(3).written)
			for j := range 3 {
				f, err := server.ReadFrame()
				if err != nil {
					t.Fatal(err)
				}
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

// exchange returns a function that sends a request and answers it as nginx does,
// which adds every field to the table anew.
func exchange(b *bench) func() {
	block := []byte{0x88}
	for index, value := range map[byte]string{54: "nginx/1.22.1", 33: "Fri, 25 Dec 2026 06:00:00 GMT", 31: "text/plain", 28: "2"} {
		block = hpack.AppendHuffmanString(append(block, 0x40|index, 0x80|byte(hpack.HuffmanEncodeLength(value))), value)
	}
	var reply []byte
	return func() {
		b.reset()
		id := uint32(2*b.send(1).lastID - 1)
		reply = appendFrame(appendHeaders(reply[:0], id, block, false), http2.FrameData, http2.FlagDataEndStream, id, []byte("ok"))
		reply = appendNumbers(reply, http2.FrameWindowUpdate, 0, 20)
		_, b.err = b.codec.Receive(b, reply)
	}
}

func TestHTTP2AllocatesNothing(t *testing.T) {
	for _, flags := range [][]string{overHTTP2, slices.Concat(varied, overHTTP2)} {
		b := newBench(t, "http://h/", flags...)
		if n := testing.AllocsPerRun(5000, exchange(b)); n != 0 || b.outcome() != "ok" {
			t.Errorf("%v: %v allocations for %q", flags, n, b.outcome())
		}
	}
}

func BenchmarkHTTP2(bm *testing.B) {
	once := exchange(newBench(bm, "http://h/", overHTTP2...))
	for bm.Loop() {
		once()
	}
}
