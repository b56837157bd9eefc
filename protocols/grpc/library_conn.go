package grpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"sync/atomic"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/httphead"
)

// grpc-go's log would corrupt the dashboard, and its logger may be set only from init.
func init() { grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)) }

// errNoReconnect is what the library gets when it tries to reconnect. That is left to
// the engine, so that a link is one connection and all of them are counted.
var errNoReconnect = errors.New("this link does not reconnect")

// dialLibrary dials, and hands the socket to grpc-go. shard is nil for a link that carries no load.
func (w *workload) dialLibrary(ctx context.Context, slot int, shard protocol.Shard) (protocol.Link, error) {
	link, err := w.dial(ctx, slot)
	if err != nil {
		return link, err
	}
	c := &caller{workload: w, shard: shard, socket: &socket{Conn: link.Socket}}
	security := insecure.NewCredentials()
	if w.url.TLS {
		security = alreadySecure{security}
	}
	c.conn, err = grpc.NewClient("passthrough:///target",
		grpc.WithContextDialer(c.socket.take), grpc.WithTransportCredentials(security),
		grpc.WithAuthority(w.authority), grpc.WithUserAgent("knee"),
		grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(), grpc.WithIdleTimeout(0),
		grpc.WithMaxHeaderListSize(httphead.MaxSize),
		// With no retry buffer grpc-go cannot resend by itself, so knee counts every resend.
		grpc.WithDefaultCallOptions(grpc.MaxRetryRPCBufferSize(0), grpc.MaxCallRecvMsgSize(maxMessage)),
	)
	if err != nil {
		_ = link.Socket.Close()
		return protocol.Link{}, err
	}
	if err := c.handshake(ctx); err != nil {
		_ = c.Close()
		return protocol.Link{}, err
	}
	return protocol.Link{Caller: c, MaxInFlight: int(c.socket.streams.Load()), Connect: link.Connect, TLS: link.TLS}, nil
}

// handshake waits for the target's HTTP/2 settings.
func (c *caller) handshake(ctx context.Context) error {
	c.conn.Connect()
	for {
		switch state := c.conn.GetState(); {
		case state == connectivity.TransientFailure:
			return c.notGRPC()
		case state == connectivity.Ready, state == connectivity.Idle && c.socket.taken.Load():
			return nil
		case !c.conn.WaitForStateChange(ctx, state):
			return ctx.Err()
		}
	}
}

// alreadySecure makes grpc-go send the scheme https on a socket whose TLS knee has set up.
type alreadySecure struct {
	credentials.TransportCredentials
}

func (alreadySecure) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

// A socket records what grpc-go does not expose: byte counts, why the connection ended, and
// the target's stream limit.
type socket struct {
	net.Conn
	taken          atomic.Bool
	sent, received atomic.Int64
	failure        atomic.Pointer[error]
	streams        atomic.Uint32

	firstFrame  []byte // the first frame, until it is complete
	hasSettings bool
}

func (s *socket) take(context.Context, string) (net.Conn, error) {
	if s.taken.Swap(true) {
		return nil, errNoReconnect
	}
	return s, nil
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.received.Add(int64(n))
	if !s.hasSettings {
		s.readSettings(p[:n])
	}
	s.note(err)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.sent.Add(int64(n))
	s.note(err)
	return n, err
}

func (s *socket) note(err error) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		failure := err // a copy, so that only a failure allocates
		s.failure.CompareAndSwap(nil, &failure)
	}
}

func (s *socket) readSettings(data []byte) {
	s.firstFrame = append(s.firstFrame, data...)
	framer := http2.NewFramer(nil, bytes.NewReader(s.firstFrame))
	framer.SetMaxReadFrameSize(16 << 10)
	frame, err := framer.ReadFrame()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return
	}
	s.firstFrame, s.hasSettings = nil, true
	if settings, ok := frame.(*http2.SettingsFrame); ok {
		streams, _ := settings.Value(http2.SettingMaxConcurrentStreams)
		s.streams.Store(min(streams, math.MaxInt32))
	}
}
