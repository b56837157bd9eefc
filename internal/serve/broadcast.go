package serve

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"

	"github.com/gobwas/ws"
)

// newBroadcast relays each message to a channel. A client is in those of ?join=a,b
// or in "all". A message that begins ">NAME " is for that channel, any other for its
// sender's first. With ?others the sender gets no copy.
func newBroadcast(s *countedTarget) http.Handler {
	table := newChannelTable[*outbox]()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := s.upgrade(w, r)
		if err != nil {
			return
		}
		client, others := newOutbox(s.ctx), r.URL.Query().Has("others")
		channels := strings.Split(cmp.Or(r.URL.Query().Get("join"), "all"), ",")
		table.connect(client, channels...)
		go client.pump(conn)
		go func() {
			defer table.disconnect(client)
			client.readMessages(conn, func(op ws.OpCode, message []byte) {
				s.count.Add(1)
				channel, frame := channels[0], serverFrame(op, message)
				if rest, ok := bytes.CutPrefix(message, []byte(">")); ok {
					name, _, _ := bytes.Cut(rest, []byte(" "))
					channel = string(name)
				}
				for _, member := range table.in(channel) {
					if member != client || !others {
						member.put(frame)
					}
				}
			})
		}()
	})
}
