package report

import (
	"io"
	"slices"
	"testing"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

func TestRegressions(t *testing.T) {
	searched := func(capacity float64, total stats.Stats) *Report {
		state := ended(total)
		state.Search = &search.Result{By: engine.Rate, Verdict: search.Found, Capacity: capacity}
		return reportOf(state)
	}
	base := reportOf(ended(answered(1000, 10*ms)))
	for name, c := range map[string]struct {
		a, b *Report
		want []string
	}{
		"within the tolerance":    {base, reportOf(ended(answered(950, 10*ms+ms/2))), nil},
		"better":                  {base, reportOf(ended(answered(2000, ms))), nil},
		"slower":                  {base, reportOf(ended(answered(1000, 12*ms))), []string{"p50", "p90", "p99"}},
		"fewer":                   {base, reportOf(ended(answered(800, 10*ms))), []string{"throughput"}},
		"faster by timing out":    {base, reportOf(ended(withTimeouts(answered(980, ms), 20))), []string{"p99", "errors"}},
		"a single error":          {base, reportOf(ended(withTimeouts(answered(2000, 10*ms), 1))), nil},
		"nothing measured":        {base, reportOf(ended(stats.Stats{})), []string{"throughput"}},
		"searches, by capacity":   {searched(500, answered(1000, ms)), searched(400, answered(1000, ms)), []string{"capacity"}},
		"searches, by that alone": {searched(500, answered(1000, ms)), searched(500, answered(10, 99*ms)), nil},
	} {
		if got := Compare(c.a, c.b, 0.1).Regressions; !slices.Equal(got, c.want) {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
		if got := Compare(c.a, c.b, NoTolerance).Regressions; got != nil {
			t.Errorf("%s, without a tolerance: %q", name, got)
		}
	}
}

func TestComparisonWarns(t *testing.T) {
	later := ended(answered(1000, 15*ms))
	later.Saturated = true
	c := Compare(reportOf(ended(answered(1000, 10*ms)), "users", "5", "size", "1KB"), reportOf(later, "users", "50"), NoTolerance)
	mustSay(t, written(t, func(w io.Writer) error { return c.Write(w, Style{}) }), "p99 10 ms 15 ms +5 ms +50%",
		"--users differs: 5 in A, 50 in B", "--size differs: 1KB in A, not set in B", "B was limited by the machine")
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
	if notes := cautions(turned(10, 20, 40), turned(11, 20, 40)); !notes.empty() {
		t.Errorf("got %v", notes.Lines)
	}
	c := Compare(turned(10, 20, 40), turned(10, 20), NoTolerance)
	mustSay(t, written(t, func(w io.Writer) error { return c.Write(w, Style{}) }), "The load differs: users 20, 40 in A, never turned in B")
}
