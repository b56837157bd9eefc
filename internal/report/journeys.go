package report

import (
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// JourneyCounts accounts for every journey. One whose request timed out has failed.
type JourneyCounts struct {
	Due        int64   `json:"due"`
	OK         int64   `json:"ok"`
	Failed     int64   `json:"failed"`
	Cancelled  int64   `json:"cancelled"`
	Unsent     int64   `json:"unsent"`
	Rate       float64 `json:"rate"`
	Throughput float64 `json:"throughput"`
}

// A Journey holds one journey's figures. Its latency is the sum of its requests' latencies.
type Journey struct {
	Name string `json:"name"`
	JourneyCounts
	Latency    *Latency `json:"latency_ms"`
	Ranked     *Ranked  `json:"ranked_ms"`
	Operations []string `json:"operations"` // the names of its requests, in order
}

// Logins counts the logins, including those of the warm-up. They are in no other figure.
type Logins struct {
	OK      int64    `json:"ok"`
	Failed  int64    `json:"failed"`
	Latency *Latency `json:"latency_ms"`
}

func journeyCountsOf(r stats.Requests, span time.Duration, throughput float64) JourneyCounts {
	return JourneyCounts{r.Due, r.OK, r.Failed + r.TimedOut, r.Cancelled, r.Unsent, perSecond(r.OK, span.Seconds()), rounded(throughput)}
}

func (c JourneyCounts) asRequests() stats.Requests {
	return stats.Requests{Due: c.Due, OK: c.OK, Failed: c.Failed, Cancelled: c.Cancelled, Unsent: c.Unsent}
}

func journeysOf(t session.TargetState, rows []engine.Row, span time.Duration, spread bool) (journeys []Journey) {
	for i, row := range rows {
		s, about := row.Stats, t.Journeys[i]
		journeys = append(journeys, Journey{
			row.Name, journeyCountsOf(s.Requests, span, s.Throughput(span, spread)), latencyOf(s.Latency), rankedOf(s.Summary()),
			each(t.Operations[about.First:about.End], func(op engine.Row) string { return op.Name }),
		})
	}
	return journeys
}

func (t *TargetReport) addJourneys(state session.TargetState) {
	if state.HasLogin {
		t.Logins = &Logins{state.Logins.Requests.OK, state.Logins.Requests.Failed, latencyOf(state.Logins.Latency)}
	}
	if state.Journeys != nil {
		t.JourneyTotal = new(journeyCountsOf(state.Paced().Requests, state.Measured, state.PacedThroughput()))
		t.Journeys = journeysOf(state, state.JourneyRows(), state.Measured, state.LastStep().EvenlyPaced())
	}
}

// paced returns the counts of what --rate applies to: journeys if there are any, or else requests.
func (f Figures) paced() stats.Requests {
	if f.JourneyTotal != nil {
		return f.JourneyTotal.asRequests()
	}
	return f.Requests
}

// pacedThroughput is the throughput of journeys if there are any, or else of requests.
func (f Figures) pacedThroughput() float64 {
	if f.JourneyTotal != nil {
		return f.JourneyTotal.Throughput
	}
	return f.Throughput
}

// pacedRate formats pacedThroughput, and names the unit if it is journeys.
func (r *Report) pacedRate(f Figures) string {
	text := r.rate(f.pacedThroughput())
	if f.JourneyTotal != nil {
		return strings.Replace(text, "/", " journeys/", 1)
	}
	return text
}

func (t TargetReport) sayLogins(b *panel) {
	if l := t.Logins; l != nil {
		latency := ""
		if l.Latency != nil {
			latency = "p50 " + l.Latency.P50.String() + ", p99 " + l.Latency.P99.String()
		}
		b.say(toneIf(l.Failed > 0, bad), "Logins", "%s", listed(units.Count(l.OK)+" ok", counted(l.Failed, "failed"), latency))
	}
}

// breakdown lists each journey with its requests in order, or else the operations.
func (r *Report) breakdown(suffix string, journeys []Journey, operations []Row, most int) panel {
	if journeys == nil {
		return r.rows("By operation"+suffix, operations, most)
	}
	b := panel{Title: "By journey" + suffix, Table: textTable{Head: []string{"", "ok", "errors", "throughput", "p50", "p99"}, Text: []int{0}}}
	rows := 0
	add := func(tone tone, name string, f Figures) {
		if rows++; rows/3 < most {
			b.Table.add(tone, redact.Cut(name, 26), units.Count(f.Requests.OK), units.Count(f.Requests.Errors()), r.rate(f.Throughput), f.ranked(stats.P50), f.ranked(stats.P99))
		}
	}
	for _, j := range journeys {
		add(strong, j.Name, Figures{Requests: j.asRequests(), Throughput: j.Throughput, Ranked: j.Ranked})
		if slices.Equal(j.Operations, []string{j.Name}) {
			continue
		}
		for _, name := range j.Operations {
			var f Figures
			if i := slices.IndexFunc(operations, func(row Row) bool { return row.Name == name }); i >= 0 {
				f = operations[i].Figures
			}
			add(toneIf(f.Requests.Errors() > 0, bad), "  "+strings.TrimPrefix(name, j.Name+"/"), f)
		}
	}
	b.sayOmitted(rows-len(b.Table.Rows), "row")
	return b
}
