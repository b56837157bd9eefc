package grpc

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestReflectionOfANodeServer(t *testing.T) {
	address := testrig.StartPeer(t, testrig.Node, "testdata/node/server.js")
	const order = `{"linesByName": {"tea": {"price": {"cents": 250}}}, "placed": "1970-01-02T00:00:00Z", "priority": 0,
		"extra": {"@type": "type.googleapis.com/shop.common.Money", "cents": 1}, "notes": {"gift": true}}`
	loadtest.AllOK(t, send(t, 3, "grpc://"+address+"/shop.v1.Orders/Place", "body", order), 3)
}

func TestPackagesThatReferToEachOther(t *testing.T) {
	var set descriptorpb.FileDescriptorSet
	testrig.Check(t, prototext.Unmarshal([]byte(`
		file {name: "a.proto" package: "a" message_type {name: "Id"}
			message_type {name: "Order" field {name: "user" number: 1 type: TYPE_MESSAGE type_name: "b.User"}}
			service {name: "Orders" method {name: "Place" input_type: "Order" output_type: "Id"}}}
		file {name: "b.proto" package: "b"
			message_type {name: "User" field {name: "id" number: 1 type: TYPE_MESSAGE type_name: "a.Id"}}}`), &set))
	for range 2 {
		slices.Reverse(set.File)
		s := newSchema()
		testrig.Check(t, s.link(repair(slices.Clone(set.File))))
		method, err := s.find("a.Orders.Place")
		testrig.Check(t, err)
		if user := method.Input().Fields().Get(0).Message(); user.IsPlaceholder() || user.Fields().Get(0).Message().IsPlaceholder() {
			t.Errorf("with %s first, a type is not described", set.File[0].GetName())
		}
	}
}
