package serve

import (
	"fmt"
	"net/http"
	"strings"
)

// A Service is one of the built-in targets.
type Service struct {
	Name   string
	Scheme string // without TLS
	Path   string
	Help   string

	port    portKind                          // the zero value is the HTTP ports
	handler func(*countedTarget) http.Handler // mounted at Path and below it
	also    []string                          // more patterns for the same handler
}

// Targets lists the built-in targets.
func Targets() []Service {
	return []Service{
		{Name: "http", Scheme: "http", Path: "/", Help: "echo, with ?delay=20ms&size=2KB&status=503", handler: newEcho},
		{Name: "queue", Scheme: "http", Path: "/queue", Help: "fixed workers and a queue: it has a knee", handler: newQueue},
		{Name: "blocking", Scheme: "http", Path: "/blocking", Help: "waits on a thread of a slowly growing pool", handler: newBlocking},
		{Name: "async", Scheme: "http", Path: "/async", Help: "waits as long, and holds no thread", handler: newAsync},
		{Name: "shop-app", Scheme: "http", Path: "/shop", Help: "a shop with a login, for the preset shop", handler: newShop},
		{Name: "events", Scheme: "http", Path: "/events", Help: "server-sent events, with ?delay=100ms&every=1s&count=10", handler: newEvents},
		{Name: "chat", Scheme: "http", Path: "/v1/chat/completions", Help: "a stand-in for an OpenAI-compatible model", handler: newChat},
		{Name: "ws", Scheme: "ws", Path: "/ws", Help: "WebSocket echo", handler: newWebSocketEcho},
		{Name: "broadcast", Scheme: "ws", Path: "/broadcast", Help: "WebSocket broadcast, with ?join=CHANNEL", handler: newBroadcast},
		{Name: "hub", Scheme: "signalr+http", Path: "/hub", Help: "SignalR benchmark hub; serverless with the access key " + HubAccessKey,
			handler: newHub, also: []string{"/signalrbench", "/signalrbench/", "/client/", "/api/hubs/", "/api/v1/hubs/"}},
		{Name: "classic-hub", Scheme: "signalr+http", Path: "/signalr", Help: "the same hub on classic ASP.NET SignalR 2", handler: newClassicHub},
		{Name: "socketio", Scheme: "socketio+http", Path: "/socket.io", Help: "Socket.IO, with an event for each scenario", handler: newSocketIO},
		{Name: "grpc", Scheme: "grpc", Help: "gRPC health, reflection and knee.Echo", port: grpcPort},
		{Name: "redis", Scheme: "redis", Help: "miniredis, a stand-in for Redis", port: redisPort},
		{Name: "sidecar", Scheme: "http", Help: "a stand-in for a Dapr sidecar's HTTP API", port: daprHTTPPort},
		{Name: "sidecar-grpc", Scheme: "grpc", Help: "the same sidecar's gRPC API", port: daprGRPCPort},
		{Name: "dapr-app", Scheme: "http", Help: "the application behind it, " + daprAppID, port: appHTTPPort},
		{Name: "dapr-app-grpc", Scheme: "grpc", Help: "the same application over gRPC", port: appGRPCPort},
		{Name: "metrics", Scheme: "http", Path: "/metrics", Help: "this server's figures, for --watch", handler: newMetrics},
		{Name: "counts", Scheme: "http", Path: "/counts", Help: "the requests that each target has taken", handler: newCounts},
	}
}

// URLs holds the address of each target of a running server, by name.
type URLs map[string]string

// URL resolves a reference to a target, NAME[/path][?query].
func (u URLs) URL(reference string) (string, error) {
	name, rest := reference, ""
	if i := strings.IndexAny(reference, "/?"); i >= 0 {
		name, rest = reference[:i], reference[i:]
	}
	base, ok := u[name]
	if !ok {
		var names []string
		for _, target := range Targets() {
			names = append(names, target.Name)
		}
		return "", fmt.Errorf("%.40q is not a built-in target: give one of %s", name, strings.Join(names, ", "))
	}
	if strings.HasPrefix(rest, "/") {
		base = strings.TrimSuffix(base, "/")
	}
	return base + rest, nil
}
