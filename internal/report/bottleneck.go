package report

import (
	"math"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A Bottleneck says why a target bends where it does.
type Bottleneck struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Text string `json:"text"`
}

// Recovery is a target's slowest recovery from an overload.
type Recovery struct {
	Seconds *float64 `json:"seconds"` // nil if it did not recover
	// The load under which it recovered: a rate or, in a closed loop, users.
	Rate    float64 `json:"rate,omitempty"`
	Users   int     `json:"users,omitempty"`
	Lowered bool    `json:"lowered,omitempty"`
	Text    string  `json:"text"`
}

// A WatchedMean is the mean of a watched figure during a step.
type WatchedMean struct {
	Source string     `json:"source"`
	Name   string     `json:"name"`
	Unit   stats.Unit `json:"unit"`
	Value  *float64   `json:"value"` // nil if the step had no whole sample
	Limit  float64    `json:"limit,omitempty"`
}

// explain adds what the session has found out about a target's knee.
func (t *TargetReport) explain(judged session.TargetState) {
	if found := judged.Bottleneck; found.Kind != "" {
		t.Bottleneck = &Bottleneck{string(found.Kind), found.Name, found.Text}
	}
	if r := judged.Recovery; r.Text != "" {
		t.Recovery = &Recovery{Rate: r.Load.Rate, Lowered: r.Lowered, Text: r.Text}
		if r.Load.Rate == 0 {
			t.Recovery.Users = int(r.Load.Get(engine.Users))
		}
		if r.Recovered {
			t.Recovery.Seconds = new(math.Round(10*r.Took.Seconds()) / 10)
		}
	}
	for i, usage := range judged.Usage[:min(len(judged.Usage), len(t.Steps))] {
		step := &t.Steps[i]
		step.CPU = millis(usage.Cost)
		for _, r := range usage.Readings {
			mean := WatchedMean{Source: r.Source, Name: r.Name, Unit: r.Unit, Limit: r.Limit}
			if !r.Gap {
				mean.Value = new(rounded(r.Value))
			}
			step.Watched = append(step.Watched, mean)
		}
	}
}

// explain copies the bottleneck and recovery of the first target that has a bottleneck, or
// else of the first target.
func (s *Search) explain(targets []TargetReport) {
	t := targets[max(slices.IndexFunc(targets, func(t TargetReport) bool { return t.Bottleneck != nil }), 0)]
	if s.Bottleneck = t.Bottleneck; t.Recovery != nil {
		s.RecoverySeconds = t.Recovery.Seconds
	}
}

func (r *Report) why() []line {
	var b panel
	for i, t := range r.Targets {
		if found := t.Bottleneck; found != nil {
			b.say(toneIf(found.Kind != string(bottleneck.Unknown), strong), "Why", "%s", r.about(i, found.Text))
		}
		if back := t.Recovery; back != nil {
			b.say(toneIf(back.Seconds == nil || back.Lowered, warning), "Recovery", "%s", r.about(i, back.Text))
		}
	}
	return b.Lines
}

// usageColumns are the target's own figures in the table of steps.
func usageColumns(steps []Step) (columns []stepColumn) {
	for i, figure := range steps[0].Watched {
		if !slices.ContainsFunc(steps, func(s Step) bool { return i < len(s.Watched) && s.Watched[i].Value != nil }) {
			continue
		}
		write, name := figure.Unit.Format, redact.Cut(figure.Name, 20)
		if figure.Unit == stats.Cores {
			write = func(cores float64) string { return units.Number(math.Round(1000*cores) / 1000) }
		}
		if figure.Name == stats.CPU {
			name = "cores"
		}
		columns = append(columns, stepColumn{name, func(s Step) string {
			if i >= len(s.Watched) || s.Watched[i].Value == nil {
				return noFigure
			}
			return write(*s.Watched[i].Value)
		}})
		if figure.Name == stats.CPU {
			columns = append(columns, stepColumn{"CPU each", func(s Step) string {
				if s.CPU == 0 {
					return noFigure
				}
				return s.CPU.String()
			}})
		}
	}
	return columns
}

// usage tabulates the target's resource use by step. The table of steps has no width left for it.
func (r *Report) usage(t TargetReport, most int) panel {
	var b panel
	steps := t.settledSteps()
	if len(steps) == 0 || len(steps) == 1 && steps[0].CPU == 0 {
		return b
	}
	figures := usageColumns(steps)
	if len(figures) == 0 {
		return b
	}
	b.Title = "What the steps cost " + steps[0].Watched[0].Source
	columns := r.stepKnobs(steps)
	if (len(columns) != 1 || columns[0].name != "wanted") && !t.holdsStreams() {
		columns = append(columns, stepColumn{"throughput", func(s Step) string { return r.rate(s.Throughput) }})
	}
	sampled := slices.DeleteFunc(thinned(steps, most), func(s Step) bool {
		return !slices.ContainsFunc(s.Watched, func(m WatchedMean) bool { return m.Value != nil })
	})
	b.Table = stepTable(append(columns, figures...), sampled, func(s Step) (tone, string) {
		t, _ := r.remark(s)
		return t, map[tone]string{good: "best", bad: "fail"}[t]
	})
	return b
}
