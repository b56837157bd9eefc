package grpc

import (
	"strconv"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestReflectionOfANodeServer(t *testing.T) {
	port := testrig.Port(t)
	testrig.Start(t, testrig.Node(t, "testdata/node/server.js", strconv.Itoa(port))).WaitListening(testrig.Addr(port))
	const order = `{"linesByName": {"tea": {"price": {"cents": 250}}}, "placed": "1970-01-02T00:00:00Z", "priority": 0,
		"extra": {"@type": "type.googleapis.com/shop.common.Money", "cents": 1}, "notes": {"gift": true}}`
	wantOK(t, send(t, 3, "grpc://"+testrig.Addr(port)+"/shop.v1.Orders/Place", "body", order), 3)
}
