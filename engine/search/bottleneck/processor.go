package bottleneck

import (
	"fmt"
	"math"
	"slices"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// processor looks for a shortage of CPU, from the most specific evidence to the least.
func (k *analysis) processor() cause {
	var causes []cause
	for _, look := range []func(series) cause{k.quota, k.allCores, k.oneThread, k.eventLoop, k.crowdedOut} {
		for _, cpu := range k.named(stats.CPU) {
			causes = append(causes, look(cpu))
		}
	}
	for _, host := range k.named(stats.HostCPU) {
		causes = append(causes, k.hostCores(host))
	}
	if at := slices.IndexFunc(causes, func(c cause) bool { return firm(c).found() }); at >= 0 {
		return causes[at]
	}
	return first(causes...)
}

// rise describes a series' value at the knee and, if it filled only later, in overload.
func (k *analysis) rise(s series, how fullness, write func(float64) string) string {
	if how == fullAtKnee {
		return write(over(s, k.nearby).mean()) + " at the knee"
	}
	return write(over(s, k.best).mean()) + " at the knee, and " + write(k.most(s, k.failing)) + " in overload"
}

func ofCores(limit float64) func(float64) string {
	return func(used float64) string {
		text := units.Number(math.Round(100*used) / 100)
		switch limit {
		case 0:
			return text + " cores"
		case 1:
			return text + " of 1 core"
		}
		return text + " of " + units.Number(limit) + " cores"
	}
}

func ofTheTime(share float64) string { return stats.Share.Format(min(share, 1)) + " of the time" }

func (k *analysis) quota(cpu series) cause {
	throttled := k.find(cpu.Source, stats.Throttled)
	how := k.fullness(cpu, cpu.Limit)
	if over(throttled, k.nearby).mean() >= 0.8 && k.least(throttled, k.light) <= 0.2 {
		how = max(how, fullBeyond) // other processes in its cgroup may use the rest
	}
	if how == notFull || k.most(throttled, k.failing) < 0.3 {
		return cause{}
	}
	return cause{
		kind: Throttled, name: cpu.Source, evidence: []series{cpu, throttled}, tentative: how == fullBeyond,
		verdict: "The limit is its CPU quota.",
		fact: fmt.Sprintf("%s used %s, and was throttled in up to %s of the quota's periods.",
			cpu.Source, k.rise(cpu, how, ofCores(cpu.Limit)), stats.Share.Format(k.most(throttled, k.failing))),
	}
}

func (k *analysis) allCores(cpu series) cause {
	how := k.fullness(cpu, cpu.Limit)
	if how == notFull {
		return cause{}
	}
	return cause{
		kind: CPU, name: cpu.Source, evidence: []series{cpu}, tentative: how == fullBeyond,
		verdict: "The limit is CPU.", fact: fmt.Sprintf("%s used %s.", cpu.Source, k.rise(cpu, how, ofCores(cpu.Limit))),
	}
}

func (k *analysis) oneThread(cpu series) cause {
	thread := k.find(cpu.Source, stats.BusiestThread)
	how := k.fullness(thread, 1)
	if how == notFull {
		return cause{}
	}
	c := cause{
		kind: Thread, name: cpu.Source, evidence: []series{cpu, thread}, tentative: how == fullBeyond,
		verdict: "The limit is one thread.", fact: fmt.Sprintf("The busiest thread of %s ran %s", cpu.Source, k.rise(thread, how, ofTheTime)),
	}
	if used := k.atTheKnee(cpu); used < 0.8*cpu.Limit {
		c.fact += "; all its threads used " + ofCores(cpu.Limit)(used)
	}
	c.fact += "."
	return c
}

// eventLoop finds a saturated event loop, for a metrics page that has loop lag but no thread figures.
func (k *analysis) eventLoop(cpu series) cause {
	lag := k.find(cpu.Source, stats.LoopLag)
	how := k.fullness(cpu, 1)
	if how == notFull || k.most(cpu, k.failing) > 1.5 || !k.lagged(lag) || len(k.named(stats.ThreadDemand)) > 0 {
		return cause{}
	}
	return cause{
		kind: Thread, name: cpu.Source, evidence: []series{cpu, lag}, tentative: how == fullBeyond,
		verdict: "The limit is one thread.",
		fact: fmt.Sprintf("%s used %s, and its event loop's lag rose from %s to %s.", cpu.Source, k.rise(cpu, how, ofCores(0)),
			stats.Seconds.Format(k.least(lag, k.levels)), stats.Seconds.Format(k.most(lag, k.failing))),
	}
}

func (k *analysis) lagged(lag series) bool {
	return k.most(lag, k.failing) >= 2*k.least(lag, k.levels)+0.005
}

// crowdedOut finds a thread that was always runnable, but waited for cores that other programs used.
func (k *analysis) crowdedOut(cpu series) cause {
	demand, thread := k.find(cpu.Source, stats.ThreadDemand), k.find(cpu.Source, stats.BusiestThread)
	ran, wanted := over(thread, k.nearby).mean(), min(over(demand, k.nearby).mean(), 1)
	if k.fullness(demand, 1.05) != fullAtKnee || ran < 0.25 {
		return cause{}
	}
	return cause{
		kind: CPU, name: cpu.Source, evidence: []series{cpu, k.find(cpu.Source, stats.CoreWait)}, tentative: ran < 0.75,
		verdict: "The limit is CPU.",
		fact: fmt.Sprintf("At the knee the busiest thread of %s ran %s, and waited for a core that others had for %s more.",
			cpu.Source, ofTheTime(ran), stats.Share.Format(wanted-ran)),
	}
}

func (k *analysis) hostCores(host series) cause {
	how := k.fullness(host, host.Limit)
	shared := k.Target.Local && k.atTheKnee(k.own(ownCPU)) > 0.25*host.Limit
	if how == notFull || shared || !k.inStep(host) {
		return cause{}
	}
	c := cause{
		kind: CPU, name: host.Source, evidence: []series{host}, tentative: true,
		verdict: "The limit is the host's CPU.", fact: fmt.Sprintf("Its use rose with the load on %s, to %s", host.Source, k.rise(host, how, ofCores(host.Limit))),
	}
	if steal := k.atTheKnee(k.find(host.Source, stats.Steal)); steal >= 0.1 {
		c.fact += ", of which the hypervisor took " + stats.Share.Format(steal)
	}
	c.fact += "."
	return c
}

// processorFact describes CPU use when CPU is not the named cause. A starved process uses little, so
// CPU is ruled out only by a source that would also show run-queue waits or throttling.
func (k *analysis) processorFact() (fact string, suspect bool) {
	var busiest series
	used, ruledOut := -1.0, false
	for _, cpu := range k.named(stats.CPU) {
		demand, lag := k.find(cpu.Source, stats.ThreadDemand), k.find(cpu.Source, stats.LoopLag)
		if over(cpu, k.nearby).n == 0 || over(cpu, k.best).n == 0 {
			continue
		}
		if fact := k.suspicion(cpu); fact != "" {
			return fact, true
		}
		// Two sources may be the same process: prefer the one with per-thread figures.
		own, seesThreads := k.atTheKnee(cpu), over(demand, k.nearby).n > 0
		if own > 1.3*used+0.05 || seesThreads && (own > used || own >= used/1.3-0.05 && k.find(busiest.Source, stats.ThreadDemand).index < 0) {
			busiest, used, ruledOut = cpu, own, seesThreads || over(lag, k.nearby).n > 0 && !k.lagged(lag)
		}
	}
	if used < 0 {
		return k.hostFact()
	}
	text := ofCores(busiest.Limit)(used)
	near := func(name string) float64 { return k.atTheKnee(k.find(busiest.Source, name)) }
	switch wait := near(stats.CoreWait); {
	case wait >= 0.15:
		return fmt.Sprintf("%s used %s, and waited for %s more that other work had.", busiest.Source, text, units.Number(math.Round(100*wait)/100)), false
	case ruledOut && near(stats.ThreadDemand) < 0.6 && used < 0.6*max(busiest.Limit, 1) && near(stats.Throttled) < 0.01 &&
		near(stats.ChildrenCPU) < 0.1 && k.mostSteal() < 0.1:
		return fmt.Sprintf("The CPU of %s is not the limit (%s).", busiest.Source, text), false
	}
	return fmt.Sprintf("%s used %s.", busiest.Source, text), false
}

// suspicion describes signs of a CPU shortage that are too weak to name it as the cause.
func (k *analysis) suspicion(cpu series) string {
	near := func(name string) float64 { return k.atTheKnee(k.find(cpu.Source, name)) }
	used := near(stats.CPU)
	text := cpu.Source + " used " + ofCores(cpu.Limit)(used) + " at the knee"
	switch lag := k.find(cpu.Source, stats.LoopLag); {
	case near(stats.Throttled) >= 0.1:
		return text + ", and was throttled in " + stats.Share.Format(near(stats.Throttled)) + " of its quota's periods."
	case near(stats.BusiestThread) >= 0.8 && k.least(k.find(cpu.Source, stats.BusiestThread), k.light) <= 0.7:
		return text + ", and its busiest thread ran " + ofTheTime(near(stats.BusiestThread)) + "."
	case near(stats.BusiestThread) >= 0.8:
		return text + ", but one thread is busy at any load."
	case near(stats.ThreadDemand) >= 0.85:
		return text + ", and one thread ran or waited for a core " + ofTheTime(near(stats.ThreadDemand)) + "."
	case cpu.Limit > 0 && used >= 0.8*cpu.Limit:
		return text + "."
	case used >= 0.85 && math.Abs(used-math.Round(used)) <= 0.15:
		return text + ", which would be its ceiling if " + units.Number(math.Round(used)) + " of its threads can run at a time."
	case len(k.named(stats.ThreadDemand)) == 0 && over(lag, k.nearby).mean() >= 3*k.least(lag, k.levels)+0.01:
		return text + ", and its event loop lagged by " + stats.Seconds.Format(over(lag, k.nearby).mean()) + ", as it does when it is blocked or kept from a core."
	}
	return ""
}

func (k *analysis) hostFact() (fact string, suspect bool) {
	for _, host := range k.named(stats.HostCPU) {
		if used := k.atTheKnee(host); over(host, k.nearby).n > 0 && !suspect {
			fact, suspect = fmt.Sprintf("All programs on %s used %s at the knee.", host.Source, ofCores(host.Limit)(used)), used >= 0.85*host.Limit
		}
	}
	return fact, suspect
}

func (k *analysis) mostSteal() (most float64) {
	for _, steal := range k.named(stats.Steal) {
		most = max(most, k.atTheKnee(steal))
	}
	return most
}
