package bottleneck

import (
	"fmt"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// atLimit returns the series of some names that reached their limits just past the knee.
func (k *analysis) atLimit(share float64, names ...string) (full []series) {
	for _, name := range names {
		for _, s := range k.named(name) {
			if s.Limit > 0 && float64(over(s, k.nearby).max) >= share*s.Limit {
				full = append(full, s)
			}
		}
	}
	return full
}

func (k *analysis) peakOf(s series) string {
	// Resident memory can pass a cgroup's limit, by pages that are charged to another group.
	return s.Unit.Format(min(float64(over(s, k.nearby).max), s.Limit)) + " of " + s.Unit.Format(s.Limit)
}

// memory finds a memory shortage. It requires major faults too, since caches and heaps are often full.
func (k *analysis) memory() cause {
	for _, memory := range k.atLimit(0.85, stats.Memory, stats.HostMemory) {
		for _, faults := range k.named(stats.MajorFaults) {
			rate := over(faults, k.nearby).mean()
			if (memory.Source == faults.Source || memory.Name == stats.HostMemory) && rate >= 50 && rate >= 20*k.least(faults, k.light) {
				who := faults.Source
				if who == memory.Source {
					who = "it"
				}
				return cause{
					kind: Memory, name: memory.Source, evidence: []series{memory, faults}, verdict: "The limit is memory.",
					fact: fmt.Sprintf("At the knee %s held %s, and %s waited for %s pages a second from disk.", memory.Source, k.peakOf(memory), who, units.Number(rate)),
				}
			}
		}
	}
	return cause{}
}

// connections finds a connection limit. Any overload piles connections up to some limit, so it counts
// only if the existing ones are served as fast as before.
func (k *analysis) connections() cause {
	refused := slices.ContainsFunc(k.near, func(step engine.Step) bool { return step.Unopened > 0 || step.Stats.Dropped > 0 })
	if !k.servedAsIn(k.Best) || !refused && k.atKnee.Requests.Errors()+k.atKnee.Waited == 0 && !k.unaccepted().found() {
		return cause{}
	}
	c := cause{kind: Connections, verdict: "The limit is the number of connections."}
	if full := k.atLimit(0.95, stats.OpenFiles, stats.Clients); len(full) > 0 {
		if c.name, c.evidence = full[0].Name, full[:1]; c.name == stats.OpenFiles {
			c.verdict = "The limit is the number of open files, which includes connections."
		}
		c.fact = fmt.Sprintf("At the knee %s had %s %s.", full[0].Source, k.peakOf(full[0]), full[0].Name)
		return c
	}
	// A server that is short of CPU is slow to accept as well, but then it is slow for all.
	if !k.servedAsIn(k.Passed...) {
		return cause{}
	}
	if queue := k.unaccepted(); queue.found() {
		return queue
	}
	// A crashed server refuses connections too, so require that the existing ones still work.
	var held []int
	for _, step := range k.near {
		// In a short step, connections may only have had no time to open.
		if step.Unopened > 0 && step.Duration > 2*k.Target.Connections.Handshake.Min() || step.AtConnLimit {
			held = append(held, step.Connections)
		}
	}
	if 2*len(held) <= len(k.near) || k.peak > 0 && k.servedAtKnee() < 0.85*k.throughput || 10*slices.Min(held) < 7*k.Best.Connections {
		return cause{}
	}
	c.name = "connections"
	c.fact = fmt.Sprintf("The target, or something on the way to it, served about %s as usual and no further ones.", units.Count(slices.Min(held)))
	return c
}

// unaccepted finds a process whose listen queue grew while its open files had plateaued.
func (k *analysis) unaccepted() cause {
	for _, queue := range k.named(stats.ListenQueue) {
		files := k.find(queue.Source, stats.OpenFiles)
		waiting, open := over(queue, k.nearby), over(files, k.failing)
		if waiting.n >= 2 && waiting.at(0) <= 0.4*float64(waiting.n) && over(queue, k.light).mean() < 0.2 &&
			open.n > 0 && open.mean() >= 0.9*float64(open.max) && k.least(files, k.light) <= 0.9*open.mean() {
			return cause{
				kind: Connections, name: stats.ListenQueue, evidence: []series{files, queue}, verdict: "The limit is the number of connections.",
				fact: fmt.Sprintf("%s accepted no more once it had %s files open, and up to %s waited in its listen queue.",
					queue.Source, units.Number(float64(open.max)), units.Number(float64(waiting.max))),
			}
		}
	}
	return cause{}
}

// servedAtKnee returns the highest throughput of the lowest failures.
func (k *analysis) servedAtKnee() (most float64) {
	for _, step := range k.near {
		most = max(most, k.served(step))
	}
	return most
}

// disk reports only a correlation: a disk that serves requests in parallel can be 100% busy with room left.
func (k *analysis) disk() cause {
	for _, disk := range k.named(stats.DiskBusy) {
		if how := k.fullness(disk, 1); how == fullAtKnee && k.inStep(disk) {
			return cause{
				kind: Metric, name: disk.Name, evidence: []series{disk}, verdict: correlation,
				fact: fmt.Sprintf("A disk of %s grew busier with the load, to %s.", disk.Source, k.rise(disk, how, ofTheTime)),
			}
		}
	}
	return cause{}
}
