package report

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

// blocked is a run of ten seconds in which second i had the figures of(i).
func blocked(of func(i int) stats.Stats, settings ...string) *Report {
	var total stats.Stats
	var blocks []session.Block
	for i := range session.BlockCount {
		s := of(i)
		total.Add(s)
		blocks = append(blocks, session.Block{Span: time.Second, Requests: s.Requests, Replies: s.Replies, Latency: s.Summary()})
	}
	state := ended(total)
	state.Targets[0].Blocks.Total = blocks
	return reportOf(state, settings...)
}

func steady(second stats.Stats, settings ...string) *Report {
	return blocked(func(int) stats.Stats { return second }, settings...)
}

func compared(t testing.TB, tolerance float64, runs ...*Report) *Comparison {
	t.Helper()
	c, err := Compare(each(runs, func(r *Report) Input { return Input{"run.json", []*Report{r}} }), tolerance)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func textOf(t testing.TB, c *Comparison) string {
	return written(t, func(w io.Writer) error { return c.Write(w, Style{}) })
}

func regressionsOf(c *Comparison) (names []string) {
	for _, s := range c.Sections {
		for _, f := range s.Figures {
			if f.Gate == regression {
				names = append(names, strings.TrimSpace(f.Name+" "+f.Figure))
			}
		}
	}
	return names
}

func searchedFor(verdict search.Answer, capacity float64) *Report {
	state := ended(answered(1000, ms))
	state.Search = &search.Result{By: engine.Rate, Verdict: verdict, Capacity: capacity}
	if verdict == search.Found {
		state.Search.FailedAt, state.Search.Margin = 1.03*capacity, 0.1
	}
	return reportOf(state)
}

func repeatsOf(runs ...*Report) *Report { return &Report{Cells: []Cell{{Runs: runs}}} }

func TestGate(t *testing.T) {
	base, found := steady(answered(100, 10*ms)), func(capacity float64) *Report { return searchedFor(search.Found, capacity) }
	at := func(latencies ...time.Duration) *Report {
		return repeatsOf(each(latencies, func(d time.Duration) *Report { return steady(answered(100, d)) })...)
	}
	stalled := blocked(func(i int) stats.Stats {
		return answered(100, map[bool]time.Duration{false: 10 * ms, true: 300 * ms}[i == 4])
	})
	failed := steady(answered(100, 10*ms))
	late := func(r *Report, by Millis) *Report { r.Targets[0].Lateness = &Latency{P90: by, P99: by}; return r }
	failed.Failure = "connection refused"
	for name, c := range map[string]struct {
		a, b    *Report
		verdict Verdict
		want    []string
	}{
		"within the tolerance":  {base, steady(answered(95, 10*ms+ms/2)), passed, nil},
		"better":                {base, steady(answered(200, ms)), passed, nil},
		"slower":                {base, steady(answered(100, 12*ms)), regression, []string{"p50", "p90", "p99"}},
		"fewer":                 {base, steady(answered(80, 10*ms)), regression, []string{"throughput"}},
		"faster by timing out":  {base, steady(withTimeouts(answered(98, ms), 2)), regression, []string{"p99", "errors"}},
		"one stall":             {base, stalled, undecided, nil},
		"nothing measured":      {base, reportOf(ended(stats.Stats{})), regression, []string{"throughput"}},
		"a busier machine":      {late(steady(answered(100, 10*ms)), 0.1), late(steady(answered(100, 15*ms)), 2), undecided, nil},
		"more than it explains": {late(steady(answered(100, 10*ms)), 0.1), late(steady(answered(100, 50*ms)), 2), regression, []string{"p50", "p90", "p99"}},
		"a run that failed":     {base, failed, regression, nil},
		"too short":             {base, reportOf(ended(answered(1000, 20*ms))), undecided, nil},
		"repeats that agree":    {at(10*ms, 10100*time.Microsecond, 9900*time.Microsecond), at(12*ms, 12100*time.Microsecond, 11900*time.Microsecond), regression, []string{"p50", "p90", "p99"}},
		"repeats that do not":   {at(10*ms, 13*ms, 8*ms), at(12*ms, 9*ms, 15*ms), undecided, nil},
		"searches":              {found(500), found(400), regression, []string{"capacity"}},
		"equal searches":        {found(500), found(500), passed, nil},
		"repeated searches":     {repeatsOf(found(500), found(400), found(600)), repeatsOf(found(400), found(550), found(350)), undecided, nil},
		"a lower bound":         {found(500), searchedFor(search.AtLeast, 100), undecided, nil},
		"below a lower bound":   {searchedFor(search.AtLeast, 500), found(100), regression, []string{"capacity"}},
		"a search and a run":    {found(500), base, undecided, nil},
	} {
		if got := compared(t, 0.1, c.a, c.b); got.Verdict != c.verdict || !slices.Equal(regressionsOf(got), c.want) {
			t.Errorf("%s: %s in %q, want %s in %q\n%s", name, got.Verdict, regressionsOf(got), c.verdict, c.want, textOf(t, got))
		}
		if got := compared(t, NoTolerance, c.a, c.b); got.Failed() {
			t.Errorf("%s failed without a tolerance", name)
		}
		for _, o := range []Outputs{{JSON: Stdout}, {HTML: Stdout}, {Markdown: Stdout}, {JUnit: Stdout}} {
			written(t, func(w io.Writer) error { return o.WriteComparison(compared(t, 0.1, c.a, c.b), w) })
		}
	}
}

func TestComparisonSaysWhatItKnows(t *testing.T) {
	later := steady(answered(100, 15*ms), "users", "50")
	later.Interrupted = true
	mustSay(t, textOf(t, compared(t, NoTolerance, steady(answered(100, 10*ms), "users", "5", "size", "1KB"), later)), "p99 10 ms 15 ms +5 ms +50% +49% to +51% worse",
		"--users differs: 5 in A, 50 in B", "--size differs: 1KB in A, not set in B", "B was interrupted")
	noisy := blocked(func(i int) stats.Stats { return answered(100, time.Duration(8+i%2*5)*ms) })
	mustSay(t, textOf(t, compared(t, NoTolerance, steady(answered(100, 10*ms)), noisy)), "no measurable difference between B and A", "times as long, should settle p50")
	dead := steady(stats.Stats{Requests: stats.Requests{Due: 100, Failed: 100}})
	mustSay(t, textOf(t, compared(t, 0.1, dead, steady(answered(100, ms)))), "A failed: no request succeeded", "These runs cannot tell", "throughput from 0/s to 100/s and errors")
	if !compared(t, 0.1, dead, dead).Failed() {
		t.Error("a run without a success passed the gate")
	}
	three := compared(t, 0.1, steady(answered(100, 10*ms)), steady(answered(100, 10*ms)), steady(answered(100, 20*ms)))
	mustSay(t, textOf(t, three), "B is nowhere more than 10% worse", "C is more than 10% worse than A")
}

func TestTablesAreComparedCellByCell(t *testing.T) {
	table := func(latencies map[string]time.Duration) *Report {
		r := new(Report)
		for size, latency := range latencies {
			r.Cells = append(r.Cells, Cell{Values: map[string]string{"size": size}, Runs: []*Report{steady(answered(100, latency))}})
		}
		return r
	}
	a := table(map[string]time.Duration{"1": ms, "2": 10 * ms})
	mustSay(t, textOf(t, compared(t, 0.1, a, table(map[string]time.Duration{"2": 10 * ms, "1": 2 * ms}))), "in size=1: p50 +100%")
	if c := compared(t, 0.1, a, table(map[string]time.Duration{"2": 10 * ms})); c.Verdict != undecided {
		t.Errorf("half a table is %s", c.Verdict)
	}
	if _, err := Compare([]Input{{"a", []*Report{a}}, {"b", []*Report{steady(answered(100, ms))}}}, 0.1); err == nil {
		t.Error("a table was compared with a plain run")
	}
}

func TestFirstReleaseReportsAreComparedByTheirSeries(t *testing.T) {
	open := func() *Report {
		r, err := Open("testdata/format-1.json")
		if err != nil {
			t.Fatal(err)
		}
		r.Search = nil
		return r
	}
	a, b := open(), open()
	a.Targets, b.Targets = a.Targets[:1], b.Targets[1:]
	var c Comparison
	if err := json.Unmarshal([]byte(written(t, func(w io.Writer) error { return Outputs{JSON: Stdout}.WriteComparison(compared(t, 0.1, a, b), w) })), &c); err != nil {
		t.Fatal(err)
	}
	if p50 := c.Sections[0].Figures[1]; c.Verdict != regression || p50.Figure != "p50" || *p50.Interval[0] < 2 || *p50.Interval[1] > 6 {
		t.Errorf("%s: %+v", c.Text, p50)
	}
}

func TestRunsOfOneCourseAreAlikeHoweverLongTheyTook(t *testing.T) {
	turned := func(seconds float64, users ...int) *Report {
		r := reportOf(ended(answered(1000, ms)))
		target := &r.Targets[0]
		target.Seconds, target.Steps = seconds, []Step{{Moving: true, Load: Load{Users: int(seconds)}}}
		for _, count := range users {
			target.Steps = append(target.Steps, Step{Load: Load{Users: count, Connections: count}})
		}
		return r
	}
	if c := compared(t, NoTolerance, turned(10, 20, 40), turned(11, 20, 40)); len(c.Settings)+len(c.Cautions) > 0 {
		t.Errorf("got %v and %v", c.Settings, c.Cautions)
	}
	mustSay(t, textOf(t, compared(t, NoTolerance, turned(10, 20, 40), turned(30, 20))), "The load differs: users 20, 40 in A, never turned in B", "A was measured for 10 s and B for 30 s")
}

func TestATimerThatRisesToTheLatencyIsJudged(t *testing.T) {
	timed := func(name string, at time.Duration) *Report {
		r, timer := steady(answered(100, 250*ms)), steady(answered(100, at)).Targets[0]
		r.Targets[0].Service = r.Targets[0].Latency
		r.Targets[0].Timers, r.Targets[0].Blocks.Timers = map[string]*Latency{name: timer.Latency}, map[string][]Block{name: timer.Blocks.Total}
		return r
	}
	for _, name := range []string{"first-event", "first-byte"} {
		if got := regressionsOf(compared(t, 0.1, timed(name, 50*ms), timed(name, 245*ms))); !slices.Contains(got, name+" p50") {
			t.Errorf("%s: the regressions are %q", name, got)
		}
	}
	if text := textOf(t, compared(t, 0.1, timed("first-byte", 245*ms), timed("first-byte", 245*ms))); strings.Contains(text, "first-byte") {
		t.Errorf("the first byte only repeats the latency:\n%s", text)
	}
	mustSay(t, textOf(t, compared(t, 0.1, timed("gap", ms), steady(answered(100, 250*ms)))), "Only one of A and B has gap")
}

func TestEndingABufferIsNoRegressionOfTheGaps(t *testing.T) {
	stream := func(first, gap time.Duration) *Report {
		r, a, b := steady(answered(100, 500*ms)), steady(answered(100, first)).Targets[0], steady(answered(100, gap)).Targets[0]
		r.Targets[0].Timers = map[string]*Latency{"first-event": a.Latency, "gap": b.Latency}
		r.Targets[0].Blocks.Timers = map[string][]Block{"first-event": a.Blocks.Total, "gap": b.Blocks.Total}
		return r
	}
	if got := regressionsOf(compared(t, 0.1, stream(499*ms, ms/100), stream(2*ms, 100*ms))); len(got) > 0 {
		t.Errorf("the regressions are %q", got)
	}
	mixed := func(gap time.Duration) *Report {
		r := stream(600*ms, gap)
		r.Targets[0].Operations = []Row{{Name: "page"}, {Name: "feed"}}
		return r
	}
	mustSay(t, strings.Join(regressionsOf(compared(t, 0.1, mixed(20*ms), mixed(200*ms))), " "), "gap")
}

func TestSilenceIsComparedOnlyWhenStreamsStall(t *testing.T) {
	silent := func(d time.Duration) *Report {
		r, gap, silence := steady(answered(100, ms)), steady(answered(100, 200*ms)).Targets[0], steady(answered(100, d)).Targets[0]
		r.Targets[0].Timers = map[string]*Latency{stats.Gap: gap.Latency, stats.Silence: silence.Latency}
		r.Targets[0].Blocks.Timers = map[string][]Block{stats.Gap: gap.Blocks.Total, stats.Silence: silence.Blocks.Total}
		return r
	}
	for d, regresses := range map[time.Duration]bool{150 * ms: false, 20 * time.Second: true} {
		if got := regressionsOf(compared(t, 0.1, silent(50*ms), silent(d))); len(got) > 0 != regresses {
			t.Errorf("%v: the regressions are %q", d, got)
		}
	}
}

func TestEndlessStreamsHaveNoThroughputToCompare(t *testing.T) {
	ended, held := steady(answered(100, 500*ms)), steady(answered(100, 500*ms))
	for _, r := range []*Report{ended, held} {
		r.Targets[0].Timers = map[string]*Latency{"first-event": r.Targets[0].Latency}
	}
	held.Targets[0].Latency = nil
	if text := textOf(t, compared(t, 0.1, ended, held)); strings.Contains(text, "throughput") {
		t.Error(text)
	}
}

func TestABoundIsNotJudgedAsACapacity(t *testing.T) {
	found, stopped := searchedFor(search.Found, 1000), searchedFor(search.AtLeast, 0)
	stopped.Search.FailedAt = 880
	for tolerance, want := range map[float64]Verdict{0.3: undecided, 0.1: regression} {
		c := compared(t, tolerance, found, stopped)
		if mustSay(t, c.Text, "to under 880"); c.Verdict != want {
			t.Errorf("at %v: %s, want %s", tolerance, c.Verdict, want)
		}
	}
	c := compared(t, 0.3, searchedFor(search.AtLeast, 1000), searchedFor(search.Found, 900))
	if mustSay(t, c.Text, "from at least 1"); c.Verdict != undecided || strings.Contains(c.Text, "less than the limit") {
		t.Errorf("%s: %s", c.Verdict, c.Text)
	}
}
