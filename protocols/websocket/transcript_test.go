package websocket

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestASampleShowsWhatCameInPlaceOfTheReply(t *testing.T) {
	s, config := startNode(t), engine.Config{Requests: 10, Timeout: time.Second, Load: loadtest.Closed(1, 1)}
	samples := s.start("/flaky", config, "message", `{"id":{seq}}`, "reply", "result").Wait().FailureSamples
	if len(samples) == 0 || samples[len(samples)-1].Line != `{"id":10} → {"id":10,"error":1}` {
		t.Errorf("%+v", samples)
	}
}

func TestASampleShowsARefusedUpgrade(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no room for "+r.Header.Get("Cookie"), http.StatusForbidden)
	}))
	defer server.Close()
	w := loadtest.Workload(t, Protocol, strings.Replace(server.URL, "http", "ws", 1)+"/chat", "header", "Cookie: a=b")
	run := loadtest.Start(t, w, engine.Config{Load: loadtest.Closed(1, 1)})
	sample := run.Until("a sample", func(target engine.TargetSnapshot) bool { return len(target.FailureSamples) > 0 }).FailureSamples[0]
	if sample.Line != "GET /chat → no room for ***" || !strings.HasPrefix(sample.Reply, "HTTP/1.1 403 Forbidden\n") {
		t.Errorf("%+v", sample)
	}
}
