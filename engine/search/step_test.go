package search_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

// recorded is a step of 10 s at 100/s, in which latency says how each request went.
func recorded(latency func(i int, due time.Duration) (time.Duration, bool)) engine.Step {
	step := engine.Step{Load: load(knobs{engine.Rate: 100}), Duration: 10 * time.Second, Connections: 10}
	s := &step.Settled
	for i := range 1000 {
		due := time.Duration(i) * 10 * ms
		s.Requests.Due++
		if took, ended := latency(i, due); ended {
			s.Requests.OK++
			if s.Record(due, due, due+took); due+took < step.Duration {
				s.Replies++
			}
		}
	}
	step.Stats = *s
	return step
}

func TestAStepIsJudgedByItsRecord(t *testing.T) {
	open := func(n int) engine.Step {
		return recorded(func(i int, _ time.Duration) (time.Duration, bool) { return ms, i >= n })
	}
	slow := recorded(func(int, time.Duration) (time.Duration, bool) { return 2200 * ms, true })
	queueing := recorded(func(_ int, due time.Duration) (time.Duration, bool) { return ms + due/4, true })
	short := open(0)
	short.Connections, short.Unopened, short.Cause = 60, 40, "connection refused"
	for _, c := range []struct {
		name, objective string
		step            engine.Step
		age             time.Duration
		want            search.StepVerdict
	}{
		{"too few open to matter", "p99<20ms", open(5), 0, search.StepVerdict{Outcome: search.Pass, Text: "p99 1 ms"}},
		{"open ones could be errors", "p99<20ms,errors<0.1%", open(5), time.Second, search.StepVerdict{}},
		{"open ones could yet be in time", "p99<2s", open(50), time.Second, search.StepVerdict{}},
		{"open ones are too old", "p99<2s", open(50), 3 * time.Second, search.StepVerdict{Outcome: search.Fail, Text: "p99 2.99 s or more"}},
		{"slow and healthy", "p99<3s,rate>=5k", slow, time.Minute, search.StepVerdict{Outcome: search.Pass, Text: "p99 2.2 s"}},
		{"a growing backlog", "p99<3s", queueing, time.Minute, search.StepVerdict{Outcome: search.Fail, Text: "only 80/s answered"}},
		{"missing connections", "p99<3s", short, 0, search.StepVerdict{Outcome: search.Fail, Text: "only 60 connections open (connection refused)"}},
	} {
		if got := objective(t, c.objective).JudgeStep(c.step, c.step.Duration+c.age); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
	if _, throughput, _ := slow.Point(); throughput != 100 {
		t.Errorf("a slow and healthy target has a throughput of %v, want 100", throughput)
	}
}

func TestWhatAnObjectiveImplies(t *testing.T) {
	requests := func(ok, failed int64) stats.Stats {
		return stats.Stats{Requests: stats.Requests{OK: ok, Failed: failed}}
	}
	shop := search.Figures{Stats: requests(995, 5), Operations: []engine.Row{{Name: "browse", Stats: requests(995, 0)}, {Name: "check out", Stats: requests(0, 5)}}}
	sockets := search.Figures{Stats: requests(10_000, 0), Connections: 100}
	sockets.Dropped = 100
	for _, c := range []struct {
		objective string
		figures   search.Figures
		failures  string
	}{
		{"errors<1%", shop, "check out:errors 100%"},
		{"check out:errors<=100%", shop, ""},
		{"errors<60%", shop, ""},
		{"errors<1%", sockets, "dropped 100%"},
		{"dropped<200%", sockets, ""},
	} {
		if got := objective(t, c.objective).Judge(c.figures).Failures(); got != c.failures {
			t.Errorf("%s: got %q, want %q", c.objective, got, c.failures)
		}
	}
	err := objective(t, "chekout:p99<1s").CheckNames(protocol.Description{Operations: []string{"browse", "checkout"}})
	if err == nil || !strings.Contains(err.Error(), "browse, checkout") {
		t.Errorf("an unknown name: %v", err)
	}
}
