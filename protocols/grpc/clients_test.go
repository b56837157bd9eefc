package grpc

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

var clients = []string{"knee", libraryClient}

// startUnruly answers any call with as many messages as the metadata has values of
// "reply", fails it if there is "fail", and never ends it if there is "hang".
func startUnruly(t *testing.T) *server {
	t.Helper()
	s := new(server)
	s.Server = grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for range metadata.ValueFromIncomingContext(stream.Context(), "reply") {
			_ = stream.SendMsg(new(emptypb.Empty))
		}
		if len(metadata.ValueFromIncomingContext(stream.Context(), "fail")) > 0 {
			return status.Error(codes.Aborted, "100% of the café\nis shut")
		}
		if len(metadata.ValueFromIncomingContext(stream.Context(), "hang")) > 0 {
			<-stream.Context().Done()
		}
		return nil
	}))
	return s.listen(t, "127.0.0.1:0")
}

// figures are those that must not depend on the client.
func figures(t *testing.T, url string, flags ...string) string {
	t.Helper()
	got := loadtest.Requests(t, loadtest.Workload(t, Protocol, url, flags...), 6, loadtest.Closed(2, 2))
	text := fmt.Sprintf("%d ok, %d messages", got.Total.Requests.OK, loadtest.Counter(got, "messages"))
	for _, row := range got.Statuses {
		text += fmt.Sprintf(", %d %s", row.Stats.Requests.OK+row.Stats.Requests.Failed, row.Name)
	}
	for _, cause := range got.Errors {
		text += fmt.Sprintf(", %d %s", cause.Count, cause.Text)
	}
	return text
}

// A sameCase is six calls, and how their figures begin.
type sameCase struct {
	url, want string
	flags     []string
}

// checkBothClients starts all its runs at once, since they mostly wait.
func checkBothClients(t *testing.T, cases []sameCase, flags ...string) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, c := range cases {
		all.Go(func() {
			t.Run(c.want, func(t *testing.T) {
				flags := slices.Concat(c.flags, flags, []string{"proto", echoProto})
				own, library := figures(t, c.url, flags...), figures(t, c.url, append(flags, "client", libraryClient)...)
				if own != library || !strings.HasPrefix(own, c.want) {
					t.Errorf("%s %.40q\nknee:    %s\ngrpc-go: %s", c.url, c.flags, own, library)
				}
			})
		})
	}
}

// echoCases need a server of knee.Echo.
func echoCases(url string) []sameCase {
	echo := url + "/knee.Echo/"
	return []sameCase{
		{url, "6 ok, 6 messages, 6 OK", nil},
		{url, "0 ok, 6 messages, 6 OK, 6 health check: NOT_SERVING", []string{"body", `{"service": "down"}`}},
		{echo + "Say", "6 ok, 6 messages, 6 OK", []string{"size", "300KB", "body", `{"text": "{uuid}"}`}},
		{echo + "Say", "0 ok, 0 messages, 6 Unavailable, 6 gRPC Unavailable: as the request asked", []string{"body", `{"status": 14}`}},
		{echo + "Repeat", "6 ok, 300 messages, 6 OK", []string{"body", `{"count": 50}`}},
		{echo + "Collect", "6 ok, 6 messages, 6 OK", []string{"body", `[]`}},
		{echo + "Chat", "0 ok, 12 messages, 6 NotFound", []string{"body", `{} {} {"status": 5}`}},
	}
}

func TestBothClientsAgreeOnGRPCServers(t *testing.T) {
	unruly, strict := startUnruly(t).url+"/knee.Echo/Say", startEcho(t, grpc.MaxRecvMsgSize(1000)).url
	checkBothClients(t, append(echoCases(startEcho(t).url),
		sameCase{unruly, "0 ok, 0 messages, 6 Internal, 6 " + noMessage.cause(), nil},
		sameCase{unruly, "0 ok, 12 messages, 6 Internal, 6 " + extraMessage.cause(), []string{"header", "reply: 1", "header", "reply: 2"}},
		sameCase{unruly, "0 ok, 6 messages, 6 Aborted, 6 gRPC Aborted: 100% of the café is shut", []string{"header", "reply: 1", "header", "fail: 1"}},
		sameCase{strict + "/knee.Echo/Say", "0 ok, 0 messages, 6 ResourceExhausted, 6 gRPC ResourceExhausted: grpc: received", []string{"size", "300KB"}},
		sameCase{strict + "/dapr.proto.runtime.v1.Dapr/InvokeActor", "0 ok, 0 messages, 6 Unimplemented", nil},
		sameCase{strict + "/knee.Echo/Say", "3 ok, 3 messages, 3 OK, 3 not sent: --body is no knee.Message", []string{
			"body", `{"count": "{n}"}`, "data", testrig.WriteFile(t, "n.csv", "n\n1\nmany\n"),
		}},
	))
}

func TestBothClientsAgreeBehindNginx(t *testing.T) {
	nginx := testrig.StartNginx(t, testrig.NginxConfig{Server: `
		location / { grpc_pass grpc://` + startEcho(t).Addr().String() + `; }
		location /dapr {
			if ($http_status = 200) { return 200 "a page"; }
			if ($http_status = 403) { return 403; }
			grpc_pass grpc://` + testrig.Addr(testrig.Port(t)) + `;
		}
		location /dapr.proto.runtime.v1.Dapr/InvokeService {
			add_header content-type application/grpc;
			add_header grpc-status 14;
			add_header grpc-message "no upstream";
			return 204;
		}`})
	plain, secure := "grpc"+nginx.H2CURL[len("http"):], "grpc"+nginx.TLSURL[len("http"):]
	dapr := plain + "/dapr.proto.runtime.v1.Dapr/"
	checkBothClients(t, append(echoCases(secure),
		sameCase{dapr + "InvokeActor", "0 ok, 0 messages, 6 Unavailable, 6 gRPC Unavailable: the reply is HTTP 502, not gRPC", nil},
		sameCase{dapr + "InvokeActor", "0 ok, 0 messages, 6 PermissionDenied", []string{"header", "status: 403"}},
		sameCase{dapr + "InvokeActor", "0 ok, 0 messages, 6 Unknown", []string{"header", "status: 200"}},
		sameCase{dapr + "InvokeService", "0 ok, 0 messages, 6 Unavailable, 6 gRPC Unavailable: no upstream", nil},
	), "cacert", nginx.CA.CertFile)
}

// withEachClient runs a test for both clients at once.
func withEachClient(t *testing.T, test func(t *testing.T, client string)) {
	for _, client := range clients {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			test(t, client)
		})
	}
}

func TestTheMessagesOfACallThatDoesNotEndAreCounted(t *testing.T) {
	withEachClient(t, func(t *testing.T, client string) {
		w := loadtest.Workload(t, Protocol, startUnruly(t).url+"/knee.Echo/Repeat",
			"proto", echoProto, "client", client, "header", "reply: 1", "header", "reply: 2", "header", "hang: 1")
		got := loadtest.Start(t, w, engine.Config{Requests: 3, Load: loadtest.Closed(1, 3), Timeout: 2 * time.Second}).Wait()
		if got.Total.Requests.OK != 0 || loadtest.Counter(got, "messages") != 6 {
			t.Errorf("got %+v, %v", got.Total.Requests, got.Counters)
		}
	})
}
