package serve

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gobwas/ws"
)

const (
	// hubExpiry is how long a connection lasts without a transport, also between polls.
	hubExpiry   = 15 * time.Second
	pollTimeout = 90 * time.Second

	hubTransports = `[{"transport":"WebSockets","transferFormats":["Text","Binary"]},` +
		`{"transport":"ServerSentEvents","transferFormats":["Text"]},` +
		`{"transport":"LongPolling","transferFormats":["Text","Binary"]}]`
)

func (h *hub) newClient(r *http.Request) *hubClient {
	who, _ := r.Context().Value(identityKey{}).(identity)
	c := &hubClient{outbox: newOutbox(h.ctx), identity: who, id: rand.Text()}
	c.expiry = time.AfterFunc(hubExpiry, c.close)
	return c
}

func (h *hub) negotiate(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	version, err := 0, error(nil)
	if asked, given := r.URL.Query()["negotiateVersion"]; given {
		version, err = strconv.Atoi(strings.Join(asked, ","))
	}
	if err != nil || version < 0 {
		fmt.Fprint(w, `{"error":"Give negotiateVersion once, as a whole number."}`)
		return
	}
	c := h.newClient(r)
	token, tokenField := c.id, ""
	if version = min(version, 1); version == 1 {
		token = rand.Text()
		tokenField = fmt.Sprintf(`"connectionToken":%q,`, token)
	}
	h.keepWaiting(c, token)
	fmt.Fprintf(w, `{"negotiateVersion":%d,"connectionId":%q,%s"availableTransports":%s}`, version, c.id, tokenField, hubTransports)
}

// keepWaiting lets a client be found by its token for as long as it lasts.
func (h *hub) keepWaiting(c *hubClient, token string) {
	h.waiting.Store(token, c)
	context.AfterFunc(c.ctx, func() { h.waiting.Delete(token) })
}

// serveTransport serves every request of a connection after its negotiation.
func (h *hub) serveTransport(w http.ResponseWriter, r *http.Request) {
	upgrading, token := strings.EqualFold(r.Header.Get("Upgrade"), "websocket"), strings.Join(r.URL.Query()["id"], ",")
	found, _ := h.waiting.Load(token)
	c, known := found.(*hubClient)
	if token == "" && upgrading {
		c, known = h.newClient(r), true
	}
	switch {
	case token == "" && !upgrading:
		http.Error(w, "Connection ID required", http.StatusBadRequest)
	case !known:
		http.Error(w, "No Connection with that ID", http.StatusNotFound)
	case upgrading:
		h.serveWebSocket(w, r, c, func(data []byte) { h.receive(c, data) })
	case r.Method == http.MethodPost && c.attachedBy(socketFrames):
		http.Error(w, "A WebSocket connection takes no POST.", http.StatusMethodNotAllowed)
	case r.Method == http.MethodPost:
		if data, err := readBounded(r.Body); err == nil {
			h.receive(c, data)
		} else {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	case r.Method == http.MethodDelete && !c.attachedBy(bare):
		http.Error(w, "Only long polling ends with a DELETE.", http.StatusBadRequest)
	case r.Method == http.MethodDelete:
		c.close()
		w.WriteHeader(http.StatusAccepted)
	case r.Method != http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case strings.Contains(r.Header.Get("Accept"), "text/event-stream"):
		c.serveEvents(w, r)
	default:
		c.servePoll(w, r)
	}
}

// attach reports whether this is the connection's first transport.
func (c *hubClient) attach(f framing) bool {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.attached || c.handshaken {
		return false
	}
	c.attached, c.encoding.framing = true, f
	c.expiry.Stop()
	return true
}

func (c *hubClient) attachedBy(f framing) bool {
	c.reading.Lock()
	defer c.reading.Unlock()
	return c.attached && c.encoding.framing == f
}

func (h *hub) serveWebSocket(w http.ResponseWriter, r *http.Request, c *hubClient, receive func([]byte)) {
	if !c.attach(socketFrames) {
		w.WriteHeader(http.StatusConflict)
		return
	}
	conn, err := h.upgrade(w, r)
	if err != nil {
		c.close()
		return
	}
	go c.pump(conn)
	go c.readMessages(conn, func(_ ws.OpCode, data []byte) { receive(data) })
}

func (c *hubClient) serveEvents(w http.ResponseWriter, r *http.Request) {
	if !c.attach(events) {
		w.WriteHeader(http.StatusConflict)
		return
	}
	defer c.close()
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, ":\r\n")
	for http.NewResponseController(w).Flush() == nil {
		queued, ok := c.take(nil, r.Context().Done())
		if _, err := queued.WriteTo(w); !ok || err != nil {
			return
		}
	}
}

func (c *hubClient) servePoll(w http.ResponseWriter, r *http.Request) {
	first := c.attach(bare)
	if !c.attachedBy(bare) {
		http.Error(w, "A connection cannot change its transport.", http.StatusBadRequest)
		return
	}
	c.expiry.Stop()
	defer c.expiry.Reset(hubExpiry)
	if first {
		return
	}
	if queued, ok := c.take(time.After(pollTimeout), r.Context().Done()); ok {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = queued.WriteTo(w)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}
