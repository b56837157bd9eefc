package events

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/knee/knee/protocols/internal/codectest"
)

// decode marks the end of each event by | and of an error by !.
func decode(format Format, parts ...[]byte) string {
	var out []byte
	take := func(piece Piece) {
		if out = append(out, piece.Data...); piece.Error {
			out = append(out, '!')
		} else if piece.End {
			out = append(out, '|')
		}
	}
	d := Decoder{Format: format}
	for _, part := range parts {
		for len(part) > 0 {
			var piece Piece
			piece, part = d.Next(part)
			take(piece)
		}
	}
	last, _ := d.Close()
	take(last)
	return string(out)
}

var streams = []struct {
	format     Format
	text, want string
}{
	{Unknown, ":\r\ndata: one\r\n\r\nevent: data:\ndata:two\ndata:  three\n: data: no\n\ndatum: x\rdata: four\r\r", "one|two\n three|four|"},
	{Unknown, "\ufeffdata:\n\nid: 1\n\n\nevent: error\ndata: a\n\nevent: errors\ndata: b\n\nerror: x\n\ndata: last\n", "|a!b|!last|"},
	{ServerSent, "a field that is unknown: x\n\ndata: a\n\ndata\n\n", "a||"},
	{Unknown, "\n \n{\"a\":1}\r\n\r\n  \n{\"data\":2}\n7", `{"a":1}|{"data":2}|7|`},
	{Unknown, "1\ndata: 2\n", "1|data: 2|"},
	{Unknown, "ok", "ok|"},
}

func TestEventsAreTheSameHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		for _, s := range streams {
			if got := decode(s.format, codectest.Split(rt, []byte(s.text))...); got != s.want {
				rt.Fatalf("%q gave %q, want %q", s.text, got, s.want)
			}
		}
	})
}

func FuzzDecoder(f *testing.F) {
	for _, s := range streams {
		f.Add([]byte(s.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if whole, bytewise := decode(Unknown, data), decode(Unknown, slices.Collect(slices.Chunk(data, 1))...); whole != bytewise {
			t.Errorf("whole: %q\nbytewise: %q", whole, bytewise)
		}
	})
}
