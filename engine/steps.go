package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

const (
	settling = 500 * time.Millisecond
	// movingStep is the length of the steps that a smooth ramp or spawning is cut into.
	movingStep = 2 * time.Second
	maxSteps   = 200
	// maxOperationRows bounds the memory of a large mix: older steps give their rows up.
	maxOperationRows = 5000
)

// steps is one target's list of steps. Snapshots share their figures, so these are copy-on-write.
type steps struct {
	list       []Step
	owned      map[int]bool // by ID: not shared
	operations []string
	journeys   []protocol.Journey
	errors     backend.Counts // during the current step
}

func (s *steps) current() *Step { return &s.list[len(s.list)-1] }

func (s *steps) begin(step Step) {
	if len(s.list) > 0 {
		last := s.current()
		if last.Duration = step.Start - last.Start; last.Duration == 0 {
			step.Stats, step.Settled, step.Operations = last.Stats, last.Settled, last.Operations
			step.Requests, step.Journeys = last.Requests, last.Journeys
			s.list = s.list[:len(s.list)-1]
		}
	}
	s.list = append(s.list, step)
	s.errors.Reset()
	rows := 0
	for i := len(s.list) - 1; i >= 0; i-- {
		if rows += len(s.list[i].Operations); rows > maxOperationRows && s.list[i].Load.Purpose != Trial {
			s.list[i].dropRows()
		}
	}
	if len(s.list) > maxSteps {
		s.mergeOld()
	}
}

// disturb marks as Disturbed the steps from a measured time on.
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
	second.Requests.Add(first.Requests)
	if !addRows(second.Operations, first.Operations) || !addRows(second.Journeys, first.Journeys) || first.RowsDropped {
		second.dropRows()
		second.RowsDropped = true
	}
	if first.Load.Purpose != second.Load.Purpose {
		second.Load.Purpose = Transition
	}
	second.Settling = min(first.Settling, first.Duration) + min(second.Settling, second.Duration)
	second.Start, second.Duration = first.Start, length(best)
	second.Merged, second.Disturbed = true, first.Disturbed || second.Disturbed
	s.list = slices.Delete(s.list, best, best+1)
}

// addRows reports false, and adds nothing, if the rows do not match.
func addRows(sums, more []Row) bool {
	if len(more) != len(sums) {
		return false
	}
	for i := range more {
		sums[i].Stats.Add(more[i].Stats)
	}
	return true
}

func (s *Step) dropRows() {
	s.Operations, s.Journeys, s.RowsDropped = nil, nil, s.RowsDropped || s.Operations != nil
}

func (s *steps) own(i int) *Step {
	step := &s.list[i]
	if !s.owned[step.ID] {
		if s.owned == nil {
			s.owned = map[int]bool{}
		}
		step.Stats, step.Settled, s.owned[step.ID] = step.Stats.Clone(), step.Settled.Clone(), true
		step.Operations, step.Journeys = cloneRows(step.Operations), cloneRows(step.Journeys)
	}
	return step
}

func cloneRows(rows []Row) []Row {
	rows = slices.Clone(rows)
	for i, row := range rows {
		rows[i].Stats = row.Stats.Clone()
	}
	return rows
}

// add adds a bin to its step, or to the later one that it was merged into.
func (s *steps) add(key backend.Key, figures *stats.Stats) {
	id, settled := backend.StepOf(key.Period)
	i, _ := slices.BinarySearchFunc(s.list, id, func(step Step, id int) int { return cmp.Compare(step.ID, id) })
	step := s.own(min(i, len(s.list)-1))
	part, rows := *figures, &step.Operations
	switch {
	case key.Kind == backend.Journeys:
		part, rows = figures.Counts(), &step.Journeys
	case step.OfJourneys:
		part = figures.WithoutCounts()
		step.Requests.Add(figures.Requests)
	}
	if step.Stats.Add(part); !settled {
		return
	}
	// Create operation rows only at the start of a step: later ones would miss part of it.
	fromStart := step.Settled.Empty()
	step.Settled.Add(part)
	if step.Operations == nil && (len(s.operations) > 1 && fromStart || step.OfJourneys) && step.Load.Purpose != Transition && !step.Merged {
		for _, name := range s.operations {
			step.Operations = append(step.Operations, Row{Name: redact.Clean(name)})
		}
		for _, j := range s.journeys {
			step.Journeys = append(step.Journeys, Row{Name: redact.Clean(j.Name)})
		}
	}
	if int(key.Op) < len(*rows) {
		(*rows)[key.Op].Stats.Add(*figures)
	}
}

// observe gives the current step what belongs to no request: the causes of the latest
// errors, and the connections that are missing.
func (s *steps) observe(update backend.TargetUpdate) {
	if len(s.list) == 0 {
		return
	}
	step, state := s.current(), update.State
	for cause, n := range update.Delta.Counted.Errors {
		if cause == protocol.CauseUnsent || cause == protocol.CauseNoUser || cause == protocol.CauseTimedOut {
			continue
		}
		if s.errors.AddError(cause, n); s.errors.Errors[cause] > s.errors.Errors[step.Cause] {
			step.Cause = cause
		}
	}
	step.AtConnLimit = step.AtConnLimit || state.AtConnLimit
	step.LoggedOut = state.Doing.LoggedOut
	// A connection that is only being replaced, as after Connection: close, is not missing.
	if state.MaxUsers == 0 && (state.Untried > 0 || update.Delta.Connections.Failed > 0 || step.Unopened > 0) {
		step.Unopened = state.Missing()
	}
}

func (s *steps) share(measured time.Duration) []Step {
	if len(s.list) > 0 {
		s.current().Duration = max(measured-s.current().Start, 0)
	}
	clear(s.owned)
	return slices.Clone(s.list)
}

// refined corrects a closed loop's counted throughput by Little's law. Slow replies come in
// waves, so a count is off by up to one request for each user.
func (s Step) refined(counted float64) float64 {
	figures, load := s.Settled, s.Load
	if s.EvenlyPaced() || load.Pipeline > 1 || s.Moving || s.Merged || s.Unopened > 0 ||
		figures.Requests.OK == 0 || figures.Latency.Count() != figures.Requests.Due {
		return counted
	}
	users := float64(s.Users)
	exact := users / (figures.Latency.Mean() + (load.ThinkMin+load.ThinkMax)/2).Seconds()
	if s.MaxRate > 0 && exact > s.MaxRate || math.Abs(exact-counted)*s.Span().Seconds() > users {
		return counted // the users also waited for something else
	}
	return exact
}
