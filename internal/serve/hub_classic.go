package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gobwas/ws"
)

const (
	classicHubName   = "signalrbench"
	classicKeepAlive = 10 * time.Second
	classicReady     = `{"C":"1","S":1,"M":[]}`
)

// newClassicHub is the benchmark hub as classic ASP.NET SignalR 2 serves it.
func newClassicHub(s *countedTarget) http.Handler {
	h := &hub{countedTarget: s, channels: newChannelTable[*hubClient]()}
	mux := http.NewServeMux()
	mux.HandleFunc("/signalr/negotiate", h.negotiateClassic)
	mux.HandleFunc("/signalr/ping", func(w http.ResponseWriter, _ *http.Request) { writeClassic(w, `{"Response":"pong"}`) })
	mux.HandleFunc("/signalr/{step}", h.serveClassic)
	return mux
}

func writeClassic(w http.ResponseWriter, answer string) {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	_, _ = io.WriteString(w, answer)
}

func (h *hub) negotiateClassic(w http.ResponseWriter, r *http.Request) {
	var hubs []struct{ Name string }
	_ = json.Unmarshal([]byte(r.URL.Query().Get("connectionData")), &hubs)
	if len(hubs) > 0 && !strings.EqualFold(hubs[0].Name, classicHubName) {
		http.Error(w, "The hub could not be resolved.", http.StatusInternalServerError)
		return
	}
	c := h.newClient(r)
	c.encoding.classic = true
	token := c.id + "+/=" // a real one needs escaping too
	h.keepWaiting(c, token)
	writeClassic(w, fmt.Sprintf(`{"Url":"/signalr","ConnectionToken":%q,"ConnectionId":%q,"KeepAliveTimeout":20.0,"DisconnectTimeout":30.0,`+
		`"ConnectionTimeout":110.0,"TryWebSockets":true,"ProtocolVersion":"2.0","TransportConnectTimeout":5.0,"LongPollDelay":0.0}`, token, c.id))
}

func (h *hub) serveClassic(w http.ResponseWriter, r *http.Request) {
	found, _ := h.waiting.Load(r.URL.Query().Get("connectionToken"))
	c, known := found.(*hubClient)
	switch step := r.PathValue("step"); {
	case !known:
		http.Error(w, "The ConnectionId is in the incorrect format.", http.StatusBadRequest)
	case step == "connect":
		h.connectClassic(w, r, c)
	case step == "start":
		h.channels.connect(c, c.everyone(), c.connection(c.id))
		go h.keepAlive(c, classicKeepAlive)
		writeClassic(w, `{"Response":"started"}`)
	case step == "send":
		writeClassic(w, string(h.invokeClassic(c, []byte(r.PostFormValue("data")))))
	case step == "poll" && c.attachedBy(bare):
		c.expiry.Stop()
		defer c.expiry.Reset(hubExpiry)
		queued, _ := c.take(time.After(pollTimeout), r.Context().Done())
		writeClassic(w, `{"C":"`+fmt.Sprint(time.Now().UnixNano())+`","M":[`+string(bytes.Join(queued, []byte(",")))+`]}`)
	case step == "abort":
		c.close()
	default:
		http.Error(w, "Protocol error: unknown request.", http.StatusBadRequest)
	}
}

func (h *hub) connectClassic(w http.ResponseWriter, r *http.Request, c *hubClient) {
	switch r.URL.Query().Get("transport") {
	case "webSockets":
		c.put(serverFrame(ws.OpText, []byte(classicReady)))
		h.serveWebSocket(w, r, c, func(data []byte) { c.put(serverFrame(ws.OpText, h.invokeClassic(c, data))) })
	case "serverSentEvents":
		c.put([]byte("data: initialized\n\ndata: " + classicReady + "\n\n"))
		c.serveEvents(w, r)
	case "longPolling":
		c.attach(bare)
		c.expiry.Reset(hubExpiry)
		writeClassic(w, classicReady)
	default:
		http.Error(w, "Protocol error: unknown transport.", http.StatusBadRequest)
	}
}

func (h *hub) invokeClassic(c *hubClient, call []byte) []byte {
	var in struct {
		M string
		A []any
		I any
	}
	_ = decodeJSON(call, &in) // invalid JSON fails as an unknown method
	done := h.invoke(c, hubMessage{Target: in.M, Arguments: in.A})
	result, _ := json.Marshal(struct {
		I string
		R any    `json:",omitempty"`
		E string `json:",omitempty"`
	}{fmt.Sprint(in.I), done.Result, done.Error})
	return result
}

// classicRecord encodes an invocation or a keep-alive. A poll puts its own envelope around invocations.
func (e encoding) classicRecord(m hubMessage) []byte {
	if m.Type == hubPing {
		return []byte("{}")
	}
	item, _ := json.Marshal(struct {
		H, M string
		A    []any
	}{classicHubName, m.Target, m.Arguments})
	if e.framing == bare {
		return item
	}
	return fmt.Appendf(nil, `{"C":"1","M":[%s]}`, item)
}
