package grpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/knee/knee/internal/safetext"
	"github.com/knee/knee/internal/wire"
)

// A caller makes calls on one connection.
type caller struct {
	*workload
	conn   *grpc.ClientConn
	socket *socket
}

func (c *caller) Close() error {
	_ = c.socket.Close() // first, or the library would wait for a target that does not read
	return c.conn.Close()
}

func (c *caller) Call(ctx context.Context, r wire.Request) wire.Outcome {
	q := c.requests[r.Op]
	messages, err := q.messages(&r)
	if err != nil {
		return wire.Outcome{Cause: c.causes.of("not sent", err.Error(), c.secrets)}
	}
	if md := q.metadata(&r); len(md) > 0 {
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	var got replies
	if q.path == healthCheck {
		got.health = new(grpc_health_v1.HealthCheckResponse)
	}
	outcome := c.judge(c.exchange(ctx, q, messages, &got), got)
	outcome.Counts[messagesCounter] = got.count
	outcome.Sent, outcome.Received = c.socket.sent.Swap(0), c.socket.received.Swap(0)
	return outcome
}

var rawOptions = []grpc.CallOption{grpc.ForceCodecV2(rawCodec{})}

// exchange sends the messages and reads to the end of the call.
func (c *caller) exchange(ctx context.Context, q *request, messages [][]byte, got *replies) error {
	if !q.shape.ClientStreams && !q.shape.ServerStreams {
		return c.conn.Invoke(ctx, q.path, &messages[0], got, rawOptions...)
	}
	stream, err := c.conn.NewStream(ctx, q.shape, q.path, rawOptions...)
	if err != nil {
		return err
	}
	if len(messages) > 1 {
		// A target that answers as it reads would otherwise fill the window and stall.
		var sending sync.WaitGroup
		sending.Go(func() { send(stream, messages) })
		defer sending.Wait()
	} else {
		send(stream, messages)
	}
	for err == nil {
		if err = stream.RecvMsg(got); !q.shape.ServerStreams {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// send leaves its errors to RecvMsg, which has the reason for them.
func send(stream grpc.ClientStream, messages [][]byte) {
	for i := range messages {
		if stream.SendMsg(&messages[i]) != nil {
			return
		}
	}
	_ = stream.CloseSend()
}

func (c *caller) judge(err error, got replies) (outcome wire.Outcome) {
	result := status.Convert(err)
	if result.Code() == codes.Unavailable {
		failure := c.socket.failure.Load()
		switch {
		case notTaken(result.Message()):
			outcome.Again, outcome.Counts[resentCounter] = true, 1
			return outcome
		case failure != nil && isLost(result.Message()):
			return wire.Outcome{Cause: wire.Cause(*failure), Broken: true}
		}
	}
	code := result.Code()
	if code > codes.Unauthenticated { // the last one that is defined
		code = codes.Unknown
	}
	outcome.Status = uint16(code) + 1 // since 0 means none
	if err != nil {
		outcome.Cause = c.causes.of("gRPC "+code.String(), result.Message(), c.secrets)
	} else if got.health != nil && got.health.Status != grpc_health_v1.HealthCheckResponse_SERVING {
		outcome.Cause = c.causes.of("health check", got.health.Status.String(), nil)
	}
	return outcome
}

// The library tells its own failures from the target's only in words.

// notTaken reports a call that a GOAWAY turned away, or that was never written.
func notTaken(message string) bool {
	return strings.Contains(message, errSpent.Error()) ||
		message == "the connection is draining" || message == "the stream is rejected because server is draining the connection"
}

// isLost reports a call that ended with its connection.
func isLost(message string) bool {
	return strings.Contains(message, "error reading from server") || strings.Contains(message, "transport") ||
		strings.Contains(message, "connection error")
}

// causes keeps the first few messages of each kind of failure. Any others, which
// may each hold an id, are counted under the kind alone.
type causes struct {
	mu   sync.Mutex
	seen map[string][]string
}

const messagesPerKind = 4

func (c *causes) of(kind, message string, secrets []string) string {
	message = safetext.Line(message, secrets...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		c.seen = map[string][]string{}
	}
	known := slices.Contains(c.seen[kind], message)
	if message == "" || !known && len(c.seen[kind]) == messagesPerKind {
		return kind
	}
	if !known {
		c.seen[kind] = append(c.seen[kind], message)
	}
	return kind + ": " + message
}

// replies is what a call has received. Only a health check's reply is decoded.
type replies struct {
	count  int64
	health *grpc_health_v1.HealthCheckResponse
}

// rawCodec sends a *[]byte as it is, and receives into *replies.
type rawCodec struct{}

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*message.(*[]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	got := into.(*replies)
	got.count++
	if got.health == nil {
		return nil
	}
	return proto.Unmarshal(data.Materialize(), got.health)
}

// Name is empty for the plain content type, application/grpc, which every server takes.
func (rawCodec) Name() string { return "" }
