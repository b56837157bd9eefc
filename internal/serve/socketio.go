package serve

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/gobwas/ws"
)

const socketIOPing = 25 * time.Second

// socketIOPacket matches a Socket.IO packet: its type, namespace, acknowledgement id and data.
var socketIOPacket = regexp.MustCompile(`^4([0-6])(/[^,]*,)?(\d*)`)

// A socketIOClient is one WebSocket. It may join any namespace; room names are prefixed with the namespace.
type socketIOClient struct {
	*outbox
	site  *countedTarget
	rooms *channelTable[*outbox]
}

// newSocketIO serves Socket.IO over WebSocket, with an event for each scenario.
func newSocketIO(s *countedTarget) http.Handler {
	rooms := newChannelTable[*outbox]()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Get("EIO") != "4" || query.Get("transport") != "websocket" {
			http.Error(w, `{"code":0,"message":"Transport unknown"}`, http.StatusBadRequest)
			return
		}
		conn, err := s.upgrade(w, r)
		if err != nil {
			return
		}
		c := socketIOClient{newOutbox(s.ctx), s, rooms}
		rooms.connect(c.outbox)
		c.sendf(`0{"sid":%q,"upgrades":[],"pingInterval":%d,"pingTimeout":20000,"maxPayload":%d}`, rand.Text(), socketIOPing.Milliseconds(), maxSocketMessage)
		go c.pump(conn)
		go c.readMessages(conn, func(_ ws.OpCode, message []byte) { c.receive(message) })
		go func() {
			defer rooms.disconnect(c.outbox)
			for sleep(c.ctx, socketIOPing) {
				c.sendf("2")
			}
		}()
	})
}

func (c socketIOClient) sendf(format string, values ...any) {
	c.put(serverFrame(ws.OpText, fmt.Appendf(nil, format, values...)))
}

func (c socketIOClient) receive(message []byte) {
	head := socketIOPacket.FindSubmatch(message)
	if head == nil {
		return
	}
	namespace, id := string(head[2]), head[3]
	var event []json.RawMessage
	switch kind := head[1][0]; {
	case kind == '0':
		sid := rand.Text()
		c.putAfter(func() {
			c.rooms.join(c.outbox, namespace)
			c.rooms.join(c.outbox, namespace+sid)
		}, serverFrame(ws.OpText, fmt.Appendf(nil, `40%s{"sid":%q}`, namespace, sid)))
	case kind == '1':
		c.close()
	case kind == '2' && json.Unmarshal(message[len(head[0]):], &event) == nil && len(event) > 0:
		if answer, known := c.handle(namespace, event); known && len(id) > 0 {
			data, _ := json.Marshal(answer)
			c.sendf("43%s%s%s", namespace, id, data)
		}
	}
}

// handle returns the arguments of the acknowledgement.
func (c socketIOClient) handle(namespace string, event []json.RawMessage) (answer []json.RawMessage, known bool) {
	var name, room string
	_ = json.Unmarshal(event[0], &name)
	arguments, addressed := event[1:], len(event) > 1 && json.Unmarshal(event[1], &room) == nil
	switch {
	case name == "echo":
		c.site.count.Add(1)
		return arguments, true
	case name == "join" && addressed:
		c.rooms.join(c.outbox, namespace+room)
		return arguments[:0], true
	case name == "broadcast":
		room = ""
	case (name == "group" || name == "connection" || name == "user") && addressed:
		arguments = arguments[1:]
	default:
		return nil, false
	}
	c.site.count.Add(1)
	data, _ := json.Marshal(append([]json.RawMessage{[]byte(`"message"`)}, arguments...))
	frame := serverFrame(ws.OpText, fmt.Appendf(nil, "42%s%s", namespace, data))
	for _, member := range c.rooms.in(namespace + room) {
		member.put(frame)
	}
	return arguments[:0], true
}
