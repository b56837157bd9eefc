package metrics

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

func serving(state session.State) *Server {
	return &Server{scraped: make(chan struct{}, 1), scrapers: map[string]scraper{}, state: func() session.State { return state }}
}

func scrape(s *Server, agent string) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("User-Agent", agent)
	s.serve(w, r)
	return w.Body.String()
}

func TestLabelsAreBoundedAndTheWarmUpIsLeftOut(t *testing.T) {
	one := stats.Stats{Requests: stats.Requests{Due: 1, OK: 1}}
	one.Latency.Record(12 * time.Millisecond)
	target := engine.TargetSnapshot{URL: "http://private/", Total: one, Errors: []engine.Cause{{Text: "private", Count: 1}}}
	for i := range 500 {
		target.Operations = append(target.Operations, engine.Row{Name: fmt.Sprint("op\"", i), Stats: one})
	}
	state := session.State{Targets: []session.TargetState{{TargetSnapshot: target}}}
	text := scrape(serving(state), "")
	for _, want := range []string{
		`knee_latency_seconds_bucket{target="a",le="0.01"} 0`, `knee_latency_seconds_bucket{target="a",le="0.015"} 1`, `knee_latency_seconds_sum{target="a"} 0.012`,
		`knee_operation_requests_total{target="a",operation="op\"0",outcome="ok"} 1`, `knee_operation_requests_total{target="a",operation="other",outcome="ok"} 450`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("no %s", want)
		}
	}
	if strings.Contains(text, "private") || strings.Count(text, "knee_operation_latency_seconds_count") != maxNames+1 {
		t.Errorf("got:\n%.2000s", text)
	}
	state.Snapshot.Phase = engine.WarmingUp
	if !strings.Contains(scrape(serving(state), ""), `knee_requests_total{target="a",outcome="ok"} 0`) {
		t.Error("the warm-up is counted")
	}
}

func TestLastScrapeIsAwaitedFromTheRegularScraper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := serving(session.State{}), time.Now()
		if s.AwaitScrape(context.Background()); time.Since(began) != shortestWait {
			t.Errorf("waited %v for nobody", time.Since(began))
		}
		scrape(s, "prometheus")
		time.Sleep(time.Minute)
		scrape(s, "prometheus")
		time.Sleep(time.Second)
		began = time.Now()
		time.AfterFunc(time.Second, func() { scrape(s, "curl") })
		time.AfterFunc(59*time.Second, func() { scrape(s, "prometheus") })
		if s.AwaitScrape(context.Background()); time.Since(began) != 59*time.Second {
			t.Errorf("waited %v", time.Since(began))
		}
	})
}
