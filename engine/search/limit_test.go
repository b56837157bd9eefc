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

func TestAShortfallIsBlamedOnWhoeverMakesTheLoad(t *testing.T) {
	busy := func(cpu time.Duration) stats.Generator {
		return stats.Generator{Cores: 2, CPU: cpu, Busy: []time.Duration{time.Second}}
	}
	for words, run := range map[string]engine.RunSnapshot{
		"knee is out of CPU":                  {Generator: busy(time.Second)},
		"other programs leave knee only 20% ": {Generator: busy(200 * ms)},
		"agent vm is out of CPU":              {Agents: []stats.Agent{{Name: "vm", Generator: busy(time.Second)}}},
		"agent vm is not heard from":          {Agents: []stats.Agent{{Name: "vm", Silence: 2 * time.Second}}},
	} {
		before, after := engine.Snapshot{}, engine.Snapshot{RunSnapshot: run}
		after.Age, after.Load, after.Targets = time.Second, load(knobs{engine.Rate: 100}), []engine.TargetSnapshot{{Measured: time.Second}}
		before.Agents = make([]stats.Agent, len(after.Agents))
		if got := search.Diagnose(before, after, 0); got.Kind != search.MachineLimit || !strings.Contains(got.Text, words) {
			t.Errorf("got %q, want %q", got.Text, words)
		}
	}
}

func TestRequestsThatAllFailAreALimitOnlyIfSomeHadSucceeded(t *testing.T) {
	for replies, want := range map[int64]string{0: "", 5: "Limited by the target: all requests fail (cut short)."} {
		before, after := engine.Snapshot{Targets: make([]engine.TargetSnapshot, 1)}, engine.Snapshot{}
		before.Targets[0].Total.Replies = replies
		now := engine.TargetSnapshot{Measured: time.Second, Errors: []engine.Cause{{Text: "cut short", Count: 6}}}
		now.Total.Replies, now.Total.Waited, now.Total.Requests = replies, 6, stats.Requests{Due: 6, Failed: 6}
		now.Actual.Users, now.Actual.Connections = 2, 2
		after.Age, after.Load, after.Targets = time.Second, load(knobs{engine.Users: 2}), []engine.TargetSnapshot{now}
		if got := search.Diagnose(before, after, 0); got.Text != want {
			t.Errorf("after %d replies: got %q, want %q", replies, got.Text, want)
		}
	}
}

func TestALimitOfKneesOwnIsNotTheTargets(t *testing.T) {
	now := engine.TargetSnapshot{Measured: time.Second, Errors: []engine.Cause{{Text: "send: " + protocol.CauseOwnLimit + "8 calls", Count: 50}}}
	now.Total.Replies, now.Total.Requests = 50, stats.Requests{Due: 100, OK: 50, Failed: 50}
	after := engine.Snapshot{Targets: []engine.TargetSnapshot{now}}
	after.Age, after.Load = time.Second, load(knobs{engine.Rate: 100})
	if got := search.Diagnose(engine.Snapshot{}, after, 0); got.Text != "Limited by this machine: it met knee's limit of 8 calls." {
		t.Errorf("got %q", got.Text)
	}
}

func TestATargetWhoseStreamsFlowIsAnswering(t *testing.T) {
	now := engine.TargetSnapshot{Measured: time.Second}
	now.Total.Waited, now.Total.Requests.Due = 1, 1
	now.Total.Timer(0).Record(ms)
	after := engine.Snapshot{Targets: []engine.TargetSnapshot{now}}
	after.Age, after.Load = time.Second, load(knobs{engine.Users: 2})
	if got := search.Diagnose(engine.Snapshot{}, after, 0); got.Kind != search.NoLimit {
		t.Errorf("got %q", got.Text)
	}
	after.Targets[0].Timers = []string{stats.Silence}
	if got := search.Diagnose(engine.Snapshot{}, after, 0); !strings.Contains(got.Text, "not answering") {
		t.Errorf("with only silence, got %q", got.Text)
	}
}
