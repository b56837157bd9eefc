// Package protocols names the protocols that knee speaks.
package protocols

import (
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/grpc"
	"github.com/knee/knee/protocols/http"
	"github.com/knee/knee/protocols/redis"
	"github.com/knee/knee/protocols/signalr"
	"github.com/knee/knee/protocols/socketio"
	"github.com/knee/knee/protocols/websocket"
)

// All lists the protocols, in the order in which help shows them. The first is
// assumed for a target on this machine that gives no hint of its own.
func All() []protocol.Protocol {
	return []protocol.Protocol{
		http.Protocol,
		grpc.Protocol,
		redis.Protocol,
		websocket.Protocol,
		signalr.Protocol,
		socketio.Protocol,
	}
}

// ForScripts is the protocol of every setup, login and journey. Its settings are a journey.Protocol.
var ForScripts = http.Protocol
