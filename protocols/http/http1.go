package http

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	nethttp "net/http"
	"strconv"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/httphead"
	"github.com/knee/knee/protocols/template"
)

var (
	errNotHTTP      = errors.New("the reply is not HTTP/1.1")
	errSpeaksTLS    = errors.New("the target speaks TLS: use https://")
	errSpeaksHTTP2  = errors.New("the target speaks only HTTP/2: add --http2")
	errBadHeader    = errors.New("the reply has a malformed header")
	errBadLength    = errors.New("the reply has a bad Content-Length")
	errBadChunk     = errors.New("the reply has a malformed chunk")
	errSwitchedAway = errors.New("HTTP 101: the target switched protocols (for WebSocket use ws://)")
)

// An http1Request is a request up to the headers that depend on its user or its body.
type http1Request struct {
	head template.Template
	end  string // the bytes between head and a fixed body
}

func newHTTP1Request(q *request) http1Request {
	text := template.Literal
	pieces := []template.Template{text(q.method + " "), q.resource, text(" HTTP/1.1\r\nHost: "), q.host, text("\r\n")}
	for _, f := range q.fields {
		pieces = append(pieces, text(f.name+": "), f.value, text("\r\n"))
	}
	end := "\r\n"
	if q.statesLength() {
		end = string(appendHeadEnd(nil, len(q.fixedBody)))
	}
	return http1Request{head: template.Join(pieces...), end: end}
}

func appendHeadEnd(buf []byte, length int) []byte {
	return append(strconv.AppendInt(append(buf, "Content-Length: "...), int64(length), 10), "\r\n\r\n"...)
}

// An http1Codec parses reply headers a line at a time, and skips bodies as they arrive.
type http1Codec struct {
	protocol.QuietCodec
	worker *worker
	conn   protocol.Conn
	idle   idleTimer
	proxy  *forwarder // nil unless requests are forwarded by a proxy

	reply       reply
	remaining   int64 // of the body or chunk; -1 while no length is known
	headBytes   int
	firstByte   time.Duration
	state       http1State
	statusBegun bool // part of a status line has come, at firstByte
	chunked     bool
	closing     bool // the target closes the connection after this reply
	keepAlive   bool
	oldHTTP     bool
}

type http1State uint8

const (
	inStatusLine http1State = iota
	inHeaders
	inChunkSize
	inChunkEnd
	inTrailers
	// The states above read lines, those below bytes.
	inBody
	inChunk
	inBodyUntilClose
	afterLastReply
	expired // the Keep-Alive time-out is near, so the request was not written
)

func (h *http1Codec) Send(buf []byte, r *protocol.Request) []byte {
	w := h.worker
	if !h.canWrite(r) {
		return buf
	}
	q := w.requestFor(r)
	if q.closes && w.requestsPerConnection != 1 {
		h.conn.Retire()
	}
	if w.trace != nil {
		w.showRequest(q, r, http1Name)
	}
	start := len(buf)
	if buf = q.http1.head.Append(buf, r); h.proxy != nil {
		buf = h.proxy.forward(buf, start)
	}
	if w.cookies {
		if cookie := w.cookieHeader(q, r); len(cookie) > 0 {
			buf = append(append(append(buf, "Cookie: "...), cookie...), "\r\n"...)
		}
	}
	body := w.bodyOf(q, r)
	if q.bodyVaries {
		return append(appendHeadEnd(buf, len(body)), body...)
	}
	return w.shard.AppendShared(append(buf, q.http1.end...), body)
}

func (h *http1Codec) Receive(_ protocol.Conn, data []byte) (used int, err error) {
	headersAt := -1 // offset of the headers in data, if they can be cached
	for used < len(data) && err == nil {
		rest := data[used:]
		if h.state >= inBody {
			if used += h.readBody(rest); h.reply.stream.abandoned() && h.conn.Oldest() != nil {
				h.endReply()
				return used, io.EOF // which closes the connection without a second error
			}
			continue
		}
		if h.state == inStatusLine {
			if err := checkStart(rest); err != nil {
				return used, err
			}
			if rest[0] == 'H' && !h.statusBegun {
				h.statusBegun, h.firstByte = true, h.worker.shard.Now()
			}
		}
		end := bytes.IndexByte(rest, '\n')
		if end > httphead.MaxField || end < 0 && len(rest) > httphead.MaxField {
			return used, httphead.ErrTooLong
		}
		if end < 0 {
			break
		}
		used += end + 1
		before := h.state
		if before == inHeaders && end == 1 && rest[0] == '\r' && headersAt >= 0 {
			h.rememberHeaders(data[headersAt:used])
		}
		if err = h.readLine(rest[:end]); before == inStatusLine && h.state == inHeaders {
			if headersAt = -1; !h.oldHTTP && !h.worker.readsHeaders(&h.reply) {
				headersAt = used
				used += h.repeatHeaders(data[used:])
			}
		}
	}
	return used, err
}

// knownHeaders caches the last header block that a shard parsed, with its blank line. Many servers
// send identical headers until Date changes, and comparing is faster than parsing.
type knownHeaders struct {
	text             []byte
	length           int64
	idleLimit        time.Duration
	chunked, closing bool
}

func (h *http1Codec) rememberHeaders(text []byte) {
	if known := &h.worker.knownHeaders; !h.reply.unreadStream {
		*known = knownHeaders{append(known.text[:0], text...), h.remaining, h.idle.limit, h.chunked, h.closing}
	}
}

// repeatHeaders skips the cached headers, if data begins with them.
func (h *http1Codec) repeatHeaders(data []byte) (used int) {
	known := &h.worker.knownHeaders
	if len(known.text) == 0 || !bytes.HasPrefix(data, known.text) {
		return 0
	}
	h.remaining, h.idle.limit, h.chunked, h.closing = known.length, cmp.Or(known.idleLimit, h.idle.limit), known.chunked, known.closing
	h.headBytes += len(known.text)
	h.beginBody()
	return len(known.text)
}

// checkStart detects another protocol by its first bytes, since that may never send a line break.
func checkStart(data []byte) error {
	const prefix = "HTTP/1."
	n := min(len(data), len(prefix))
	switch {
	case string(data[:n]) == prefix[:n], data[0] == '\r', data[0] == '\n':
		return nil
	case data[0] == 0x15: // an alert record
		return errSpeaksTLS
	case data[0] == 0: // the high byte of a frame's length
		return errSpeaksHTTP2
	}
	return errNotHTTP
}

func (h *http1Codec) readLine(line []byte) error {
	if h.state != inChunkSize && h.state != inChunkEnd {
		if h.headBytes += len(line) + 1; h.headBytes > httphead.MaxSize {
			return httphead.ErrTooLong
		}
	}
	if n := len(line) - 1; n >= 0 && line[n] == '\r' {
		line = line[:n]
	}
	switch {
	case h.state == inChunkSize:
		return h.readChunkSize(line)
	case len(line) == 0:
		h.readBlankLine()
		return nil
	case h.state == inStatusLine:
		return h.readStatusLine(line)
	case h.state == inChunkEnd:
		return errBadChunk
	}
	return h.readHeader(line)
}

func (h *http1Codec) readStatusLine(line []byte) error {
	const length = len("HTTP/1.1 200")
	if len(line) < length || line[0] != 'H' || line[8] != ' ' || len(line) > length && line[length] != ' ' {
		return errNotHTTP
	}
	status, ok := httphead.ParseStatus(line[length-3 : length])
	r := h.conn.Oldest()
	switch {
	case !ok:
		return errNotHTTP
	case r == nil && status == nethttp.StatusRequestTimeout:
		return io.EOF // this is how some servers close an idle connection
	case r == nil:
		return httphead.ErrUnasked
	case status == nethttp.StatusSwitchingProtocols:
		return errSwitchedAway
	}
	h.worker.beginReply(&h.reply, h.worker.requestFor(r), r.ID, status, h.firstByte)
	h.state, h.remaining, h.chunked, h.statusBegun = inHeaders, -1, false, false
	h.oldHTTP, h.keepAlive, h.closing = line[7] == '0', false, false
	return nil
}

func (h *http1Codec) readHeader(line []byte) error {
	if line[0] == ' ' || line[0] == '\t' {
		return nil // the rest of a folded header
	}
	colon := bytes.IndexByte(line, ':')
	if colon <= 0 {
		return errBadHeader
	}
	name, value := line[:colon], line[colon+1:]
	if h.worker.readsHeaders(&h.reply) {
		if r := h.conn.Oldest(); r != nil {
			h.worker.takeHeader(&h.reply, r, name, bytes.TrimSpace(value))
		}
	}
	switch {
	case h.state == inTrailers:
	case named(name, "content-length"):
		return h.readLength(value)
	case named(name, "content-type"):
		h.worker.noteContentType(&h.reply, value)
	case named(name, "connection"):
		for token := range bytes.SplitSeq(value, []byte(",")) {
			token = bytes.TrimSpace(token)
			h.closing = h.closing || named(token, "close")
			h.keepAlive = h.keepAlive || h.oldHTTP && named(token, "keep-alive")
		}
	case named(name, "keep-alive"):
		h.idle.readKeepAlive(value)
	case named(name, "transfer-encoding"):
		h.chunked = named(bytes.TrimSpace(value[bytes.LastIndexByte(value, ',')+1:]), "chunked")
	}
	return nil
}

// readLength allows a length to be repeated, as proxies do, but not contradicted.
func (h *http1Codec) readLength(list []byte) error {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		length, ok := parseLength(bytes.TrimSpace(item), 10)
		if !ok || h.remaining >= 0 && h.remaining != length {
			return errBadLength
		}
		h.remaining = length
	}
	return nil
}

func (h *http1Codec) readBlankLine() {
	switch h.state {
	case inHeaders:
		h.beginBody()
	case inChunkEnd:
		h.state = inChunkSize
	case inTrailers:
		h.endReply()
	}
}

func (h *http1Codec) beginBody() {
	switch {
	case h.reply.status < 200:
		h.state = inStatusLine
		return
	case h.reply.hasNoBody():
		h.state, h.remaining = inBody, 0
	case h.chunked:
		h.state = inChunkSize
	case h.remaining >= 0:
		h.state = inBody
	default:
		h.state, h.closing = inBodyUntilClose, true
	}
	if h.closing = h.closing || h.oldHTTP && !h.keepAlive; h.closing {
		h.conn.Retire()
	}
	if h.state == inBody && h.remaining == 0 {
		h.endReply()
	}
}

func (h *http1Codec) readChunkSize(line []byte) error {
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, ok := parseLength(bytes.TrimSpace(digits), 16)
	switch {
	case !ok:
		return errBadChunk
	case size == 0:
		h.state = inTrailers
	default:
		h.state, h.remaining = inChunk, size
	}
	return nil
}

// Skippable implements protocol.Skipper.
func (h *http1Codec) Skippable() int64 {
	if (h.state == inBody || h.state == inChunk) && h.reply.onlyCountsBody() {
		return h.remaining
	}
	return 0
}

func (h *http1Codec) readBody(data []byte) (used int) {
	switch h.state {
	case afterLastReply, expired:
		return len(data)
	case inBodyUntilClose:
		h.reply.takeBody(data)
		return len(data)
	}
	used = int(min(int64(len(data)), h.remaining))
	h.reply.takeBody(data[:used])
	h.remaining -= int64(used)
	switch {
	case h.remaining > 0:
	case h.state == inChunk:
		h.state = inChunkEnd
	default:
		h.endReply()
	}
	return used
}

func (h *http1Codec) endReply() {
	h.state, h.headBytes = inStatusLine, 0
	if h.proxy != nil {
		h.countForwarded()
	}
	if r := h.conn.Oldest(); r != nil && !h.timedOutIdle(r) {
		h.worker.finishReply(&h.reply, r)
	}
	if !h.closing {
		h.worker.longestPause = max(h.worker.longestPause, h.idle.pause())
	}
	h.idle.busy, h.idle.since = false, h.worker.shard.Now()
	if !h.closing {
		return
	}
	// After Connection: close a server must not process pipelined requests, so resending is safe.
	h.state = afterLastReply
	for r := h.conn.Oldest(); r != nil; r = h.conn.Oldest() {
		h.worker.resend(r)
	}
}
