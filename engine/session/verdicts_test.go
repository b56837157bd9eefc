package session_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/internal/testrig"
)

func TestASweepHasABestStepAndMayPassTheKnee(t *testing.T) {
	for _, c := range []struct {
		ramp, slo string
		best      int
		missed    bool
	}{
		{"rate=100,200,400/2s", "p99<50ms", 1, false},
		{"rate=100,200,400/2s", "", 1, false},
		{"rate=400,500/2s", "p99<50ms", -1, true},
		{"rate=400,500/2s", "p99<5s", -1, true}, // within the objective, with a backlog
		{"rate=400..600/6s", "p99<5s", -1, true},
		{"rate=100/2s; rate=400/6s", "p99<50ms", 0, true}, // a test of 400/s
	} {
		setup{load: engine.DefaultLoad(), ramp: c.ramp, slo: c.slo}.run(t, queue(300), func(t *testing.T, run *session.Session) {
			if state := last(run); state.Targets[0].Best != c.best || state.Missed() != c.missed {
				t.Errorf("%s: best %d, missed %v", c.ramp, state.Targets[0].Best, state.Missed())
			}
		})
	}
}

func TestASweepHoldsItsStepsToNamedTerms(t *testing.T) {
	mix := func() *sim.Server {
		return &sim.Server{Operations: []string{"browse", "order"}, Weights: protocol.Weights{3, 4}, Serve: func(q sim.Request) sim.Reply {
			return sim.Reply{After: ms + time.Duration(q.Op)*100*ms}
		}}
	}
	for _, c := range []struct {
		ramp, slo string
		missed    bool
	}{
		{"rate=100..101/8m", "order:p50<50ms", true}, // so long that old steps are merged
		{"rate=100,200/4s", "order:rate>=150", true},
		{"rate=100,200/4s", "browse:rate>=130", false},
	} {
		setup{load: engine.DefaultLoad(), ramp: c.ramp, slo: c.slo}.run(t, mix(), func(t *testing.T, run *session.Session) {
			state := last(run)
			for i, step := range state.Targets[0].Steps {
				if step.Merged && step.Operations[1].Stats.Requests.OK > 0 && state.Targets[0].Verdicts[i].Outcome != search.Fail {
					t.Errorf("the merged step %d did not fail", step.ID)
				}
			}
			if state.Missed() != c.missed {
				t.Errorf("%s: missed %v", c.slo, state.Missed())
			}
		})
	}
}

func TestTheLimitLineAgreesWithTheRun(t *testing.T) {
	served := 0
	failing := &sim.Server{Serve: func(sim.Request) sim.Reply {
		if served++; served%20 == 0 {
			return sim.Reply{Cause: "HTTP 500"}
		}
		return sim.Reply{After: ms}
	}}
	var last1s []time.Duration
	limiter := &sim.Server{Serve: func(r sim.Request) sim.Reply {
		for len(last1s) > 0 && last1s[0] <= r.At-time.Second {
			last1s = last1s[1:]
		}
		if len(last1s) >= 150 {
			return sim.Reply{Cause: "HTTP 429"}
		}
		last1s = append(last1s, r.At)
		return sim.Reply{After: ms}
	}}
	for _, c := range []struct {
		ramp   string
		target *sim.Server
		want   string
	}{
		{"rate=100/10s", sim.Constant(2200 * ms), ""},
		{"users=20,40,60/15s", sim.Constant(9900 * ms), ""},
		{"rate=100,400/5s", failing, ""},
		{"rate=100,300/5s", limiter, "Limited by the target for about 4s: from 7s to 10s, 50% of requests fail (HTTP 429)."},
		{"users=1,2,8,32/3s", peaking(), "Past the knee: 32 users get 128/s, and the peak was 498/s with 2."},
	} {
		setup{load: engine.DefaultLoad(), ramp: c.ramp}.run(t, c.target, func(t *testing.T, run *session.Session) {
			if got := last(run).Targets[0].Limit.Text; got != c.want {
				t.Errorf("%s: got %q, want %q", c.ramp, got, c.want)
			}
		})
	}
}

// peaking serves two users quickest.
func peaking() *sim.Server {
	return &sim.Server{Serve: func(r sim.Request) sim.Reply {
		return sim.Reply{After: [...]time.Duration{4 * ms, 4 * ms, 20 * ms, 256 * ms}[min(r.At/(3*time.Second), 3)]}
	}}
}

func TestLatenciesThatCannotBeTrustedAreWithheld(t *testing.T) {
	s := setup{load: at(100), slo: "p99<50ms", invalid: func(totals protocol.Totals) string {
		return strings.Repeat("replies cannot be matched", int(min(totals.Stats.Requests.OK/100, 1)))
	}}
	s.run(t, sim.Constant(ms), func(t *testing.T, run *session.Session) {
		state := last(run)
		total := state.Targets[0].Total
		if state.Snapshot.Failure != "replies cannot be matched" || total.Requests.OK < 100 || total.Latency.Count() > 0 || len(state.Objective) > 0 {
			t.Errorf("failure %q, %+v, %d latencies", state.Snapshot.Failure, total.Requests, total.Latency.Count())
		}
	})
}

func TestEachKindOfLoadHasALineThatIsNoScribble(t *testing.T) {
	got := session.Curves([]session.CurvePoint{
		{Load: engine.DefaultLoad().With(engine.Users, 10), Seconds: 5, Tail: 1}, {Load: engine.DefaultLoad().With(engine.Users, 20), Seconds: 5, Tail: 2}, // a closed loop
		{Load: at(100), Seconds: 1, Tail: 1},
		{Load: at(400), Seconds: 1, Tail: 900, Failed: true},
		{Load: at(200), Seconds: 1, Tail: 3},
		{Load: at(196), Seconds: 25, Tail: 5, Best: true},
		{Load: at(210), Seconds: 2, Tail: 80, Failed: true},
		{Load: at(230), Seconds: 1, Tail: 60, Failed: true},
		{Load: at(300), Seconds: 1, Tail: 2, Unconfirmed: true},
	})
	if want := [][]int{{0, 1}, {2, 5, 6, 3}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAStepWithNoSampleOfANamedTermDoesNotPass(t *testing.T) {
	rare := &sim.Server{Operations: []string{"fast", "slow"}, Weights: protocol.Weights{100, 101}, Serve: func(q sim.Request) sim.Reply {
		return sim.Reply{After: ms + time.Duration(q.Op)*500*ms}
	}}
	setup{load: engine.DefaultLoad(), ramp: "rate=5,10,400/3s", slo: "slow:p99<100ms"}.run(t, rare, func(t *testing.T, run *session.Session) {
		if state := last(run); state.Targets[0].Best >= 0 || !state.Missed() {
			t.Errorf("best %d, missed %v", state.Targets[0].Best, state.Missed())
		}
	})
}

func TestASearchThatRunsOutOfTimeHasMissedUnlessItIsStopped(t *testing.T) {
	for _, stop := range []bool{false, true} {
		setup{load: engine.DefaultLoad(), slo: "p99<50ms", find: true, engine: engine.Config{Duration: 5 * time.Second}}.run(t, sim.Constant(ms), func(t *testing.T, run *session.Session) {
			if time.Sleep(4 * time.Second); stop {
				run.Stop(t.Context())
			}
			if state := last(run); state.Search.Verdict != search.None || state.Missed() == stop {
				t.Errorf("stopped %t: %s, missed %t", stop, state.Search.Verdict, state.Missed())
			}
		})
	}
}

func TestADurationThatEndsWithASweepLeavesItASweep(t *testing.T) {
	for duration, want := range map[time.Duration]bool{6 * time.Second: true, time.Minute: false} {
		setup{load: engine.DefaultLoad(), ramp: "rate=100,200,400/2s", engine: engine.Config{Duration: duration}}.run(t, queue(300), func(t *testing.T, run *session.Session) {
			if got := last(run).Sweep; got != want {
				t.Errorf("for %v: sweep is %t", duration, got)
			}
		})
	}
}

func TestOffEndsADerivedObjective(t *testing.T) {
	setup{load: at(100)}.run(t, sim.Constant(ms), func(t *testing.T, run *session.Session) {
		testrig.Check(t, run.Find(engine.Rate))
		for len(run.State().Objective) == 0 {
			time.Sleep(time.Second)
		}
		testrig.Check(t, run.Set(session.Setting{Option: session.Objective, Text: "off"}))
		if time.Sleep(time.Second); len(run.State().Objective) > 0 {
			t.Errorf("%v is still in force", run.State().Objective)
		}
	})
}
