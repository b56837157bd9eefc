package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const hubKeepAlive = 15 * time.Second

// A hub is both generations of Microsoft's benchmark hub, which it tells apart by
// their arguments, and a serverless Azure SignalR Service.
type hub struct {
	*countedTarget
	channels *channelTable[*hubClient]
	waiting  sync.Map // *hubClient, by the token from its negotiation
}

func newHub(s *countedTarget) http.Handler {
	h := &hub{countedTarget: s, channels: newChannelTable[*hubClient]()}
	mux := http.NewServeMux()
	for _, path := range []string{"/hub", "/signalrbench"} {
		mux.HandleFunc("POST "+path+"/negotiate", h.negotiate)
		mux.HandleFunc(path, h.serveTransport)
	}
	h.mountService(mux)
	return mux
}

// A hubClient is one connection. The names of its channels are prefixed with its hub's name.
type hubClient struct {
	*outbox
	identity
	id      string
	expiry  *time.Timer // while no transport is attached
	streams sync.Map    // a context.CancelFunc for each invocation id

	reading    sync.Mutex
	attached   bool
	handshaken bool
	encoding   encoding
	input      []byte
}

// An identity is what a token says. It is empty on the benchmark hub.
type identity struct{ hub, user string }

func (i identity) everyone() string              { return i.hub }
func (i identity) group(name string) string      { return i.hub + "/groups/" + name }
func (i identity) connection(name string) string { return i.hub + "/connections/" + name }
func (i identity) userNamed(name string) string  { return i.hub + "/users/" + name }

func (c *hubClient) send(m hubMessage) { c.put(c.encoding.encode(m)) }

// publish invokes a callback on a channel's clients.
func (h *hub) publish(channel, target string, arguments []any) {
	m := hubMessage{Type: hubInvocation, Target: target, Arguments: append([]any{}, arguments...)}
	encoded := map[encoding][]byte{}
	for _, c := range h.channels.in(channel) {
		if encoded[c.encoding] == nil {
			encoded[c.encoding] = c.encoding.encode(m)
		}
		c.put(encoded[c.encoding])
	}
}

func (h *hub) receive(c *hubClient, data []byte) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.input = append(c.input, data...); len(c.input) > maxSocketMessage {
		c.close()
	}
	for c.ctx.Err() == nil && (c.handshaken || h.handshake(c)) {
		m, rest, ok, err := c.encoding.decode(c.input)
		if !ok {
			break
		}
		switch c.input = rest; {
		case err != nil, m.Type == 0, m.Type == hubInvocation && (m.Target == "" || m.Arguments == nil):
			c.closeWithError("Connection closed with an error.")
		case m.Type == hubClose:
			c.close()
		case m.Type == hubInvocation && c.hub != "":
			c.closeWithError("Serverless clients cannot send messages.")
		case m.Type == hubInvocation:
			if done := h.invoke(c, m); m.ID != "" {
				c.send(done)
			}
		case m.Type == hubStream && c.hub == "":
			h.stream(c, m)
		case m.Type == hubCancel:
			c.cancelStream(m.ID)
		}
	}
	if len(c.input) == 0 {
		c.input = nil
	}
}

func (c *hubClient) closeWithError(problem string) {
	c.send(hubMessage{Type: hubClose, Error: problem})
	c.close()
}

func (h *hub) handshake(c *hubClient) bool {
	record, rest, ok := bytes.Cut(c.input, []byte(recordSeparator))
	if !ok {
		return false
	}
	var handshake struct {
		Protocol string
		Version  *int
	}
	_ = decodeJSON(record, &handshake)
	c.encoding.packed = handshake.Protocol == "messagepack" && c.encoding.framing != events
	if !c.encoding.packed && handshake.Protocol != "json" || handshake.Version == nil || *handshake.Version > 2 {
		c.put(c.encoding.frame([]byte(`{"error":"The protocol or its version is not supported."}` + recordSeparator)))
		c.close()
		return false
	}
	c.input, c.handshaken = rest, true
	// Join the channels and queue the handshake reply in one step, so that the client misses
	// no message and gets none before the reply.
	c.putAfter(func() { h.channels.connect(c, c.everyone(), c.connection(c.id), c.userNamed(c.user)) },
		c.encoding.frame([]byte("{}"+recordSeparator)))
	if c.hub == "" {
		c.send(hubMessage{Type: hubInvocation, Target: "OnConnected", Arguments: []any{c.id}})
	}
	go h.keepAlive(c, hubKeepAlive)
	return true
}

func (h *hub) keepAlive(c *hubClient, every time.Duration) {
	defer h.channels.disconnect(c)
	for sleep(c.ctx, every) {
		if c.encoding.framing != bare {
			c.send(hubMessage{Type: hubPing})
		}
	}
}

// signatureOf returns a call's method and argument types, as in "echo(number, string)".
func signatureOf(m hubMessage) string {
	types := make([]string, len(m.Arguments))
	for i, argument := range m.Arguments {
		switch argument.(type) {
		case string:
			types[i] = "string"
		case json.Number, int64, uint64:
			types[i] = "number"
		case map[string]any:
			types[i] = "object"
		default:
			types[i] = "other"
		}
	}
	return strings.ToLower(m.Target) + "(" + strings.Join(types, ", ") + ")"
}

func (h *hub) invoke(c *hubClient, m hubMessage) hubMessage {
	done := hubMessage{Type: hubCompletion, ID: m.ID}
	text := func(value any) string { s, _ := value.(string); return s }
	deliver := func(channel, callback string, arguments []any) {
		h.count.Add(1)
		h.publish(channel, callback, arguments)
	}
	field := func(name string) string { data, _ := m.Arguments[0].(map[string]any); return text(data[name]) }
	switch args := m.Arguments; signatureOf(m) {
	case "echo(object)":
		deliver(c.connection(c.id), "RecordLatency", args)
	case "broadcast(object)":
		deliver(c.everyone(), "RecordLatency", args)
	case "sendtogroup(object)":
		deliver(c.group(field("information.GroupName")), "RecordLatency", args)
	case "sendtoclient(object)":
		deliver(c.connection(field("information.ConnectionId")), "RecordLatency", args)
	case "echo(number, string)":
		deliver(c.connection(c.id), "Measure", args)
	case "broadcast(number, string)":
		deliver(c.everyone(), "Measure", args)
	case "groupbroadcast(string, number, string)":
		deliver(c.group(text(args[0])), "Measure", args[1:])
	case "sendtoconnection(string, number, string)":
		deliver(c.connection(text(args[0])), "Measure", args[1:])
	case "joingroup(string)":
		h.channels.join(c, c.group(text(args[0])))
		h.publish(c.connection(c.id), "JoinGroup", nil)
	case "leavegroup(string)":
		h.channels.leave(c, c.group(text(args[0])))
		h.publish(c.connection(c.id), "LeaveGroup", nil)
	case "connectionid()":
		h.publish(c.connection(c.id), "ConnectionId", []any{c.id})
	case "getconnectionid()":
		done.Result = c.id
	default:
		done.Error = fmt.Sprintf("There is no method %.120s.", signatureOf(m))
	}
	return done
}
