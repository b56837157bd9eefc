package report

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

// broadcast is ten seconds of 100 sends a second to ten listeners, whose latency depends on when a send fell due.
func broadcast(latency func(due time.Duration) time.Duration) session.State {
	total := stats.Stats{Requests: stats.Requests{Due: 1000, OK: 1000}, Deliveries: stats.Deliveries{Expected: 10_000, Received: 10_000}}
	for i := range 10_000 {
		due := time.Duration(i) * ms
		total.Record(due, due, due+latency(due))
	}
	state := ended(total)
	state.Targets[0].FanOut = true
	state.Targets[0].Counters = []engine.Counter{{Name: stats.Outbound, Value: 10_000}, {Name: stats.OutboundBytes, Unit: stats.Bytes, Value: 10_000 << 10}}
	return state
}

func TestDeliveriesOfABacklogDoNotCountTowardTheirRate(t *testing.T) {
	for want, latency := range map[string]func(time.Duration) time.Duration{
		"600/s":   func(due time.Duration) time.Duration { return due * 2 / 3 },
		"1,000/s": func(time.Duration) time.Duration { return 3 * time.Second },
	} {
		r := reportOf(broadcast(latency))
		mustSay(t, summaryOf(t, r), "Outbound "+want+" from the target")
		if got := r.rate(r.score()); got != want {
			t.Errorf("its score is %s, want %s", got, want)
		}
	}
}

func TestTheLastSampleHasNoSpikeOfLateDeliveries(t *testing.T) {
	state := broadcast(func(due time.Duration) time.Duration { return due * 2 / 3 })
	last := &state.Targets[0].History[0]
	last.Deliveries.Received, last.Delivered = 10_000, 6000
	if got := *reportOf(state).Targets[0].Series[0].DeliveryRate; got != 600 {
		t.Errorf("it has %v deliveries a second", got)
	}
	if rows := strings.Split(written(t, reportOf(state).writeCSV), "\n"); !strings.HasSuffix(rows[0], ",delivery_rate") || !strings.HasSuffix(rows[1], ",600") {
		t.Errorf("the CSV has %q", rows)
	}
}

func TestDeliveriesSoFarAreNotDiscounted(t *testing.T) {
	state := broadcast(func(due time.Duration) time.Duration { return due / 4 })
	state.Targets[0].Total.Delivered = 10_000
	mustSay(t, summaryOf(t, reportOf(state)), "Outbound 1,000/s")
}

func TestAFirstReleaseSearchGetsItsDeliveryRate(t *testing.T) {
	r, err := parse([]byte(`{"format": 1,
		"search": {"verdict": "found", "by": "rate", "capacity": 20, "trials": [{"step": 1, "value": 20, "outcome": "pass"}]},
		"targets": [{"fan_out": true, "seconds": 5, "requests": {"due": 100, "ok": 100}, "rate": 20, "completed_rate": 20, "counters": {"received": 1000},
			"steps": [{"id": 1, "seconds": 5, "settled": true, "requests": {"due": 100, "ok": 100}, "rate": 20, "counters": {"expected": 1000, "received": 1000}}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	if mustSay(t, summaryOf(t, r), "1,000 of 1,000 expected · 200/s"); r.Search.DeliveryRate != 200 {
		t.Errorf("the search has %v deliveries a second", r.Search.DeliveryRate)
	}
}

func TestEveryFormatTakesARunThatMeasuredNothing(t *testing.T) {
	all := Outputs{JSON: Stdout, CSV: Stdout, HTML: Stdout, Markdown: Stdout, JUnit: Stdout, Memtier: Stdout, Fortio: Stdout}
	objective, _ := search.ParseObjective("p99<1s")
	for _, phase := range []engine.Phase{engine.Preparing, engine.WarmingUp, engine.Done} {
		for targets := range 3 {
			for _, kind := range []func(*session.State){
				func(*session.State) {},
				func(s *session.State) { s.Sweep = true },
				func(s *session.State) { s.Sweep, s.Objective = true, objective },
				func(s *session.State) { s.Search = &search.Result{By: engine.Rate} },
			} {
				state := session.State{Snapshot: engine.RunSnapshot{Phase: phase}, Targets: slices.Repeat([]session.TargetState{{Best: -1}}, targets)}
				kind(&state)
				asked := plan.Table{Dimensions: []session.Dimension{{Name: "size", Values: []string{"1", "2"}}}, Repeats: 1}
				r, table := reportOf(state), NewTable(About{}, asked)
				table.AddRun(0, r)
				for _, r := range []*Report{r, table, NewTable(About{}, asked)} {
					summaryOf(t, r)
					if err := all.Write(r, io.Discard); err != nil {
						t.Error(err)
					}
				}
			}
		}
	}
}

// lossySweep has a best step of 100 sends a second, and then one that loses half of its deliveries.
func lossySweep() session.State {
	state := broadcast(func(time.Duration) time.Duration { return ms })
	target := &state.Targets[0]
	lossy := target.Steps[0]
	lossy.ID, lossy.Load, lossy.Stats.Deliveries = 2, lossy.Load.With(engine.Rate, 200), stats.Deliveries{Expected: 20_000, Received: 10_000, Lost: 10_000}
	target.Steps, target.Best, state.Sweep = append(target.Steps, lossy), 0, true
	target.Total.Deliveries = stats.Deliveries{Expected: 30_000, Received: 20_000, Lost: 10_000}
	return state
}

func TestLostDeliveriesAreErrors(t *testing.T) {
	state := lossySweep()
	mustSay(t, summaryOf(t, reportOf(state)), "1 ms 1 ms 0% 10 s", "1 ms 1 ms 50% 10 s")
	state.Sweep = false
	mustSay(t, reportOf(state).Headline(), "33.3% errors")
}

func withJourneys(state session.State, counts ...stats.Stats) session.State {
	for i, journeys := range counts {
		state.Targets[i].Journeys = []engine.JourneyRow{{Stats: journeys}}
	}
	return state
}

func TestTilesHaveTheSummarysFigures(t *testing.T) {
	plainRun, noBest, noAnswer := lossySweep(), lossySweep(), lossySweep()
	plainRun.Sweep, noBest.Targets[0].Best, noAnswer.Search = false, -1, &search.Result{By: engine.Rate, Verdict: search.None}
	for _, c := range []struct {
		state session.State
		want  string
	}{
		{withJourneys(ended(withTimeouts(answered(4900, ms), 100)), withTimeouts(answered(900, 5*ms), 100)), "journeys 90/s, errors 10%"},
		{plainRun, "deliveries 2,000/s, errors 33.3%"},
		{lossySweep(), "deliveries at the best step 1,000/s, errors at the best step 0%"},
		{noBest, ""},
		{noAnswer, ""},
	} {
		r, got := reportOf(c.state), ""
		if tiles := each(r.tiles(r.Targets[0]), func(l line) string { return l.Label + " " + l.Text }); len(tiles) > 0 {
			got = tiles[0] + ", " + tiles[3]
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestComparisonsCountJourneys(t *testing.T) {
	journeys := []stats.Stats{answered(1000, 5*ms), withTimeouts(answered(900, 5*ms), 100)}
	state := withJourneys(ended(answered(5000, ms), withTimeouts(answered(4500, ms), 100)), journeys...)
	for i := range state.Targets {
		target := &state.Targets[i]
		block := func(s stats.Stats) []session.Block {
			tenth := stats.Requests{OK: s.Requests.OK / 10, TimedOut: s.Requests.TimedOut / 10}
			return slices.Repeat([]session.Block{{Span: time.Second, Requests: tenth, Replies: tenth.OK, Latency: s.Summary()}}, 10)
		}
		target.Blocks = session.Blocks{Total: block(target.Total), Journeys: map[string][]session.Block{"": block(journeys[i])}}
	}
	r := reportOf(state)
	mustSay(t, summaryOf(t, r), "throughput 100/s 90/s -10/s", "errors 0% 10%")
	if b := r.Targets[1].measurement().blocks[0]; throughputFigure.value(b) != 90 || errorsFigure.count(b).Of != 100 {
		t.Errorf("a block is %+v", b)
	}
}

func TestMemtierRatesLeaveOutABacklog(t *testing.T) {
	state := broadcast(func(due time.Duration) time.Duration { return due * 2 / 3 })
	target := &state.Targets[0]
	target.FanOut, target.Total.Replies = false, 600
	target.Counters = []engine.Counter{{Name: stats.Hits, Value: 900}, {Name: stats.Misses, Value: 100}}
	target.BytesSent, target.BytesReceived, target.BytesLate = 1000<<10, 1000<<10, 400<<10
	mustSay(t, written(t, reportOf(state).writeMemtier), `"Ops/sec": 60, "Hits/sec": 54, "Misses/sec": 6,`, `"KB/sec": 120,`)
}

func TestASweepFailsOnlyTheTargetThatMissed(t *testing.T) {
	state := ended(answered(6000, ms), answered(4000, ms))
	state.Sweep = true
	state.Objective, _ = search.ParseObjective("p99<50ms,rate>=500")
	for i := range state.Targets {
		state.Targets[i].Best, state.Targets[i].Overall.Outcome = 0, search.Fail
	}
	r := reportOf(state)
	for i, suite := range r.suites("", caseFailed) {
		if suite.Failures != i {
			t.Errorf("%s has %d failures", suite.Name, suite.Failures)
		}
	}
	mustSay(t, summaryOf(t, r), "B: That is below the objective's least rate.")
}

func TestScoresOfDifferentUnitsAreNotRanked(t *testing.T) {
	table := NewTable(About{}, plan.Table{Repeats: 1, Dimensions: []session.Dimension{{Name: "by", Values: []string{"rate", "users"}}, {Name: "size", Values: []string{"1", "2"}}}})
	for i, found := range []search.Result{{By: engine.Rate, Capacity: 400}, {By: engine.Rate, Capacity: 300}, {By: engine.Users, Capacity: 40}, {By: engine.Users, Capacity: 50}} {
		state := ended(answered(1000, ms))
		found.Verdict, found.Step, state.Search = search.Found, 1, &found
		table.AddRun(i, reportOf(state))
	}
	summed := table.Table()
	for i, c := range summed.Cells {
		if top := i == 0 || i == 3; c.Best || c.BestOfRow != top || (summed.Heat(c) == 1) != top {
			t.Errorf("%+v has a heat of %v", c, summed.Heat(c))
		}
	}
	mustSay(t, summaryOf(t, table), "1 rate 1 400/s", "4 users 2 50 users", "rate 1 400/s at p99", "none is best")
	mustSay(t, written(t, table.writeHTML), "<b>400/s</b>", "<b>50 users</b>")
	mustSay(t, written(t, table.writeCSV), "best_of_row,unit", "true,per_second", "true,users")
}

func TestACellThatMaxRateHeldBackIsOnlyABound(t *testing.T) {
	table := NewTable(About{}, plan.Table{Repeats: 1, Dimensions: []session.Dimension{{Name: "size", Values: []string{"1", "2"}}}})
	for i, kind := range []search.LimitKind{search.CeilingLimit, search.NoLimit} {
		state := ended(answered(1000>>i, ms))
		state.Targets[0].Limit = search.Limit{Kind: kind, Text: string(kind)}
		table.AddRun(i, reportOf(state))
	}
	if cells := table.Table().Cells; !cells[0].AtLeast || cells[1].AtLeast {
		t.Errorf("got %+v", cells)
	}
	mustSay(t, summaryOf(t, table), "Best at least 100/s", "--max-rate held the load back")
}
