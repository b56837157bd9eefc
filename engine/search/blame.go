package search

import (
	"cmp"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// blame names what failed a trial: this machine, a knob or the target.
func (s *searcher) blame(t *trial) Limit {
	w := between(t.first, t.last, t.Target)
	w.now.Steps = s.latest.Targets[t.Target].Steps // later steps are evidence too
	step, ok := stepOf(s.latest.Targets[t.Target], t.Step)
	if !ok {
		step = t.last.Targets[t.Target].LastStep()
	}
	objective, target := s.result.Objective.withoutFloor(), targetLimit(t.Text)
	fails := func(view func(stats.Stats) stats.Stats) bool {
		return objective.judgeRecord(step, view).Outcome == Fail
	}
	// Latency is service time and waiting; a knob can answer only for the waiting.
	service := func(s stats.Stats) stats.Stats {
		return stats.Stats{Latency: s.Service, Requests: stats.Requests{OK: s.Requests.OK, TimedOut: s.Requests.TimedOut}}
	}
	switch limit := cmp.Or(w.silentAgent(), w.outOfCPU(), w.lateFor(objective, figuresOf(step))); {
	case w.outOfSockets().Kind != NoLimit:
		return w.outOfSockets()
	case w.gained.Waited > 0 && w.now.Actual.Growing && between(engine.Snapshot{}, t.last, t.Target).outOfSockets().Kind != NoLimit:
		return between(engine.Snapshot{}, t.last, t.Target).outOfSockets() // growth gave up earlier
	case w.ownLimit().Kind != NoLimit && !fails(service): // or else a stall filled it
		return w.ownLimit()
	case fails(refusals):
		return target
	case limit.Kind != NoLimit:
		return limit
	case fails(service), step.Unopened > 0:
		return cmp.Or(w.sharesBusyMachine(), target)
	}
	return cmp.Or(w.knob(), w.sharesBusyMachine(), target)
}

// lateFor blames this machine if figures would have met an objective without its
// lateness. That counts twice: what delays a send delays reading the reply as well.
func (w window) lateFor(objective Objective, figures Figures) Limit {
	for _, t := range objective {
		if !t.Metric.isLatency() {
			continue
		}
		latency, _, _ := t.measure(figures.of(t.Operation))
		lateness := w.lateness(cmp.Or(t.Percent, 90))
		if latency >= t.Limit && lateness.Seconds() > t.Limit/4 && latency-2*lateness.Seconds() < t.Limit {
			return lateLimit(lateness)
		}
	}
	return w.late()
}
