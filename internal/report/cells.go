package report

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/stats/interval"
	"github.com/knee/knee/presets/plan"
)

// tie is the relative difference within which two scores are equal. Cells with one wanted rate all score alike.
const tie = 0.01

// A Cell is one combination of a table's values.
type Cell struct {
	Values    map[string]string `json:"values"` // by the name of each dimension
	Best      bool              `json:"best,omitempty"`
	BestOfRow bool              `json:"best_of_row,omitempty"` // best among the cells with the same first value
	Score     *float64          `json:"score"`                 // the median of its runs' scores
	Runs      []*Report         `json:"runs"`                  // the repeats that finished, in their order
}

// NewTable makes the report of a table that has no runs yet. Its dimensions must hold no secrets.
func NewTable(about About, asked plan.Table) *Report {
	r := New(session.State{Started: time.Now()}, about)
	r.Varied, r.Repeats = asked.Dimensions, asked.Repeats
	for _, values := range session.Combinations(r.Varied) {
		cell := Cell{Values: map[string]string{}, Runs: []*Report{}}
		for i, value := range values {
			cell.Values[r.Varied[i].Name] = value
		}
		r.Cells = append(r.Cells, cell)
	}
	return r
}

// IsTable reports whether the figures are in cells.
func (r *Report) IsTable() bool { return len(r.Cells) > 0 }

// AddRun adds a finished run to a table.
func (r *Report) AddRun(cell int, run *Report) {
	r.Cells[cell].Runs = append(r.Cells[cell].Runs, run)
	r.Seconds += run.Seconds
	r.Settings.PerMinute = r.Settings.PerMinute || run.Settings.PerMinute
	r.Generator.Saturated = r.Generator.Saturated || run.Generator.Saturated
	t := r.Table()
	r.Published = nil
	for i, summed := range t.Cells {
		c := &r.Cells[i]
		if c.Best, c.BestOfRow = summed.Best, summed.BestOfRow; summed.Scored() {
			c.Score = new(rounded(summed.Score))
		}
		for _, run := range c.Runs {
			for _, figure := range run.Published {
				if !slices.Contains(r.Published, figure) {
					r.Published = append(r.Published, figure)
				}
			}
		}
	}
	if run.Objective != nil && r.Objective == nil {
		r.Objective = new(*run.Objective)
	} else if run.Objective != nil && run.Objective.Text != r.Objective.Text {
		r.Objective = &Objective{Text: "each run's own"}
	}
	if r.Objective != nil {
		r.Objective.Missed = t.Missed()
	}
}

// Table sums up the cells, and marks the best.
func (r *Report) Table() session.Table {
	t := session.Table{Started: r.Started, Dimensions: r.Varied, Repeats: max(r.Repeats, 1), Measure: "throughput"}
	if r.Settings.Find {
		t.Measure = "capacity"
	}
	for _, c := range r.Cells {
		t.Cells, t.Done = append(t.Cells, r.sumUp(c)), t.Done+len(c.Runs)
		t.Judged = t.Judged || slices.ContainsFunc(c.scored(), func(run *Report) bool { return run.Objective != nil || run.endedBeforeObjective() })
	}
	nameMeasure(&t)
	if len(t.Cells) < 2 {
		return t
	}
	if best := bestOf(t.Cells); best != nil {
		best.Best = true
	}
	if len(r.Varied) > 1 && len(r.Varied[0].Values) > 0 {
		for row := range slices.Chunk(t.Cells, max(len(t.Cells)/len(r.Varied[0].Values), 1)) {
			if at := slices.IndexFunc(row, func(c session.Cell) bool { return c.Best }); at >= 0 {
				row[at].BestOfRow = true
			} else if best := bestOf(row); best != nil {
				best.BestOfRow = true
			}
		}
	}
	return t
}

// nameMeasure gives a table the measure that its cells share.
func nameMeasure(t *session.Table) {
	delivers := slices.ContainsFunc(t.Cells, func(c session.Cell) bool { return c.Measure == "deliveries" })
	var measures []string
	for i := range t.Cells {
		if c := &t.Cells[i]; c.Scored() {
			if delivers && c.Measure == "throughput" {
				c.Measure = "deliveries" // the echo cells' replies count as deliveries
			}
			t.Measure, t.Counts, measures = c.Measure, c.Counts, append(measures, c.Measure)
		}
	}
	if t.Mixed = mixed(t.Cells); t.Mixed {
		t.Counts = ""
	}
	if len(slices.Compact(measures)) > 1 {
		t.Measure = "score"
	}
}

// mixed reports whether cells have scores in different units.
func mixed(cells []session.Cell) bool {
	first := slices.IndexFunc(cells, session.Cell.Scored)
	return slices.ContainsFunc(cells, func(c session.Cell) bool { return c.Scored() && !c.Like(cells[first]) })
}

// bestOf returns the passing cell with the highest score or, of those that tie for it, the lowest p99.
// Scores in different units have no best.
func bestOf(cells []session.Cell) (best *session.Cell) {
	if mixed(cells) {
		return nil
	}
	top := 0.0
	for _, c := range cells {
		if c.Passed() {
			top = max(top, c.Score)
		}
	}
	for i, c := range cells {
		if c.Passed() && c.Score >= (1-tie)*top && (best == nil || c.P99 < best.P99) {
			best = &cells[i]
		}
	}
	return best
}

func (r *Report) sumUp(c Cell) session.Cell {
	summed := session.Cell{Runs: len(c.Runs), Values: each(r.Varied, func(d session.Dimension) string { return c.Values[d.Name] })}
	for _, run := range c.Runs {
		switch cause := run.whyNoFigures(); {
		case cause != "":
			summed.Failed, summed.Failure = summed.Failed+1, cause
			continue
		case run.missedInTable():
			summed.Missed++
		}
		summed.AtLeast = summed.AtLeast || run.Search != nil && run.Search.Verdict == search.AtLeast || run.capped()
		summed.Saturated = summed.Saturated || run.Generator.Saturated
	}
	if runs := c.scored(); len(runs) > 0 {
		scores := each(runs, (*Report).score)
		summed.Measure, summed.Counts = runs[0].scoreName()
		summed.Score, summed.Low, summed.High = median(scores), slices.Min(scores), slices.Max(scores)
		summed.P99 = asLatency(median(each(runs, func(run *Report) float64 {
			return slices.Max(each(run.Targets, func(t TargetReport) float64 { return run.keyFiguresOf(t).ranked.value(stats.P99) }))
		})))
	}
	return summed
}

// capped reports whether --max-rate held a plain run back.
func (r *Report) capped() bool {
	return r.Search == nil && slices.ContainsFunc(r.Targets, func(t TargetReport) bool { return t.Limit != nil && t.Limit.Kind == search.CeilingLimit })
}

func asLatency(ms float64) time.Duration {
	switch {
	case math.IsNaN(ms):
		return 0
	case math.IsInf(ms, 1):
		return stats.Never
	}
	return Millis(ms).duration()
}

// scored returns the runs that gave figures.
func (c Cell) scored() []*Report {
	return slices.DeleteFunc(slices.Clone(c.Runs), func(run *Report) bool { return run.whyNoFigures() != "" })
}

// Typical returns the run whose score is in the middle, or nil if there is no run.
func (c Cell) Typical() *Report {
	runs := slices.SortedStableFunc(slices.Values(c.scored()), func(a, b *Report) int { return cmp.Compare(a.score(), b.score()) })
	if len(runs) == 0 {
		runs = c.Runs
	}
	if len(runs) == 0 {
		return nil
	}
	return runs[(len(runs)-1)/2]
}

// whyNoFigures says why a run has no usable figures. It is empty if the run has some.
func (r *Report) whyNoFigures() string {
	if r.Failure != "" || len(r.Targets) == 0 {
		return cmp.Or(r.Failure, "it has no target")
	}
	for i, t := range r.Targets {
		if !t.succeeded() {
			return r.about(i, strings.TrimSuffix("no request succeeded: "+t.mainCause(), ": "))
		}
	}
	return ""
}

func (r *Report) missedInTable() bool {
	if r.Objective != nil {
		return r.Objective.Missed || r.Search != nil && r.Search.Capacity == 0
	}
	return r.endedBeforeObjective() || slices.ContainsFunc(r.Targets, func(t TargetReport) bool { return r.keyFiguresOf(t).errors >= 0.01 })
}

// scoreName returns the name of a run's score and, if that is not a rate, the unit that it counts.
func (r *Report) scoreName() (name, counts string) {
	switch t := r.Targets[0]; {
	case r.Search != nil && r.Search.By != engine.Rate.String():
		return "capacity", r.Search.By
	case r.Search != nil:
		return "capacity", ""
	case t.FanOut || t.Counters[received] > 0:
		return "deliveries", ""
	case t.JourneyTotal != nil:
		return "journeys", ""
	case t.Requests.Due == 0:
		return "held", "connections"
	}
	return "throughput", ""
}

// score is what a run is ranked by: that of the slower target, if there are two.
func (r *Report) score() float64 { return slices.Min(each(r.Targets, r.scoreOf)) }

func (r *Report) scoreOf(t TargetReport) float64 {
	switch name, _ := r.scoreName(); name {
	case "capacity":
		return r.Search.Capacity
	case "deliveries":
		return r.keyFiguresOf(t).out
	case "held":
		return float64(t.Connections.Peak)
	}
	return r.keyFiguresOf(t).in
}

// keyFigures are a run's headline figures: those at a search's answer, at a sweep's best
// step, or else of the whole run.
type keyFigures struct {
	ranked  *Ranked
	in, out float64 // requests or sends, and replies or deliveries, per second
	errors  float64 // as a share
}

func (r *Report) keyFiguresOf(t TargetReport) keyFigures {
	at := t
	if step := cmp.Or(r.foundStep(t), r.bestOfSweep(t)); step != nil {
		at = step.asTarget()
	} else if r.Search != nil {
		return keyFigures{errors: math.NaN()} // a blend of all the loads that were tried would mislead
	}
	p := keyFigures{at.Ranked, at.pacedThroughput(), at.pacedThroughput(), at.errorShare()}
	if t.FanOut || t.ListenOnly {
		p.out = at.DeliveryRate
	}
	return p
}

// median returns the median of the values that are numbers, or else NaN.
func median(values []float64) float64 {
	return interval.Median(slices.DeleteFunc(slices.Clone(values), math.IsNaN))
}
