package serve

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"pgregory.net/rapid"

	"github.com/knee/knee/internal/testrig"
)

func TestWebSocketEcho(t *testing.T) {
	s := startServer(t)
	conn, _, _, err := ws.Dial(t.Context(), s.URLs["ws"])
	testrig.Check(t, err)
	defer conn.Close()
	sizes := []int{0, 64, 250, 300, 1 << 20, 5}
	for _, size := range sizes {
		message := bytes.Repeat([]byte("abcde"), size)[:size]
		go func() { _ = wsutil.WriteClientBinary(conn, message) }()
		if echo, err := wsutil.ReadServerBinary(conn); err != nil || !bytes.Equal(echo, message) {
			t.Fatalf("%d bytes came back as %d: %v", size, len(echo), err)
		}
	}
	if got := s.Count("ws"); got != int64(len(sizes)) {
		t.Errorf("counted %d messages", got)
	}
	s.Close()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the connection outlived the server")
	}
}

func reflectInPieces(input []byte, size func() int) (out []byte) {
	var m frameEchoer
	for len(input) > 0 && !m.ended {
		n := min(size(), len(input))
		echo, _ := m.reflect(slices.Concat(m.header[:m.kept], input[:n]))
		out, input = append(out, echo...), input[n:]
	}
	return out
}

func TestMirrorEchoesAnySplitOfItsInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var input, want []byte
		ops := rapid.SliceOf(rapid.SampledFrom([]ws.OpCode{ws.OpText, ws.OpBinary, ws.OpContinuation, ws.OpPing, ws.OpPong}))
		for _, op := range append(ops.Draw(t, "ops"), ws.OpClose) {
			sizes := []int{0, 2, 125, 126, 66_000}
			if op.IsControl() {
				sizes = sizes[:3]
			}
			frame := ws.NewFrame(op, true, bytes.Repeat([]byte("x"), rapid.SampledFrom(sizes).Draw(t, "size")))
			input = append(input, ws.MustCompileFrame(ws.MaskFrame(frame))...)
			if op == ws.OpPing {
				frame.Header.OpCode = ws.OpPong
			}
			if op != ws.OpPong {
				want = append(want, ws.MustCompileFrame(frame)...)
			}
		}
		if got := reflectInPieces(input, func() int { return rapid.IntRange(1, 50_000).Draw(t, "piece") }); !bytes.Equal(got, want) {
			t.Fatalf("%d bytes differ from the %d wanted", len(got), len(want))
		}
	})
}

func FuzzMirror(f *testing.F) {
	f.Add(ws.MustCompileFrame(ws.MaskFrame(ws.NewTextFrame([]byte("hello")))))
	f.Fuzz(func(t *testing.T, input []byte) {
		if !bytes.Equal(reflectInPieces(input, func() int { return 1 }), reflectInPieces(input, func() int { return len(input) })) {
			t.Fatal("the split changed the echo")
		}
	})
}

func FuzzHubMessages(f *testing.F) {
	for _, packed := range []bool{false, true} {
		f.Add(encoding{packed: packed, framing: bare}.encode(hubMessage{Type: hubInvocation, Target: "Echo", Arguments: []any{"a", 1}}), packed)
	}
	f.Fuzz(func(t *testing.T, data []byte, packed bool) {
		e := encoding{packed: packed, framing: bare}
		m, rest, ok, err := e.decode(data)
		if ok == (len(rest) == len(data)) {
			t.Fatalf("finished is %t, with %d of %d bytes left", ok, len(rest), len(data))
		}
		if ok && err == nil {
			e.encode(m) // as an echo does
		}
	})
}
