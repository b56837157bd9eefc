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
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
)

var (
	drawnTargets = flag.Uint64("targets", 200, "how many targets TestSearchOnDrawnTargets draws")
	firstSeed    = flag.Uint64("seed", 0, "the seed of the first")
)

// The search is held to its promise on targets that nobody picked: a hold ten times as
// long at its answer meets the objective, and one above its margin does not.
func TestSearchOnDrawnTargets(t *testing.T) {
	// Simulated time passes quickest on one thread, with few collections.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	counts := map[string]int{}
	var times []time.Duration
	for seed := *firstSeed; seed < *firstSeed+*drawnTargets; seed++ {
		m := drawModel(seed)
		q := searchRun{search: search.Config{By: m.by, Objective: objective(t, m.slo())}, load: m.load}
		q.machine.Grain = m.grain()
		result, last := q.simulate(t, m.server(seed, false))
		checkRecords(t, result, last)
		kind := m.check(seed, result, last)
		counts[kind]++
		counts[string(result.Verdict)]++
		if result.Margin > 0.1 {
			counts["wider margin"]++
		}
		times = append(times, result.Elapsed)
		if kind != "right" || *drawnTargets == 1 {
			t.Logf("seed %d, %s after %v: %v\n%s\n%s", seed, kind, result.Elapsed.Round(time.Second), m, result.Text, path(result, last))
		}
	}
	slices.Sort(times)
	t.Logf("%v; median %v, nine in ten within %v, longest %v", counts, times[len(times)/2], times[len(times)*9/10], times[len(times)-1])
	// The targets are random and so are the holds that check the answers, so a few disagree.
	if n, far := len(times), counts["over 10% too high"]; far > 1+n/40 || far+counts["too high"] > 1+n/15 || counts["too low"] > 1+n/15 {
		t.Error("too many answers were wrong")
	}
}

func (m model) check(seed uint64, result search.Result, last engine.Snapshot) string {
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
	case result.Capacity > 0 && !m.holds(seed, result.Capacity, length):
		if result.Capacity > 1 && !m.holds(seed, result.Capacity/1.1, length) {
			return "over 10% too high"
		}
		return "too high"
	case result.Verdict == search.Found && m.holds(seed, above, length),
		result.Verdict == search.None && m.holds(seed, cmp.Or(result.FailedAt, 10), 10*time.Minute):
		return "too low"
	}
	return "right"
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
