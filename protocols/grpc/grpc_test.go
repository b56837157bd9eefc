package grpc

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/serve"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a real grpc-go server that counts its calls and connections.
type server struct {
	*grpc.Server
	net.Listener
	url             string
	calls, accepted atomic.Int64
}

func (s *server) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err == nil {
		s.accepted.Add(1)
	}
	return conn, err
}

func (s *server) listen(t *testing.T, address string) *server {
	t.Helper()
	var err error
	if s.Listener, err = net.Listen("tcp", address); err != nil {
		t.Fatal(err)
	}
	s.url = "grpc://" + s.Addr().String()
	go func() { _ = s.Serve(s) }()
	t.Cleanup(s.Stop)
	return s
}

// startEcho starts a server with health, reflection and knee.Echo.
func startEcho(t *testing.T, options ...grpc.ServerOption) *server {
	t.Helper()
	s := new(server)
	s.Server = serve.NewGRPC(&s.calls, options...)
	return s.listen(t, "127.0.0.1:0")
}

// A recorder has no reflection. It keeps the message and metadata of any call.
type recorder struct {
	server
	mu       sync.Mutex
	messages []string
	metadata []metadata.MD
}

func startRecorder(t *testing.T) *recorder {
	t.Helper()
	r := newRecorder()
	r.listen(t, "127.0.0.1:0")
	return r
}

func newRecorder() *recorder {
	r := new(recorder)
	r.Server = grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); strings.Contains(method, "reflection") {
			return nil
		}
		m := new(emptypb.Empty)
		if err := stream.RecvMsg(m); err != nil {
			return err
		}
		md, _ := metadata.FromIncomingContext(stream.Context())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.messages, r.metadata = append(r.messages, string(m.ProtoReflect().GetUnknown())), append(r.metadata, md)
		return stream.SendMsg(m)
	}))
	return r
}

func (r *recorder) seen() ([]string, []metadata.MD) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.messages, r.metadata
}

// send makes n calls, one after another.
func send(t *testing.T, n int64, url string, flags ...string) engine.TargetSnapshot {
	t.Helper()
	return loadtest.Requests(t, loadtest.Workload(t, Protocol, url, flags...), n, loadtest.Closed(1, 1))
}

func wantFailed(t *testing.T, got engine.TargetSnapshot, cause string) {
	t.Helper()
	if got.Total.Requests.OK != 0 || len(got.Errors) != 1 || !strings.Contains(got.Errors[0].Text, cause) {
		t.Fatalf("want only %q: %+v, %v", cause, got.Total.Requests, got.Errors)
	}
}

func TestTheServersCountsEqualKnees(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		s := startEcho(t)
		got := loadtest.Requests(t, loadtest.Workload(t, Protocol, s.url, "client", client), 600, loadtest.Closed(3, 5))
		loadtest.AllOK(t, got, 600)
		testrig.Wait(t, "three connections", func() bool { return s.accepted.Load() == 3 })
		if s.calls.Load() != 600 || got.BytesSent == 0 || got.BytesReceived == 0 {
			t.Errorf("the server took %d calls; %d bytes sent, %d received", s.calls.Load(), got.BytesSent, got.BytesReceived)
		}
		if len(got.Statuses) != 1 || got.Statuses[0].Name != "OK" {
			t.Errorf("statuses %v", got.Statuses)
		}
	})
}

func TestFailuresKeepTheirStatus(t *testing.T) {
	s := startEcho(t)
	wantFailed(t, send(t, 3, s.url, "body", `{"service": "down"}`), "health check: NOT_SERVING")
	wantFailed(t, send(t, 3, s.url, "body", `{"service": "nobody"}`), "gRPC NotFound: unknown service")
	wantFailed(t, send(t, 3, s.url+"/knee.Echo/Say", "body", `{"status": 70000}`), "gRPC Unknown")

	before := s.calls.Load()
	got := send(t, 40, s.url+"/knee.Echo/Say", "body", `{"status": {choice:0|14}}`)
	if len(got.Statuses) != 2 || got.Total.Requests.OK+got.Errors[0].Count != 40 || got.Errors[0].Text != "gRPC Unavailable: as the request asked" {
		t.Errorf("%+v, %v", got.Total.Requests, got.Errors)
	}
	if taken := s.calls.Load() - before; taken != 40 {
		t.Errorf("40 calls reached the server as %d", taken)
	}
}

func TestStreamsAreTimedToTheirEnd(t *testing.T) {
	s := startEcho(t)
	for _, c := range []struct {
		method, body, size string
		messages           int64
		least              time.Duration
	}{
		{"Repeat", `{"count": 4, "delay_ms": 10}`, "0", 4, 40 * time.Millisecond},
		{"Collect", `{"text": "a"} {"delayMs": 10}`, "0", 1, 10 * time.Millisecond},
		{"Collect", `[]`, "0", 1, 0},
		{"Chat", `[{"delay_ms": 10}, {"delay_ms": 10}]`, "0", 2, 20 * time.Millisecond},
		{"Chat", strings.Repeat("{}", 20), "1MB", 20, 0}, // more than the windows hold
	} {
		got := send(t, 2, s.url, "method", "knee.Echo."+c.method, "body", c.body, "size", c.size)
		loadtest.AllOK(t, got, 2)
		if messages, fastest := loadtest.Counter(got, "messages"), got.Total.Service.Min(); messages != 2*c.messages || fastest < c.least*99/100 {
			t.Errorf("%s %s: %d messages, %v", c.method, c.body, messages, fastest)
		}
	}
	wantFailed(t, send(t, 1, s.url+"/knee.Echo/Chat", "body", `{} {"status": 8} {}`), "ResourceExhausted")
}

func TestPlaceholdersAndMetadata(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		r := startRecorder(t)
		loadtest.AllOK(t, send(t, 2, r.url+"/dapr.proto.runtime.v1.Dapr/InvokeActor", "client", client,
			"body", `{"actor_id": "{name}"}`, "data", testrig.WriteFile(t, "a.csv", "name\n\"a\"\"b\"\nc\n"),
			"header", "X-Name: {name}", "header", "x-key-bin: AAE=", "header", "Authorization: other", "bearer", "sesame", "authority", "shop"), 2)
		messages, mds := r.seen()
		if want := []string{"\x12\x03a\"b", "\x12\x01c"}; !slices.Equal(messages, want) {
			t.Errorf("messages %q", messages)
		}
		for key, want := range map[string]string{
			"x-name": "c", "x-key-bin": "\x00\x01", "authorization": "Bearer sesame", ":authority": "shop", "content-type": "application/grpc",
		} {
			if got := mds[1][key]; len(got) != 1 || got[0] != want {
				t.Errorf("%s is %q", key, got)
			}
		}
	})
}

func TestAMixKeepsItsWeights(t *testing.T) {
	s := startEcho(t)
	target := protocol.Target{URL: s.url, Inputs: option.System{}}
	for weight, method := range []string{"knee.Echo/Chat", "", "knee.Echo/Say"} {
		own, _ := loadtest.Settings(Protocol, "method", method)
		target.Requests = append(target.Requests, protocol.NamedRequest{Name: fmt.Sprint("w", weight), Weight: float64(weight), Settings: own})
	}
	base, _ := loadtest.Settings(Protocol)
	workload, err := base.Workload(target)
	testrig.Check(t, err)
	got := loadtest.Requests(t, workload, 900, loadtest.Closed(1, 10))
	loadtest.AllOK(t, got, 900)
	for _, row := range got.Operations {
		want := map[string]int64{"w1": 300, "w2": 600}[row.Name]
		if ok := row.Stats.Requests.OK; ok < want*7/10 || ok > want*13/10 {
			t.Errorf("%s made %d calls", row.Name, ok)
		}
	}
}

func TestTLS(t *testing.T) {
	ca := testrig.NewCA(t)
	config := ca.ServerConfig()
	config.ClientAuth = tls.RequireAndVerifyClientCert
	s := startEcho(t, grpc.Creds(credentials.NewTLS(config)))
	secure := "grpcs://" + s.Addr().String()
	loadtest.AllOK(t, send(t, 5, secure+"/knee.Echo/Say", "cacert", ca.CertFile, "cert", ca.Client.CertFile, "key", ca.Client.KeyFile), 5)

	for want, workload := range map[string]protocol.Workload{
		"bad certificate":    loadtest.Workload(t, Protocol, secure),
		"--cert":             loadtest.Workload(t, Protocol, secure, "insecure", "true"),
		"use grpcs://":       loadtest.Workload(t, Protocol, s.url+"/knee.Echo/Say"),
		"connection refused": loadtest.Workload(t, Protocol, "grpc://"+testrig.Addr(testrig.Port(t))+"/knee.Echo/Say"),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			loadtest.CannotStart(t, workload, want)
		})
	}
}

func TestIPv6(t *testing.T) {
	testrig.NeedIPv6(t)
	s := new(server)
	s.Server = serve.NewGRPC(&s.calls)
	loadtest.AllOK(t, send(t, 3, s.listen(t, "[::1]:0").url), 3)
}

func TestTheServersStreamLimitIsTheWindow(t *testing.T) {
	s := startEcho(t, grpc.MaxConcurrentStreams(3))
	for _, client := range clients {
		link, err := loadtest.Workload(t, Protocol, s.url, "client", client).NewWorker(nil).Dial(t.Context(), protocol.ConnSlot{})
		testrig.Check(t, err)
		if link.MaxInFlight != 3 {
			t.Errorf("%s: window %d", client, link.MaxInFlight)
		}
		_ = cmp.Or[io.Closer](link.Caller, link.Socket).Close()
	}
}
