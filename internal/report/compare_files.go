package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

// WriteComparison writes the outputs that a comparison has: JSON, Markdown, the page and JUnit.
func (o Outputs) WriteComparison(c *Comparison, stdout io.Writer) error {
	writers := map[string]func(io.Writer) error{
		"--json": func(w io.Writer) error { return writeJSON(w, c) }, "--markdown": c.writeMarkdown, "--html": c.writeHTML, "--junit": c.writeJUnit,
	}
	return o.writeEach(stdout, func(out output, w io.Writer) error { return writers[out.flag](w) })
}

type comparisonPage struct {
	ChartsShow string
	Runs       panel
	Panels     []panel
}

// charted mimics a report's JSON, with the targets of all runs, so that the same chart script can draw it.
type charted struct {
	Compared  bool           `json:"compared"`
	Searches  bool           `json:"searches"`
	Settings  chartSettings  `json:"settings"`
	Objective *Objective     `json:"objective"`
	Targets   []TargetReport `json:"targets"`
}

type chartSettings struct {
	PerMinute bool `json:"per_minute"`
}

func (c *Comparison) writeHTML(w io.Writer) error {
	first, last := c.Runs[0].shown, c.Runs[len(c.Runs)-1]
	p := &comparisonPage{Runs: c.runs(), Panels: slices.DeleteFunc(append(c.tables(math.MaxInt32), c.settings(), c.notes()), panel.empty)}
	f := frame[*comparisonPage, charted]{
		Kind: "comparison", Heading: c.headline(), Date: last.Started, Verdict: c.verdict(), Content: p,
		Data: charted{Compared: true, Settings: chartSettings{first.Settings.PerMinute}, Objective: first.Objective},
	}
	for _, text := range c.Cautions {
		f.Verdict.say(warning, "Caution", "%s", text)
	}
	if len(c.Settings) > 0 {
		f.Verdict.say(warning, "Caution", "The runs were not made alike; the table at the end lists %s.", units.Plural(len(c.Settings), "difference"))
	}
	for _, run := range c.Runs {
		r := run.shown
		for i, t := range r.Targets {
			f.Curves = append(f.Curves, r.curves(t))
			if label := t.Label; len(r.Targets) > 1 {
				t.Label = run.Name + " " + cmp.Or(label, fmt.Sprint("target ", i+1))
			} else {
				t.Label = run.Name
			}
			f.Data.Targets = append(f.Data.Targets, TargetReport{
				Label: redact.Line(t.Label), FanOut: t.FanOut, Seconds: t.Seconds, Figures: t.Figures, Service: t.Service,
				Counters: t.Counters, Steps: t.Steps, Series: t.Series, Histograms: t.Histograms,
			})
		}
		f.Data.Searches = f.Data.Searches || r.Search != nil
		if r.Objective == nil || first.Objective == nil || r.Objective.Text != first.Objective.Text {
			f.Data.Objective = nil
		}
		if run.Repeats > 1 {
			p.ChartsShow = "the middle repeat of each run"
		}
	}
	if c.shownCell != "" {
		p.ChartsShow = cmp.Or(p.ChartsShow, "each run") + " at " + c.shownCell
	}
	return f.write(w)
}
