package grpc

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestGoAwayEveryHundredCallsIsNoError(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		s := startEcho(t)
		nginx := testrig.StartNginx(t, testrig.NginxConfig{
			HTTP:   "keepalive_requests 100; upstream app { server " + s.Addr().String() + "; keepalive 64; }",
			Server: "location / { grpc_pass grpc://app; }",
		})
		for _, url := range []string{"grpc" + nginx.H2CURL[len("http"):], "grpc" + nginx.TLSURL[len("http"):]} {
			before := s.calls.Load()
			got := loadtest.Requests(t, loadtest.Workload(t, Protocol, url, "client", client, "cacert", nginx.CA.CertFile), 1000, loadtest.Closed(2, 8))
			loadtest.AllOK(t, got, 1000)
			if calls := s.calls.Load() - before; calls != 1000 || got.Connections.Opened < 10 || loadtest.Counter(got, "resent") == 0 {
				t.Errorf("%s: the server took %d calls over %d connections; %v", url, calls, got.Connections.Opened, got.Counters)
			}
		}
	})
}

func TestAGracefulGoAwayIsNoError(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		s := startEcho(t, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 20 * time.Millisecond}))
		run := loadtest.Start(t, loadtest.Workload(t, Protocol, s.url, "client", client), engine.Config{Load: loadtest.Closed(2, 4)})
		run.Until("reconnections", func(got engine.TargetSnapshot) bool { return got.Connections.Opened > 10 })
		got := run.End()
		loadtest.AllOK(t, got, s.calls.Load())
	})
}

func TestLoadResumesWhenTheServerReturns(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		address := testrig.Addr(testrig.Port(t))
		first, second := new(server), new(server)
		first.Server, second.Server = serve.NewGRPC(&first.calls), serve.NewGRPC(&second.calls)
		workload := loadtest.Workload(t, Protocol, first.listen(t, address).url+"/knee.Echo/Say", "client", client, "body", `{"delay_ms": 5}`)
		run := loadtest.Start(t, workload, engine.Config{Load: loadtest.Closed(2, 2)})
		run.Until("a success", func(got engine.TargetSnapshot) bool { return got.Total.Requests.OK > 0 })
		first.Stop()
		run.Until("the outage", func(got engine.TargetSnapshot) bool { return got.Connections.Failed > 0 })
		second.listen(t, address)
		testrig.Wait(t, "calls on the new server", func() bool { return second.calls.Load() > 10 })
		got := run.End()
		if taken := first.calls.Load() + second.calls.Load(); got.Total.Requests.OK > taken {
			t.Errorf("%d successes from %d calls", got.Total.Requests.OK, taken)
		}
		for _, cause := range got.Errors {
			if strings.Contains(cause.Text, "127.0.0.1") {
				t.Errorf("a cause that varies: %s", cause.Text)
			}
		}
	})
}

func TestSlowAndEndlessCallsTimeOut(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		s := startEcho(t)
		for method, body := range map[string]string{"Say": `{"delay_ms": 600000}`, "Repeat": `{"count": 4000000000, "delay_ms": 1}`} {
			workload := loadtest.Workload(t, Protocol, s.url+"/knee.Echo/"+method, "client", client, "body", body, "proto", echoProto)
			got := loadtest.Start(t, workload, engine.Config{Requests: 2, Timeout: time.Second, Load: loadtest.Closed(1, 2)}).Wait()
			if got.Total.Requests.TimedOut != 2 {
				t.Errorf("%s: %+v", method, got.Total.Requests)
			}
		}
	})
}

func TestErrorTextsAreBoundedAndHoldNoSecret(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		s := new(server)
		s.Server = grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			token := metadata.ValueFromIncomingContext(stream.Context(), "authorization")
			return status.Errorf(codes.Internal, "\x1b[2Jorder %d of %s%s", s.calls.Add(1), token, strings.Repeat("!", 1000))
		}))
		got := send(t, 50, s.listen(t, "127.0.0.1:0").url, "client", client, "bearer", "opensesame")
		all := fmt.Sprint(got.Errors, got.FailureSamples)
		// The last sample is of the code alone, and has the message that its cause lacks.
		if last := got.FailureSamples[len(got.FailureSamples)-1]; !strings.Contains(last.Request, "authorization: ***") ||
			!strings.HasPrefix(last.Line, "POST /grpc.health.v1.Health/Check → order ") {
			t.Errorf("%+v", last)
		}
		if len(got.Errors) != messagesPerKind+1 || got.Errors[0] != (engine.Cause{Text: "gRPC Internal", Count: 50 - messagesPerKind}) ||
			strings.Contains(all, "opensesame") || strings.Contains(all, "\x1b") {
			t.Errorf("%q", all)
		}
	})
}

// startRaw answers each connection's first call with whatever frames reply writes.
func startRaw(t *testing.T, reply func(f *http2.Framer, stream uint32)) (url string, calls *atomic.Int64) {
	t.Helper()
	calls = new(atomic.Int64)
	return "grpc://" + testrig.Serve(t, func(conn net.Conn) {
		f := http2.NewFramer(conn, conn)
		_ = f.WriteSettings()
		_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if header := frame.Header(); header.Type == http2.FrameData {
				calls.Add(1)
				reply(f, header.StreamID)
			}
		}
	}), calls
}

func TestHostileServersAreCountedErrors(t *testing.T) {
	headers := func(f *http2.Framer, stream uint32) {
		block := []byte("\x88\x0f\x10\x10application/grpc") // :status 200 and content-type, in HPACK
		_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true})
	}
	for cause, reply := range map[string]func(*http2.Framer, uint32){
		tooLarge.text: func(f *http2.Framer, stream uint32) {
			headers(f, stream)
			_ = f.WriteData(stream, false, []byte("\x00\xff\xff\xff\xff"))
		},
		noStatus.text: func(f *http2.Framer, stream uint32) {
			headers(f, stream)
			_ = f.WriteData(stream, true, []byte("\x00\x00\x00\x00\x00"))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			withEachClient(t, func(t *testing.T, client string) {
				url, calls := startRaw(t, reply)
				if wantFailed(t, send(t, 5, url, "client", client), cause); calls.Load() != 5 {
					t.Errorf("5 calls were sent %d times", calls.Load())
				}
			})
		})
	}
}

func TestAMalformedFrameIsACountedError(t *testing.T) {
	url, _ := startRaw(t, func(f *http2.Framer, _ uint32) { _ = f.WriteRawFrame(http2.FramePing, 0, 7, []byte("garbage")) })
	wantFailed(t, send(t, 1, url), "malformed frame")
	wantFailed(t, send(t, 1, url, "client", libraryClient), "FRAME_SIZE_ERROR")
}

// By default, grpc-go ends a connection at the fourth ping with no reply in between.
func TestTheProbesOfALongUploadAreNotPunished(t *testing.T) {
	loadtest.AllOK(t, send(t, 1, startEcho(t).url+"/knee.Echo/Collect", "body", strings.Repeat("{}", 40), "size", "1MB"), 1)
}

func TestAServerThatOnlyGoesAwayIsNoThroughput(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		url, _ := startRaw(t, func(f *http2.Framer, _ uint32) { _ = f.WriteGoAway(0, http2.ErrCodeNo, nil) })
		config := engine.Config{Requests: 1, Timeout: 500 * time.Millisecond, Load: loadtest.Closed(1, 1)}
		wantFailed(t, loadtest.Start(t, loadtest.Workload(t, Protocol, url, "client", client), config).Wait(), "timed out")
	})
}

func TestARefusedStreamIsSentOnceMore(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		refuse := func(f *http2.Framer, stream uint32) { _ = f.WriteRSTStream(stream, http2.ErrCodeRefusedStream) }
		url, calls := startRaw(t, refuse)
		if wantFailed(t, send(t, 5, url, "client", client), "Unavailable: stream reset: REFUSED_STREAM"); calls.Load() != 10 {
			t.Errorf("5 calls were sent %d times", calls.Load())
		}

		url, _ = startRaw(t, func(f *http2.Framer, stream uint32) {
			if stream%20 == 19 {
				refuse(f, stream)
				return
			}
			// :status 200 and content-type, SERVING, and grpc-status 0
			_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte("\x88\x0f\x10\x10application/grpc"), EndHeaders: true})
			_ = f.WriteData(stream, false, []byte("\x00\x00\x00\x00\x02\x08\x01"))
			_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte("\x00\x0bgrpc-status\x010"), EndHeaders: true, EndStream: true})
		})
		got := send(t, 50, url, "client", client)
		if loadtest.AllOK(t, got, 50); loadtest.Counter(got, "resent") != 5 {
			t.Errorf("counters %v", got.Counters)
		}
	})
}
