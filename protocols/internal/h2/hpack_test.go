package h2

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

func TestHeaderDecoderReadsWhatTheLibraryWrites(t *testing.T) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "server", ":status", "200", strings.Repeat("long", 300)}), rapid.StringMatching(`[a-c]{1,9}`), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		var block bytes.Buffer
		encoder, decoder := hpack.NewEncoder(&block), headerDecoder{limit: headerTableSize}
		for range 300 {
			if rapid.IntRange(0, 50).Draw(t, "resize") == 25 {
				encoder.SetMaxDynamicTableSize(rapid.Uint32Range(0, headerTableSize).Draw(t, "size"))
			}
			want := hpack.HeaderField{Name: text.Draw(t, "name"), Value: text.Draw(t, "value")}
			block.Reset()
			_ = encoder.WriteField(want)
			var got headerField
			var err error
			for rest := block.Bytes(); len(rest) > 0 && err == nil; {
				got, rest, err = decoder.next(rest)
			}
			if err != nil || string(got.name) != want.Name || string(got.value) != want.Value {
				t.Fatalf("got %q, %v, want %v", got, err, want)
			}
		}
	})
}

// paddedInteger matches a number with needless bytes, which only the library reads.
var paddedInteger = regexp.MustCompile(`([89a-f].){4}00`)

// FuzzHeaderDecoder gives both decoders any bytes, over and over so that their tables
// fill. They must read the same fields, and stop at the same one.
func FuzzHeaderDecoder(f *testing.F) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, value := range []string{"nginx", "nginx", "~|~", strings.Repeat("long", 50), ""} {
		_ = encoder.WriteField(hpack.HeaderField{Name: "x-name", Value: value, Sensitive: value == ""})
		f.Add(bytes.Clone(block.Bytes()))
		encoder.SetMaxDynamicTableSize(uint32(headerTableSize - 15*len(value)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		library, ours := hpack.NewDecoder(headerTableSize, nil), headerDecoder{limit: headerTableSize}
		for rest := bytes.Repeat(data[:min(len(data), 500)], 100); len(rest) > 0; {
			got, after, err := ours.next(rest)
			if err != nil {
				read := false
				library.SetEmitFunc(func(hpack.HeaderField) { read = true })
				if _, _ = library.Write(rest); read && !paddedInteger.MatchString(hex.EncodeToString(rest)) {
					t.Fatalf("only the library reads %.40x", rest)
				}
				return
			}
			field := rest[:len(rest)-len(after)]
			want, err := library.DecodeFull(field)
			want = append(want, hpack.HeaderField{}) // which stands for a change of the table's size
			if err != nil || string(got.name) != want[0].Name || string(got.value) != want[0].Value {
				t.Fatalf("%x is %q, and to the library %v, %v", field, got, want[0], err)
			}
			rest = after
		}
	})
}
