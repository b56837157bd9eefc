package resp

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// read offers a stream in pieces of the given sizes, over and over, as a shard would.
func read(stream string, pieces ...int) (replies []Reply, err error) {
	var r Reader
	var held []byte
	for i := 0; stream != ""; i++ {
		n := min(pieces[i%len(pieces)], len(stream))
		held, stream = append(held, stream[:n]...), stream[n:]
		for complete := true; complete; {
			var used int
			if used, complete, err = r.Next(held); err != nil {
				return replies, err
			}
			if held = held[used:]; complete {
				reply := r.Reply
				reply.Message = slices.Clone(reply.Message)
				replies = append(replies, reply)
			}
		}
		if len(held) > maxLine+32 {
			return replies, fmt.Errorf("%d bytes are held back", len(held))
		}
	}
	return replies, nil
}

var samples = []struct {
	text string
	want Reply
}{
	{"+OK\r\n", Reply{}},
	{":-12\r\n", Reply{}},
	{",1.5\r\n", Reply{}},
	{"#t\r\n", Reply{}},
	{"(123456789012345678901234567890\r\n", Reply{}},
	{"$5\r\na\r\n$b\r\n", Reply{}},
	{"=7\r\ntxt:abc\r\n", Reply{}},
	{"$0\r\n\r\n", Reply{Empty: true}},
	{"*0\r\n", Reply{Empty: true}},
	{"%0\r\n", Reply{Empty: true}},
	{"$-1\r\n", Reply{Null: true}},
	{"*-1\r\n", Reply{Null: true}},
	{"_\r\n", Reply{Null: true}},
	{"-OOM no room\r\n", Reply{Failed: true, Message: []byte("OOM no room")}},
	{"!6\r\nERR no\r\n", Reply{Failed: true, Message: []byte("ERR no")}},
	{"*4\r\n$1\r\na\r\n$-1\r\n_\r\n$0\r\n\r\n", Reply{Elements: 4, Nulls: 2}},
	{"*3\r\n*2\r\n_\r\n*0\r\n-ERR inner\r\n!1\r\nx\r\n", Reply{Elements: 3, Inner: []byte("ERR inner")}},
	{"%1\r\n+key\r\n~1\r\n:1\r\n", Reply{Elements: 2}},
	{">2\r\n+invalidate\r\n_\r\n+OK\r\n", Reply{}},
	{"|1\r\n+ttl\r\n:3\r\n$-1\r\n", Reply{Null: true}},
	{"*1\r\n|1\r\n+a\r\n_\r\n|0\r\n:1\r\n", Reply{Elements: 1}},
}

func TestRepliesAreTheSameHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream string
		var want []Reply
		for _, sample := range rapid.SliceOfN(rapid.SampledFrom(samples), 1, 30).Draw(t, "replies") {
			stream, want = stream+sample.text, append(want, sample.want)
		}
		got, err := read(stream, rapid.SliceOfN(rapid.IntRange(1, 40), 1, 10).Draw(t, "pieces")...)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave %+v, %v; want %+v", stream, got, err, want)
		}
	})
}

func TestAReplyEndsAtItsLastByte(t *testing.T) {
	for _, sample := range samples {
		if got, err := read(sample.text[:len(sample.text)-1], 1); len(got) != 0 || err != nil {
			t.Errorf("%q without its last byte gave %+v, %v", sample.text, got, err)
		}
		if got, err := read(sample.text, 1); len(got) != 1 || err != nil {
			t.Errorf("%q gave %+v, %v", sample.text, got, err)
		}
	}
}

func TestALargeValueIsNotHeld(t *testing.T) {
	const size = 64 << 20
	got, err := read(fmt.Sprintf("$%d\r\n%s\r\n+OK\r\n", size, strings.Repeat("x", size)), 65521)
	if len(got) != 2 || err != nil {
		t.Errorf("got %d replies, %v", len(got), err)
	}
}

func TestHostileReplies(t *testing.T) {
	for stream, want := range map[string]error{
		"HTTP/1.1 400 Bad Request\r\n":         errGarbage,
		"$3\r\nabcde\r\n":                      errGarbage,
		"$-2\r\n":                              errGarbage,
		"$\r\n":                                errGarbage,
		"$?\r\n":                               errGarbage,
		"*1x\r\n":                              errGarbage,
		"+OK\n":                                errGarbage,
		"!1\r\nxyz":                            errGarbage,
		"$1073741825\r\n":                      errTooLarge,
		"$99999999999999999999\r\n":            errTooLarge,
		"%999999999999\r\n":                    errTooLarge,
		strings.Repeat("*9999999\r\n", 10):     errTooLarge,
		strings.Repeat("*1\r\n", maxDepth+1):   errTooDeep,
		"+" + strings.Repeat("endless", 20000): errLongLine,
		"!70000\r\n":                           errLongLine,
	} {
		for _, piece := range []int{3, 1 << 20} {
			if got, err := read(stream, piece); len(got) != 0 || !errors.Is(err, want) {
				t.Errorf("%.30q gave %+v, %v; want %v", stream, got, err, want)
			}
		}
	}
}

func TestLinesCountTowardsTheLimit(t *testing.T) {
	r := Reader{Limit: 1 << 20}
	if _, _, err := r.Next([]byte("*100\r\n" + strings.Repeat("+"+strings.Repeat("x", 60_000)+"\r\n", 20))); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func FuzzReader(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream string, piece uint8) {
		whole, wholeErr := read(stream, len(stream))
		split, splitErr := read(stream, int(piece)+1)
		if !reflect.DeepEqual(whole, split) || !errors.Is(splitErr, wholeErr) {
			t.Errorf("whole: %+v, %v; split: %+v, %v", whole, wholeErr, split, splitErr)
		}
	})
}
