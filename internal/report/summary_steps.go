package report

import (
	"slices"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
)

// steps is the curve as a table, with a column for each knob that moved.
func (r *Report) steps(t TargetReport, most int) block {
	b := block{Title: "Steps"}
	steps := slices.DeleteFunc(slices.Clone(t.Steps), func(s Step) bool { return !s.Settled })
	if len(steps) < 2 || t.ListenOnly && t.Latency == nil { // only holding connections
		return b
	}
	knobs, rate := r.movedKnobs(steps), "throughput"
	if t.FanOut {
		rate = "sends"
	}
	b.Table.Head = slices.Concat([]string{"step"}, each(knobs, func(k knobColumn) string { return k.name }), []string{rate, "p50", "p99", "errors", ""})
	b.Table.Text = []int{len(b.Table.Head) - 1}
	shown := thinned(steps, most)
	for _, s := range shown {
		tone, remark := s.remark()
		b.Table.add(tone, slices.Concat([]string{units.Count(s.ID)}, each(knobs, func(k knobColumn) string { return k.value(s.Load) }),
			[]string{r.rate(s.Rate), s.ranked(p50), s.ranked(p99), units.Percent(s.Requests.errorShare()), remark})...)
	}
	b.sayOmitted(len(steps)-len(shown), "step")
	return b
}

// foundStep returns the step on which a search's answer rests, if there is one.
func (r *Report) foundStep(t TargetReport) *Step {
	if r.Search == nil {
		return nil
	}
	for _, trial := range slices.Backward(r.Search.Trials) {
		step := slices.IndexFunc(t.Steps, func(s Step) bool { return s.ID == trial.Step && !s.Merged })
		if trial.Value == r.Search.Capacity && trial.Outcome == string(search.Pass) && step >= 0 {
			return &t.Steps[step]
		}
	}
	return nil
}

type knobColumn struct {
	name  string
	value func(Load) string
}

func (r *Report) movedKnobs(steps []Step) []knobColumn {
	users := knobColumn{"users", func(l Load) string { return units.Count(l.Users) }}
	connections := knobColumn{"conns", func(l Load) string { return units.Count(l.Connections) }}
	columns := []knobColumn{users, connections, {"pipeline", func(l Load) string { return units.Count(l.Pipeline) }}, {"wanted", func(l Load) string {
		if l.wantedRate() == 0 {
			return noFigure
		}
		return r.rate(l.wantedRate())
	}}}
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.Load.Users != s.Load.Connections }) {
		columns = slices.Delete(columns, 1, 2)
	}
	return slices.DeleteFunc(columns, func(k knobColumn) bool {
		return !slices.ContainsFunc(steps, func(s Step) bool { return k.value(s.Load) != k.value(steps[0].Load) })
	})
}

// thinned keeps about most steps, evenly spread, and always the best and the one after it.
func thinned(steps []Step, most int) (kept []Step) {
	if len(steps) <= 2*most {
		return steps
	}
	for i, s := range steps {
		if i*most/len(steps) != (i+1)*most/len(steps) || i == 0 || s.Best || steps[i-1].Best {
			kept = append(kept, s)
		}
	}
	return kept
}

func (s Step) remark() (tone, string) {
	switch {
	case s.Disturbed:
		return warning, "agent lost"
	case s.Outcome == string(search.Fail):
		return bad, "fail"
	case s.Best:
		return good, "best"
	}
	return plain, s.Outcome
}
