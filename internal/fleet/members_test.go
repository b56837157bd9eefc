package fleet

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

// A staged fleet has no NATS and no agents: the test makes their reports.
type staged struct {
	*Backend
	reports int
}

func stageFleet(names ...string) *staged {
	c := New(Config{Agents: len(names)}, Job{Plan: plan.Plan{Targets: make([]plan.TargetSpec, 1)}})
	for i, name := range names {
		c.hire(application{ID: fmt.Sprint(i), Name: name, Protocol: messageVersion})
	}
	c.Apply(backend.LoadSpec{})
	return &staged{Backend: c}
}

// pass lets time go by, in which only the given agents are heard.
func (s *staged) pass(span time.Duration, heard ...int) (tally backend.Collected) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(reportEvery(s.size)) {
		s.reports++
		for _, agent := range heard {
			s.receive(report{Agent: agent, Number: s.reports, Stage: ready, Tally: backend.Collected{
				Targets:   []backend.TargetUpdate{{State: backend.State{Shards: 1, Reached: s.Now()}}},
				Generator: stats.Generator{Files: 10, CPU: time.Second},
			}})
		}
		tally = s.Collect()
	}
	return tally
}

func TestWhichSilenceLosesAnAgent(t *testing.T) {
	type stretch struct {
		seconds time.Duration
		heard   []int
	}
	both := []int{0, 1}
	for name, c := range map[string]struct {
		stretches []stretch
		live      []int
	}{
		"one, briefly":                  {[]stretch{{4, []int{1}}, {10, both}}, both},
		"one":                           {[]stretch{{6, []int{1}}, {10, both}}, []int{1}},
		"all, while NATS restarts":      {[]stretch{{9, nil}, {10, both}}, both},
		"all, and one comes back later": {[]stretch{{6, nil}, {3, []int{0}}, {10, both}}, both},
		"all, for good":                 {[]stretch{{16, nil}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := stageFleet("a", "b")
				tally := fleet.pass(time.Minute, both...)
				for _, s := range c.stretches {
					tally = fleet.pass(s.seconds*time.Second, s.heard...)
				}
				if live := fleet.command.Live; !slices.Equal(live, c.live) || (tally.Failure != "") != (c.live == nil) {
					t.Errorf("agents %v are live, want %v; failure %q", live, c.live, tally.Failure)
				}
				if g := tally.Generator; g.Files != 10*len(c.live) || g.CPU != 2*time.Second {
					t.Errorf("a lost agent's CPU time counts, and its files do not: %+v", g)
				}
			})
		})
	}
}

func TestAgentsAreListedByName(t *testing.T) {
	var names []string
	for _, agent := range stageFleet("vm10", "vm2", "vm1", "vm2", "vm2").Collect().Agents {
		names = append(names, agent.Name)
	}
	if got := fmt.Sprint(names); got != "[vm1 vm2 vm10 vm2#2 vm2#3]" {
		t.Error(got)
	}
}
