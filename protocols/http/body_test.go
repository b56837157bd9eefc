package http

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"Deflate": func(w io.Writer) io.WriteCloser { raw, _ := flate.NewWriter(w, 1); return raw },
	"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriterLevel(w, 1) },
	"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
}

func compressed(body []byte, encodings string) []byte {
	for encoding := range strings.SplitSeq(encodings, ", ") {
		var out bytes.Buffer
		w := compressors[encoding](&out)
		_, _ = w.Write(body)
		_ = w.Close()
		body = out.Bytes()
	}
	return body
}

func TestBodiesAreDecompressedWithinTheLimit(t *testing.T) {
	var d decompressor
	body := bytes.Repeat([]byte("a reply "), 1000)
	for _, encoding := range []string{"gzip", "deflate", "Deflate", "br", "zstd", "gzip, br"} {
		sent := compressed(body, encoding)
		if got, err := d.decode(sent, encoding, len(body)-1); !errors.Is(err, errBodyTooLarge) {
			t.Errorf("%s over the limit gave %d bytes, %v", encoding, len(got), err)
		}
		if got, err := d.decode(sent[:len(sent)-3], encoding, len(body)); !errors.Is(err, errCorrupt) {
			t.Errorf("%s cut short gave %d bytes, %v", encoding, len(got), err)
		}
		if got, err := d.decode(sent, encoding, len(body)); !bytes.Equal(got, body) || err != nil {
			t.Errorf("%s gave %d bytes, %v", encoding, len(got), err)
		}
	}
}

// Nothing of one reply may come out of the next, as the readers are used again.
func FuzzDecode(f *testing.F) {
	for encoding := range compressors {
		f.Add(compressed([]byte("a reply"), encoding), encoding)
	}
	var d decompressor
	good := map[string][]byte{}
	for encoding := range compressors {
		good[encoding] = compressed([]byte("the next"), encoding)
	}
	f.Fuzz(func(t *testing.T, body []byte, encoding string) {
		if got, _ := d.decode(body, encoding, 1000); len(got) > max(1001, len(body)) {
			t.Errorf("%d bytes", len(got))
		}
		if next := good[encoding]; next != nil {
			if got, err := d.decode(next, encoding, 1000); string(got) != "the next" || err != nil {
				t.Errorf("the next reply was %q, %v", got, err)
			}
		}
	})
}
