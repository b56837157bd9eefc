package report

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/stats"
)

func TestTheBottleneckIsInEveryReportAsText(t *testing.T) {
	state := ended(answered(1000, time.Millisecond))
	state.Search = &search.Result{Verdict: search.Found, Capacity: 100}
	const name = "pool{a=\"<b>\x1b[2J\"}"
	target := &state.Targets[0]
	target.Bottleneck = bottleneck.Finding{Kind: bottleneck.Metric, Name: name, Text: name + " stopped at 4."}
	target.Recovery = bottleneck.Recovery{Recovered: true, Took: 13 * time.Second, Text: "After overload it recovered in 13 s."}
	target.Usage = []bottleneck.Usage{{Cost: 2500 * time.Microsecond, Readings: []stats.Reading{{Source: "app", Name: stats.CPU, Unit: stats.Cores, Value: 0.25}}}}
	r := reportOf(state)
	if s := r.Search; s.Bottleneck.Kind != "metric" || *s.RecoverySeconds != 13 || r.Targets[0].Steps[0].CPU != 2.5 {
		t.Errorf("got %+v", s)
	}
	summary := func(w io.Writer) error { return r.WriteSummary(w, Style{}) }
	for _, text := range []string{written(t, summary), written(t, r.writeHTML)} {
		for _, want := range []string{"stopped at 4.", "recovered in 13 s.", "What the steps cost app", "2.5 ms"} {
			if !strings.Contains(text, want) {
				t.Errorf("%q is missing", want)
			}
		}
		if strings.Contains(text, "\x1b") || strings.Contains(text, "<html") && strings.Contains(text, `a="<b>`) {
			t.Error("a metric's label did not stay text")
		}
	}
}
