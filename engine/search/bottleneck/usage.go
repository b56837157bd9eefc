package bottleneck

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// leastCPUTime is the least CPU time, in seconds, from which to compute a cost: five clock ticks.
const leastCPUTime = 0.05

// Usage is what the target spent during a step.
type Usage struct {
	// Readings are means. Every step has the same ones, with gaps where it was too short for a sample.
	Readings []stats.Reading
	// Cost is the CPU time for each request answered, or 0 if that is not known.
	Cost time.Duration
}

// Usages returns the figures to show beside each step: the CPU of the busiest source, and the
// evidence for a bottleneck or else that source's memory. It is nil if nothing is watched.
func (r *Record) Usages(steps []engine.Step, evidence []stats.Reading) []Usage {
	columns := r.columns(evidence)
	if len(columns) == 0 {
		return nil
	}
	levels := map[int]*level{}
	for _, l := range r.levels {
		levels[l.step] = l
	}
	usages := make([]Usage, len(steps))
	for i, step := range steps {
		for _, s := range columns {
			var samples summary
			if l := levels[step.ID]; l != nil && !step.Merged {
				samples = l.of(s)
			}
			usages[i].Readings = append(usages[i].Readings, stats.Reading{Source: s.Source, Name: s.Name, Unit: s.Unit, Limit: s.Limit, Value: samples.mean(), Gap: samples.n == 0})
		}
		figures, throughput, ok := step.Point()
		if cpu := usages[i].Readings[0]; ok && cpu.Name == stats.CPU && throughput > 0 && cpu.Value*step.Duration.Seconds() >= leastCPUTime {
			answered := throughput + float64(figures.Requests.Failed)/step.Span().Seconds()
			if step.OfJourneys {
				answered = stats.Rate(step.Requests.OK+step.Requests.Failed, step.Duration)
			}
			usages[i].Cost = time.Duration(cpu.Value / answered * float64(time.Second))
		}
	}
	return usages
}

func (r *Record) columns(evidence []stats.Reading) (columns []series) {
	const most = 3
	add := func(s series) {
		same := func(other series) bool { return other.Name == s.Name }
		if s.index >= 0 && len(columns) < most && !slices.ContainsFunc(columns, same) {
			columns = append(columns, s)
		}
	}
	main := series{index: -1}
	for _, cpu := range r.named(stats.CPU) {
		if len(evidence) > 0 && evidence[0].Name == stats.CPU && evidence[0].Source == cpu.Source {
			main = cpu
			break
		}
		// A process that is watched twice keeps the source that was named first.
		if main.index < 0 || over(cpu, r.levels).mean() > 1.2*over(main, r.levels).mean() {
			main = cpu
		}
	}
	add(main)
	for _, reading := range evidence {
		if i, ok := r.details.index[[2]string{reading.Source, reading.Name}]; ok && reading.Role == stats.Series {
			add(r.details.series[i])
		} else {
			add(r.find(reading.Source, reading.Name))
		}
	}
	if len(columns) == 1 {
		add(r.find(main.Source, stats.Memory))
	}
	if hosts := r.named(stats.HostCPU); len(columns) == 0 && len(hosts) > 0 {
		add(hosts[0])
	}
	return columns
}
