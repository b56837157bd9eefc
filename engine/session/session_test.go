package session_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/session/ramp"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

const ms = time.Millisecond

// A setup is a run on simulated time.
type setup struct {
	invalid   func(protocol.Totals) string
	load      engine.Load
	engine    engine.Config
	ramp, slo string
	find      bool
	byUsers   bool
	watcher   session.Watcher
	machine   sim.Machine
}

// doubting is a workload that may distrust its latencies.
type doubting struct {
	*sim.Server
	invalid func(protocol.Totals) string
}

func (d doubting) Describe() protocol.Description {
	about := d.Server.Describe()
	about.Invalid = d.invalid
	return about
}

func at(rate float64) engine.Load { return engine.DefaultLoad().With(engine.Rate, rate) }

func (s setup) run(t *testing.T, target *sim.Server, test func(*testing.T, *session.Session)) {
	config := session.Config{Engine: s.engine, Targets: []session.TargetConfig{{Watcher: s.watcher}}}
	var err error
	if s.ramp != "" {
		config.Ramp, err = ramp.Parse(s.ramp)
		testrig.Check(t, err)
	}
	if s.slo != "" {
		config.Objective, err = search.ParseObjective(s.slo)
		testrig.Check(t, err)
	}
	if s.find {
		config.Search = &search.Config{By: engine.Rate}
	}
	if s.byUsers {
		config.Search.By = engine.Users
	}
	synctest.Test(t, func(t *testing.T) {
		s.engine.Load, s.engine.Workloads = config.First(s.load), []protocol.Workload{doubting{target, s.invalid}}
		s.engine.Driver, s.engine.Threads = s.machine.Driver(), 1
		controller, err := engine.Start(s.engine)
		testrig.Check(t, err)
		run := session.Start(controller, config)
		defer run.Stop(t.Context())
		test(t, run)
	})
}

func last(run session.Run) session.State {
	<-run.Done()
	return run.State()
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > want*0.03 {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func queue(capacity int) *sim.Server {
	return sim.Queue(capacity/100, func() time.Duration { return 10 * ms })
}

func TestLiveFiguresFollowAChange(t *testing.T) {
	target := &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if r.At > 32*time.Second {
			return sim.Reply{After: 100 * ms}
		}
		return sim.Reply{After: ms}
	}}
	s := setup{load: at(100), slo: "p50<20ms", engine: engine.Config{Warmup: 2 * time.Second, Duration: 40 * time.Second}}
	s.run(t, target, func(t *testing.T, run *session.Session) {
		time.Sleep(35500 * ms)
		live := run.State().Targets[0]
		near(t, "the live p50", live.Recent.Latency.Percentile(50).Seconds(), 0.1)
		if live.Live.Outcome != search.Fail || live.Overall.Outcome != search.Pass {
			t.Errorf("live %q, overall %q", live.Live.Outcome, live.Overall.Outcome)
		}
		state := last(run)
		var ok int64
		for _, sample := range state.Targets[0].History {
			ok += sample.Requests.OK
		}
		if n := len(state.Targets[0].History); n != 40 || ok != 4000 || state.Missed() || state.Targets[0].Limit.Kind != search.NoLimit {
			t.Errorf("%d samples hold %d requests; limit %q", n, ok, state.Targets[0].Limit.Text)
		}
	})
}

func TestWhatLimitsTheLoad(t *testing.T) {
	for _, c := range []struct {
		load   engine.Load
		target *sim.Server
		kind   search.LimitKind
		words  string
	}{
		{at(5).With(engine.Connections, 1), sim.Constant(time.Second), search.KnobLimit, "Limited by connections: from 5s to 8s, 1 in flight at 1 s each allows 1/s"},
		{at(200).With(engine.Connections, 50), queue(100), search.TargetLimit, "it answers"},
		{at(200), queue(100), search.TargetLimit, "it answers"},
		{at(50), &sim.Server{Serve: func(sim.Request) sim.Reply { return sim.Reply{Cause: "HTTP 429"} }}, search.NoLimit, ""},
		{at(50), sim.Constant(time.Second), search.NoLimit, ""},
		{at(0.5), sim.Constant(ms), search.NoLimit, ""},
		{engine.DefaultLoad(), queue(100), search.NoLimit, ""},
		{engine.DefaultLoad(), sim.Constant(4 * time.Second), search.NoLimit, ""},
		{engine.DefaultLoad(), &sim.Server{Serve: func(r sim.Request) sim.Reply {
			return sim.Reply{After: 10 * ms, Hang: r.At > time.Second}
		}}, search.TargetLimit, "it is not answering"},
	} {
		setup{load: c.load, engine: engine.Config{Duration: 8 * time.Second}}.run(t, c.target, func(t *testing.T, run *session.Session) {
			if state := last(run); state.Targets[0].Limit.Kind != c.kind || !strings.Contains(state.Targets[0].Limit.Text, c.words) || state.Saturated {
				t.Errorf("got %+v, want %q with %q", state.Targets[0].Limit, c.kind, c.words)
			}
		})
	}
}

func TestAnOutageOutranksLateTimers(t *testing.T) {
	target := &sim.Server{
		Serve: func(r sim.Request) sim.Reply { return sim.Reply{After: ms, Drop: r.At > time.Second} },
		Accept: func(at time.Duration, _ protocol.ConnSlot) error {
			if at > time.Second {
				return errors.New("connection refused")
			}
			return nil
		},
	}
	s := setup{load: at(100), engine: engine.Config{Duration: 8 * time.Second}, machine: sim.Machine{Grain: 17 * ms}}
	s.run(t, target, func(t *testing.T, run *session.Session) {
		if got := last(run).Targets[0].Limit.Text; !strings.Contains(got, "connections are down") {
			t.Error(got)
		}
	})
}

func TestARampLastsAsLongAsItsStages(t *testing.T) {
	s := setup{load: engine.DefaultLoad(), ramp: "rate=100,200,400/2s; rate=400..0/4s", slo: "p99<50ms"}
	s.run(t, queue(300), func(t *testing.T, run *session.Session) {
		time.Sleep(time.Second)
		testrig.Check(t, run.Pause(true))
		time.Sleep(time.Minute)
		testrig.Check(t, run.Pause(false))
		state := last(run)
		near(t, "seconds", state.Snapshot.Measured.Seconds(), 10)
		near(t, "due", float64(state.Targets[0].Total.Requests.Due), 200+400+800+800)
		near(t, "wanted after a stair", state.Targets[0].History[62].Wanted, 200)
		target := state.Targets[0]
		if want := []search.Outcome{search.Pass, search.Pass, search.Fail}; !slices.EqualFunc(target.Verdicts[:3], want, func(v search.StepVerdict, o search.Outcome) bool { return v.Outcome == o }) || target.Best != 1 {
			t.Errorf("steps %q, best %d", target.Verdicts, target.Best)
		}
	})
}

func TestEachSampleWantsWhatFellDueInIt(t *testing.T) {
	s := setup{load: engine.DefaultLoad(), slo: "p99<50ms", find: true, engine: engine.Config{Duration: 6 * time.Second}}
	s.run(t, queue(300), func(t *testing.T, run *session.Session) {
		for _, sample := range last(run).Targets[0].History {
			if wanted := sample.Wanted * sample.Span.Seconds(); math.Abs(wanted-float64(sample.Requests.Due)) > 2 {
				t.Errorf("at %v, %v were wanted and %d fell due", sample.At, wanted, sample.Requests.Due)
			}
		}
	})
}

func TestTheWarmUpHasLiveFigures(t *testing.T) {
	setup{load: at(100), engine: engine.Config{Warmup: time.Minute}}.run(t, sim.Constant(ms), func(t *testing.T, run *session.Session) {
		time.Sleep(5 * time.Second)
		live := run.State().Targets[0]
		near(t, "rate", live.Rate, 100)
		near(t, "wanted", live.History[3].Wanted, 100)
	})
}

func TestAClosedLoopPastItsKneeSaysSoAtTheEnd(t *testing.T) {
	setup{load: engine.DefaultLoad(), ramp: "users=1,2,3,4,8/2s"}.run(t, queue(400), func(t *testing.T, run *session.Session) {
		if got, want := last(run).Targets[0].Limit.Text, "Past the knee: 8 users get 40"; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestASpikesLimitIsWordedAsItWasDuringTheSpike(t *testing.T) {
	setup{load: engine.DefaultLoad(), ramp: "rate=50/2s; rate=600/4s; rate=400/1s; rate=50/4s"}.run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		switch {
		case r.At < 2*time.Second:
			return sim.Reply{After: ms}
		case r.At < 8*time.Second:
			return sim.Reply{Cause: "HTTP 503"}
		}
		return sim.Reply{Cause: "HTTP 500"}
	}}, func(t *testing.T, run *session.Session) {
		if got := last(run).Targets[0].Limit.Text; !strings.Contains(got, "HTTP 503") {
			t.Error(got)
		}
	})
}

func TestTouchingAKnobTakesItFromTheRamp(t *testing.T) {
	setup{load: engine.DefaultLoad(), ramp: "rate=10..110 users=10..110/10s"}.run(t, sim.Constant(ms), func(t *testing.T, run *session.Session) {
		time.Sleep(2 * time.Second)
		testrig.Check(t, run.Set(session.Setting{Knob: engine.Rate, Value: 7}))
		time.Sleep(3 * time.Second)
		if load := run.State().Snapshot.Load; load.Rate != 7 || load.Users < 58 || load.Users > 62 {
			t.Errorf("halfway: %+v", load)
		}
		testrig.Check(t, run.Set(session.Setting{Knob: engine.Users, Value: 3}))
		time.Sleep(time.Minute)
		if state := run.State(); state.Snapshot.Load.Users != 3 || state.Snapshot.Phase != engine.Running || state.Duration != 0 {
			t.Errorf("after the takeover: %s with %+v", state.Snapshot.Phase, state.Snapshot.Load)
		}
		if !run.Interrupt(t.Context()).Interrupted || !errors.Is(run.Pause(true), engine.ErrEnded) {
			t.Error("the run should be over, and marked interrupted")
		}
	})
}

func TestASearchEndsItsRunAndWaitsOutAPause(t *testing.T) {
	setup{load: engine.DefaultLoad(), slo: "p99<50ms", find: true}.run(t, queue(300), func(t *testing.T, run *session.Session) {
		time.Sleep(7 * time.Second)
		testrig.Check(t, run.Pause(true))
		time.Sleep(20 * time.Second)
		if !run.State().Snapshot.Load.Paused {
			t.Error("the search lifted the pause")
		}
		testrig.Check(t, run.Pause(false))
		state := last(run)
		if found := state.Search; found.Capacity > 300 || found.Capacity*(1+found.Margin) < 300 {
			t.Errorf("the capacity is 300/s: %s", found.Text)
		}
		if state.Search.Verdict != search.Found || state.Missed() || state.Interrupted {
			t.Error(state.Search.Text)
		}
		for _, trial := range state.Search.Trials {
			step := slices.IndexFunc(state.Targets[0].Steps, func(s engine.Step) bool { return s.ID == trial.Step })
			if got := state.Targets[0].Verdicts[step]; trial.Outcome == search.Fail && got.Outcome != search.Fail {
				t.Errorf("the step at %v is marked %q, though it failed with %s", trial.Value, got, trial.Text)
			}
		}
	})
}

func TestAKnobEndsASearch(t *testing.T) {
	setup{load: at(20), slo: "p99<50ms"}.run(t, queue(300), func(t *testing.T, run *session.Session) {
		testrig.Check(t, run.Find(engine.Rate))
		time.Sleep(6 * time.Second)
		testrig.Check(t, run.Set(session.Setting{Knob: engine.Rate, Value: 33}))
		time.Sleep(5 * time.Second)
		if state := run.State(); state.Snapshot.Load.Rate != 33 || !state.Search.Stopped || state.Search.Verdict != search.None {
			t.Errorf("rate %v: %s", state.Snapshot.Load.Rate, state.Search.Text)
		}
	})
}

func TestASearchThatIsCalledOffLeavesTheRunToItsObjective(t *testing.T) {
	for slo, missed := range map[string]bool{"": false, "p99<50ms": false, "p99<5ms": true} {
		setup{load: at(20), slo: slo}.run(t, queue(300), func(t *testing.T, run *session.Session) {
			time.Sleep(time.Second)
			testrig.Check(t, run.Find(engine.Rate))
			testrig.Check(t, run.CancelFind())
			if state := run.Stop(t.Context()); state.Missed() != missed {
				t.Errorf("with --slo %q, missed is %t", slo, state.Missed())
			}
		})
	}
}

func TestABacklogAnsweredAfterTheEndDoesNotMeetALeastRate(t *testing.T) {
	for capacity, want := range map[int]string{500: "rate 500/s", 2000: ""} {
		s := setup{load: at(1000), slo: "rate>=1000", engine: engine.Config{Duration: 5 * time.Second}}
		s.run(t, queue(capacity), func(t *testing.T, run *session.Session) {
			if got := last(run).Targets[0].Overall.Failures(); got != want {
				t.Errorf("a capacity of %d/s missed by %q, want %q", capacity, got, want)
			}
		})
	}
}

func TestALongHistoryStaysSmallAndTrue(t *testing.T) {
	// One request in 20 is slow: averaged percentiles would hide it.
	var served int
	target := &sim.Server{Serve: func(sim.Request) sim.Reply {
		if served++; served%20 == 0 {
			return sim.Reply{After: 200 * ms}
		}
		return sim.Reply{After: ms}
	}}
	setup{load: at(1), engine: engine.Config{Duration: 30 * time.Minute}}.run(t, target, func(t *testing.T, run *session.Session) {
		state := last(run)
		history := state.Targets[0].History
		var span time.Duration
		var ok, slow int64
		for _, sample := range history {
			span, ok = span+sample.Span, ok+sample.Requests.OK
			if sample.Latency.Ranked[stats.P99] > 198*ms {
				slow++
			}
		}
		if len(history) > 1200 || len(state.Generator) != len(history) || span != 30*time.Minute || ok != 1800 || slow != 90 {
			t.Errorf("%d samples over %v hold %d requests, and %d are slow", len(history), span, ok, slow)
		}
		near(t, "a recent sample's span", history[len(history)-500].Span.Seconds(), 1)
	})
}

func TestTheWindowStretchesForASlowTarget(t *testing.T) {
	setup{load: engine.DefaultLoad()}.run(t, sim.Constant(5*time.Second), func(t *testing.T, run *session.Session) {
		time.Sleep(34 * time.Second) // the last wave of replies came 4 s ago
		live := run.State().Targets[0]
		near(t, "the window", live.Window.Seconds(), 15)
		near(t, "the live rate", live.Rate, 2)
	})
}

func TestASearchLeavesTheRunAtItsAnswer(t *testing.T) {
	setup{load: at(20), slo: "p99<50ms"}.run(t, queue(300), func(t *testing.T, run *session.Session) {
		testrig.Check(t, run.Find(engine.Rate))
		time.Sleep(2 * time.Minute)
		state := run.State()
		if rate := state.Snapshot.Load.Rate; rate != state.Search.Capacity || state.Targets[0].Live.Outcome != search.Pass {
			t.Errorf("left at %v/s, a %s, after: %s", rate, state.Targets[0].Live.Outcome, state.Search.Text)
		}
	})
}

func TestTheBestStepOfASearchByUsersIsItsAnswer(t *testing.T) {
	setup{load: engine.DefaultLoad().With(engine.Users, 1), slo: "p99<95ms"}.run(t, queue(300), func(t *testing.T, run *session.Session) {
		testrig.Check(t, run.Find(engine.Users))
		time.Sleep(4 * time.Minute)
		state := run.State()
		if best := state.Targets[0].Steps[state.Targets[0].Best]; float64(best.Users) != state.Search.Capacity {
			t.Errorf("the best step has %d users: %s", best.Users, state.Search.Text)
		}
		trials := state.Search.Trials
		for _, step := range state.Targets[0].Steps {
			tried := slices.ContainsFunc(trials, func(t search.Trial) bool { return t.Step == step.ID })
			if within := step.ID >= trials[0].Step && step.ID <= trials[len(trials)-1].Step; within && (step.Load.Purpose == engine.Transition) == tried {
				t.Errorf("step %d: tried %v, with the purpose %v", step.ID, tried, step.Load.Purpose)
			}
		}
	})
}
