package frame_test

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/knee/knee/protocols/internal/codectest"
	"github.com/knee/knee/protocols/internal/frame"
)

// A reading is all that comes of a stream.
type reading struct {
	messages []string
	answers  []string
	err      string
}

func read(t testing.TB, parts ...[]byte) (got reading) {
	var r frame.Reader
	var out codectest.Shard
	var pending, message []byte
	for _, part := range parts {
		pending = append(pending, part...)
		used, err := r.Read(&out, pending, func(piece frame.Piece) error {
			if message = append(message, piece.Data...); piece.Last {
				if r.Size() != len(message) {
					t.Errorf("size %d for %d bytes", r.Size(), len(message))
				}
				got.messages, message = append(got.messages, string(message)), nil
			}
			return nil
		})
		if err != nil {
			got.err = err.Error()
			break
		}
		if pending = pending[used:]; len(pending) > ws.MaxHeaderSize+ws.MaxControlFramePayloadSize {
			t.Fatalf("left %d bytes", len(pending))
		}
	}
	for _, f := range codectest.Unmask(t, out.Written) {
		got.answers = append(got.answers, fmt.Sprintf("%d %q", f.Header.OpCode, f.Payload))
	}
	return got
}

func part(op ws.OpCode, payload string) []byte  { return codectest.Frame(op, false, []byte(payload)) }
func whole(op ws.OpCode, payload string) []byte { return codectest.Frame(op, true, []byte(payload)) }

func closing(code ws.StatusCode, reason string) []byte {
	return whole(ws.OpClose, string(ws.NewCloseFrameBody(code, reason)))
}

func TestBreachesAndCloses(t *testing.T) {
	for name, c := range map[string]struct {
		stream []byte
		err    string
		code   ws.StatusCode // of the answer
	}{
		"going away":          {closing(1001, "bye"), "1001 (going away): bye", 1001},
		"cut in a token":      {closing(1008, "bad token "+strings.Repeat("x", 113)), "bad token …", 1008},
		"try again":           {closing(1013, ""), "1013 (try again later)", 1013},
		"own code":            {closing(4001, ""), "with 4001", 4001},
		"reserved code":       {closing(1005, ""), "close code 1005", 1002},
		"unused code":         {closing(999, ""), "close code 999", 1002},
		"reason not UTF-8":    {closing(1000, "\xff"), "close code 1000", 1002},
		"half a code":         {whole(ws.OpClose, "x"), "half a close code", 1002},
		"masked":              {frame.New(ws.OpText, nil), "masked", 1002},
		"reserved bit":        {[]byte{0xc1, 0}, "rsv", 1002},
		"reserved opcode":     {[]byte{0x83, 0}, "reserved", 1002},
		"long ping":           {whole(ws.OpPing, strings.Repeat("x", 126)), "control frame", 1002},
		"fragmented ping":     {part(ws.OpPing, ""), "control frame", 1002},
		"stray continuation":  {whole(ws.OpContinuation, ""), "continuation", 1002},
		"message in message":  {append(part(ws.OpText, "a"), whole(ws.OpText, "b")...), "continuation", 1002},
		"text not UTF-8":      {whole(ws.OpText, "a\xc0\xaf"), "UTF-8", 1007},
		"text ends in a rune": {whole(ws.OpText, "a\xe2\x82"), "UTF-8", 1007},
		"huge length":         {binary.BigEndian.AppendUint64([]byte{0x82, 127}, 1<<63), "256 MB", 1009},
		"huge in fragments":   {binary.BigEndian.AppendUint64(append(part(ws.OpBinary, "x"), 0x80, 127), frame.MaxMessage), "256 MB", 1009},
	} {
		got, answer := read(t, c.stream), fmt.Sprintf("8 %q", ws.NewCloseFrameBody(c.code, ""))
		if !strings.Contains(got.err, c.err) || !slices.Equal(got.answers, []string{answer}) {
			t.Errorf("%s: %+v, want %q and %s", name, got, c.err, answer)
		}
	}
}

func TestAnySplitAndAnyFragmentsGiveTheSameMessages(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var stream []byte
		var want reading
		for _, text := range rapid.SliceOfN(rapid.StringN(0, 100, -1), 1, 4).Draw(rt, "messages") {
			op := ws.OpText
			for _, fragment := range codectest.Split(rt, []byte(text)) {
				stream, op = append(stream, part(op, string(fragment))...), ws.OpContinuation
				if rapid.IntRange(0, 9).Draw(rt, "ping") == 0 {
					stream, want.answers = append(stream, whole(ws.OpPing, "\xff")...), append(want.answers, `10 "\xff"`)
				}
			}
			stream, want.messages = append(stream, whole(op, "")...), append(want.messages, text)
		}
		if got := read(t, codectest.Split(rt, stream)...); fmt.Sprint(got) != fmt.Sprint(want) {
			rt.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestPongsDoNotPileUpForATargetThatNeverReads(t *testing.T) {
	pings := bytes.Repeat(whole(ws.OpPing, strings.Repeat("x", 125)), 1000)
	for _, reads := range []bool{true, false} {
		var r frame.Reader
		var err error
		out := codectest.Shard{Written: make([]byte, 2<<20)} // a large message is no fault
		for i := 0; i < 20 && err == nil; i++ {
			if _, err = r.Read(&out, pings, nil); reads {
				out.Written = nil
			}
		}
		if (err == nil) != reads || len(out.Written) > 3<<20 {
			t.Errorf("reads %t: %v, with %d bytes kept", reads, err, len(out.Written))
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(part(ws.OpText, "\xe2"), whole(ws.OpPing, "p"), whole(ws.OpContinuation, "\x82\xac"), closing(1001, "x")), uint8(1))
	f.Add([]byte("\xf0\x9f\x98\x80\xed\xa0\x80"), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		cut := func(data []byte) [][]byte { return slices.Collect(slices.Chunk(data, int(step)+1)) }
		if a, b := read(t, data), read(t, cut(data)...); !slices.Equal(a.messages, b.messages) || a.err != b.err {
			t.Errorf("whole: %q\nin parts: %q", a, b)
		}
		if got := read(t, cut(whole(ws.OpText, string(data)))...); (got.err == "") != utf8.Valid(data) {
			t.Errorf("as text: %q", got)
		}
	})
}

func TestEveryFrameHasAFreshKey(t *testing.T) {
	masker, keys := frame.NewMasker(), map[[4]byte]bool{}
	sizes := []int{0, 1, 125, 126, 65535, 65536}
	for _, size := range sizes {
		payload := bytes.Repeat([]byte{byte(size)}, size)
		f := codectest.Unmask(t, masker.Append(nil, ws.OpBinary, payload))[0]
		if keys[f.Header.Mask] = true; !bytes.Equal(f.Payload, payload) || !f.Header.Fin {
			t.Errorf("%d bytes came back as %+v", size, f.Header)
		}
	}
	if len(keys) < len(sizes) {
		t.Errorf("keys were used again: %v", keys)
	}
}

// A responder answers an upgrade with a text in which ACCEPT stands for the right value.
type responder struct {
	text string
	io.Reader
}

func (r *responder) Write(p []byte) (int, error) {
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(p)))
	if err != nil {
		return 0, err
	}
	sum := sha1.Sum([]byte(request.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	r.Reader = strings.NewReader(strings.ReplaceAll(r.text, "ACCEPT", base64.StdEncoding.EncodeToString(sum[:])))
	return len(p), nil
}

func TestUpgrades(t *testing.T) {
	const switching = "HTTP/1.1 101 OK\r\nupgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\nSec-WebSocket-Accept: ACCEPT\r\n"
	for _, c := range [][2]string{
		{switching + "Sec-WebSocket-Protocol: b\r\n\r\nframes", "frames <nil>"},
		{switching + "\r\n", "none of the subprotocols"},
		{switching + "Sec-WebSocket-Protocol: c\r\n\r\n", "none of the subprotocols"},
		{switching + "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n", "extension"},
		{strings.Replace(switching, "ACCEPT", "x", 1) + "\r\n", "Sec-WebSocket-Accept"},
		{strings.Replace(switching, ", Upgrade", "", 1) + "\r\n", "Connection header"},
		{switching + "X: " + strings.Repeat("x", 1<<20), "256 KB"},
		{switching + strings.Repeat("X: x\r\n", 1<<17), "256 KB"},
		{"HTTP/1.1 403 Forbidden\r\n\r\n", "HTTP 403 Forbidden"},
		{"HTTP/1.1 200 OK\r\n\r\n", "plain HTTP address"},
		{"SSH-2.0-OpenSSH\r\n", "not HTTP"},
		{"", "EOF"},
	} {
		early, err := frame.Upgrade(&responder{text: c[0]}, &url.URL{Host: "host", Path: "/"}, nil, []string{"a", "b"})
		if got := fmt.Sprintf("%s %v", early, err); !strings.Contains(got, c[1]) {
			t.Errorf("%.200q: %s, want %q", c[0], got, c[1])
		}
		if early, err := acceptInPieces(c[0]); c[0] != "" && !strings.Contains(fmt.Sprintf("%s %v", early, err), c[1]) {
			t.Errorf("%.200q in pieces: %s %v, want %q", c[0], early, err, c[1])
		}
	}
}

// acceptInPieces offers a response as a shard does, a byte at a time while it is short.
func acceptInPieces(text string) (early []byte, err error) {
	handshake, target := frame.NewHandshake(&url.URL{Host: "host", Path: "/"}, nil, []string{"a", "b"}), &responder{text: text}
	_, _ = target.Write(handshake.Request())
	response, _ := io.ReadAll(target)
	for n := 1; n <= len(response); n += 1 + n/256*n {
		if used, err := handshake.Accept(response[:n]); used > 0 || err != nil {
			return response[used:], err
		}
	}
	return nil, io.EOF
}

func FuzzUpgrade(f *testing.F) {
	f.Add("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ACCEPT\r\n\r\nframes")
	f.Fuzz(func(t *testing.T, response string) {
		_, err := frame.Upgrade(&responder{text: response}, &url.URL{Host: "host", Path: "/"}, nil, nil)
		if err == nil && (!strings.Contains(response, " 101") || !strings.Contains(response, "ACCEPT")) {
			t.Errorf("%q was taken for an upgrade", response)
		}
	})
}
