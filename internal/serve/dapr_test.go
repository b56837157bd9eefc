package serve

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/knee/knee/internal/testrig"
)

func TestSidecarEnforcesTheHTTPAPI(t *testing.T) {
	s := startServer(t, "dapr-token", "sesame")
	const actors = "/v1.0/actors/DemoActorTimer/1/method/"
	for _, c := range []struct {
		path, header string
		status       int
		body         string
	}{
		{"/v1.0/invoke/testapp/method/echo", "", 200, "hi"},
		{"/v1.0/invoke/testapp.default/method/echo?status=418", "", 418, "hi"},
		{"/echo", "dapr-app-id: testapp", 200, "hi"},
		{"/echo", "Authorization: Basic ZGFwci1hcHAtaWQ6dGVzdGFwcA==", 200, "hi"},
		{"/v1.0/invoke/testapp/method/echo", "dapr-app-id: testapp", 404, "not found"}, // two forms together
		{"/echo", "", 404, "ERR_DIRECT_INVOKE"},
		{"/v1.0/invoke/TestApp/method/echo", "", 500, "ERR_DIRECT_INVOKE"},
		{"/v1.0/invoke/denied/method/echo", "", 403, "ERR_DIRECT_INVOKE"},
		{"/v1.0/invoke/testapp/method/a%2Fb", "", 400, "%2F"},
		{"/v1.0/invoke/testapp/method/echo", "dapr-api-token: Bearer sesame", 401, "invalid api token"},
		{"/v1.0/invoke/testapp/method/echo", "Large: " + strings.Repeat("x", daprMaxHeader), 431, ""},
		{"/v1.0/healthz", "dapr-api-token: wrong", 204, ""},
		{actors + "noOp", "", 200, ""},
		{actors + "missing", "", 500, "ERR_ACTOR_INVOKE_METHOD"},
		{"/v1.0/actors/Other/1/method/noOp", "", 404, "ERR_ACTOR_NO_ADDRESS"},
	} {
		header := []string{"dapr-api-token: sesame"}
		if c.header != "" {
			header = append(header, c.header)
		}
		got := ask(t, &http.Transport{}, "POST", s.URLs["sidecar"]+c.path, "hi", header...)
		if got.status != c.status || !strings.Contains(got.body, c.body) {
			t.Errorf("%s with %.40q: %d %q", c.path, c.header, got.status, got.body)
		}
	}
	threw := ask(t, &http.Transport{}, "GET", s.URLs["sidecar"]+actors+"throw", "", "dapr-api-token: sesame")
	if threw.status != 200 || threw.header.Get(actorErrorHeader) == "" || s.gauges.activations.Load() != 1 {
		t.Errorf("an exception: %+v, after %d activations", threw, s.gauges.activations.Load())
	}
}

func TestSidecarEnforcesTheGRPCAPI(t *testing.T) {
	s := startServer(t, "dapr-token", "sesame")
	conn, err := grpc.NewClient(s.address(daprGRPCPort), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testrig.Check(t, err)
	defer conn.Close()
	const dapr, load = "/dapr.proto.runtime.v1.Dapr/", "\x1a\x06\x0a\x04load"
	token := []string{"dapr-api-token", "sesame"}
	for _, c := range []struct {
		method, request string
		metadata        []string
		code            codes.Code
		reply           string
	}{
		{dapr + "InvokeService", "\x0a\x07testapp" + load, token, codes.OK, "\x0a\x0a\x12\x08response"},
		{dapr + "InvokeService", "\x0a\x07testapp" + load, nil, codes.Unauthenticated, ""},
		{dapr + "InvokeService", "\x0a\x05other" + load, token, codes.Internal, ""},
		{dapr + "InvokeService", "\x0a\x06denied" + load, token, codes.PermissionDenied, ""},
		{dapr + "InvokeService", "\x0a\x07testapp\x12\x06\x0a\x04load", token, codes.Internal, ""}, // there is no field 2
		{dapr + "InvokeActor", "\x0a\x0eDemoActorTimer\x12\x011\x1a\x04noOp", token, codes.OK, "\x0a\x00"},
		{"/knee.Echo/Say", "\x0a\x02hi", append(token, "dapr-app-id", "testapp"), codes.OK, "\x0a\x02hi"},
		{"/knee.Echo/Say", "\x0a\x02hi", token, codes.Unknown, ""},
	} {
		reply := new(opaque)
		err := conn.Invoke(metadata.AppendToOutgoingContext(t.Context(), c.metadata...), c.method, newOpaque([]byte(c.request)), reply)
		if got := string(reply.ProtoReflect().GetUnknown()); status.Code(err) != c.code || got != c.reply {
			t.Errorf("%s %q: %q, %v", c.method, c.request, got, err)
		}
	}
}
