package report

import (
	"math"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/stats/interval"
)

// withholdIfNoisyHost withholds a finding between two single runs if a busier load machine could explain it.
// Block intervals cannot detect that, but a rise in knee's own lateness can.
func (c *Comparison) withholdIfNoisyHost(s *Section, all []figureDiff) {
	for i, m := range all {
		name, slower, faster := s.Run, s.b[0], s.a[0]
		if m.finding() == better {
			name, slower, faster = "A", faster, slower
		}
		late, usual := slower.Targets[s.Target].Lateness, faster.Targets[s.Target].Lateness
		// On a machine that is always busy, a slower target alone can get a run marked as limited.
		starved := slower.Generator.Saturated && !faster.Generator.Saturated && (late == nil || usual == nil || late.P90 > 5*usual.P90)
		if m.Measurable() && s.b[0].Targets[s.Target].Requests.OK > 0 && (starved || m.explainedBy(late, usual)) {
			all[i].Change, all[i].lacks = interval.Change{}, busyMachine
			c.caution("The machine was busier during %s, and kept knee waiting. Only repeats can tell whether the target caused that.", name)
		}
	}
}

const busyMachine = "busy machine"

func (m figureDiff) withheld() bool { return m.lacks == busyMachine }

// explainedBy reports whether knee's own lateness rose by enough to account for a change of latency.
func (m figureDiff) explainedBy(slower, faster *Latency) bool {
	const (
		waits = 8   // how often one request may wait for a core, in knee and in a local target
		least = 0.5 // ms; a smaller rise is timer jitter
	)
	if slower == nil || faster == nil || m.unit != "ms" {
		return false
	}
	late, usual := slower.P90, faster.P90
	if m.name == rankedNames[stats.P99] || m.name == rankedNames[stats.P999] {
		late, usual = slower.P99, faster.P99
	}
	return late > 1.5*usual && late-usual > least && waits*float64(late-usual) > math.Abs(m.b-m.a)
}
