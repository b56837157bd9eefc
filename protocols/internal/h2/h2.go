// Package h2 is the client's side of HTTP/2, as a codec: frames, HPACK, flow control
// and the life of streams. What a stream carries is left to an [Exchange].
package h2

import (
	"errors"
	"time"

	"golang.org/x/net/http2"

	"github.com/knee/knee/engine/protocol"
)

// ErrNotHTTP2 is for a target whose first frame is not its settings.
var ErrNotHTTP2 = errors.New("the target does not speak HTTP/2")

// A Client makes the connections of one shard.
type Client struct {
	Shard       protocol.Shard
	Timeout     time.Duration
	NewExchange func() Exchange
	// Opened, if not nil, is called on the shard for each new connection.
	Opened func()
	// NoPings is for targets that close a connection that pings. They are probed with
	// empty SETTINGS frames, which must be answered just the same.
	NoPings bool

	spare                []*stream
	ending               *stream // the one whose request is being given its outcome
	value, block, frames []byte  // scratch space
}

// An Exchange is a protocol's side of a stream, and serves one request after another.
// It must not keep the bytes that it is given. The last three methods give a request
// its outcome, and none is called for one that timed out or lost its connection.
// It may also be a protocol.Transcriber.
type Exchange interface {
	// Begin resets the exchange, and returns what to send for r.
	Begin(r *protocol.Request) Request
	// Status starts a reply. One below 200 is interim.
	Status(status int)
	// Field takes any other header or trailer. An error closes the connection.
	Field(name, value []byte, in Block) error
	// Data takes a part of the body. False cancels the stream, and End follows.
	Data(part []byte) (more bool)

	// End is called when the reply is complete.
	End(r *protocol.Request)
	// Reset is called when the target has reset the stream.
	Reset(r *protocol.Request, code http2.ErrCode)
	// Resend is called for a request that a GOAWAY says was not processed.
	Resend(r *protocol.Request)
}

// A Request is what is sent on a stream. Its bytes must stay valid until the next Begin.
type Request struct {
	// Head is nil if nothing can be sent. The exchange must then post the outcome itself.
	Head *Head
	// Extra holds further fields, from AppendField.
	Extra []byte
	Body  []byte
	// FixedBody promises that Body never changes, so that no connection need copy it.
	FixedBody bool
	// AlwaysData ends the request with a DATA frame even if Body is empty.
	AlwaysData bool
	// Last retires the connection after this request.
	Last bool
}

// A Block says where in a reply a field stands.
type Block struct {
	Trailers bool // after the final status
	Last     bool // the stream ends with it
}

// CodeName names an error code. Undefined codes share one name, so that their failures group.
func CodeName(code http2.ErrCode) string {
	if code > http2.ErrCodeHTTP11Required {
		return "unknown code"
	}
	return code.String()
}
