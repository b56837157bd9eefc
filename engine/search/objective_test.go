package search_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

func objective(t testing.TB, text string) search.Objective {
	t.Helper()
	o, err := search.ParseObjective(text)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestParseObjective(t *testing.T) {
	for text, want := range map[string]string{
		"p99<20ms":                     "p99<20ms,errors<1%",
		" P99.9 <= 1.5s , errors<0.1%": "p99.9<=1.5s,errors<0.1%",
		"p999<300us":                   "p99.9<300µs,errors<1%",
		"max<1s,mean<5ms,rate>=1.5M":   "max<1s,mean<5ms,rate>=1500000,errors<1%",
		"lost=0,errors<0%":             "lost<=0%,errors<=0%",
		"rate>600/m,errors<7%":         "rate>10,errors<7%",
	} {
		if got := objective(t, text).String(); got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
	for text, fix := range map[string]string{
		"":           "in quotes",
		"p99":        "in quotes",
		"p99<20":     "unit",
		"p99>20ms":   "write p99<20ms",
		"p99=20ms":   "write p99<20ms",
		"p99<0s":     "above 0",
		"p101<1s":    "percentile",
		"pNaN<1s":    "percentile",
		"speed<1s":   "percentile",
		"errors<1":   "percentage",
		"rate<5k":    "write rate>5k",
		"p99<20ms,,": "in quotes",
	} {
		if _, err := search.ParseObjective(text); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q: got %v, want an error with %q", text, err, fix)
		}
	}
}

func FuzzParseObjective(f *testing.F) {
	f.Add("p99.9<=20ms,errors<0.1%,lost=0,rate>5k/m,mean<1s")
	f.Fuzz(func(t *testing.T, text string) {
		o, err := search.ParseObjective(text)
		if err != nil {
			return
		}
		if again := objective(t, o.String()); again.String() != o.String() {
			t.Errorf("%q became %q", o, again)
		}
	})
}

func TestJudge(t *testing.T) {
	figures := func(ok, failed, timedOut, lost int64) stats.Stats {
		s := stats.Stats{Requests: stats.Requests{OK: ok, Failed: failed, TimedOut: timedOut}}
		if lost > 0 {
			s.Deliveries = stats.Deliveries{Received: ok, Lost: lost}
		}
		for range ok {
			s.Latency.Record(time.Millisecond)
		}
		return s
	}
	for _, c := range []struct {
		name, objective string
		figures         stats.Stats
		want            search.Outcome
		failures        string
	}{
		{"fast", "p99<2ms,rate>=100", figures(100, 0, 0, 0), search.Pass, ""},
		{"slow", "p99<500us", figures(100, 0, 0, 0), search.Fail, "p99 1 ms"},
		{"time-outs are slower than any limit", "p99<1h,errors<50%", figures(95, 0, 5, 0), search.Fail, "p99 unanswered"},
		{"and so for the mean", "mean<1h,errors<50%", figures(95, 0, 5, 0), search.Fail, "mean unanswered"},
		{"lost messages too", "p99<1h,lost<1%", figures(95, 0, 0, 5), search.Fail, "p99 unanswered, lost 5%"},
		{"fast refusals flatter nothing", "p99<2ms", figures(25, 75, 0, 0), search.Fail, "errors 75%"},
		{"nothing but refusals", "p99<2ms", figures(0, 75, 0, 0), search.Fail, "errors 100%"},
		{"exactly the limit", "errors<1%", figures(99, 1, 0, 0), search.Fail, "errors 1%"},
		{"a limit that binary fractions miss", "errors<=0.7%", figures(993, 7, 0, 0), search.Pass, ""},
		{"no errors allowed, and none", "errors=0", figures(99, 0, 0, 0), search.Pass, ""},
		{"below the least rate", "rate>=101", figures(100, 0, 0, 0), search.Fail, "rate 100/s"},
		{"nothing yet", "p99<2ms", stats.Stats{}, search.Undecided, ""},
	} {
		got := objective(t, c.objective).Judge(search.Figures{Stats: c.figures, Throughput: float64(c.figures.Requests.OK)})
		if got.Outcome != c.want || got.Failures() != c.failures {
			t.Errorf("%s: got %q for %q, want %q for %q", c.name, got.Outcome, got.Failures(), c.want, c.failures)
		}
	}
}
