package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

func TestAnEndlessStreamIsHeldBehindALogin(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer from-the-login" {
			_, _ = io.WriteString(w, `{"token":"from-the-login"}`)
			return
		}
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	preset := testrig.WriteFile(t, "feed.yaml", "login:\n  - {path: /login, capture: {token: {json: $.token}}}\nbearer: \"{token}\"\nstream: true\n")
	got := reportIn(t, testrig.NewKnee(t).OK("run", server.URL, "--preset", preset, "-u", "2", "-d", "1s", "--json", "-")).Targets[0]
	if got.Requests.Due != 2 || got.Requests.OK != 2 || got.Journeys[0].OK != 2 || got.Latency != nil {
		t.Errorf("got %+v and %+v, with the latency %v", got.Requests, got.Journeys[0].JourneyCounts, got.Latency)
	}
}

func TestEachStairOfEndlessStreamsHasFirstEvents(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	got := reportIn(t, testrig.NewKnee(t).OK("run", server.URL, "--stream", "--ramp", "connections=200,400/3s",
		"--slo", "first-event:p99<1m", "--json", "-")).Targets[0]
	if !slices.ContainsFunc(got.Steps, func(s report.Step) bool { return s.Outcome == search.Pass }) {
		t.Errorf("no step passed: %+v", got.Steps)
	}
}

func TestStreamsThatStallShowInTheSilence(t *testing.T) {
	t.Parallel()
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		flows := served.Add(1)%2 == 0
		for first := true; r.Context().Err() == nil; first = false {
			if first || flows {
				_, _ = io.WriteString(w, "data: 1\n\n")
				_ = http.NewResponseController(w).Flush()
			}
			time.Sleep(5 * time.Millisecond)
		}
	}))
	t.Cleanup(server.Close)
	got := reportIn(t, testrig.NewKnee(t).OK("run", server.URL, "--stream", "-c", "40", "-d", "4s", "--json", "-")).Targets[0]
	if gap, silence := got.Timers["gap"], got.Timers["silence"]; gap == nil || silence == nil || silence.P90 < 1000 || gap.P50 > 1000 {
		t.Errorf("gap %+v, silence %+v", gap, silence)
	}
}
