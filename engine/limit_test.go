package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

func TestAShortfallIsBlamedOnWhoeverMakesTheLoad(t *testing.T) {
	busy := func(cpu time.Duration) stats.Generator {
		return stats.Generator{Cores: 2, CPU: cpu, Busy: []time.Duration{time.Second}}
	}
	for words, after := range map[string]engine.Snapshot{
		"knee is out of CPU":                  {Generator: busy(time.Second)},
		"other programs leave knee only 20% ": {Generator: busy(200 * ms)},
		"agent vm is out of CPU":              {Agents: []stats.Agent{{Name: "vm", Generator: busy(time.Second)}}},
		"agent vm is not heard from":          {Agents: []stats.Agent{{Name: "vm", Silence: 2 * time.Second}}},
	} {
		after.Age, after.Load, after.Targets = time.Second, load(knobs{engine.Rate: 100}), []engine.TargetSnapshot{{Measured: time.Second}}
		before := engine.Snapshot{Agents: make([]stats.Agent, len(after.Agents))}
		if got := engine.Diagnose(before, after, 0); got.Kind != engine.MachineLimit || !strings.Contains(got.Text, words) {
			t.Errorf("got %q, want %q", got.Text, words)
		}
	}
}

func TestALocalTargetIsKnownByAnyFormOfItsURL(t *testing.T) {
	for _, url := range []string{"http://localhost/", "ws://127.0.0.1:5084-5307/echo", "redis://:***@[::1]:6379", "http://127.0.0.1/100%"} {
		target := engine.TargetSnapshot{URL: url, Measured: time.Second}
		target.Total.Latency.Record(time.Second)
		target.Lateness.Record(10 * ms)
		after := engine.Snapshot{Load: load(knobs{engine.Rate: 100}), Targets: []engine.TargetSnapshot{target}}
		if got := engine.Diagnose(engine.Snapshot{}, after, 0); !strings.Contains(got.Text, "the target shares it") {
			t.Errorf("%s: got %q", url, got.Text)
		}
	}
}
