package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// steps is the curve as a table, with a column for each knob that moved.
func (r *Report) steps(t TargetReport, most int) panel {
	b := panel{Title: "Steps"}
	steps := t.settledSteps()
	if len(steps) < 2 && r.Search == nil || len(steps) == 0 {
		return b
	}
	columns, rate := r.stepKnobs(steps), "throughput"
	if t.FanOut {
		rate = "sends"
	} else if t.Journeys != nil {
		rate = "journeys"
	}
	if !t.ListenOnly && !t.holdsStreams() {
		columns = append(columns, stepColumn{rate, func(s Step) string { return r.rate(s.Throughput) }})
	}
	if slices.ContainsFunc(steps, func(s Step) bool { return s.DeliveryRate > 0 }) {
		columns = append(columns, stepColumn{"deliveries", func(s Step) string { return r.rate(s.DeliveryRate) }})
	}
	p99 := stepColumn{"p99", func(s Step) string { return s.ranked(stats.P99) }}
	errors := stepColumn{"errors", func(s Step) string { return units.Percent(s.asTarget().errorShare()) }}
	if streams := t.streamColumns(); streams != nil && t.holdsStreams() {
		columns = append(columns, streams...) // a step's requests are only the streams that it opened or lost
	} else if streams != nil {
		columns = slices.Concat(columns, streams, []stepColumn{p99, errors})
	} else if !t.ListenOnly || t.Latency != nil {
		columns = append(columns, stepColumn{"p50", func(s Step) string { return s.ranked(stats.P50) }}, p99, errors)
	} else if r.Objective == nil {
		return b // only holding connections
	}
	columns = append(columns, stepColumn{"held", func(s Step) string { return span(math.Round(10*s.Seconds) / 10) }})
	shown := thinned(steps, most)
	b.Table = stepTable(columns, shown, r.remark)
	b.sayOmitted(len(steps)-len(shown), "step")
	if between := t.sum(func(s Step) bool { return s.Transition }); between.Errors() > 0 {
		b.say(faint, "", "Between the trials, while the load changed or the target recovered: %s.", outcomes(between))
	}
	return b
}

func (r *Report) stepKnobs(steps []Step) []stepColumn {
	knobs := r.movedKnobs(steps)
	if r.Search != nil && r.Search.By == engine.Rate.String() && !slices.ContainsFunc(steps, func(s Step) bool { return s.Load.Rate == 0 }) {
		knobs = slices.DeleteFunc(knobs, func(k stepColumn) bool { return k.name == "users" }) // they only follow the rate
	}
	return knobs
}

type stepColumn struct {
	name  string
	value func(Step) string
}

func stepTable(columns []stepColumn, steps []Step, remark func(Step) (tone, string)) textTable {
	t := textTable{Head: append(each(columns, func(c stepColumn) string { return c.name }), ""), Text: []int{len(columns)}}
	for _, s := range steps {
		tone, text := remark(s)
		t.add(tone, append(each(columns, func(c stepColumn) string { return c.value(s) }), text)...)
	}
	return t
}

func (t TargetReport) settledSteps() []Step {
	return slices.DeleteFunc(slices.Clone(t.Steps), func(s Step) bool { return !s.Settled })
}

func (t TargetReport) sum(wanted func(Step) bool) (sum stats.Requests) {
	for _, s := range t.Steps {
		if wanted(s) {
			sum.Add(s.Requests)
		}
	}
	return sum
}

// foundStep returns the step on which a search's answer rests, if there is one.
func (r *Report) foundStep(t TargetReport) *Step {
	if r.Search == nil {
		return nil
	}
	return t.step(func(s Step) bool { return s.ID == r.Search.Step && !s.Merged })
}

func (r *Report) bestOfSweep(t TargetReport) *Step {
	return t.step(func(s Step) bool { return s.Best && r.Sweep && r.Search == nil })
}

func (t TargetReport) step(wanted func(Step) bool) *Step {
	if at := slices.IndexFunc(t.Steps, wanted); at >= 0 {
		return &t.Steps[at]
	}
	return nil
}

// describeBest gives a sweep's best step in a line, by the knobs that it moved.
func (r *Report) describeBest(t TargetReport, best Step) string {
	knobs := r.movedKnobs(t.settledSteps())
	if slices.ContainsFunc(knobs, func(k stepColumn) bool { return k.name == "wanted" }) && best.Load.Rate > 0 {
		knobs = knobs[len(knobs)-1:]
	}
	text := r.pacedRate(best.Figures)
	if t.FanOut {
		text += " sent, " + r.rate(best.DeliveryRate) + " delivered"
	}
	if text += " at p99 " + fmt.Sprint(best.ranked(stats.P99)); t.holdsStreams() {
		text = "Endless streams"
	}
	return fmt.Sprintf("%s, with %s", text,
		cmp.Or(strings.Join(each(knobs, func(k stepColumn) string { return k.name + " " + k.value(best) }), ", "), "the one load that was held"))
}

// unconfirmed reports whether a step is a search's pass above its answer.
func (r *Report) unconfirmed(s Step) bool {
	return r.Search != nil && r.Search.FailedAt > 0 && slices.ContainsFunc(r.Search.Trials, func(t Trial) bool {
		return t.Step == s.ID && t.Outcome == search.Pass && t.Value >= r.Search.FailedAt
	})
}

// movedKnobs has a column for each knob that differs among the steps. The wanted rate is last.
func (r *Report) movedKnobs(steps []Step) []stepColumn {
	columns := []stepColumn{
		{"users", func(s Step) string { return units.Count(s.Load.Users) }},
		{"conns", func(s Step) string { return units.Count(s.Load.Connections) }},
		{"pipeline", func(s Step) string { return units.Count(s.Load.Pipeline) }},
		{"think", func(s Step) string { return s.Load.engineLoad().ThinkText() }},
		{"changed", func(s Step) string { return cmp.Or(s.Load.Changes, noFigure) }},
		{"wanted", func(s Step) string {
			if s.wantedRate() == 0 {
				return noFigure
			}
			return r.rate(s.wantedRate())
		}},
	}
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.Load.Users != s.Load.Connections }) {
		columns = slices.Delete(columns, 1, 2)
	}
	return slices.DeleteFunc(columns, func(c stepColumn) bool {
		return !slices.ContainsFunc(steps, func(s Step) bool { return c.value(s) != c.value(steps[0]) })
	})
}

func (s Step) wantedRate() float64 { return s.Load.engineLoad().WantedRate() }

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

func (r *Report) remark(s Step) (tone, string) {
	shown := strings.HasPrefix(s.Text, "p50 ") || strings.HasPrefix(s.Text, "p99 ")
	with := func(word string, need bool) string {
		if s.Text == "" || !need {
			return word
		}
		return word + ": " + s.Text
	}
	switch {
	case s.Disturbed:
		return warning, "agent lost"
	case s.Outcome == search.Fail:
		return bad, with("fail", true)
	case s.Best:
		return good, with("best", !shown)
	case r.unconfirmed(s):
		return faint, with("pass, overruled by a failure", !shown)
	case s.Outcome == "":
		return toneIf(s.Text != "", warning), s.Text
	}
	return plain, with(string(s.Outcome), !shown)
}
