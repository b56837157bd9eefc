package codectest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A Script is a server's side of an HTTP/2 connection, written by the library.
type Script struct {
	*http2.Framer
	out, block bytes.Buffer
	encoder    *hpack.Encoder
}

// HTTP2 returns the bytes of a script, which may break the protocol.
func HTTP2(write func(*Script)) string {
	s := new(Script)
	s.Framer, s.encoder = http2.NewFramer(&s.out, nil), hpack.NewEncoder(&s.block)
	s.AllowIllegalWrites = true
	write(s)
	return s.out.String()
}

// Fields encodes pairs of name and value.
func (s *Script) Fields(pairs ...string) []byte {
	s.block.Reset()
	for pair := range slices.Chunk(pairs, 2) {
		_ = s.encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return s.block.Bytes()
}

// Headers writes pairs of name and value in one frame.
func (s *Script) Headers(stream uint32, end bool, pairs ...string) {
	_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, EndStream: end, EndHeaders: true, BlockFragment: s.Fields(pairs...)})
}

// Reply writes a whole HTTP reply.
func (s *Script) Reply(stream uint32, status, body string) {
	s.Headers(stream, false, ":status", status, "server", "script", "content-length", fmt.Sprint(len(body)))
	_ = s.WriteData(stream, true, []byte(body))
}

// SentFrames describes the HTTP/2 frames that the codec has written since the last call.
func (b *Bench) SentFrames(t testing.TB) string {
	t.Helper()
	var seen []string
	for in := bytes.NewReader(b.Written); in.Len() > 0; {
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
	b.Written = b.Written[:0]
	return strings.Join(seen, ", ")
}

// RoundTrip sends a request, and answers it with frames that it moves to that
// request's stream. It allocates nothing, and keeps only the last outcome.
func (b *Bench) RoundTrip(frames []byte) {
	b.Reset()
	b.Send(1)
	for rest := frames; len(rest) > 0; rest = rest[9+binary.BigEndian.Uint32(rest)>>8:] {
		if binary.BigEndian.Uint32(rest[5:]) != 0 {
			binary.BigEndian.PutUint32(rest[5:], uint32(2*b.lastID-1))
		}
	}
	_, b.Err = b.Codec.Receive(b, frames)
}
