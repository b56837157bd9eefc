package grpc

import (
	"strings"
	"testing"

	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

const busProto = `syntax = "proto3"; package t;
import "google/api/annotations.proto"; import "google/api/field_behavior.proto"; import "google/protobuf/any.proto"; import "google/rpc/status.proto";
service Bus { rpc Send(Req) returns (Req) { option (google.api.http) = { post: "/v1/send" body: "*" }; } }
message Req { google.protobuf.Any item = 1 [(google.api.field_behavior) = REQUIRED]; google.rpc.Status last = 2; }`

// startReflecting starts a recorder whose reflection knows these files and no others.
func startReflecting(t *testing.T, protos ...string) *recorder {
	t.Helper()
	files := newSchema()
	testrig.Check(t, files.compile(protos, nil, option.System{}))
	r := newRecorder()
	grpc_reflection_v1.RegisterServerReflectionServer(r.Server, reflection.NewServerV1(reflection.ServerOptions{Services: r.Server, DescriptorResolver: files}))
	r.listen(t, "127.0.0.1:0")
	return r
}

func TestAnAnyHoldsWhateverTypeIsKnown(t *testing.T) {
	bus := testrig.WriteFile(t, "bus.proto", busProto)
	event := testrig.WriteFile(t, "event.proto", `syntax = "proto3"; package t; message Event { string value = 1; }`)
	other := testrig.WriteFile(t, "other.proto", `syntax = "proto3"; package t; message Other { string value = 1; }`)
	body := func(name string) string {
		return `{"item": {"@type": "type.googleapis.com/` + name + `", "value": "x"}}`
	}
	for _, flags := range [][]string{nil, {"proto", bus}} {
		for _, name := range []string{"t.Event", "google.protobuf.StringValue", "t.{choice:Event|Other}"} {
			r := startReflecting(t, bus, event, other)
			loadtest.AllOK(t, send(t, 20, r.url+"/t.Bus/Send", append(flags, "body", body(name))...), 20)
			if messages, _ := r.seen(); !strings.HasSuffix(messages[0], "\x12\x03\x0a\x01x") {
				t.Errorf("%s %v: %q", name, flags, messages[0])
			}
		}
		workload := loadtest.Workload(t, Protocol, startReflecting(t, bus).url+"/t.Bus/Send", append(flags, "body", body("t.Event"))...)
		loadtest.CannotStart(t, workload, "t.Event")
	}
}

func TestAProxyThatReflectsOnlyItself(t *testing.T) {
	proxy := startReflecting(t)
	url := proxy.url + "/knee.Echo/Say"
	workload := loadtest.Workload(t, Protocol, url)
	loadtest.AllOK(t, loadtest.Requests(t, workload, 2, loadtest.Closed(1, 1)), 2)
	var totals protocol.Totals
	totals.Stats.Requests.Failed = 1
	if got := workload.Describe().Advise(totals); len(got) != 1 || !strings.Contains(got[0], "no service knee.Echo") {
		t.Errorf("failures would be explained by %q", got)
	}

	loadtest.CannotStart(t, loadtest.Workload(t, Protocol, url, "size", "2"), "--reflect-from")
	loadtest.AllOK(t, send(t, 1, url, "size", "2", "reflect-from", startEcho(t).url), 1)
	if messages, _ := proxy.seen(); len(messages) != 3 || messages[2] != "\x12\x02xx" {
		t.Errorf("%q", messages)
	}

	loadtest.CannotStart(t, loadtest.Workload(t, Protocol, startEcho(t).url+"/knee.Eco/Say"), "knee.Echo")
}
