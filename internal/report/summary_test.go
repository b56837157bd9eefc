package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

const ms = time.Millisecond

func TestUnansweredAreShownBesideLatency(t *testing.T) {
	r := reportOf(ended(withTimeouts(answered(950, 2*ms), 50)))
	if got := r.Targets[0]; got.Latency.P99 != 2 || got.Ranked.P99 != nil || *got.Ranked.P90 != 2 {
		t.Errorf("latency %+v, ranked %+v", got.Latency, got.Ranked)
	}
	mustSay(t, summaryOf(t, r), "950 ok · 50 timed out (5% errors)", "of all 2 ms 2 ms no reply", "leaves out the 50 that got no reply", "95/s of 100/s wanted")
}

func TestEveryRequestTimedOut(t *testing.T) {
	r := reportOf(ended(withTimeouts(stats.Stats{}, 10)))
	mustSay(t, written(t, r.WriteJSON), `"latency_ms": null`, `"rate": 0,`)
	mustSay(t, summaryOf(t, r), "of all no reply no reply no reply")
}

func TestBacklogIsNotThroughput(t *testing.T) {
	// 100 a second fall due, and the target serves one every 25 ms.
	total := stats.Stats{Requests: stats.Requests{Due: 1000, OK: 1000}, Replies: 400}
	for i := range time.Duration(1000) {
		total.Record(i*10*ms, i*10*ms, (i+1)*25*ms)
	}
	r := reportOf(ended(total))
	if got := r.Targets[0]; got.Rate != 100 || got.CompletedRate != 40 || math.Round(got.Steps[0].Throughput) != 40 {
		t.Errorf("rate %v, completed %v, of the step %v", got.Rate, got.CompletedRate, got.Steps[0].Throughput)
	}
	mustSay(t, summaryOf(t, r), "40/s of 100/s wanted")
}

func TestStepLeavesOutItsSettling(t *testing.T) {
	state := ended(answered(1000, time.Second))
	step := &state.Targets[0].Steps[0]
	step.Settling, step.Settled = 2*time.Second, answered(400, ms)
	if got := reportOf(state).Targets[0].Steps[0]; got.Rate != 50 || got.Latency.Max != 1 || got.Requests.Due != 1000 {
		t.Errorf("step %+v", got)
	}
}

func TestASliverOfAStepIsNoPoint(t *testing.T) {
	state := ended(answered(1000, ms))
	step := &state.Targets[0].Steps[0]
	step.Settling, step.Settled = step.Duration-10*ms, answered(5, ms)
	if got := reportOf(state).Targets[0].Steps[0]; got.Settled || got.Rate != 100 {
		t.Errorf("step %+v", got)
	}
}

func TestAListWrapsBetweenItsItems(t *testing.T) {
	got := Style{Width: 24}.wrap(listed("75 users", "think 500 ms to 1 s", "an item that is too long for one line"), 0)
	if want := "75 users ·|think 500 ms to 1 s · an|item that is too long|for one line"; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestWarmUpIsNotReported(t *testing.T) {
	state := ended(answered(1000, ms))
	state.Snapshot.Phase = engine.WarmingUp
	if r := reportOf(state); r.Seconds != 0 || r.Targets[0].Requests.Due != 0 || !r.Interrupted || !r.Partial {
		t.Errorf("report %+v", r)
	}
}

func TestSideBySide(t *testing.T) {
	state := ended(answered(1000, 2*ms), withTimeouts(answered(980, 3400*time.Microsecond), 20))
	state.Targets[0].Label, state.Targets[1].Label, state.PerMinute = "direct", "sidecar", true
	for i := range state.Targets {
		total := state.Targets[i].Total
		state.Targets[i].Blocks.Total = slices.Repeat([]session.Block{{Span: time.Second, Replies: total.Replies / 10, Latency: total.Summary()}}, session.BlockCount)
	}
	r := New(state, About{})
	if d := r.Difference.Latency; *d.P90 != 1.4 || d.P99 != nil {
		t.Errorf("difference %+v", d)
	}
	const sentence = "sidecar adds 1.4 ms at p50, 1.4 ms at p90."
	mustSay(t, summaryOf(t, r), sentence, "6,000/min", "p50 2 ms 3.4 ms +1.4 ms +1.38 ms to +1.42 ms worse")
	mustSay(t, written(t, r.writeHTML), sentence)
	mustSay(t, written(t, r.writeCSV), "added_p90_ms", ",1.4,1.4,,,")
}

func TestFanOutInAFleet(t *testing.T) {
	total := answered(20, ms)
	total.Deliveries = stats.Deliveries{Expected: 2000, Received: 1980, Lost: 20, Duplicated: 3}
	state := ended(total)
	target := &state.Targets[0]
	target.FanOut = true
	target.Counters = []engine.Counter{{Name: stats.Outbound, Value: 1983}, {Name: stats.OutboundBytes, Unit: stats.Bytes, Value: 20480}}
	state.Snapshot.Agents = []stats.Agent{{Name: "vm1", ClockError: ms}, {Name: "vm2", Lost: true, ClockError: 2 * ms}}
	r := reportOf(state)
	mustSay(t, written(t, r.WriteJSON), `"expected": 2000`, `"duplicated": 3`, `"clock_error_ms": 2`)
	mustSay(t, summaryOf(t, r), "1,980 of 2,000 expected · 20 lost (1%) · 3 duplicated", "198/s from the target · 2 KB/s", "±2 ms lost", "after its last report", "off by up to 4 ms")

	target.Total.Deliveries = stats.Deliveries{Expected: 2000, Received: 700}
	mustSay(t, summaryOf(t, reportOf(state)), "700 of 2,000 expected · 70/s · none lost · 1,300 still on their way at the end")
}

func TestVerdicts(t *testing.T) {
	state := ended(answered(1000, 30*ms))
	state.Objective, _ = search.ParseObjective("p99<20ms")
	state.Targets[0].Overall = search.Verdict{Outcome: search.Fail, Checks: []search.Check{{Term: "p99<20ms", Actual: "p99 30 ms", Outcome: search.Fail}}}
	state.Saturated = true
	published := plan.Plan{Published: []plan.PublishedResult{{Name: "GET per second", Value: "230000", Unit: "/s", Source: "a study"}}}
	mustSay(t, summaryOf(t, New(state, About{Plan: published})),
		"missed p99<20ms (p99 30 ms)", "This machine held the load back", "Published, not measured by this run GET per second 230,000/s a study")

	state.Search = &search.Result{By: engine.Rate, Capacity: 400, Text: "Trying 800/s"}
	if r := reportOf(state); r.Search.Verdict != "at_least" || r.Headline() != "holds at least 400/s" {
		t.Errorf("a search under way is %+v", r.Search)
	}
}

func TestASlopeWantsItsMeanRate(t *testing.T) {
	state := ended(answered(600, ms))
	state.Targets[0].Steps[0].Load.Ramping = true
	mustSay(t, summaryOf(t, reportOf(state)), "60/s of 60/s wanted")
}

func TestWatchedFiguresKeepTheirGaps(t *testing.T) {
	state := ended(answered(1000, ms))
	judged := &state.Targets[0]
	sample := judged.History[0]
	judged.History = nil
	for i, reading := range []stats.Reading{{Value: 10}, {Gap: true}, {Value: 30}, {Gap: true}} {
		sample.Actual.Connections = 3 - i // the last is the other target's turn
		reading.Source, reading.Name, reading.Unit = "pid:7", "threads", stats.Count
		sample.Readings = []stats.Reading{reading}
		judged.History = append(judged.History, sample)
	}
	r := reportOf(state)
	mustSay(t, written(t, r.WriteJSON), `"values": [10, null, 30, null]`)
	mustSay(t, summaryOf(t, r), "pid:7 threads 20 30 30 1 gap")
}

func TestTextStaysText(t *testing.T) {
	const hostile = "=cmd() </script><img src=x> \x1b[2J\u202e"
	state := ended(answered(10, ms))
	target := &state.Targets[0]
	target.URL, target.Summary = hostile, hostile
	target.Errors, target.Counters = []engine.Cause{{Text: hostile, Count: 1}}, []engine.Counter{{Name: hostile, Value: 1}}
	r := reportOf(state, "body", hostile)
	for name, text := range map[string]string{"summary": summaryOf(t, r), "CSV": written(t, r.writeCSV)} {
		if strings.ContainsAny(text, "\x1b\u202e") || strings.Contains(text, ",=") || !strings.Contains(text, "=cmd()") {
			t.Errorf("%s:\n%q", name, text)
		}
	}
	if page := written(t, r.writeHTML); strings.Contains(page, "<img") || strings.Count(page, "</script>") != 3 {
		t.Error("markup from the target is in the page")
	}
}

func TestSummaryFitsAPlainTerminal(t *testing.T) {
	state := ended(withTimeouts(answered(950, 312*time.Microsecond), 50))
	state.Targets[0].Errors = []engine.Cause{{Text: strings.Repeat("a long cause ", 15), Count: 50}}
	text := written(t, func(w io.Writer) error { return reportOf(state).WriteSummary(w, Style{ASCII: true, Width: 80}) })
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > 80 || strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII || r < ' ' }) {
			t.Errorf("line %q", line)
		}
	}
}

func TestTheSummarySaysWhenKneesOwnLatenessIsMuchOfTheLatency(t *testing.T) {
	for late, said := range map[Millis]bool{20: false, 600: true} {
		target := TargetReport{Figures: Figures{Latency: &Latency{P99: 1200}}, Lateness: &Latency{P99: late}}
		if got := strings.Contains(fmt.Sprint(target.latencies()), "This machine was busy"); got != said {
			t.Errorf("a lateness of %v: said is %v", late, got)
		}
	}
}
