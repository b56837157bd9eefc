package http

import (
	"bytes"
	"cmp"
	nethttp "net/http"
	"strconv"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
)

const (
	errorBodyKept = 1 << 10
	maxErrorCode  = 64
	maxErrorCodes = 32 // on one shard; beyond that the status alone is the cause
)

// A reply gathers what decides a request's outcome, in either version of HTTP.
type reply struct {
	request   *request
	requestID uint64
	status    int
	firstByte time.Duration // on the run's clock
	bodySize  int64
	stream    *stream // nil unless it is read as one
	expected  bool    // the status is a success
	bodyFound bool
	// unreadStream is set for an event stream that is read as a whole.
	unreadStream bool
	*excerpts
}

// excerpts are the parts of a reply that are kept. They are larger than the rest of a
// connection's state, so they are allocated only when a reply first needs them.
type excerpts struct {
	badHeader string
	location  []byte
	encoding  []byte
	// kept is the start of an error's body, or else the last bytes of the body,
	// in which the expected text may have begun.
	kept []byte
	// The whole head and body are kept only if something reads them, and are nil otherwise.
	head, body []byte
	start      []byte // of a body that is otherwise not kept, for a failure sample
}

// noExcerpts is shared by connections without their own, and never written.
var noExcerpts excerpts

func (w *worker) beginReply(p *reply, q *request, id uint64, status int, firstByte time.Duration) {
	*p = reply{
		request: q, requestID: id, status: status, firstByte: firstByte, expected: q.expect.statuses.has(status),
		bodyFound: len(q.expect.body) == 0, excerpts: cmp.Or(p.excerpts, &noExcerpts),
	}
	keepsHead := !p.expected || !p.bodyFound || q.isInspected() || w.trace != nil
	if p.excerpts != &noExcerpts {
		w.endReply(p)
		*p.excerpts = excerpts{kept: p.kept[:0], location: p.location[:0], encoding: p.encoding[:0]}
	} else if keepsHead || isRedirect(status) || len(q.expect.badHeaders) > 0 {
		p.excerpts = new(excerpts)
	}
	if q.stream.on() && p.expected {
		p.stream = w.beginStream(q, id, status)
	}
	if keepsHead {
		p.head = w.buffers.take()
	}
	if p.expected && q.readsBody() || w.trace != nil {
		p.body = w.buffers.take()
	} else if p.expected && w.keepsStart(p) {
		if p.start = w.buffers.take(); p.head == nil {
			p.head = w.buffers.take()
		}
	}
}

// endReply returns a reply's buffers to the free list.
func (w *worker) endReply(p *reply) {
	if p.head != nil {
		w.buffers.give(&p.head)
		w.buffers.give(&p.body)
		w.buffers.give(&p.start)
	}
}

// hasNoBody reports a reply that has no body whatever its Content-Length says.
func (p *reply) hasNoBody() bool {
	return p.status == nethttp.StatusNoContent || p.status == nethttp.StatusNotModified || p.request.method == nethttp.MethodHead
}

// readsHeaders says whether takeHeader has any use for the reply's headers.
func (w *worker) readsHeaders(p *reply) bool {
	return w.cookies || p.head != nil || p.stream != nil || isRedirect(p.status) || len(p.request.expect.badHeaders) > 0
}

func (w *worker) takeHeader(p *reply, r *protocol.Request, name, value []byte) {
	if p.stream != nil {
		p.stream.takeHeader(name, value)
	}
	if p.head != nil {
		p.head = append(append(append(append(p.head, name...), ": "...), value...), '\n')
	}
	switch {
	case p.head != nil && named(name, "content-encoding"):
		if len(p.encoding) > 0 {
			p.encoding = append(p.encoding, ',')
		}
		// A compressed body cannot be searched as it arrives, so keep all of it.
		if p.encoding = append(p.encoding, value...); p.expected && !p.bodyFound && p.body == nil {
			p.body = w.buffers.take()
		}
	case w.cookies && named(name, "set-cookie"):
		w.keepCookie(p.request, r, value)
	case isRedirect(p.status) && named(name, "location"):
		p.location = append(p.location[:0], value...)
	}
	for _, bad := range p.request.expect.badHeaders {
		if named(name, bad) {
			if p.badHeader = bad; p.stream != nil { // which might never end
				p.stream.failure = w.cause(failure{status: p.status, header: bad})
			}
		}
	}
}

// named compares a header's name, or a token, in any letter case.
func named(name []byte, want string) bool {
	if len(name) != len(want) {
		return false
	}
	for i, c := range name {
		if c|0x20 != want[i]|0x20 {
			return false
		}
	}
	return true
}

// onlyCountsBody reports whether takeBody needs only the size of the rest of the body.
func (p *reply) onlyCountsBody() bool {
	return p.expected && p.bodyFound && p.stream == nil && p.body == nil && p.start == nil
}

func (p *reply) takeBody(data []byte) {
	if p.bodySize += int64(len(data)); p.body != nil {
		p.body = append(p.body, data[:min(len(data), maxBody-len(p.body))]...)
	} else if p.start != nil {
		p.takeStart(data)
	}
	switch {
	case !p.expected:
		p.kept = append(p.kept, data[:min(len(data), errorBodyKept-len(p.kept))]...)
	case !p.bodyFound && len(p.encoding) == 0 && p.request.expect.varyingBody == nil:
		want := p.request.expect.body
		overlap := len(want) - 1
		p.kept = append(p.kept, data[:min(len(data), overlap)]...)
		p.bodyFound = bytes.Contains(p.kept, want) || bytes.Contains(data, want)
		if len(data) <= overlap {
			data = p.kept
		}
		p.kept = append(p.kept[:0], data[max(0, len(data)-overlap):]...)
	}
	if p.stream != nil {
		p.stream.takeBody(p, data)
	}
}

// finishReply reports the outcome of a complete reply.
func (w *worker) finishReply(p *reply, r *protocol.Request) {
	defer w.endReply(p)
	if w.trace != nil {
		w.showReply(p, r)
	}
	var cause string
	switch {
	case w.asksForLogin(p):
		if cause = w.cause(failure{status: p.status}); w.loginAgain(r, cause) {
			return
		}
	case p.request.follows && len(p.location) > 0:
		if cause = w.follow(p, r); cause == "" {
			return
		}
	case !p.expected:
		cause = w.cause(failure{status: p.status, errorCode: w.errorCode(p.kept, r.User)})
	case p.badHeader != "":
		cause = w.cause(failure{status: p.status, header: p.badHeader})
	case !p.bodyFound || p.request.scripted != nil || p.request.expect.json != nil:
		cause = w.inspect(p, r)
	}
	if p.request.stream.on() && cause == "" {
		cause = w.finishStream(p.stream, r)
	}
	if w.trace != nil && cause != "" {
		w.trace(protocol.Trace{Note: protocol.Note{Text: cause, Failed: true}})
	}
	r.Status = uint16(p.status)
	if cause == "" {
		w.recordLanding(p, r)
		w.shard.Time(r, firstByteTimer, p.firstByte-r.Sent)
		w.shard.Succeed(r)
	} else {
		w.shard.Fail(r, cause)
	}
}

// A failure is the key under which a cause's text is cached.
type failure struct {
	status            int
	errorCode, header string
	lacksJSON         string
	lacksText         bool
}

func (w *worker) cause(f failure) string {
	cause, ok := w.causes[f]
	if ok {
		return cause
	}
	cause = "HTTP " + strconv.Itoa(f.status)
	switch {
	case f.errorCode != "":
		cause += " " + f.errorCode
	case f.header != "":
		cause += " with header " + f.header
	case f.lacksJSON != "":
		cause += " without " + f.lacksJSON
	case f.lacksText:
		cause += " without the expected text"
	case f.status < 400:
		cause += ", not the expected status"
	}
	w.causes[f] = redact.Line(cause, w.secrets...)
	return w.causes[f]
}

// errorCode returns the "errorCode" member at the start of a JSON body. Only that
// distinguishes a sidecar's or gateway's errors from the service's.
func (w *worker) errorCode(body []byte, user int32) string {
	_, rest, _ := bytes.Cut(body, []byte(`"errorCode"`))
	rest, isMember := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(":"))
	rest, isString := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(`"`))
	code, _, isClosed := bytes.Cut(rest, []byte(`"`))
	if !isString {
		after := bytes.TrimLeft(rest, "-.0123456789")
		code, isClosed = rest[:len(rest)-len(after)], len(after) > 0 && len(after) < len(rest)
	}
	if !isMember || !isClosed || len(code) > maxErrorCode {
		return ""
	}
	known, ok := w.errorCodes[string(code)]
	if !ok && (w.cookies || w.placeholders.HasValues()) { // it may echo one of this user's secrets
		code = []byte(redact.Hide(string(code), w.secretsOf(user)...))
		known, ok = w.errorCodes[string(code)]
	}
	if !ok && len(w.errorCodes) < maxErrorCodes {
		known = string(code)
		w.errorCodes[known] = known
	}
	return known
}

// parseLength reads a number of bytes, in decimal or hexadecimal, of up to 2^60.
func parseLength(text []byte, base int64) (length int64, ok bool) {
	for _, c := range text {
		digit := base
		switch {
		case '0' <= c && c <= '9':
			digit = int64(c - '0')
		case 'a' <= c|0x20 && c|0x20 <= 'f':
			digit = int64(c|0x20-'a') + 10
		}
		if digit >= base || length >= 1<<56 {
			return 0, false
		}
		length = length*base + digit
	}
	return length, len(text) > 0
}
