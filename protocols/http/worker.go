package http

import (
	"context"
	"errors"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/h2"
	"github.com/knee/knee/protocols/journey"
)

// maxHops limits how often one request is resent or redirected. Request.Hops is a uint8.
const maxHops = 250

var offeredVersions = []string{"h2", "http/1.1"}

// A worker is the workload on one shard.
type worker struct {
	*workload
	shard       protocol.Shard
	http2Client *h2.Client

	causes     map[failure]string
	errorCodes map[string]string
	redirects  protocol.Slab[redirect]
	flowing    map[uint64]*stream // open streams, by request ID

	longestPause time.Duration // the longest idle time that a connection has survived
	knownHeaders knownHeaders
	buffers      buffers
	startsKept   int
	decompressor decompressor
	inspected    journey.Reply
	tried        int    // requests drawn, while tracing
	version      string // HTTP version, while tracing

	// These are scratch space.
	wanted, body, path, location, givenCookie, cookie, fields []byte
}

func (w *worker) Draw(r *protocol.Request) {
	if w.weights.Draw(r, w.shard.Rand()); w.trace != nil && len(w.weights) > 0 {
		r.Op, w.tried = uint16(w.tried%len(w.weights)), w.tried+1
	}
	w.placeholders.Draw(r, w.shard)
	if ops := w.urls.inOrder; ops != nil {
		r.Op = ops[r.Key%uint64(len(ops))]
	}
}

func (w *worker) Ended(r *protocol.Request, how protocol.End) {
	if w.redirects.Free(r); len(w.flowing) > 0 {
		w.cutStream(r, how)
	}
}

func (w *worker) callFor(slot protocol.ConnSlot) dial.Options {
	call := dial.Options{Slot: slot.Index, ALPN: offeredVersions, Forwardable: !w.http2}
	if w.http1 {
		call.ALPN = call.ALPN[1:]
	}
	if slot.Endpoint > 0 {
		to := w.origins.at(slot.Endpoint)
		call.Address, call.TLS, call.Plain = to.address, to.secure, !to.secure
	}
	return call
}

func (w *worker) Dial(ctx context.Context, slot protocol.ConnSlot) (protocol.Link, error) {
	call := w.callFor(slot)
	link, err := w.dialer.Dial(ctx, call)
	if err != nil {
		return protocol.Link{}, err
	}
	link.Limit = w.requestsPerConnection
	switch {
	case dial.Negotiated(link.Socket) == "h2", w.http2 && !w.origins.at(slot.Endpoint).secure:
		return w.openHTTP2(ctx, link)
	case w.http2:
		_ = link.Socket.Close()
		return protocol.Link{}, errors.New("the target does not offer HTTP/2: leave out --http2")
	}
	return w.openHTTP1(link, call), nil
}

func (w *worker) DialDirect(slot protocol.ConnSlot, awaited bool) (protocol.Opening, error) {
	if w.http2 {
		return protocol.Opening{}, errors.ErrUnsupported
	}
	call := w.callFor(slot)
	descriptor, err := w.dialer.Begin(call, awaited)
	if err != nil {
		return protocol.Opening{}, err
	}
	return protocol.Opening{Descriptor: descriptor, Link: w.openHTTP1(protocol.Link{Limit: w.requestsPerConnection}, call)}, nil
}

func (w *worker) openHTTP1(link protocol.Link, call dial.Options) protocol.Link {
	codec := &http1Codec{worker: w}
	if to := w.dialer.Forwarding(call); to != nil {
		codec.proxy = &forwarder{Forwarding: to}
		if w.proxyReuse.oneRequestEach() {
			link.Limit = 1
		}
	}
	if link.Codec, link.Ordered = codec, true; w.streams.on() {
		link.MaxInFlight = 1 // a request behind a stream would be silent until that ends
	}
	return link
}

// requestFor returns the request for r's current hop.
func (w *worker) requestFor(r *protocol.Request) *request {
	if to := w.redirects.Find(r); to != nil {
		return to.request
	}
	if q := w.resized.Load(); q != nil {
		return q
	}
	return w.requests[r.Op]
}

// bodyOf returns r's body. One that varies is valid only until the next call.
func (w *worker) bodyOf(q *request, r *protocol.Request) []byte {
	if !q.bodyVaries {
		return q.fixedBody
	}
	w.body = q.body.Append(w.body[:0], r)
	return w.body
}

// resend is for a request that the target is known not to have processed.
func (w *worker) resend(r *protocol.Request) {
	if r.Hops >= maxHops {
		w.shard.Fail(r, "the target keeps turning the request away")
		return
	}
	w.shard.Count(r, resentCounter, 1)
	w.shard.Resend(r)
}
