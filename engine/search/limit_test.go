package search_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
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
