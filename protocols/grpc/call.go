package grpc

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strconv"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/h2"
)

// A call is gRPC on one HTTP/2 stream. It counts and skips the reply's messages, and decodes
// only a health check's.
type call struct {
	worker  *worker
	request *request
	id      uint64
	size    int // of the request's body

	httpStatus int
	isGRPC     bool // by its content type
	hasCode    bool
	code       codes.Code
	text       []byte // grpc-message; in the worker's scratch space, since it comes in the last frame
	fault      *fault

	prefix   [prefixSize]byte
	prefixed int // bytes of the prefix read so far
	missing  int // bytes of the message still to read
	messages int64
	kept     []byte
	health   servingStatus
}

func (c *call) Begin(r *protocol.Request) h2.Request {
	w, q := c.worker, c.worker.requestFor(r)
	*c = call{worker: w, request: q, id: r.ID, kept: c.kept[:0]}
	body, err := q.bodyFor(r)
	if err != nil {
		w.failLater(r.ID, w.notSent(err))
		return h2.Request{}
	}
	c.size = len(body)
	// A body is never overwritten, so it needs no copy.
	return h2.Request{Head: q.head, Body: body, FixedBody: true, AlwaysData: true}
}

func (c *call) Status(status int) { c.httpStatus, c.isGRPC = status, false }

func (c *call) Field(name, value []byte, in h2.Block) error {
	switch {
	case !in.Trailers && string(name) == "content-type":
		rest, ok := bytes.CutPrefix(value, []byte(contentType))
		c.isGRPC = ok && (len(rest) == 0 || rest[0] == '+' || rest[0] == ';')
	case in.Last && string(name) == "grpc-status":
		code, err := strconv.ParseInt(string(value), 10, 32)
		c.code, c.hasCode = codes.Code(code), err == nil
	case in.Last && string(name) == "grpc-message":
		c.worker.text = appendUnescaped(c.worker.text[:0], value)
		c.text = c.worker.text
	}
	return nil
}

func (c *call) Data(part []byte) bool {
	if !c.isGRPC { // such as a proxy's error page
		c.kept = append(c.kept, part[:min(len(part), max(protocol.MaxBody-len(c.kept), 0))]...)
	}
	for c.isGRPC && c.fault == nil && len(part) > 0 {
		if c.prefixed < prefixSize {
			n := copy(c.prefix[c.prefixed:], part)
			if c.prefixed, part = c.prefixed+n, part[n:]; c.prefixed < prefixSize {
				break
			}
			if c.fault = c.beginMessage(); c.fault != nil {
				break
			}
		}
		n := min(c.missing, len(part))
		if c.request.checksHealth {
			c.kept = append(c.kept, part[:n]...)
		}
		if c.missing, part = c.missing-n, part[n:]; c.missing == 0 {
			c.fault = c.endMessage()
		}
	}
	return c.fault == nil
}

func (c *call) beginMessage() *fault {
	length := binary.BigEndian.Uint32(c.prefix[1:])
	switch {
	case length > maxMessage:
		return tooLarge
	case c.prefix[0] == 1:
		return compressed
	case c.prefix[0] != 0:
		return badPrefix
	case c.request.checksHealth && length > maxHealthReply:
		return badHealthReply
	}
	c.missing, c.kept = int(length), c.kept[:0]
	return nil
}

func (c *call) endMessage() *fault {
	c.prefixed = 0
	c.messages++
	// Count it now, since a call that times out or loses its connection has no End.
	c.worker.shard.Count(c.worker.shard.Find(c.id), messagesCounter, 1)
	if c.request.checksHealth {
		if proto.Unmarshal(c.kept, &c.worker.healthReply) != nil {
			return badHealthReply
		}
		c.health = c.worker.healthReply.Status
	}
	if c.messages > 1 && !c.request.shape.ServerStreams {
		return extraMessage
	}
	return nil
}

func (c *call) End(r *protocol.Request) {
	switch w := c.worker; {
	case c.fault != nil:
		c.failFor(r, c.fault)
	case c.isGRPC && c.hasCode && c.code != codes.OK:
		c.fail(r, c.code, c.text)
	case !c.isGRPC || c.httpStatus != http.StatusOK:
		w.text = appendNotGRPC(w.text[:0], c.httpStatus)
		c.fail(r, codeOfHTTP(c.httpStatus), w.text)
	case !c.hasCode:
		c.failFor(r, noStatus)
	case c.prefixed > 0:
		c.failFor(r, cutMessage)
	case c.messages == 0 && !c.request.shape.ServerStreams:
		c.failFor(r, noMessage)
	case c.request.checksHealth && c.health != grpc_health_v1.HealthCheckResponse_SERVING:
		r.Status = statusNumber(codes.OK)
		w.text = append(w.text[:0], c.health.String()...)
		w.shard.Fail(r, w.cause(unhealthy, w.text))
	default:
		r.Status = statusNumber(codes.OK)
		w.shard.Succeed(r)
	}
}

// replays reports whether to resend a refused call. It mirrors grpc-go's transparent retry,
// which happens once even with retries off.
func replays(r *protocol.Request, size int) bool { return r.Hops == 0 && size <= maxReplay }

func (c *call) Reset(r *protocol.Request, code http2.ErrCode) {
	if code == http2.ErrCodeRefusedStream && c.httpStatus == 0 && replays(r, c.size) {
		c.Resend(r)
		return
	}
	w := c.worker
	w.text = append(append(w.text[:0], streamReset...), h2.CodeName(code)...)
	c.fail(r, codeOfReset(code), w.text)
}

func (c *call) Resend(r *protocol.Request) {
	c.worker.shard.Count(r, resentCounter, 1)
	c.worker.shard.Resend(r)
}

func (c *call) failFor(r *protocol.Request, f *fault) {
	c.worker.text = append(c.worker.text[:0], f.text...)
	c.fail(r, f.code, c.worker.text)
}

func (c *call) fail(r *protocol.Request, code codes.Code, text []byte) {
	code = defined(code)
	r.Status = statusNumber(code)
	c.worker.shard.Fail(r, c.worker.cause(kinds[code], text))
}
