package grpc

import (
	"fmt"

	"github.com/knee/knee/engine/protocol"
)

// transcript shows the messages as they were written, in JSON.
func (q *request) transcript(r *protocol.Request) protocol.Transcript {
	return protocol.Transcript{Request: protocol.Message{Head: q.head.Text(r), Body: q.body.Append(nil, r)}}
}

func (c *caller) Transcribe(r *protocol.Request) protocol.Transcript {
	return c.requestFor(r).transcript(r)
}

func (c *call) Transcribe(r *protocol.Request) protocol.Transcript {
	t := c.request.transcript(r)
	if c.httpStatus != 0 {
		t.Reply.Head = fmt.Appendf(nil, "HTTP/2 %d\n", c.httpStatus)
	}
	if c.hasCode {
		t.Reply.Head = fmt.Appendf(t.Reply.Head, "grpc-status: %d (%s)\n", c.code, defined(c.code))
	}
	if c.isGRPC {
		t.Reply.Body = c.text
	} else if t.Reply.Body = c.kept; len(c.kept) == protocol.MaxBody {
		t.Reply.Size = -1
	}
	return t
}
