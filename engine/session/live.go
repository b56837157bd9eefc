package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
)

// The options, beside the knobs, that every run can change. They are named as their flags are.
const (
	Think     = "think"
	Objective = "slo"
)

// liveOptionsOf lists the live options of all targets, each once.
func liveOptionsOf(targets []protocol.Description) (all []protocol.LiveOption) {
	for _, target := range targets {
		for _, o := range target.Live {
			if !slices.ContainsFunc(all, func(seen protocol.LiveOption) bool { return seen.Name == o.Name }) {
				all = append(all, o)
			}
		}
	}
	return all
}

// setOption applies a setting that is no knob's to a load or to an objective.
func (s *Session) setOption(setting Setting, load *engine.Load, objective *search.Objective) (err error) {
	off := strings.EqualFold(setting.Text, "off")
	switch {
	case setting.Option == Think && off:
		load.ThinkMin, load.ThinkMax = 0, 0
	case setting.Option == Think:
		load.ThinkMin, load.ThinkMax, err = units.ParseRange(setting.Text, units.ParseDuration)
		if load.ThinkMax > 0 { // it would otherwise have no effect
			load.Rate, load.Interval = 0, 0
		}
	case setting.Option == Objective && off:
		*objective = nil
	case setting.Option == Objective:
		if *objective, err = search.ParseObjective(setting.Text); err == nil && s.config.Described != nil {
			err = objective.CheckNames(s.config.Described...)
		}
	case slices.ContainsFunc(s.config.Live, func(o protocol.LiveOption) bool { return o.Name == setting.Option }):
		load.Changes = load.Changes.With(setting.Option, setting.Text)
	default:
		var names []string
		for _, knob := range engine.Knobs() {
			names = append(names, knob.String())
		}
		names = append(names, Think, Objective)
		for _, o := range s.config.Live {
			names = append(names, o.Name)
		}
		return fmt.Errorf("%.40q is not a knob of this run: use one of %s", setting.Option, strings.Join(names, ", "))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", setting.Option, err)
	}
	return nil
}

// setObjective replaces the objective, and discards any search result, which was for the old one.
func (s *Session) setObjective(objective search.Objective) {
	if objective.String() == s.config.Objective.String() && (s.result == nil || !s.result.Derived) {
		return
	}
	if s.config.Objective, s.result = objective, nil; s.search != nil {
		s.search.discarded = true
	}
}
