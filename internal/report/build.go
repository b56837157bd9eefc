package report

import (
	"math"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/presets/plan"
)

// About is what a report says beyond the run's state.
type About struct {
	Version string
	Plan    plan.Plan // without secrets
	Seed    uint64
	// FailureSamples puts the failure samples into the report's files as well as its summary.
	FailureSamples bool
}

// New makes the report of a run, which need not have ended.
func New(state session.State, about About) *Report {
	snapshot := state.Snapshot
	r := &Report{
		Format:      Format,
		Version:     about.Version,
		Started:     state.Started.Round(time.Millisecond),
		Seconds:     snapshot.Measured.Seconds(),
		Interrupted: state.Interrupted || snapshot.Phase != engine.Done,
		Partial:     snapshot.Phase != engine.Done,
		Failure:     snapshot.Failure,
		Settings:    Settings{about.Plan.CommandLine(), about.Plan, state.PerMinute, about.Seed},
		Published:   about.Plan.Published,
		Objective:   objectiveOf(state),
		Sweep:       state.Sweep,
		Search:      searchOf(state.Search),
		Targets:     []TargetReport{},
		Generator:   generatorOf(state),
		Machine:     thisMachine(),
	}
	r.Settings.Settings = append([]plan.Setting{}, about.Plan.Settings...) // a list, even if empty
	r.Settings.Targets = append([]plan.TargetSpec{}, about.Plan.Targets...)
	for i, target := range state.Targets {
		if snapshot.Phase == engine.WarmingUp {
			target, r.Seconds = unmeasured(target), 0
		}
		r.Targets = append(r.Targets, targetOf(target, len(state.Objective) > 0))
		r.Targets[i].explain(target)
		alone := state
		alone.Targets = state.Targets[i : i+1]
		r.Targets[i].Missed = r.Objective != nil && alone.Missed()
	}
	if snapshot.Phase != engine.WarmingUp {
		r.AddFailureSamples(state)
	}
	if about.FailureSamples {
		r = r.withAllSamples()
	}
	if r.Search != nil && len(r.Targets) > 0 {
		r.Search.explain(r.Targets)
		if found := r.foundStep(r.Targets[0]); found != nil {
			r.Search.DeliveryRate = found.DeliveryRate
		}
	}
	if len(r.Targets) == 2 && !r.crowdedOut() {
		r.Difference = differenceOf(r.Targets[0], r.Targets[1])
		r.Difference.Figures = each(r.targetDiffs(), func(m figureDiff) Change { return m.change(NoTolerance) })
	}
	for _, agent := range snapshot.Agents {
		r.Agents = append(r.Agents, agentOf(agent, snapshot.Measured, snapshot.Load.WantedRate() > 0))
	}
	return r
}

// unmeasured drops the figures of a warm-up, which lie outside all counts.
func unmeasured(t session.TargetState) session.TargetState {
	return session.TargetState{Label: t.Label, TargetSnapshot: engine.TargetSnapshot{
		URL: t.URL, Protocol: t.Protocol, Summary: t.Summary, FanOut: t.FanOut, ListenOnly: t.ListenOnly,
		Connections: t.Connections, PeakConnections: t.PeakConnections,
	}}
}

func objectiveOf(state session.State) *Objective {
	if len(state.Objective) == 0 {
		return nil
	}
	percent, limit, _ := state.Objective.Latency()
	return &Objective{Text: state.Objective.String(), Missed: state.Missed(), Percentile: percent, Limit: millis(limit)}
}

func searchOf(result *search.Result) *Search {
	if result == nil {
		return nil
	}
	made := &Search{
		Verdict: result.Verdict, Capacity: result.Capacity, FailedAt: result.FailedAt,
		Step: result.Step, Margin: result.Margin,
		By: result.By.String(), Text: result.Text, Derived: result.Derived, Stopped: result.Stopped,
		Limit: limitOf(result.Limit), Seconds: result.Elapsed.Seconds(), Trials: []Trial{},
	}
	// An unfinished search is recorded as stopped, in case the run is killed before the next save.
	if result.Verdict == "" {
		made.Verdict, made.Stopped = search.AtLeast, true
		if result.Capacity == 0 {
			made.Verdict = search.None
		}
		made.Text = "The search had not finished: " + result.Text
	}
	if bounds := made.capacityRange(); made.Capacity > 0 {
		made.Interval = &[2]*float64{finite(bounds.Low), finite(bounds.High)}
	}
	for _, t := range result.Trials {
		made.Trials = append(made.Trials, Trial{t.Step, t.Value, rounded(t.Throughput), t.Outcome, t.Text})
	}
	return made
}

func limitOf(limit search.Limit) *Limit {
	if limit.Kind == search.NoLimit {
		return nil
	}
	named := &Limit{Kind: limit.Kind, Text: limit.Text}
	if limit.Kind == search.KnobLimit {
		named.Knob = limit.Knob.String()
	}
	return named
}

func differenceOf(a, b TargetReport) *Difference {
	d := &Difference{Rate: rounded(b.pacedThroughput() - a.pacedThroughput())}
	if x, y := a.Ranked, b.Ranked; x != nil && y != nil {
		d.Latency = Ranked{added(x.P50, y.P50), added(x.P90, y.P90), added(x.P99, y.P99), added(x.P999, y.P999)}
	}
	return d
}

func added(first, second *Millis) *Millis {
	if first == nil || second == nil {
		return nil
	}
	return new(millis(second.duration() - first.duration()))
}

func generatorOf(state session.State) Generator {
	now := state.Snapshot.Generator
	g := Generator{
		CPUSeconds: now.CPU.Seconds(), Saturated: state.Saturated, Seconds: state.Snapshot.Age.Seconds(),
		Driver: now.Driver, Cores: now.Cores, Shards: len(now.Busy), PeakMemory: now.Memory, FileLimit: now.FileLimit,
		Series: make([]GeneratorSample, len(state.Generator)),
	}
	for i, s := range state.Generator {
		g.PeakMemory = max(g.PeakMemory, s.Memory)
		g.Series[i] = GeneratorSample{rounded(s.At.Seconds()), rounded(s.CPU), rounded(s.Busiest), s.Memory, s.Goroutines, s.Threads, s.Files}
	}
	return g
}

func agentOf(a stats.Agent, measured time.Duration, scheduled bool) Agent {
	return Agent{
		Row:        rowOf(engine.Row{Name: a.Name, Stats: a.Total}, measured, scheduled, nil),
		CPUSeconds: a.Generator.CPU.Seconds(), Cores: a.Generator.Cores, Lost: a.Lost,
		ClockOffset: millis(a.ClockOffset), ClockError: millis(a.ClockError),
	}
}

// thisMachine leaves out whatever the system will not tell.
var thisMachine = sync.OnceValue(func() Machine {
	m := Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.NumCPU()}
	m.Host, _ = os.Hostname()
	m.Kernel, _ = host.KernelVersion()
	if processors, _ := cpu.Info(); len(processors) > 0 {
		m.CPU = processors[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		m.Memory = memory.Total
	}
	return m
})

func millis(d time.Duration) Millis { return Millis(d) / Millis(time.Millisecond) }

func (m Millis) duration() time.Duration {
	return time.Duration(math.Round(float64(m) * float64(time.Millisecond)))
}

// rounded keeps six decimals, and makes 0 of what JSON cannot hold.
func rounded(value float64) float64 {
	if value = math.Round(value*1e6) / 1e6; math.IsNaN(value) || math.IsInf(value, 0) {
		return 0
	}
	return value
}

func perSecond(count int64, seconds float64) float64 { return rounded(float64(count) / seconds) }
