package grpc

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/knee/knee/engine/protocol"
)

// A caller makes calls through grpc-go, on one connection.
type caller struct {
	*workload
	shard  protocol.Shard
	conn   *grpc.ClientConn
	socket *socket
}

func (c *caller) Close() error {
	_ = c.socket.Close() // first, or the library would wait for a target that does not read
	return c.conn.Close()
}

func (c *caller) Call(ctx context.Context, r protocol.Request) protocol.CallResult {
	q := c.requestFor(&r)
	body, err := q.bodyFor(&r)
	if err != nil {
		return protocol.CallResult{Cause: c.notSent(err)}
	}
	if md := q.metadata(&r); len(md) > 0 {
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	var got replies
	if q.checksHealth {
		got.health = new(grpc_health_v1.HealthCheckResponse)
	}
	if q.shape.ServerStreams {
		got.report = c.messageCounter(r)
	}
	var outcome protocol.CallResult
	if err = c.exchange(ctx, q, splitMessages(body), &got); isRefusal(err) && got.count == 0 && replays(&r, len(body)) {
		outcome.Resend, outcome.Counts[resentCounter] = new(r), 1
	} else {
		outcome = c.outcomeOf(err, got)
	}
	if got.report == nil {
		outcome.Counts[messagesCounter] = got.count
	}
	outcome.Sent, outcome.Received = c.socket.sent.Swap(0), c.socket.received.Swap(0)
	return outcome
}

// messageCounter counts a stream's messages as they come, since the engine drops the result of a call
// that has timed out. Those that come while the shard is busy share one Post.
func (c *caller) messageCounter(r protocol.Request) func() {
	var uncounted atomic.Int64
	count := func() { c.shard.Count(&r, messagesCounter, uncounted.Swap(0)) }
	return func() {
		if uncounted.Add(1) == 1 {
			c.shard.Post(count)
		}
	}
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
		// Send concurrently: a target that replies as it reads would fill the flow-control window and stall.
		var sending sync.WaitGroup
		sending.Go(func() { sendAll(stream, messages) })
		defer sending.Wait()
	} else {
		sendAll(stream, messages)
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

// sendAll ignores errors, since RecvMsg returns their cause.
func sendAll(stream grpc.ClientStream, messages [][]byte) {
	for i := range messages {
		if stream.SendMsg(&messages[i]) != nil {
			return
		}
	}
	_ = stream.CloseSend()
}

func (c *caller) outcomeOf(err error, got replies) (outcome protocol.CallResult) {
	result := status.Convert(err)
	if result.Code() == codes.Unavailable {
		failure := c.socket.failure.Load()
		switch {
		case notTaken(result.Message()):
			outcome.Again, outcome.Counts[resentCounter] = true, 1
			return outcome
		case failure != nil && isLost(result.Message()):
			return protocol.CallResult{Cause: protocol.Cause(*failure), Broken: true}
		}
	}
	code, text := reword(defined(result.Code()), result.Message())
	outcome.Status = statusNumber(code)
	if err != nil {
		outcome.Cause, outcome.Reply = c.causes.of(kinds[code], text, c.secrets), result.Message()
	} else if got.health != nil && got.health.Status != grpc_health_v1.HealthCheckResponse_SERVING {
		outcome.Cause = c.causes.of(unhealthy, got.health.Status.String(), nil)
	}
	return outcome
}

// Only the text of an error tells the library's own failures from the target's.

// notTaken reports a call that a GOAWAY rejected, or that was never written.
func notTaken(message string) bool {
	return strings.Contains(message, errNoReconnect.Error()) ||
		message == "the connection is draining" || message == "the stream is rejected because server is draining the connection"
}

const libraryReset = "stream terminated by RST_STREAM with error code: "

func isRefusal(err error) bool {
	return err != nil && status.Convert(err).Message() == libraryReset+"REFUSED_STREAM"
}

// isLost reports a call that ended with its connection.
func isLost(message string) bool {
	return strings.Contains(message, "error reading from server") || strings.Contains(message, "transport") ||
		strings.Contains(message, "connection error")
}

var notGRPCReply = regexp.MustCompile(`^unexpected HTTP status code received from server: (\d{3}) `)

// reword maps grpc-go's error texts to the codec's, so that both clients report the same causes.
func reword(code codes.Code, text string) (codes.Code, string) {
	if match := notGRPCReply.FindStringSubmatch(text); match != nil {
		httpStatus, _ := strconv.Atoi(match[1])
		return code, string(appendNotGRPC(nil, httpStatus))
	}
	if name, ok := strings.CutPrefix(text, libraryReset); ok {
		return code, streamReset + name
	}
	if f := libraryFault(text); f != nil {
		return f.code, f.text
	}
	return code, text
}

func libraryFault(text string) *fault {
	switch {
	// A grpc-go server rejects a large request with the same text, so check that the limit is ours.
	case strings.HasPrefix(text, "grpc: received message larger than max") && strings.HasSuffix(text, " "+strconv.Itoa(maxMessage)+")"):
		return tooLarge
	case strings.HasPrefix(text, "cardinality violation: received no response"):
		return noMessage
	case strings.HasPrefix(text, "cardinality violation: expected <EOF> for non server-streaming"):
		return extraMessage
	case text == "server closed the stream without sending trailers":
		return noStatus
	}
	return nil
}

// replies is what a call has received. Only a health check's reply is decoded.
type replies struct {
	count  int64
	report func() // called for each message of a stream
	health *grpc_health_v1.HealthCheckResponse
}

// rawCodec sends a *[]byte as it is, and receives into *replies.
type rawCodec struct{}

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*message.(*[]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	got := into.(*replies)
	if got.count++; got.report != nil {
		got.report()
	}
	if got.health == nil {
		return nil
	}
	return proto.Unmarshal(data.Materialize(), got.health)
}

// Name is empty for the plain content type, application/grpc, which every server takes.
func (rawCodec) Name() string { return "" }
