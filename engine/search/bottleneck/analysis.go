package bottleneck

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	// nearWithin bounds the failed steps that count as near the knee, as a multiple of the lowest. A
	// heavier overload can exhaust other resources as well.
	nearWithin = 1.25
	// lightUnder is the share of the knee's load under which a target has plenty of room.
	lightUnder = 0.55
)

// A Knee is the steps on either side of a target's limit.
type Knee struct {
	Target engine.TargetSnapshot
	Best   engine.Step   // the highest load that passed
	Passed []engine.Step // all that passed
	Failed []engine.Step // higher loads that failed because of the target
}

// KneeOf finds the knee among steps that no search chose. passed and failed give the verdicts
// by index, and are both false for a step that says nothing about the target.
func KneeOf(t engine.TargetSnapshot, passed, failed func(step int) bool) Knee {
	knee := Knee{Target: t}
	var failures []engine.Step
	for i, step := range t.Steps {
		if passed(i) && !step.Merged {
			knee.Passed = append(knee.Passed, step)
		} else if failed(i) && !step.Merged {
			failures = append(failures, step)
		}
	}
	if len(knee.Passed) == 0 {
		return knee
	}
	knee.Best = slices.MaxFunc(knee.Passed, byLoad)
	// Ignore a failure at or under a load that passed: it was leftover backlog, or noise.
	knee.Failed = slices.DeleteFunc(failures, func(step engine.Step) bool { return Heavier(step, knee.Best) <= 1 })
	if len(knee.Failed) > 0 || slices.ContainsFunc(knee.Passed, func(step engine.Step) bool { return step.Load.WantedRate() > 0 }) {
		return knee
	}
	// A closed loop builds no backlog, so its knee is where more users add little throughput.
	steps := slices.SortedStableFunc(slices.Values(knee.Passed), byLoad)
	peak := 0.0
	for _, step := range steps {
		peak = max(peak, t.Work(step))
	}
	at := slices.IndexFunc(steps, func(step engine.Step) bool { return t.Work(step) >= 0.87*peak })
	knee.Best, knee.Passed = steps[at], steps[:at+1]
	knee.Failed = slices.DeleteFunc(slices.Clone(steps[at+1:]), func(step engine.Step) bool { return Heavier(step, knee.Best) < 1.5 })
	return knee
}

func byLoad(a, b engine.Step) int { return cmp.Compare(Heavier(a, b), 1) }

// An analysis sorts a record's levels by where they lie from the knee.
type analysis struct {
	*Record
	Knee
	near       []engine.Step // the lowest failures
	atKnee     stats.Stats   // the sum of near
	throughput float64       // of the best step
	usual      float64       // the mean latency without a queue, in seconds
	peak       float64       // the highest throughput of the best and the failed steps
	// growth is how much more work the target did at its peak than in the best step.
	growth float64

	light, passing, best, nearby, failing []*level
}

// Heavier returns how many times the load of one step is that of another, going by the
// first knob in which they differ.
func Heavier(step, than engine.Step) float64 { return heavier(step.Load, than.Load) }

func heavier(a, b engine.Load) float64 {
	concurrency := func(l engine.Load) float64 { return l.Get(engine.Users) * l.Get(engine.Pipeline) }
	connections := func(l engine.Load) float64 { return l.Get(engine.Connections) }
	for _, size := range []func(engine.Load) float64{engine.Load.WantedRate, concurrency, connections} {
		if size(a) != size(b) && size(a) > 0 && size(b) > 0 {
			return size(a) / size(b)
		}
	}
	return 1
}

func (r *Record) analyse(knee Knee) (k *analysis, ok bool) {
	if len(knee.Failed) == 0 {
		return nil, false
	}
	k = &analysis{Record: r, Knee: knee}
	lowest := slices.MinFunc(knee.Failed, byLoad)
	_, k.throughput, _ = knee.Best.Point()
	k.peak = k.throughput
	for _, step := range knee.Failed {
		if k.peak = max(k.peak, r.served(step)); Heavier(step, lowest) <= nearWithin {
			k.near = append(k.near, step)
			k.atKnee.Add(step.Settled)
		}
	}
	// If only the connections vary, throughput is constant, so measure growth in connections.
	byConnections := k.throughput == 0 || lowest.Load.Rate > 0 && lowest.Load.Rate == knee.Best.Load.Rate
	if k.growth = k.peak / k.throughput; byConnections {
		k.growth = Heavier(lowest, knee.Best)
	}
	k.passing, k.best = r.levelsOf(knee.Passed...), r.levelsOf(knee.Best)
	k.nearby, k.failing = r.levelsOf(k.near...), r.levelsOf(knee.Failed...)

	k.usual = knee.Best.Settled.Latency.Mean().Seconds()
	for _, l := range r.levels {
		// Skip levels with few replies: in a mix, their mean depends on which operations they were.
		if float64(l.of(k.own(replies)).sum)*settling.Seconds() >= 10 && l.of(k.own(latency)).n > 0 {
			k.usual = min(k.usual, l.of(k.own(latency)).mean())
		}
	}
	for _, l := range r.levels {
		rate := l.of(k.own(replies))
		low := rate.n > 0 && rate.mean() <= lightUnder*k.peak
		catchesUp := l.load.Rate > 0 && rate.mean() > 1.5*l.load.Rate
		calm := l.of(k.own(latency)).mean() <= 2*k.usual+0.005 && !catchesUp
		if (low || byConnections) && calm && heavier(l.load, lowest.Load) <= lightUnder {
			k.light = append(k.light, l)
		}
	}
	return k, true
}

// served returns a step's throughput, without the replies that came only once its load had ended.
func (r *Record) served(step engine.Step) float64 {
	_, throughput, _ := step.Point()
	if came := over(r.own(replies), r.levelsOf(step)); came.n >= 4 {
		return min(throughput, came.mean())
	}
	return throughput
}

func (r *Record) levelsOf(steps ...engine.Step) []*level {
	wanted := map[int]bool{}
	for _, step := range steps {
		wanted[step.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(r.levels), func(l *level) bool { return !wanted[l.step] })
}

// find returns a series, which has no samples if there is no such one.
func (r *Record) find(source, name string) series {
	if i, ok := r.figures.index[[2]string{source, name}]; ok {
		return r.figures.series[i]
	}
	return series{index: -1}
}

func (r *Record) own(name string) series { return r.find(client, name) }

// named returns the series of a name, from all sources.
func (r *Record) named(name string) (found []series) {
	for _, s := range r.figures.series {
		if s.Name == name && s.Source != endpoint && s.Source != atScrape {
			found = append(found, s)
		}
	}
	return found
}

func over(s series, levels []*level) (all summary) {
	for _, l := range levels {
		all.add(l.of(s))
	}
	return all
}

// least returns the lowest mean that a series had in any of some levels, or +Inf.
func (*analysis) least(s series, levels []*level) float64 {
	least := math.Inf(1)
	for _, l := range levels {
		if l.of(s).n > 0 {
			least = min(least, l.of(s).mean())
		}
	}
	return least
}

// most returns the highest such mean, or 0.
func (*analysis) most(s series, levels []*level) (most float64) {
	for _, l := range levels {
		most = max(most, l.of(s).mean())
	}
	return most
}

// atTheKnee returns the higher of a series' means just under the knee and just over it.
func (k *analysis) atTheKnee(s series) float64 {
	return max(over(s, k.best).mean(), over(s, k.nearby).mean())
}

// A fullness says how well the evidence shows that a resource ran out at the knee.
type fullness int

const (
	notFull fullness = iota
	// fullBeyond is a resource that ran out only past the knee. Queues form before full utilization, so a
	// tight objective fails earlier.
	fullBeyond
	fullAtKnee
)

// fullness judges a series against its limit. Being full is not enough, since overload itself burns
// CPU, and some servers spin at any load. Use must also rise with the load, and the best step's use,
// scaled to the peak throughput, must come near the limit.
func (k *analysis) fullness(s series, limit float64) fullness {
	const full = 0.9
	best, near := over(s, k.best), over(s, k.nearby)
	if limit <= 0 || best.n == 0 || !k.cameWithLoad(s, limit) {
		return notFull
	}
	used := best.mean() / limit
	switch projected := used * k.growth; {
	case near.n > 0 && near.mean() >= full*limit && projected >= 0.8:
		return fullAtKnee
	case k.most(s, k.failing) >= full*limit && projected >= full && used >= 0.5:
		return fullBeyond
	}
	return notFull
}

// cameWithLoad reports whether a series was well under its limit at a light load. It is assumed if a
// closed loop has no light load, because one or two users reach 40% of the peak.
func (k *analysis) cameWithLoad(s series, limit float64) bool {
	if over(s, k.light).n > 0 {
		return k.least(s, k.light) <= 0.7*limit
	}
	return k.Best.Load.WantedRate() == 0 && k.least(k.own(replies), k.passing) >= 0.4*k.peak &&
		slices.ContainsFunc(k.levels, func(l *level) bool { return l.load.Get(engine.Users) <= 2 })
}

// inStep reports whether a series that other programs affect too, such as a host's CPU, was
// proportional to the throughput at every load that passed.
func (k *analysis) inStep(s series) bool {
	compared := 0
	for _, l := range k.passing {
		if l.of(s).n == 0 {
			continue
		}
		used, load := l.of(s).mean()/s.Limit, l.of(k.own(replies)).mean()/k.peak
		if compared++; used > 0.3+1.2*load || used < 0.7*load-0.1 {
			return false
		}
	}
	return compared >= 2 && over(s, k.light).n >= 2 && over(s, k.light).mean() <= 0.6*s.Limit
}

// servedAsIn reports whether the requests that the target did serve past the knee took about
// as long as in the quickest of some steps, in each operation. Then nothing queued inside it.
func (k *analysis) servedAsIn(steps ...engine.Step) bool {
	service := func(step engine.Step, operation int) stats.Histogram {
		if operation < len(step.Operations) {
			return step.Operations[operation].Stats.Service
		}
		return step.Settled.Service
	}
	for operation := range max(len(k.Best.Operations), 1) {
		var past stats.Histogram
		for _, step := range k.near {
			past.Add(service(step, operation))
		}
		for _, step := range steps {
			if before := service(step, operation); before.Count() >= 5 && past.Percentile(50) > before.Percentile(50)*3/2+2*time.Millisecond {
				return false
			}
		}
	}
	return true
}
