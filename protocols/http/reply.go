package http

import (
	"bytes"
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
	status    int
	firstByte time.Duration // on the run's clock
	expected  bool          // the status is a success
	badHeader string
	location  []byte
	bodyFound bool
	// kept is the start of an error's body, or else the last bytes of the body,
	// in which the expected text may have begun.
	kept []byte
}

func (p *reply) begin(q *request, status int, firstByte time.Duration) {
	*p = reply{
		request: q, status: status, firstByte: firstByte, expected: q.expect.statuses.has(status),
		bodyFound: len(q.expect.body) == 0, kept: p.kept[:0], location: p.location[:0],
	}
}

// hasNoBody says whether any length that the reply states is of a body that it does not carry.
func (p *reply) hasNoBody() bool {
	return p.status == nethttp.StatusNoContent || p.status == nethttp.StatusNotModified || p.request.method == nethttp.MethodHead
}

// readsHeaders says whether takeHeader has any use for the reply's headers.
func (w *worker) readsHeaders(p *reply) bool {
	return w.cookies || isRedirect(p.status) || len(p.request.expect.badHeaders) > 0
}

func (w *worker) takeHeader(p *reply, r *protocol.Request, name, value []byte) {
	switch {
	case w.cookies && named(name, "set-cookie"):
		w.keepCookie(p.request, r, value)
	case isRedirect(p.status) && named(name, "location"):
		p.location = append(p.location[:0], value...)
	}
	for _, bad := range p.request.expect.badHeaders {
		if named(name, bad) {
			p.badHeader = bad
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

func (p *reply) takeBody(data []byte) {
	switch {
	case !p.expected:
		p.kept = append(p.kept, data[:min(len(data), errorBodyKept-len(p.kept))]...)
	case !p.bodyFound:
		want := p.request.expect.body
		overlap := len(want) - 1
		p.kept = append(p.kept, data[:min(len(data), overlap)]...)
		p.bodyFound = bytes.Contains(p.kept, want) || bytes.Contains(data, want)
		if len(data) <= overlap {
			data = p.kept
		}
		p.kept = append(p.kept[:0], data[max(0, len(data)-overlap):]...)
	}
}

// finishReply reports the outcome of a complete reply.
func (w *worker) finishReply(p *reply, r *protocol.Request) {
	var cause string
	switch {
	case w.followRedirects && len(p.location) > 0:
		if cause = w.follow(p, r); cause == "" {
			return
		}
	case !p.expected:
		cause = w.cause(failure{status: p.status, errorCode: w.errorCode(p.kept)})
	case p.badHeader != "":
		cause = w.cause(failure{status: p.status, header: p.badHeader})
	case !p.bodyFound:
		cause = w.cause(failure{status: p.status, lacksText: true})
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

// A failure is the key of a cause, which is worded only once.
type failure struct {
	status            int
	errorCode, header string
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
	case f.lacksText:
		cause += " without the expected text"
	case f.status < 400:
		cause += ", not the expected status"
	}
	w.causes[f] = redact.Line(cause, w.secrets...)
	return w.causes[f]
}

// errorCode finds the member of that name in the start of a JSON body. It is all
// that tells a sidecar's or gateway's own errors from those of the service behind it.
func (w *worker) errorCode(body []byte) string {
	_, rest, _ := bytes.Cut(body, []byte(`"errorCode"`))
	rest, isMember := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(":"))
	rest, isString := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(`"`))
	code, _, isClosed := bytes.Cut(rest, []byte(`"`))
	if !isMember || !isString || !isClosed || len(code) > maxErrorCode {
		return ""
	}
	known, ok := w.errorCodes[string(code)]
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
