package bottleneck

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// A moment is a target that serves 100/s at most, under one load.
type moment struct {
	load float64 // the wanted rate over that capacity
	use  float64 // the same, up to 1
}

func (m moment) over(yes, no float64) float64 {
	if m.load > 1 {
		return yes
	}
	return no
}

func read(source, name string, unit stats.Unit, value, limit float64) stats.Reading {
	return stats.Reading{Source: source, Name: name, Unit: unit, Value: value, Limit: limit}
}

// process is one on four cores, whose busiest thread also waits for a core.
func process(cores, busiest, waits float64) []stats.Reading {
	return []stats.Reading{
		read("app", stats.CPU, stats.Cores, cores, 4), read("app", stats.BusiestThread, stats.Share, busiest, 1),
		read("app", stats.ThreadDemand, stats.Share, busiest+waits, 1), read("app", stats.CoreWait, stats.Cores, waits, 0),
	}
}

// explain takes a target through the loads of a search. Past the knee its requests queue
// inside it or, if it refuses, fail.
func explain(refuses bool, readings func(moment) []stats.Reading) Finding {
	r := Record{firstConnect: time.Millisecond}
	var knee Knee
	for i, rate := range []float64{20, 40, 80, 160, 110, 97, 104} {
		m := moment{rate / 100, min(rate/100, 1)}
		step := engine.Step{ID: i + 1, Load: engine.DefaultLoad().With(engine.Rate, rate), Duration: 4 * time.Second}
		took := 10 * time.Millisecond
		if !refuses {
			took *= time.Duration(m.over(20, 1))
		}
		for range int(400 * m.use) {
			step.Settled.Latency.Record(took)
		}
		ok := step.Settled.Latency.Count()
		step.Settled.Service, step.Settled.Replies = step.Settled.Latency, ok
		step.Settled.Requests = stats.Requests{Due: int64(4 * rate), OK: ok, Failed: int64(4*rate) - ok}
		l := &level{step: step.ID, load: step.Load}
		r.levels = append(r.levels, l)
		for range 8 {
			for _, reading := range append(readings(m), read(client, replies, "", 100*m.use, 0), read(client, latency, "", took.Seconds(), 0), read(client, bandwidth, "", 1.25e6*m.use, 0)) {
				r.add(l, reading)
			}
		}
		if m.load > 1 {
			knee.Failed = append(knee.Failed, step)
		} else {
			knee.Passed, knee.Best = append(knee.Passed, step), step
		}
	}
	return r.Explain(knee)
}

func TestEvidence(t *testing.T) {
	type readings = []stats.Reading
	files := func(m moment) readings {
		return readings{read("app", stats.OpenFiles, stats.Count, m.over(64, 30), 64)}
	}
	for _, c := range []struct {
		what     string
		kind     Kind
		text     string
		refuses  bool
		readings func(moment) readings
	}{
		{what: "all cores", kind: CPU, text: "app used 3.9 of 4 cores at the knee", readings: func(m moment) readings { return process(3.9*m.use, m.use/2, 0) }},
		{what: "one thread", kind: Thread, text: "ran 100% of the time at the knee; all its threads used 1.1 of 4 cores", readings: func(m moment) readings { return process(1.1*m.use, m.use, 0) }},
		{what: "a thread that others keep from a core", kind: CPU, text: "ran 40% of the time, and waited for a core that others had for 60% more", readings: func(m moment) readings { return process(0.4*m.use, 0.4*m.use, 0.6*m.use) }},
		{what: "a quota", kind: Throttled, text: "0.5 of 0.5 cores", readings: func(m moment) readings {
			return readings{read("app", stats.CPU, stats.Cores, m.use/2, 0.5), read("app", stats.Throttled, stats.Share, m.over(1, 0), 1)}
		}},
		{what: "a host", kind: CPU, text: "on db, to 8 of 8 cores", readings: func(m moment) readings { return readings{read("db", stats.HostCPU, stats.Cores, 8*m.use, 8)} }},
		{what: "an event loop", kind: Thread, text: "lag rose from 10 ms to 80 ms", readings: func(m moment) readings {
			return readings{read("page", stats.CPU, stats.Cores, m.use, 0), read("page", stats.LoopLag, stats.Seconds, m.over(0.08, 0.01), 0)}
		}},
		{what: "paging", kind: Memory, text: "1 GB of 1 GB", readings: func(m moment) readings {
			return readings{read("app", stats.Memory, stats.Bytes, m.use*(1<<30), 1<<30), read("app", stats.MajorFaults, stats.PerSecond, m.over(900, 0), 0)}
		}},
		{what: "a file limit", kind: Connections, text: "app had 64 of 64 open files", refuses: true, readings: files},
		{what: "a link", kind: Network, text: "of 1 Gbit/s, carried 950 Mbit/s", readings: func(m moment) readings {
			return readings{read("vm", stats.Network, stats.BytesPerSecond, 118.75e6*m.use, 125e6)}
		}},
		{what: "a queue before a link", kind: Network, text: "10 Mbit/s, while the time to connect rose from 1 ms to 100 ms", readings: func(m moment) readings {
			return readings{read(client, connectTime, "", m.over(0.1, 0.001), 0), read("knee", stats.LeastTrip, "", m.over(0.1, 0.001), 0)}
		}},
		{what: "a disk", kind: Metric, text: correlation, readings: func(m moment) readings { return readings{read("db", stats.DiskBusy, stats.Share, m.use, 1)} }},

		{what: "an idle process", kind: Unknown, text: "The CPU of app is not the limit (0.25 of 4 cores).", readings: func(m moment) readings { return process(m.use/4, m.use/4, 0) }},
		{what: "CPU that overload burns", kind: Unknown, text: "busiest thread ran 100%", readings: func(m moment) readings { return process(m.over(1, m.use/2), m.over(1, m.use/2), 0) }},
		{what: "a thread that spins", kind: Unknown, text: "busy at any load", readings: func(moment) readings { return process(1, 1, 0) }},
		{what: "threads under one lock", kind: Unknown, text: "if 1 of its threads can run at a time", readings: func(m moment) readings { return process(m.use, m.use/8, 0) }},
		{what: "a page that cannot see a quota", kind: Unknown, text: "page used 0.25 cores.", readings: func(m moment) readings { return readings{read("page", stats.CPU, stats.Cores, m.use/4, 0)} }},
		{what: "a host that others keep busy", kind: Unknown, text: "All programs on db", readings: func(moment) readings { return readings{read("db", stats.HostCPU, stats.Cores, 8, 8)} }},
		{what: "a full cache", kind: Unknown, text: "may be only an effect", readings: func(moment) readings { return readings{read("app", stats.Memory, stats.Bytes, 1<<30, 1<<30)} }},
		{what: "files that a queue used up", kind: Unknown, text: "may be only an effect", readings: files},
		{what: "delayed acknowledgements, and a knee that is late", kind: Unknown, readings: func(m moment) readings {
			return readings{read(client, connectTime, "", m.over(0.04, 0.001), 0), read("knee", stats.RoundTrip, "", m.over(0.04, 0.01), 0), read("knee", stats.LeastTrip, "", 0.001, 0)}
		}},
		{what: "a link that loses packets at any load", kind: Unknown, readings: func(m moment) readings {
			return readings{read("knee", stats.OutOfOrder, "", 0.02*math.Round(m.use), 0)}
		}},
		{what: "one shard", kind: Unknown, text: "Only b is slow: it takes 200 ms", readings: func(m moment) readings {
			return readings{read(endpoint, "a", "", 0.01, 0), read(endpoint, "b", "", m.over(0.2, 0.01), 0)}
		}},
	} {
		got := explain(c.refuses, c.readings)
		if got.Kind != c.kind || !strings.Contains(got.Text, c.text) || strings.Contains(got.Text, "not the limit") != strings.Contains(c.text, "not the limit") {
			t.Errorf("%s: %s: %s", c.what, got.Kind, got.Text)
		}
	}
}

func TestASampleBelongsToOneLoadOrToNone(t *testing.T) {
	var r Record
	began := time.Now()
	now := engine.Snapshot{RunSnapshot: engine.RunSnapshot{Phase: engine.Running}, Targets: make([]engine.TargetSnapshot, 1)}
	target := &now.Targets[0]
	for tick := 1; tick <= 24; tick++ {
		before := target.Measured
		target.Measured += time.Second / 4
		if tick%8 == 1 {
			now.Load = engine.DefaultLoad().With(engine.Rate, float64(tick))
			target.Steps = append(target.Steps, engine.Step{ID: tick, Load: now.Load, Start: before})
		}
		at := began.Add(target.Measured)
		whole := stats.Reading{Source: "app", Name: stats.CPU, Value: now.Load.Rate, At: at, Span: time.Second}
		r.Observe(engine.Snapshot{RunSnapshot: now.RunSnapshot, Targets: []engine.TargetSnapshot{*target}}, 0, at, []stats.Reading{whole})
	}
	for i, l := range r.levels {
		// Of eight samples the first four began under the load before, or too soon after it.
		if got := l.of(r.find("app", stats.CPU)); got.n != 4 || got.mean() != target.Steps[i].Load.Rate || len(r.levels) != 3 {
			t.Errorf("level %d of %d has %+v", i, len(r.levels), got)
		}
	}
}

func TestAStepOfJourneysLeavesOutTheWayToIt(t *testing.T) {
	var r Record
	began, load := time.Now(), engine.DefaultLoad().With(engine.Users, 300)
	transition := load
	transition.Purpose = engine.Transition
	steps := []engine.Step{{ID: 1, Load: transition, Thinking: 5 * time.Second}, {ID: 2, Load: load, Thinking: 5 * time.Second, Start: 5 * time.Second}}
	for second := 1; second <= 10; second++ {
		target := engine.TargetSnapshot{Measured: time.Duration(second) * time.Second, Steps: steps[:1+second/6]}
		at := began.Add(target.Measured)
		pool := stats.Reading{Source: "app", Name: "pool", Value: float64(min(second-1, 5)), At: at}
		r.Observe(engine.Snapshot{RunSnapshot: engine.RunSnapshot{Phase: engine.Running, Load: load}, Targets: []engine.TargetSnapshot{target}}, 0, at, []stats.Reading{pool})
	}
	if got := r.levels[len(r.levels)-1].of(r.find("app", "pool")); got.n != 5 || got.mean() != 5 {
		t.Errorf("the step has %+v", got)
	}
}

func TestALongRampKeepsTheSeriesOfFewLevels(t *testing.T) {
	var r Record
	for i := range 2 * maxLevels {
		at := time.Duration(i) * time.Second
		r.enter(i+1, engine.DefaultLoad().With(engine.Rate, float64(i+1)), at, at)
		r.add(r.levels[len(r.levels)-1], stats.Reading{Name: "queue", Role: stats.Series})
	}
	if kept := over(r.details.series[0], r.levels).n; len(r.levels) != maxLevels || kept > maxDetailedLevels || kept < maxDetailedLevels/2 {
		t.Errorf("%d levels are kept, %v of them with their series", len(r.levels), kept)
	}
}
