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

// A fakeFleet has no NATS and no agents: the test makes their reports.
type fakeFleet struct {
	*Backend
	reports int
}

func newFakeFleet(names ...string) *fakeFleet {
	c := New(Config{Agents: len(names)}, Job{Plan: plan.Plan{Targets: make([]plan.TargetSpec, 1)}})
	for i, name := range names {
		c.admit(joinRequest{ID: fmt.Sprint(i), Name: name, Protocol: messageVersion})
	}
	c.Apply(backend.LoadSpec{})
	return &fakeFleet{Backend: c}
}

// pass lets time go by, in which only the given agents are heard.
func (s *fakeFleet) pass(span time.Duration, heard ...int) (collected backend.Collected) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(reportEvery(s.size)) {
		s.reports++
		for _, agent := range heard {
			s.receive(report{Agent: agent, Number: s.reports, Status: ready, Collected: backend.Collected{
				Targets:   []backend.TargetUpdate{{State: backend.State{Shards: 1, Reached: s.Now()}}},
				Generator: stats.Generator{Files: 10, CPU: time.Second},
			}})
		}
		collected = s.Collect()
	}
	return collected
}

func TestWhichSilenceLosesAnAgent(t *testing.T) {
	type period struct {
		seconds time.Duration
		heard   []int
	}
	both := []int{0, 1}
	for name, c := range map[string]struct {
		periods []period
		live    []int
	}{
		"one, briefly":                  {[]period{{4, []int{1}}, {10, both}}, both},
		"one":                           {[]period{{6, []int{1}}, {10, both}}, []int{1}},
		"all, while NATS restarts":      {[]period{{9, nil}, {10, both}}, both},
		"all, and one comes back later": {[]period{{6, nil}, {3, []int{0}}, {10, both}}, both},
		"all, for good":                 {[]period{{16, nil}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := newFakeFleet("a", "b")
				collected := fleet.pass(time.Minute, both...)
				for _, s := range c.periods {
					collected = fleet.pass(s.seconds*time.Second, s.heard...)
				}
				if live := fleet.command.Live; !slices.Equal(live, c.live) || (collected.Failure != "") != (c.live == nil) {
					t.Errorf("agents %v are live, want %v; failure %q", live, c.live, collected.Failure)
				}
				if g := collected.Generator; g.Files != 10*len(c.live) || g.CPU != 2*time.Second {
					t.Errorf("a lost agent's CPU time counts, and its files do not: %+v", g)
				}
			})
		})
	}
}

func TestAgentsAreListedByName(t *testing.T) {
	var names []string
	for _, agent := range newFakeFleet("vm10", "vm2", "vm1", "vm2", "vm2").Collect().Agents {
		names = append(names, agent.Name)
	}
	if got := fmt.Sprint(names); got != "[vm1 vm2 vm10 vm2#2 vm2#3]" {
		t.Error(got)
	}
}
