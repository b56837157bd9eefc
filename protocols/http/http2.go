package http

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/net/http2"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/h2"
	"github.com/knee/knee/protocols/template"
)

const causeWrongLength = "HTTP/2: the body is not of the stated Content-Length"

func newHTTP2Head(q *request) *h2.Head {
	head := h2.NewHead(q.method, q.scheme(), q.host, q.resource)
	for _, f := range q.fields {
		if name := strings.ToLower(f.name); !h2.Forbidden(name) {
			head.Add(name, f.value)
		}
	}
	if q.statesLength() && !q.bodyVaries {
		head.Add("content-length", template.Literal(strconv.Itoa(len(q.fixedBody))))
	}
	return head
}

func newHTTP2Client(w *worker) *h2.Client {
	return &h2.Client{
		Shard: w.shard, Timeout: w.run.Timeout(),
		NewExchange: func() h2.Exchange { return &exchange{worker: w} },
		Opened:      func() { w.shard.Count(nil, http2Counter, 1) },
	}
}

func (w *worker) openHTTP2(ctx context.Context, link protocol.Link) (protocol.Link, error) {
	link, err := w.http2Client.Open(ctx, link)
	if errors.Is(err, h2.ErrNotHTTP2) {
		err = fmt.Errorf("%w: leave out --http2", err)
	}
	return link, err
}

// An exchange is a request and its reply on an HTTP/2 stream.
type exchange struct {
	worker    *worker
	requestID uint64
	reply     reply
	missing   int64 // bytes of Content-Length still to come
	hasLength bool
}

func (x *exchange) Begin(r *protocol.Request) h2.Request {
	w := x.worker
	q := w.requestFor(r)
	*x = exchange{worker: w, requestID: r.ID, reply: reply{request: q, excerpts: x.reply.excerpts}}
	if w.trace != nil {
		w.showRequest(q, r, http2Name)
	}
	body := w.bodyOf(q, r)
	w.fields = w.fields[:0]
	if w.cookies {
		if cookie := w.cookieHeader(q, r); len(cookie) > 0 {
			w.fields = h2.AppendField(w.fields, "cookie", cookie)
		}
	}
	if q.bodyVaries {
		var digits [20]byte
		w.fields = h2.AppendField(w.fields, "content-length", strconv.AppendInt(digits[:0], int64(len(body)), 10))
	}
	return h2.Request{Head: q.http2, Extra: w.fields, Body: body, FixedBody: !q.bodyVaries, Last: q.closes && w.requestsPerConnection != 1}
}

func (x *exchange) Status(status int) {
	x.worker.beginReply(&x.reply, x.reply.request, x.requestID, status, x.worker.shard.Now())
	x.hasLength = false
}

func (x *exchange) Field(name, value []byte, in h2.Block) error {
	if string(name) == "content-length" && !in.Trailers {
		if x.missing, x.hasLength = parseLength(value, 10); !x.hasLength {
			return errBadLength
		}
	}
	if string(name) == "content-type" {
		x.worker.noteContentType(&x.reply, value)
	}
	if w := x.worker; w.readsHeaders(&x.reply) {
		if r := w.shard.Find(x.requestID); r != nil {
			w.takeHeader(&x.reply, r, name, value)
		}
	}
	return nil
}

func (x *exchange) Data(part []byte) bool {
	x.reply.takeBody(part)
	x.missing -= int64(len(part))
	return !x.reply.stream.abandoned()
}

func (x *exchange) End(r *protocol.Request) {
	if x.hasLength && x.missing != 0 && !x.reply.hasNoBody() {
		x.worker.shard.Fail(r, causeWrongLength)
	} else {
		x.worker.finishReply(&x.reply, r)
	}
}

func (x *exchange) Reset(r *protocol.Request, code http2.ErrCode) {
	if code == http2.ErrCodeRefusedStream && x.reply.status == 0 {
		x.worker.resend(r)
	} else {
		x.worker.shard.Fail(r, "HTTP/2 stream reset: "+h2.CodeName(code))
	}
}

func (x *exchange) Resend(r *protocol.Request) { x.worker.resend(r) }
