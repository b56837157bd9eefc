package search_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
)

var (
	drawnTargets = flag.Uint64("targets", 20, "how many targets TestSearchOnDrawnTargets draws")
	firstSeed    = flag.Uint64("seed", 0, "the seed of the first")
)

// simulatedMachine wakes rarely enough to be quick, and too often to be blamed.
var simulatedMachine = sim.Machine{Grain: 4 * ms}

// The search is held to its promise on targets that nobody picked: a hold ten times as
// long at its answer meets the objective, and one above its margin does not.
func TestSearchOnDrawnTargets(t *testing.T) {
	// Simulated time passes quickest on one thread, with few collections.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	counts := map[string]int{}
	var times []time.Duration
	for seed := *firstSeed; seed < *firstSeed+*drawnTargets; seed++ {
		m := drawModel(seed)
		q := searchRun{search: search.Config{By: m.by, Objective: objective(t, m.slo)}, load: m.load, machine: simulatedMachine}
		result, last := q.simulate(t, m.server(seed, false))
		checkRecords(t, result, last)
		kind := m.check(t, seed, result, last)
		counts[kind]++
		counts[string(result.Verdict)]++
		if result.Margin > 0.1 {
			counts["wider margin"]++
		}
		times = append(times, result.Elapsed)
		if kind != "right" || *drawnTargets < 50 {
			t.Logf("seed %d, %s after %v: %v\n%s\n%s", seed, kind, result.Elapsed.Round(time.Second), m, result.Text, path(result, last))
		}
	}
	slices.Sort(times)
	t.Logf("%v; median %v, nine in ten within %v, longest %v", counts, times[len(times)/2], times[len(times)*9/10], times[len(times)-1])
	// The targets are random and so are the holds that check the answers, so a few disagree.
	if n := len(times); counts["too high"] > 1+n/40 || counts["too low"] > 1+n/20 {
		t.Error("too many answers were wrong")
	}
}

func (m model) check(t *testing.T, seed uint64, result search.Result, last engine.Snapshot) string {
	length, above := 150*time.Second, result.Capacity*(1+result.Margin)
	for _, step := range last.Targets[0].Steps {
		if step.ID == result.Step {
			length = 10 * step.Duration
		}
	}
	if m.by != engine.Rate {
		above = math.Ceil(above)
	}
	switch {
	case result.Stopped:
		return "unfinished"
	case result.Capacity > 0 && !m.holds(t, seed, result.Capacity, length):
		return "too high"
	case result.Verdict == search.Found && m.holds(t, seed, above, length),
		result.Verdict == search.None && m.holds(t, seed, cmp.Or(result.FailedAt, 10), 10*time.Minute):
		return "too low"
	}
	return "right"
}

// holds makes a plain run, and says whether it met the objective and kept up.
func (m model) holds(t *testing.T, seed uint64, value float64, length time.Duration) (met bool) {
	synctest.Test(t, func(t *testing.T) {
		config := engine.Config{Workloads: []protocol.Workload{m.server(seed+1<<32, true)}, Load: m.load.With(m.by, value)}
		config.Driver, config.Threads, config.Duration = simulatedMachine.Driver(), 1, length
		c, err := engine.Start(config)
		if err != nil {
			t.Fatal(err)
		}
		for c.Snapshot().Phase != engine.Done {
			time.Sleep(10 * time.Second)
		}
		target := c.Snapshot().Targets[0]
		met = objective(t, m.slo).JudgeStep(target.LastStep(), target.Measured).Outcome == search.Pass
	})
	return met
}

// checkRecords fails a test in which a trial passed whose final figures miss the objective.
func checkRecords(t *testing.T, result search.Result, last engine.Snapshot) {
	t.Helper()
	for _, trial := range result.Trials {
		for _, target := range last.Targets {
			at := slices.IndexFunc(target.Steps, func(step engine.Step) bool { return step.ID == trial.Step })
			if at < 0 || trial.Outcome != search.Pass {
				continue
			}
			step := target.Steps[at]
			figures := search.Figures{Stats: step.Stats, Throughput: math.Inf(1), Operations: step.Operations, Connections: step.Connections}
			if verdict := result.Objective.Judge(figures); verdict.Outcome == search.Fail {
				t.Errorf("the trial of %v passed with %s", trial.Value, verdict.Failures())
			}
		}
	}
}

func path(result search.Result, last engine.Snapshot) string {
	var trials []string
	for _, trial := range result.Trials {
		for _, step := range last.Targets[0].Steps {
			if step.ID == trial.Step {
				trials = append(trials, fmt.Sprintf("%v %s %.0fs", trial.Value, cmp.Or(string(trial.Outcome), "open"), step.Duration.Seconds()))
				if *drawnTargets == 1 {
					trials[len(trials)-1] += fmt.Sprintf(" from %.0fs, %.0f/s, %s\n", step.Start.Seconds(), trial.Throughput, trial.Text)
				}
			}
		}
	}
	return strings.Join(trials, ", ")
}
