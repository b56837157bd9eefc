package report

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

// answered is count successes that each took latency.
func answered(count int64, latency time.Duration) (s stats.Stats) {
	s.Requests.Due, s.Requests.OK, s.Replies = count, count, count
	for range count {
		s.Latency.Record(latency)
		s.Service.Record(latency / 2)
	}
	return s
}

func withTimeouts(s stats.Stats, count int64) stats.Stats {
	s.Requests.Due += count
	s.Requests.TimedOut += count
	return s
}

// ended is a run of ten seconds at 100/s, with a target for each of totals.
func ended(totals ...stats.Stats) session.State {
	const length = 10 * time.Second
	state := session.State{
		Started:  time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Snapshot: engine.RunSnapshot{Phase: engine.Done, Age: length, Measured: length},
	}
	load := engine.DefaultLoad().With(engine.Rate, 100)
	for _, total := range totals {
		measured := engine.TargetSnapshot{
			URL: "http://host/", Protocol: "HTTP", Summary: "GET", Measured: length, Total: total,
			Steps:       []engine.Step{{ID: 1, Load: load, Duration: length, Stats: total, Settled: total}},
			Connections: stats.Connections{Opened: 10}, PeakConnections: 10,
		}
		state.Targets = append(state.Targets, session.TargetState{TargetSnapshot: measured, Best: -1, History: []session.Sample{{
			At: length, Span: length, Requests: total.Requests,
			Latency: total.Summary(),
		}}})
	}
	return state
}

func reportOf(state session.State, settings ...string) *Report {
	p := plan.Plan{Targets: []plan.TargetSpec{{URL: "http://host/"}}}
	for i := 0; i < len(settings); i += 2 {
		p.Add(settings[i], settings[i+1])
	}
	return New(state, About{Version: "test", Plan: p})
}

func written(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func summaryOf(t testing.TB, r *Report) string {
	return written(t, func(w io.Writer) error { return r.WriteSummary(w, Style{}) })
}

// mustSay looks for each phrase, however it is spaced.
func mustSay(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}
