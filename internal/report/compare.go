package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/redact"
)

// MaxCompared is the most runs that a chart can tell apart.
const MaxCompared = 8

// An Input is one side of a comparison. Several reports are repeats of one run.
type Input struct {
	Source  string
	Reports []*Report
}

// A Comparison sets each later run against the first, A. docs/reports.md describes its JSON.
type Comparison struct {
	Format    int                `json:"format"`
	Verdict   Verdict            `json:"verdict"`
	Text      string             `json:"text"`
	Tolerance *float64           `json:"max_regression,omitempty"`
	Runs      []ComparedRun      `json:"runs"`
	Sections  []Section          `json:"comparisons"`
	Settings  []DifferingSetting `json:"settings"`
	Cautions  []string           `json:"cautions"`

	tolerance  float64
	missing    []string // failed runs and missing targets, which count as regressions
	incomplete bool     // a part of A could not be judged
	shownCell  string   // the values of the cell that stands for a table
}

// A ComparedRun is a run or its repeats.
type ComparedRun struct {
	Name    string    `json:"name"`
	Source  string    `json:"source"`
	Title   string    `json:"title"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Repeats int       `json:"repeats"`

	cells []Cell  // those that have runs
	shown *Report // the repeat shown in charts and settings
}

// A Section compares one target of a run, or of a table's cell, with the same in A.
type Section struct {
	Run     string            `json:"run"`
	Cell    map[string]string `json:"cell,omitempty"`
	Target  int               `json:"target"`
	Figures []Change          `json:"figures"`

	place          string // its cell and target, if there are several
	a, b           []*Report
	measures, rows []figureDiff
	atAnswer       []figureDiff // of searches, at the load that each found
}

// Compare works out the differences. tolerance is the share by which a figure may get worse.
func Compare(inputs []Input, tolerance float64) (*Comparison, error) {
	c := &Comparison{Format: Format, tolerance: tolerance, Cautions: []string{}}
	if tolerance >= 0 {
		c.Tolerance = &tolerance
	}
	for i, input := range inputs {
		run := ComparedRun{Name: string(rune('A' + i)), Source: redact.Line(input.Source), cells: cellsOf(distinct(input.Reports))}
		if run.cells == nil {
			return nil, fmt.Errorf("%s is a table in which no run finished", run.Source)
		}
		c.Runs = append(c.Runs, run)
	}
	if err := c.chooseShown(); err != nil {
		return nil, err
	}
	for _, run := range c.Runs[1:] {
		c.pair(run)
	}
	for i := range c.Sections {
		c.measure(&c.Sections[i])
	}
	c.Settings = differingSettings(each(c.Runs, func(run ComparedRun) *Report { return run.shown }))
	for _, run := range c.Runs {
		for _, cell := range run.cells {
			c.review(run.Name, cell.Runs)
		}
	}
	c.Verdict = c.decide()
	c.Text = strings.Join(each(c.verdict().Lines, func(l line) string { return redact.Clean(l.Text) }), " ")
	return c, nil
}

// Failed reports whether a figure regressed by more than the tolerance.
func (c *Comparison) Failed() bool { return c.Verdict == regression }

// distinct leaves out copies of a run, which as repeats would make its intervals too narrow.
func distinct(reports []*Report) (kept []*Report) {
	for _, r := range reports {
		if !slices.ContainsFunc(kept, func(other *Report) bool { return reflect.DeepEqual(other, r) }) {
			kept = append(kept, r)
		}
	}
	return kept
}

// cellsOf makes one cell of plain runs, and joins the cells of tables that have the same values.
func cellsOf(reports []*Report) (cells []Cell) {
	for _, r := range reports {
		of := r.Cells
		if len(of) == 0 {
			of = []Cell{{Runs: []*Report{r}}}
		}
		for _, cell := range of {
			if at := indexOfCell(cells, cell); at >= 0 {
				cells[at].Runs = slices.Concat(cells[at].Runs, cell.Runs)
			} else if len(cell.Runs) > 0 {
				cells = append(cells, cell)
			}
		}
	}
	return cells
}

func indexOfCell(cells []Cell, like Cell) int {
	return slices.IndexFunc(cells, func(cell Cell) bool { return maps.Equal(cell.Values, like.Values) })
}

func valuesOf(cell Cell) string {
	return strings.Join(each(slices.Sorted(maps.Keys(cell.Values)), func(name string) string { return name + "=" + cell.Values[name] }), " ")
}

// chooseShown picks a cell that all runs have, A's best if it can, and in each the middle repeat.
func (c *Comparison) chooseShown() error {
	common := slices.DeleteFunc(slices.Clone(c.Runs[0].cells), func(cell Cell) bool {
		return slices.ContainsFunc(c.Runs, func(run ComparedRun) bool { return indexOfCell(run.cells, cell) < 0 })
	})
	if len(common) == 0 {
		return errors.New("these runs have no cell in common: compare a table with one that has the same --vary")
	}
	chosen := common[max(slices.IndexFunc(common, func(cell Cell) bool { return cell.Best }), 0)]
	key := func(r *Report) float64 {
		if r.Search != nil {
			return r.Search.Capacity
		}
		t, _ := r.firstTarget()
		return t.rankedValue(0)
	}
	for i := range c.Runs {
		run := &c.Runs[i]
		repeats := run.cells[indexOfCell(run.cells, chosen)].Runs
		r := slices.SortedFunc(slices.Values(repeats), func(a, b *Report) int { return cmp.Compare(key(a), key(b)) })[(len(repeats)-1)/2]
		run.shown, run.Title, run.Started, run.Seconds, run.Repeats = r, r.Title(), repeats[0].Started, r.Seconds, len(repeats)
	}
	c.shownCell = valuesOf(chosen)
	return nil
}

// pair makes a section for each target of each cell that a run shares with A.
func (c *Comparison) pair(run ComparedRun) {
	targets := func(runs []*Report) int { return slices.Max(each(runs, func(r *Report) int { return len(r.Targets) })) }
	failed := func(runs []*Report) bool {
		return slices.ContainsFunc(runs, func(r *Report) bool { return r.whyNoFigures() != "" })
	}
	for _, cell := range c.Runs[0].cells {
		at, where := indexOfCell(run.cells, cell), inBrackets(valuesOf(cell))
		if at < 0 {
			c.caution("%s has no run for %s, which is left out.", run.Name, valuesOf(cell))
			c.incomplete = true
			continue
		}
		a, b := cell.Runs, run.cells[at].Runs
		switch {
		case failed(b) && (c.tolerance >= 0 || !failed(a)):
			c.missing = append(c.missing, run.Name+" has a run that failed"+where)
		case targets(b) < targets(a):
			c.missing = append(c.missing, run.Name+" has fewer targets"+where)
		}
		for i := range min(targets(a), targets(b)) {
			lacksIt := func(r *Report) bool { return len(r.Targets) <= i }
			s := Section{Run: run.Name, Cell: cell.Values, Target: i, place: valuesOf(cell)}
			s.a, s.b = slices.DeleteFunc(slices.Clone(a), lacksIt), slices.DeleteFunc(slices.Clone(b), lacksIt)
			if targets(b) > 1 {
				s.place = listed(s.place, cmp.Or(s.b[0].Targets[i].Label, fmt.Sprint("target ", i+1)))
			}
			c.Sections = append(c.Sections, s)
		}
	}
}

func (c *Comparison) measure(s *Section) {
	sections := float64(len(c.Sections)) // Bonferroni correction: the alpha is split among them
	targets := func(runs []*Report) []TargetReport {
		return each(runs, func(r *Report) TargetReport { return r.Targets[s.Target] })
	}
	kinds := each(slices.Concat(s.a, s.b), func(r *Report) string { return cmp.Or(r.Search, &Search{}).By })
	switch a, b := targets(s.a), targets(s.b); {
	case slices.Min(kinds) != slices.Max(kinds):
		// The whole-run figures of a search are a blend of the loads that it happened to try.
		c.caution("A search can be judged only against a search by the same knob, so nothing is judged for %s.", s.Run)
		s.measures = figureDiffs(targetFigures, each(a, TargetReport.measurement), each(b, TargetReport.measurement), figureAlpha)
		for i, m := range s.measures {
			s.measures[i] = figureDiff{statistic: m.statistic, kind: m.kind, a: m.a, b: m.b, basis: m.basis, lacks: "not comparable"}
		}
		c.incomplete = true
	case kinds[0] != "":
		if s.Target == 0 {
			s.measures = []figureDiff{capacityDiff(s.a, s.b, capacityRisk/sections)}
		}
		if x, y := answersOf(s.a, s.Target), answersOf(s.b, s.Target); x != nil && y != nil {
			s.atAnswer = figureDiffs(targetFigures, x, y, figureAlpha)
		}
		for i := range s.atAnswer {
			s.atAnswer[i].kind, s.atAnswer[i].judged = "answer", false
		}
	default:
		var unmatched []string
		s.measures = figureDiffs(targetFigures, each(a, TargetReport.measurement), each(b, TargetReport.measurement), figureAlpha/sections)
		if s.rows, unmatched = rowDiffs(a, b, rowsRisk/sections); unmatched != nil {
			c.caution("Only one of A and %s has %s.", s.Run, redact.Cut(joinWords(unmatched, "and"), 200))
		}
		if len(a) == 1 && len(b) == 1 {
			c.withholdIfNoisyHost(s, s.measures)
			c.withholdIfNoisyHost(s, s.rows)
		}
		if text := unequalLengths([2]string{"A", s.Run}, a[0].Seconds, b[0].Seconds); text != "" && len(c.Runs[0].cells) == 1 {
			c.caution("%s", text)
		}
	}
	s.Figures = each(slices.Concat(s.measures, s.atAnswer, s.rows), func(m figureDiff) Change { return m.change(c.tolerance) })
}

func answersOf(searches []*Report, target int) (found []runSample) {
	for _, r := range searches {
		t := r.Targets[target]
		if step := r.foundStep(t); step != nil {
			found = append(found, runSample{whole: step.asBlock(step.Seconds, step.Counters), series: t.seriesBlocks(step.Start, step.Seconds), endless: t.endless()})
		}
	}
	return found
}

// review adds cautions about each run, and about settings that differ among supposed repeats.
func (c *Comparison) review(name string, repeats []*Report) {
	for _, r := range repeats {
		for _, text := range r.cautions() {
			c.caution("%s %s", name, text)
		}
	}
	for _, setting := range differingSettings(repeats) {
		if setting.Name != "--seed" {
			c.caution("%s differs among the repeats of %s.", setting.Name, name)
		}
	}
}

func (c *Comparison) caution(format string, values ...any) {
	if text := redact.Line(fmt.Sprintf(format, values...)); !slices.Contains(c.Cautions, text) {
		c.Cautions = append(c.Cautions, text)
	}
}

// decisive returns the measures that a verdict rests on.
func (s Section) decisive() []figureDiff {
	return slices.DeleteFunc(slices.Concat(s.measures, s.rows), func(m figureDiff) bool { return !m.judged })
}

func (c *Comparison) decide() Verdict {
	seen := map[Verdict]bool{}
	var withheld, measured bool
	for _, s := range c.Sections {
		for _, m := range s.decisive() {
			seen[m.gate(c.tolerance)], seen[m.finding()] = true, true
			withheld = withheld || m.withheld()
			measured = measured || m.Known && m.count == nil
		}
	}
	switch {
	case c.tolerance < 0 && (seen[better] || seen[worse] || c.missing != nil):
		return different
	case c.tolerance < 0 && measured && !withheld:
		return same
	case c.tolerance < 0:
		return unknown
	case seen[regression] || c.missing != nil:
		return regression
	case seen[undecided] || c.incomplete || !seen[passed]:
		return undecided
	}
	return passed
}

func (s Step) asTarget() TargetReport {
	return TargetReport{Figures: s.Figures, DeliveryRate: s.DeliveryRate, Service: s.Service, Counters: s.Counters}
}
