package http

import (
	"bytes"
	"errors"
	"fmt"
	nethttp "net/http"
	"slices"
	"strings"
	"unsafe"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols/journey"
	"github.com/knee/knee/protocols/template"
)

// A jsonCheck is one use of --expect-json.
type jsonCheck struct {
	path     *journey.JSONPath
	value    template.Template
	anyValue bool
	label    string
}

// cutJSONCheck splits PATH=VALUE at the first sign outside the path's brackets.
func cutJSONCheck(text string) (path, value string, hasValue bool) {
	depth := 0
	for i, c := range text {
		switch {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case c == '=' && depth == 0:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

func (w *workload) compileJSONCheck(text string) (check jsonCheck, err error) {
	path, value, hasValue := cutJSONCheck(text)
	if check.path, err = journey.ParseJSONPath(path); err != nil {
		return check, err
	}
	if strings.HasPrefix(value, "=") {
		return check, errors.New("write it as PATH=VALUE, with one sign")
	}
	check.anyValue, check.label = !hasValue, redact.Cut(text, 80)
	check.value, err = w.placeholders.Compile(value, template.Raw)
	return check, err
}

// readsBody reports whether the whole body of a successful reply has to be kept.
func (q *request) readsBody() bool {
	return q.expect.json != nil || q.expect.varyingBody != nil || q.scripted != nil && q.scripted.ReadsBody()
}

// isInspected reports whether a reply needs more than its status and a constant --expect-body checked.
func (q *request) isInspected() bool {
	return q.readsBody() || q.scripted != nil && q.scripted.Inspects()
}

// borrowed returns data as a string without copying. The callee must keep no part of it.
func borrowed(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// inspect makes the checks and captures of a reply that has the expected status, and
// returns the cause if one of them fails.
func (w *worker) inspect(p *reply, r *protocol.Request) (cause string) {
	q := p.request
	var body []byte
	if p.body != nil && (q.readsBody() || !p.bodyFound) {
		var err error
		if body, err = w.decompressor.decode(p.body, borrowed(p.encoding), maxBody); p.bodySize > maxBody {
			err = errBodyTooLarge
		}
		if err != nil {
			return w.causeAt(q, err.Error())
		}
	}
	want := q.expect.body
	if q.expect.varyingBody != nil {
		w.wanted = q.expect.varyingBody.Append(w.wanted[:0], r)
		want = w.wanted
	}
	if !p.bodyFound && !bytes.Contains(body, want) {
		return w.cause(failure{status: p.status, lacksText: true})
	}
	w.inspected.Reset(p.status, borrowed(p.head), borrowed(body))
	for i := range q.expect.json {
		check := &q.expect.json[i]
		w.wanted = check.value.Append(w.wanted[:0], r)
		if !slices.ContainsFunc(w.inspected.Select(check.path), func(found template.Value) bool {
			return check.anyValue || journey.Equals(found, borrowed(w.wanted))
		}) {
			return w.cause(failure{status: p.status, lacksJSON: check.label})
		}
		if w.trace != nil {
			w.trace(protocol.Trace{Note: protocol.Note{Text: "expect-json " + check.label + " is true"}})
		}
	}
	if q.scripted == nil {
		return ""
	}
	return q.scripted.Take(&w.inspected, r.User, w.shard.Rand())
}

func (w *worker) causeAt(q *request, text string) string {
	if q.scripted == nil {
		return text
	}
	return q.scripted.Name + ": " + text
}

// secretsOf returns a user's own secrets: its captured values and cookies.
func (w *workload) secretsOf(user int32) []string {
	secrets := w.placeholders.Secrets(user)
	for _, value := range w.jars.Load(user).Values() {
		secrets = append(secrets, template.Value{Text: value}.Secrets()...)
	}
	return secrets
}

// transcript shows a request, and as much of its reply as has been kept. p is nil if none has come.
func (w *worker) transcript(p *reply, r *protocol.Request, version string, limit int) (t protocol.Transcript) {
	q := w.requestFor(r)
	if t.Request = w.written(q, r, version); p == nil || p.status == 0 {
		t.Secrets = w.secretsOf(r.User)
		return t
	}
	t.Reply = protocol.Message{Head: fmt.Appendf(nil, "%s %d %s\n%s", version, p.status, nethttp.StatusText(p.status), p.head), Size: p.bodySize}
	if t.Reply.Body = w.startOf(p); len(p.encoding) > 0 {
		plain, err := w.decompressor.decode(t.Reply.Body, string(p.encoding), limit)
		if t.Reply.Body, t.Reply.Size = plain, 0; err != nil {
			t.Reply.Size = -1
		}
	}
	if t.Secrets = w.secretsOf(r.User); q.scripted != nil {
		var reply journey.Reply
		reply.Reset(p.status, string(p.head), string(t.Reply.Body))
		t.Secrets = append(t.Secrets, q.scripted.SecretsIn(&reply)...)
	}
	return t
}

// written returns a request as it is sent.
func (w *worker) written(q *request, r *protocol.Request, version string) protocol.Message {
	var head []byte
	if version == http2Name {
		head = q.http2.Text(r)
	} else {
		head = bytes.ReplaceAll(q.http1.head.Append(nil, r), []byte("\r\n"), []byte("\n"))
	}
	if w.cookies {
		if cookie := w.cookieHeader(q, r); len(cookie) > 0 {
			head = fmt.Appendf(head, "Cookie: %s\n", cookie)
		}
	}
	body := w.bodyOf(q, r)
	if q.statesLength() && (q.bodyVaries || version != http2Name) {
		head = fmt.Appendf(head, "Content-Length: %d\n", len(body))
	}
	return protocol.Message{Head: head, Body: body}
}

// The versions of HTTP, as transcripts name them.
const (
	http1Name = "HTTP/1.1"
	http2Name = "HTTP/2"
)

// maxTraced is how much of a body a trace holds.
const maxTraced = 64 << 10

// showRequest traces a request as it goes out, before its reply can change its cookies and variables.
func (w *worker) showRequest(q *request, r *protocol.Request, version string) {
	name := ""
	if w.redirects.Find(r) != nil {
		name = "following the redirect"
	} else if q.scripted != nil {
		name = q.scripted.Name
	} else if len(w.names) > 1 {
		name = w.names[r.Op]
	}
	t := protocol.Transcript{Request: w.written(q, r, version), Secrets: w.secretsOf(r.User)}
	w.version = version
	w.trace(protocol.Trace{Name: name, Transcript: t.Clone(maxTraced)})
}

// showReply traces a reply, ahead of what is captured from it.
func (w *worker) showReply(p *reply, r *protocol.Request) {
	t := w.transcript(p, r, w.version, maxTraced)
	t.Request = protocol.Message{}
	w.trace(protocol.Trace{Transcript: t.Clone(maxTraced), Latency: w.shard.Now() - r.Sent})
}

// Transcribe implements protocol.Transcriber.
func (h *http1Codec) Transcribe(r *protocol.Request) protocol.Transcript {
	p := &h.reply
	if p.requestID != r.ID {
		p = nil
	}
	return h.worker.transcript(p, r, http1Name, protocol.MaxBody)
}

// Transcribe implements protocol.Transcriber.
func (x *exchange) Transcribe(r *protocol.Request) protocol.Transcript {
	return x.worker.transcript(&x.reply, r, http2Name, protocol.MaxBody)
}
