package session

import (
	"cmp"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
)

// withholdLatency strips a state down to its counts, and fails the run with s.Invalid. No screen or
// report can then show a latency, or a verdict that rests on one.
func (s *State) withholdLatency() {
	counts := func(of stats.Stats) stats.Stats {
		return stats.Stats{Requests: of.Requests, Deliveries: of.Deliveries, Replies: of.Replies}
	}
	rows := func(of []engine.Row) []engine.Row {
		of = slices.Clone(of)
		for i := range of {
			of[i].Stats = counts(of[i].Stats)
		}
		return of
	}
	s.Objective, s.Search = nil, nil
	s.Snapshot.Failure = cmp.Or(s.Snapshot.Failure, s.Invalid)
	s.Snapshot.Agents = slices.Clone(s.Snapshot.Agents)
	for i, agent := range s.Snapshot.Agents {
		s.Snapshot.Agents[i].Total = counts(agent.Total)
	}
	for i, t := range s.Targets {
		measured, history := t.TargetSnapshot, slices.Clone(t.History)
		measured.Advice = nil
		measured.Total, measured.Steps = counts(measured.Total), slices.Clone(measured.Steps)
		measured.Operations, measured.Statuses, measured.Endpoints = rows(measured.Operations), rows(measured.Statuses), rows(measured.Endpoints)
		for j, step := range measured.Steps {
			step.Stats, step.Settled, step.Operations, step.Journeys = counts(step.Stats), counts(step.Settled), nil, nil
			measured.Steps[j] = step
		}
		measured.Journeys = slices.Clone(measured.Journeys)
		for j, journey := range measured.Journeys {
			measured.Journeys[j].Stats = counts(journey.Stats)
		}
		for j := range history {
			history[j].Latency = stats.Summary{}
		}
		s.Targets[i] = TargetState{TargetSnapshot: measured, Label: t.Label, Name: t.Name, History: history, Verdicts: make([]search.StepVerdict, len(t.Steps)), Best: -1}
	}
}
