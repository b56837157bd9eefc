package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/stats"
)

const (
	defaultSettle = 500 * time.Millisecond
	// movingStep is the length of the steps that a smooth ramp or spawning is cut into.
	movingStep = 2 * time.Second
	maxSteps   = 200
)

// steps is one target's list of them. Snapshots share the figures of the steps,
// so a step's are copied before the first change after each snapshot.
type steps struct {
	list  []Step
	owned map[int]bool // by ID: not shared
}

func (s *steps) current() *Step { return &s.list[len(s.list)-1] }

func (s *steps) begin(step Step) {
	if len(s.list) > 0 {
		last := s.current()
		if last.Duration = step.Start - last.Start; last.Duration == 0 {
			step.Stats, step.Settled = last.Stats, last.Settled
			s.list = s.list[:len(s.list)-1]
		}
	}
	s.list = append(s.list, step)
	if len(s.list) > maxSteps {
		s.mergeOld()
	}
}

// disturb marks the steps from a measured time on.
func (s *steps) disturb(since time.Duration) {
	for i := len(s.list) - 1; i >= 0; i-- {
		if s.list[i].Disturbed = true; s.list[i].Start <= since {
			return
		}
	}
}

// mergeOld joins the two neighbours in the older half that are shortest together.
func (s *steps) mergeOld() {
	length := func(i int) time.Duration { return s.list[i].Duration + s.list[i+1].Duration }
	best := 0
	for i := range maxSteps / 2 {
		if length(i) < length(best) {
			best = i
		}
	}
	first, second := s.list[best], s.own(best+1)
	second.Stats.Add(first.Stats)
	second.Settled.Add(first.Settled)
	second.Settling = min(first.Settling, first.Duration) + min(second.Settling, second.Duration)
	second.Start, second.Duration = first.Start, length(best)
	second.Merged, second.Disturbed = true, first.Disturbed || second.Disturbed
	s.list = slices.Delete(s.list, best, best+1)
}

func (s *steps) own(i int) *Step {
	step := &s.list[i]
	if !s.owned[step.ID] {
		if s.owned == nil {
			s.owned = map[int]bool{}
		}
		step.Stats, step.Settled, s.owned[step.ID] = step.Stats.Clone(), step.Settled.Clone(), true
	}
	return step
}

// add adds a cell to its step, or to the later one that it was merged into.
func (s *steps) add(key backend.Key, figures *stats.Stats) {
	id, settled := backend.StepOf(key.Period)
	i, _ := slices.BinarySearchFunc(s.list, id, func(step Step, id int) int { return cmp.Compare(step.ID, id) })
	step := s.own(min(i, len(s.list)-1))
	step.Stats.Add(*figures)
	if settled {
		step.Settled.Add(*figures)
	}
}

func (s *steps) share(measured time.Duration) []Step {
	if len(s.list) > 0 {
		s.current().Duration = max(measured-s.current().Start, 0)
	}
	clear(s.owned)
	return slices.Clone(s.list)
}
