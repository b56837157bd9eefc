package search

import (
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// heldStep has 1,000 streams, of which it opened 100, each with its first event after 10 ms.
func heldStep(change func(*stats.Stats)) engine.Step {
	s := stats.Stats{Requests: stats.Requests{Due: 100, Held: 100}}
	*s.Timer(0) = stats.Histogram{}.With(100, 10*time.Millisecond)
	change(&s)
	return engine.Step{Duration: 10 * time.Second, Users: 1000, Connections: 1000, Timers: []string{"first-event"}, Stats: s, Settled: s}
}

func TestABoundOnGapsAlsoBoundsSilence(t *testing.T) {
	step := heldStep(func(s *stats.Stats) {
		*s.Timer(1) = stats.Histogram{}.With(50_000, 200*time.Millisecond)
		*s.Timer(2) = stats.Histogram{}.With(9000, 100*time.Millisecond).With(1000, 8*time.Second)
	})
	step.Timers = append(step.Timers, stats.Gap, stats.Silence)
	for text, want := range map[string]Outcome{"gap:p99<5s": Fail, "gap:p50<5s": Pass, "gap:p99<5s,silence:p99<9s": Pass} {
		objective, _ := ParseObjective(text)
		if got := objective.JudgeStep(step, 10*time.Second); got.Outcome != want {
			t.Errorf("%s: got %+v, want %q", text, got, want)
		}
	}
	objective, _ := ParseObjective("gap:p99<5s")
	for ended, want := range map[int64]Outcome{1: Fail, 1000: Pass} {
		step.Settled.Latency = stats.Histogram{}.With(ended, 10*time.Second)
		if got := objective.JudgeStep(step, 10*time.Second); got.Outcome != want {
			t.Errorf("%d streams ended: got %+v, want %q", ended, got, want)
		}
	}
}

func TestATimeOutIsNoSilence(t *testing.T) {
	objective, _ := ParseObjective("gap:p99<1s")
	run := Figures{Timers: []string{stats.Gap, stats.Silence}, Stats: stats.Stats{Requests: stats.Requests{OK: 1000, TimedOut: 1}}}
	*run.Timer(0) = stats.Histogram{}.With(5000, time.Millisecond)
	if got := objective.Judge(run); got.Outcome != Pass {
		t.Errorf("got %+v", got)
	}
}

func TestStepsOfHeldStreams(t *testing.T) {
	objective, err := ParseObjective("first-event:p99<500ms")
	if err != nil {
		t.Fatal(err)
	}
	lose := func(n int64) func(*stats.Stats) {
		return func(s *stats.Stats) { s.Requests.Due, s.Requests.Failed = s.Requests.Due+n, n }
	}
	for name, c := range map[string]struct {
		change func(*stats.Stats)
		want   Outcome
	}{
		"all flow":               {func(*stats.Stats) {}, Pass},
		"5 of 1,000 are lost":    {lose(5), Pass},
		"20 of 1,000 are lost":   {lose(20), Fail},
		"5 have only heartbeats": {func(s *stats.Stats) { s.Requests.Due, s.Requests.Held, s.Eventless = 105, 105, 5 }, Fail},
		"5 are still waiting":    {func(s *stats.Stats) { s.Requests.Due = 105 }, Undecided},
	} {
		if got := objective.JudgeStep(heldStep(c.change), 10*time.Second); got.Outcome != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
