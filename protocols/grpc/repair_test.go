package grpc

import (
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestReflectionOfANodeServer(t *testing.T) {
	address := testrig.StartPeer(t, testrig.Node, "testdata/node/server.js")
	const order = `{"linesByName": {"tea": {"price": {"cents": 250}}}, "placed": "1970-01-02T00:00:00Z", "priority": 0,
		"extra": {"@type": "type.googleapis.com/shop.common.Money", "cents": 1}, "notes": {"gift": true}}`
	loadtest.AllOK(t, send(t, 3, "grpc://"+address+"/shop.v1.Orders/Place", "body", order), 3)
}
