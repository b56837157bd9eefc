package h2

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/codectest"
	"github.com/knee/knee/protocols/internal/httphead"
	"github.com/knee/knee/protocols/template"
)

type script = codectest.Script

// A transcript is an exchange whose outcome is all that it was told.
type transcript struct {
	shard   protocol.Shard
	request Request
	told    string
}

func (x *transcript) Begin(*protocol.Request) Request { x.told = ""; return x.request }
func (x *transcript) Status(status int)               { x.told += fmt.Sprint(status) }
func (x *transcript) End(r *protocol.Request)         { x.shard.Fail(r, x.told) }
func (x *transcript) Resend(r *protocol.Request)      { x.shard.Resend(r) }

func (x *transcript) Reset(r *protocol.Request, code http2.ErrCode) { x.shard.Fail(r, CodeName(code)) }

func (x *transcript) Field(name, _ []byte, in Block) error {
	if string(name) == "x" {
		x.told += fmt.Sprintf(" %+v", in)
	}
	return nil
}

func (x *transcript) Data(part []byte) bool {
	if len(part) < 100 {
		x.told += " " + string(part)
	}
	return string(part) != "enough"
}

// newBench sends bodies of a size.
func newBench(size int, noPings bool) *codectest.Bench {
	b := codectest.NewBench()
	request := Request{Head: NewHead("PUT", "http", template.Literal("h"), template.Literal("/")), Body: make([]byte, size), FixedBody: true}
	client := &Client{Shard: b, Timeout: codectest.Timeout, NoPings: noPings}
	client.NewExchange = func() Exchange { return &transcript{shard: b, request: request} }
	return b.Open(client.NewCodec())
}

// A replyCase is what a target sends for three requests, and what must come of it.
type replyCase struct{ name, want, data string }

func newCase(name, want string, write func(*script)) replyCase {
	return replyCase{name, want, codectest.HTTP2(write)}
}

func failed(err error) string { return "error: " + err.Error() }

var cases = []replyCase{
	newCase("interim, padded, continued and with trailers", "103200 {Trailers:false Last:false} o k {Trailers:true Last:true}", func(s *script) {
		s.Headers(1, false, ":status", "103")
		block := s.Fields(":status", "200", "x", "1")
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block[:2], PadLength: 3, Priority: http2.PriorityParam{Weight: 1}})
		_ = s.WriteContinuation(1, true, block[2:])
		_ = s.WriteRawFrame(0xfa, 0, 99, []byte("an extension"))
		_ = s.WriteDataPadded(1, false, []byte("o"), make([]byte, 9))
		_ = s.WriteData(1, false, []byte("k"))
		s.Headers(1, true, "x", "2")
	}),
	newCase("given up", "200 enough, 404 {Trailers:false Last:true}", func(s *script) {
		s.Headers(1, false, ":status", "200")
		_ = s.WriteData(1, false, []byte("enough"))
		s.Headers(1, true, "x", "still changes the table")
		s.Headers(5, true, ":status", "404", "x", "still changes the table")
	}),
	newCase("resets", "REFUSED_STREAM, unknown code", func(s *script) {
		_ = s.WriteRSTStream(3, http2.ErrCodeRefusedStream)
		_ = s.WriteRSTStream(3, http2.ErrCodeCancel)
		_ = s.WriteRSTStream(1, 1000)
	}),
	newCase("going away", "retire, retire, resend, resend, 200 done", func(s *script) {
		_ = s.WriteGoAway(maxWindow, http2.ErrCodeNo, nil)
		_ = s.WriteGoAway(1, http2.ErrCodeNo, nil)
		s.Reply(1, "200", "done")
	}),

	newCase("none taken", "resend, resend, resend, error: "+errEarlyGoAway.Error(), func(s *script) { _ = s.WriteGoAway(0, http2.ErrCodeNo, nil) }),
	newCase("sent away", "error: HTTP/2 GOAWAY: ENHANCE_YOUR_CALM", func(s *script) { _ = s.WriteGoAway(0, http2.ErrCodeEnhanceYourCalm, nil) }),
	newCase("unasked", failed(httphead.ErrUnasked), func(s *script) { s.Reply(7, "200", "") }),
	newCase("push", failed(httphead.ErrUnasked), func(s *script) { _ = s.WritePushPromise(http2.PushPromiseParam{StreamID: 1, PromiseID: 2}) }),
	newCase("no status", failed(errNoStatus), func(s *script) { s.Headers(1, true, "a", "b") }),
	newCase("status last", failed(errNoStatus), func(s *script) { s.Headers(1, true, "a", "b", ":status", "200") }),
	newCase("body first", failed(errNoStatus), func(s *script) { _ = s.WriteData(1, true, nil) }),
	newCase("huge frame", failed(errBadFrame), func(s *script) { _ = s.WriteData(1, true, make([]byte, maxFrame+1)) }),
	newCase("too much padding", failed(errBadFrame), func(s *script) { _ = s.WriteRawFrame(http2.FrameData, http2.FlagDataPadded, 1, []byte{1}) }),
	newCase("bad index", failed(errBadHPACK), func(s *script) { _ = s.WriteRawFrame(http2.FrameHeaders, http2.FlagHeadersEndHeaders, 1, []byte{0xfe}) }),
	newCase("window overflow", failed(errBadWindow), func(s *script) { _ = s.WriteWindowUpdate(0, maxWindow) }),
	newCase("endless headers", failed(httphead.ErrTooLong), func(s *script) {
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
		for range httphead.MaxSize/maxFrame + 1 {
			_ = s.WriteContinuation(1, false, make([]byte, maxFrame))
		}
	}),
	newCase("compression bomb", failed(httphead.ErrTooLong), func(s *script) {
		s.Headers(1, true, append([]string{":status", "200"}, slices.Repeat([]string{"a", strings.Repeat("x", 4000)}, 300)...)...)
	}),
	newCase("ping flood", failed(errFlood), func(s *script) {
		for range maxAcks + 1 {
			_ = s.WritePing(false, [8]byte{})
		}
	}),
}

func play(size int, data string, sizes ...int) string {
	return newBench(size, false).Send(3).Receive(data, sizes...).Outcome()
}

func TestReplies(t *testing.T) {
	for _, c := range cases {
		if got := play(0, c.data); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
		if got := play(0, c.data, rapid.SliceOfN(rapid.IntRange(1, 20), 1, 200).Draw(t, "sizes")...); got != c.want {
			t.Fatalf("%s: got %q, want %q", c.name, got, c.want)
		}
	})
}

func FuzzFrames(f *testing.F) {
	for _, c := range cases {
		f.Add(c.data[:min(len(c.data), 500)], uint8(7))
	}
	f.Fuzz(func(t *testing.T, data string, size uint8) {
		if whole, split := play(40_000, data), play(40_000, data, slices.Repeat([]int{int(size) + 1}, 500)...); whole != split {
			t.Errorf("got %q whole and %q split", whole, split)
		}
	})
}

func TestBodiesKeepToTheTargetsWindows(t *testing.T) {
	b := newBench(40_000, false)
	window := func(size uint32) func(*script) {
		return func(s *script) { _ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: size}) }
	}
	b.Receive(codectest.HTTP2(window(10_000))).Send(2)
	for _, step := range []struct {
		target func(*script)
		want   string
	}{
		{func(*script) {}, "SETTINGS 0, HEADERS 1, DATA 1 10000 false, HEADERS 3, DATA 3 10000 false"},
		{window(9_000), "SETTINGS 0"},
		{func(s *script) { _ = s.WriteWindowUpdate(3, 1_500) }, "DATA 3 500 false"},
		{window(50_000), "SETTINGS 0, DATA 1 16384 false, DATA 1 13616 true, DATA 3 15035 false"},
		{func(s *script) { _ = s.WriteWindowUpdate(0, 100) }, "DATA 3 100 false"},
		{func(s *script) { s.Reply(3, "413", ""); _ = s.WriteWindowUpdate(0, 100) }, "RST_STREAM 3"},
	} {
		if got := b.Receive(codectest.HTTP2(step.target)).SentFrames(t); got != step.want || b.Err != nil {
			t.Fatalf("sent %s (%v), want %s", got, b.Err, step.want)
		}
	}
}

// withEachProbe gives a bench on which the preface has been answered, the name of
// its probe, and an answer to one.
func withEachProbe(t *testing.T, size int, test func(t *testing.T, b *codectest.Bench, probe, answer string)) {
	settingsAck := codectest.HTTP2(func(s *script) { _ = s.WriteSettingsAck() })
	pingAck := codectest.HTTP2(func(s *script) { _ = s.WritePing(true, [8]byte{}) })
	for probe, answer := range map[string]string{"PING 0": pingAck, "SETTINGS 0": settingsAck} {
		t.Run(probe, func(t *testing.T) { test(t, newBench(size, answer == settingsAck).Receive(settingsAck), probe, answer) })
	}
}

func TestUploadsWaitForTheTargetToReadWhateverItsWindows(t *testing.T) {
	withEachProbe(t, 3<<20, func(t *testing.T, b *codectest.Bench, probe, answer string) {
		b.Receive(codectest.HTTP2(func(s *script) {
			_ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
			_ = s.WriteWindowUpdate(0, 1<<30)
		})).Reset()
		b.Send(10)
		for _, strides := range []int{maxUnconfirmed / uploadProbeEvery, 1, 1} {
			written := len(b.Written)
			if probes := strings.Count(b.SentFrames(t), probe); written/uploadProbeEvery != strides || probes != strides {
				t.Fatalf("wrote %d bytes with %d probes, want %d strides", written, probes, strides)
			}
			b.Receive(answer)
		}
	})
}

func TestALongReplyOpensTheWindowsAgain(t *testing.T) {
	b := newBench(0, false).Send(1).Receive(codectest.HTTP2(func(s *script) { s.Headers(1, false, ":status", "200") }))
	data := []byte(codectest.HTTP2(func(s *script) { _ = s.WriteData(1, false, make([]byte, maxFrame)) }))
	for range receiveWindow / 2 / maxFrame {
		_, _ = b.Codec.Receive(b, data)
	}
	if got := b.SentFrames(t); got != "HEADERS 1, WINDOW_UPDATE 0, WINDOW_UPDATE 1" {
		t.Errorf("sent %s", got)
	}
}

func TestATimeOutCancelsItsStreamAndReplacesOnlyADeadConnection(t *testing.T) {
	for alive, want := range map[bool]string{true: "timed out, timed out, 503 busy", false: "timed out, timed out, 503 busy, retire"} {
		withEachProbe(t, 0, func(t *testing.T, b *codectest.Bench, probe, answer string) {
			b.Send(3).Expire().Expire().Receive(codectest.HTTP2(func(s *script) {
				s.Reply(1, "200", "late")
				s.Reply(5, "503", "busy")
			}))
			if alive {
				b.Receive(answer)
			}
			b.Run.At += codectest.Timeout
			_ = b.Codec.Tick(b)
			if got, sent := b.Outcome(), b.SentFrames(t); got != want || sent != "HEADERS 1, HEADERS 3, HEADERS 5, RST_STREAM 1, "+probe+", RST_STREAM 3" {
				t.Errorf("got %q, and sent %s", got, sent)
			}
		})
	}
}
