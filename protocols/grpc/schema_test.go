package grpc

import (
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

const (
	ordersProto = "testdata/protos/shop/orders.proto"
	order       = `{"id": 7, "item": {"name": "tea"}, "placedAt": "1970-01-01T00:00:05Z"}`
	orderBytes  = "\x08\x07\x12\x05\x12\x03tea\x1a\x02\x08\x05"
)

func shopSchema(t testing.TB) schema {
	t.Helper()
	s := newSchema()
	testrig.Check(t, s.compile([]string{ordersProto}, []string{"testdata/protos"}, option.System{}))
	return s
}

func writeProtoset(t *testing.T, names ...string) string {
	t.Helper()
	var set descriptorpb.FileDescriptorSet
	for _, name := range names {
		file, _ := shopSchema(t).FindFileByPath(name)
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	data, _ := proto.Marshal(&set)
	return testrig.WriteFile(t, "shop.protoset", string(data))
}

func TestEverySourceOfDescriptionsGivesTheSameBytes(t *testing.T) {
	for name, flags := range map[string][]string{
		"path on disk":   {"proto", ordersProto, "import-path", "testdata/protos"},
		"path to import": {"proto", "shop/orders.proto", "import-path", "testdata/protos"},
		"descriptor set": {"protoset", writeProtoset(t, "shop/orders.proto", "shop/types.proto")},
	} {
		r := startRecorder(t)
		loadtest.AllOK(t, send(t, 1, r.url+"/shop.Orders/Place", append(flags, "body", order)...), 1)
		if messages, _ := r.seen(); messages[0] != orderBytes {
			t.Errorf("%s: %q", name, messages[0])
		}
	}
}

func TestReflectionOfTheOlderKindAcrossFiles(t *testing.T) {
	s := new(server)
	s.Server = grpc.NewServer()
	grpc_reflection_v1alpha.RegisterServerReflectionServer(s.Server,
		reflection.NewServer(reflection.ServerOptions{Services: s.Server, DescriptorResolver: shopSchema(t)}))
	w := loadtest.Workload(t, Protocol, s.listen(t, "127.0.0.1:0").url+"/shop.Orders/Place", "body", order).(*workload)
	testrig.Check(t, w.bindByReflection(t.Context(), w.requests[0]))
	if got := string(w.requests[0].fixedBody[prefixSize:]); got != orderBytes {
		t.Errorf("%q", got)
	}
}

func TestWhatReflectionCannotDescribe(t *testing.T) {
	echo, blind := startEcho(t), startRecorder(t)
	for url, want := range map[string]string{
		echo.url + "/knee.Eco/Say":       "give one of grpc.health.v1.Health, knee.Echo",
		echo.url + "/knee.Echo/Sing":     "give one of Chat, Collect, Repeat, Say",
		echo.url + "/knee.Echo/Say":      "which has {text, payload, delay_ms, status, count}",
		blind.url + "/shop.Orders/Place": "--proto or --protoset",
	} {
		loadtest.CannotStart(t, loadtest.Workload(t, Protocol, url, "body", order), want)
	}
	loadtest.AllOK(t, send(t, 2, blind.url+"/shop.Orders/Place"), 2) // an empty request needs no description
}

func TestDaprRequestsAreLaidOutAsDaprReadsThem(t *testing.T) {
	for want, flags := range map[string][]string{
		"\x0a\x01a\x1a\x09\x0a\x01m\x12\x04\x12\x02hi": {"body", `{"id": "a", "message": {"method": "m", "data": {"value": "aGk="}}}`},
		"\x0a\x01a\x1a\x09\x0a\x01m\x12\x04\x12\x02xx": {"body", `{"id": "a", "message": {"method": "m"}}`, "size", "2"},
	} {
		w := loadtest.Workload(t, Protocol, "grpc://sidecar/dapr.proto.runtime.v1.Dapr/InvokeService", flags...).(*workload)
		if got := string(w.requests[0].fixedBody[prefixSize:]); got != want || w.requests[0].encoder != nil {
			t.Errorf("% x", got)
		}
	}
}

func TestBadSettingsAreRefusedWithTheirFix(t *testing.T) {
	shop := func(flags ...string) []string {
		return append([]string{"proto", ordersProto, "import-path", "testdata/protos", "method", "shop.Orders/Place"}, flags...)
	}
	loadtest.Refuses(t, Protocol, "grpc://host:1", map[string][]string{
		"package.Service/Method":   {"method", "POST"},
		"must be JSON":             {"method", "a.B/C", "body", "{id: 1}"},
		"takes one message":        {"body", "{} {}"},
		`unknown field "nme"`:      shop("body", `{"nme": 1}`),
		"give one of shop.Orders":  shop("method", "Orders/Place"),
		"cannot find missing":      {"proto", "missing.proto"},
		"with --import-path":       {"proto", ordersProto},
		"bad.proto:1:":             {"proto", testrig.WriteFile(t, "bad.proto", "message {")},
		"is no descriptor set":     {"protoset", ordersProto},
		"name the file with":       {"import-path", "testdata"},
		"no empty bytes or string": {"body", `{"service": "a"}`, "size", "1"},
		"in base64":                {"header", "key-bin: !"},
		"printable ASCII":          {"header", "name: µ"},
		"HTTP/2 forbids":           {"header", "Connection: close"},
		"give a host":              {"authority", "a b"},
		"--authority":              {"header", "Host: a"},
	})
}

func FuzzEncode(f *testing.F) {
	s := shopSchema(f)
	method, _ := s.find("shop.Orders.Place")
	encoder := &encoder{method, newTypeResolver(s), []byte("xxx")}
	f.Add(order)
	f.Add(`[{"item": {"partOf": {}}}]`)
	f.Fuzz(func(t *testing.T, body string) {
		encoded, err := encoder.encode([]byte(body))
		if messages := splitMessages(encoded); err == nil && (len(messages) != 1 || !strings.Contains(string(messages[0]), "xxx")) {
			t.Fatalf("%q", messages)
		}
	})
}

func TestTheNamedFileIsCompiledAndNotItsNamesake(t *testing.T) {
	files := option.Recorded{Files: map[string][]byte{}}
	for path, name := range map[string]string{"api.proto": "here", "../v2/api.proto": "v2", "../v3/api.proto": "v3"} {
		files.Files[filepath.Clean(path)] = []byte(`syntax = "proto3"; package ` + name + `; message M {}`)
	}
	s := newSchema()
	testrig.Check(t, s.compile([]string{"../v2/api.proto", "../v3/api.proto"}, nil, files))
	if !s.has("v2.M") || !s.has("v3.M") || s.has("here.M") {
		t.Errorf("v2 %t, v3 %t, here %t", s.has("v2.M"), s.has("v3.M"), s.has("here.M"))
	}
	if newSchema().compile([]string{"../v4/api.proto"}, nil, files) == nil {
		t.Error("a missing file was compiled")
	}
}
