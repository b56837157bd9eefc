package http

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/knee/knee/internal/wire"
)

// An http2Request is a request's fields, apart by whether they vary. Pseudo-headers
// come first in both lists.
type http2Request struct {
	fixed         []hpack.HeaderField
	varying       []field
	varyingPseudo int
}

// hopHeaders concern an HTTP/1.1 connection, and are forbidden in HTTP/2.
var hopHeaders = []string{"connection", "keep-alive", "proxy-connection", "upgrade"}

func newHTTP2Request(q *request) (h http2Request) {
	h.fixed = []hpack.HeaderField{{Name: ":method", Value: q.method}, {Name: ":scheme", Value: q.scheme()}}
	h.add(field{":authority", q.host})
	h.add(field{":path", q.resource})
	h.varyingPseudo = len(h.varying)
	for _, f := range q.fields {
		if f.name = strings.ToLower(f.name); !slices.Contains(hopHeaders, f.name) {
			h.add(f)
		}
	}
	if q.statesLength() && !q.bodyVaries {
		h.fixed = append(h.fixed, hpack.HeaderField{Name: "content-length", Value: strconv.Itoa(len(q.fixedBody))})
	}
	return h
}

func (h *http2Request) add(f field) {
	if value, constant := f.value.Constant(); constant {
		h.fixed = append(h.fixed, hpack.HeaderField{Name: f.name, Value: value})
	} else {
		h.varying = append(h.varying, f)
	}
}

func (h *http2Codec) Send(buf []byte, r *wire.Request) []byte {
	q := h.worker.requestFor(r)
	body := h.worker.bodyOf(q, r)
	s := h.openStream(r, q)
	buf = appendHeaders(buf, s.id, h.headerBlock(q, r, len(body)), len(body) == 0)
	if len(body) == 0 {
		return buf
	}
	s.unsent = body
	if len(h.blocked) == 0 {
		buf = h.appendBody(buf, s)
	}
	if len(s.unsent) > 0 {
		if q.bodyVaries {
			s.ownBody = append(s.ownBody[:0], s.unsent...)
			s.unsent = s.ownBody
		}
		h.blocked = append(h.blocked, s)
		buf = h.appendBlocked(buf)
	}
	return buf
}

// headerBlock returns bytes that last until the next call.
func (h *http2Codec) headerBlock(q *request, r *wire.Request, length int) []byte {
	w, fixed := h.worker, h.encoder.encode(q)
	if len(q.http2.varying) == 0 && !w.cookies && !q.bodyVaries {
		return fixed
	}
	// A change of the table's size must lead the block, and pseudo-headers the rest.
	resizes := fixed
	for resizes[0]&0xe0 == 0x20 {
		_, resizes = readInteger(resizes, 5)
	}
	lead := len(fixed) - len(resizes)
	block := w.appendFields(append(w.block[:0], fixed[:lead]...), q.http2.varying[:q.http2.varyingPseudo], r)
	block = w.appendFields(append(block, fixed[lead:]...), q.http2.varying[q.http2.varyingPseudo:], r)
	if w.cookies {
		if cookie := w.cookieHeader(q, r); len(cookie) > 0 {
			block = appendUnindexed(block, "cookie", cookie)
		}
	}
	if q.bodyVaries {
		w.value = strconv.AppendInt(w.value[:0], int64(length), 10)
		block = appendUnindexed(block, "content-length", w.value)
	}
	w.block = block
	return block
}

func (w *worker) appendFields(block []byte, fields []field, r *wire.Request) []byte {
	for i := range fields {
		w.value = fields[i].value.Append(w.value[:0], r)
		block = appendUnindexed(block, fields[i].name, w.value)
	}
	return block
}

func appendHeaders(buf []byte, stream uint32, block []byte, endStream bool) []byte {
	kind, flags := http2.FrameHeaders, http2.Flags(0)
	if endStream {
		flags = http2.FlagHeadersEndStream
	}
	for len(block) > maxFrame {
		buf = appendFrame(buf, kind, flags, stream, block[:maxFrame])
		kind, flags, block = http2.FrameContinuation, 0, block[maxFrame:]
	}
	return appendFrame(buf, kind, flags|http2.FlagHeadersEndHeaders, stream, block)
}

// appendBody writes as much of a stream's body as the target's windows allow.
func (h *http2Codec) appendBody(buf []byte, s *stream) []byte {
	for {
		n := min(int64(len(s.unsent)), maxFrame, s.sendWindow, h.sendWindow, uploadAhead-h.unconfirmed)
		if n <= 0 {
			return buf
		}
		var flags http2.Flags
		if n == int64(len(s.unsent)) {
			flags = http2.FlagDataEndStream
		}
		buf = appendFrame(buf, http2.FrameData, flags, s.id, s.unsent[:n])
		s.unsent, s.sendWindow, h.sendWindow = s.unsent[n:], s.sendWindow-n, h.sendWindow-n
		if h.unconfirmed += n; h.unconfirmed%uploadStride < n {
			buf = appendNumbers(buf, http2.FramePing, 0, uploadPing, 0)
		}
	}
}

// appendBlocked gives the windows to the bodies that wait, oldest first.
func (h *http2Codec) appendBlocked(buf []byte) []byte {
	if h.sendWindow <= 0 {
		return buf
	}
	h.blocked = slices.DeleteFunc(h.blocked, func(s *stream) bool {
		buf = h.appendBody(buf, s)
		return len(s.unsent) == 0
	})
	return buf
}

func appendFrame(buf []byte, kind http2.FrameType, flags http2.Flags, stream uint32, payload []byte) []byte {
	buf = binary.BigEndian.AppendUint32(buf, uint32(len(payload))<<8|uint32(kind))
	return append(binary.BigEndian.AppendUint32(append(buf, byte(flags)), stream), payload...)
}

// appendNumbers writes a frame whose payload is numbers of four bytes.
func appendNumbers(buf []byte, kind http2.FrameType, stream uint32, numbers ...uint32) []byte {
	payload := make([]byte, 0, 8)
	for _, n := range numbers {
		payload = binary.BigEndian.AppendUint32(payload, n)
	}
	return appendFrame(buf, kind, 0, stream, payload)
}
