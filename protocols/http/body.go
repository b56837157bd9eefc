package http

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxBody limits a body that is kept for checks or captures, before and after decompression.
const maxBody = 16 << 20

var (
	errBodyTooLarge = errors.New("the reply is over 16 MB, which is too large to look into")
	errEncoding     = errors.New("the reply's Content-Encoding is not gzip, deflate, br or zstd")
	errCorrupt      = errors.New("the reply cannot be decompressed")
)

// buffers is a shard's free list for replies that are kept, so that an idle connection holds no memory.
type buffers [][]byte

func (b *buffers) take() []byte {
	last := len(*b) - 1
	if last < 0 {
		return make([]byte, 0, 1<<10)
	}
	buffer := (*b)[last]
	*b = (*b)[:last]
	return buffer
}

func (b *buffers) give(buffer *[]byte) {
	const most, largest = 64, 1 << 20
	if *buffer != nil && len(*b) < most && cap(*buffer) <= largest {
		*b = append(*b, (*buffer)[:0])
	}
	*buffer = nil
}

// A decompressor keeps its readers, which are large, from one reply to the next.
type decompressor struct {
	source bytes.Reader
	gzip   *gzip.Reader
	brotli *brotli.Reader
	zstd   *zstd.Decoder
	plain  bytes.Buffer
}

// decode undoes a Content-Encoding, up to limit bytes. It may return partial output with an
// error. The result is valid until the next call.
func (d *decompressor) decode(body []byte, encoding string, limit int) ([]byte, error) {
	for more := len(body) > 0; more; {
		var last string
		if at := strings.LastIndexByte(encoding, ','); at >= 0 {
			encoding, last = encoding[:at], encoding[at+1:]
		} else {
			last, more = encoding, false
		}
		if last = strings.ToLower(strings.TrimSpace(last)); last == "" || last == "identity" {
			continue
		}
		reader, err := d.reader(body, last)
		if err != nil {
			return nil, err
		}
		d.plain.Reset()
		_, err = d.plain.ReadFrom(io.LimitReader(reader, int64(limit)+1))
		switch body = d.plain.Bytes(); {
		case err != nil:
			return body, errCorrupt
		case len(body) > limit:
			return body[:limit], errBodyTooLarge
		case more:
			body = slices.Clone(body)
		}
	}
	return body, nil
}

func (d *decompressor) reader(body []byte, encoding string) (reader io.Reader, err error) {
	d.source.Reset(body)
	switch encoding {
	case "gzip", "x-gzip":
		if d.gzip == nil {
			d.gzip = new(gzip.Reader)
		}
		reader, err = d.gzip, d.gzip.Reset(&d.source)
	case "br":
		if d.brotli == nil {
			d.brotli = brotli.NewReader(nil)
		}
		reader, err = d.brotli, d.brotli.Reset(&d.source)
	case "zstd":
		if d.zstd == nil {
			d.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)) // the options are valid
		}
		reader, err = d.zstd, d.zstd.Reset(&d.source)
	case "deflate": // which some servers send without its zlib wrapper
		if reader, err = zlib.NewReader(&d.source); err != nil {
			d.source.Reset(body)
			return flate.NewReader(&d.source), nil
		}
	default:
		return nil, errEncoding
	}
	if err != nil {
		return nil, errCorrupt
	}
	return reader, nil
}
