package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/stats/interval"
	"github.com/knee/knee/engine/units"
)

// A cellRow is one target of one cell.
type cellRow struct {
	session.Cell
	number, target int
	runs           []*Report // that gave figures
}

func (c cellRow) values(read func(*Report, TargetReport) float64) []float64 {
	return each(c.runs, func(run *Report) float64 {
		if c.target >= len(run.Targets) {
			return math.NaN()
		}
		return read(run, run.Targets[c.target])
	})
}

func (r *Report) cellRows(t session.Table) (rows []cellRow) {
	for i, c := range r.Cells {
		runs, targets := c.scored(), 1
		if len(runs) > 0 {
			targets = len(runs[0].Targets)
		}
		for target := range targets {
			rows = append(rows, cellRow{t.Cells[i], i + 1, target, runs})
		}
	}
	return rows
}

// A cellColumn is one figure of each row. head is its title in the summary, and key its name in CSV.
type cellColumn struct {
	head, key string
	read      func(*Report, TargetReport) float64
	write     func(float64) string // nil for the score, whose unit is the cell's
}

func (r *Report) columnText(t session.Table, c cellColumn, row cellRow) string {
	switch value := median(row.values(c.read)); {
	case math.IsNaN(value):
		return noFigure
	case c.write == nil:
		return r.scoreIn(t, row.Cell, value)
	default:
		return c.write(value)
	}
}

// cellColumns returns the columns of figures, with the score first.
func (r *Report) cellColumns(t session.Table, rows []cellRow) []cellColumn {
	some := func(has func(TargetReport) bool) bool {
		return slices.ContainsFunc(rows, func(c cellRow) bool { return len(c.runs) > 0 && slices.ContainsFunc(c.runs[0].Targets, has) })
	}
	of := func(read func(keyFigures) float64) func(*Report, TargetReport) float64 {
		return func(run *Report, t TargetReport) float64 { return read(run.keyFiguresOf(t)) }
	}
	columns := []cellColumn{{t.Measure, t.Measure, (*Report).scoreOf, nil}}
	in := cellColumn{"in", "inbound", of(func(p keyFigures) float64 { return p.in }), r.rate}
	switch {
	case t.Measure == "deliveries":
		columns[0].head = "out"
		columns = append(columns, in)
	case some(func(t TargetReport) bool { return t.FanOut }):
		columns = append(columns, in, cellColumn{"out", "outbound", of(func(p keyFigures) float64 { return p.out }), r.rate})
	case t.Measure == "capacity" && (t.Counts != "" || t.Mixed):
		columns = append(columns, cellColumn{"throughput", "throughput", in.read, r.rate})
	}
	for _, index := range []int{stats.P50, stats.P99} {
		name := rankedNames[index]
		columns = append(columns, cellColumn{name, name + "_ms", of(func(p keyFigures) float64 { return p.ranked.value(index) }), latencyText})
	}
	columns = append(columns, cellColumn{"errors", "error_share", of(func(p keyFigures) float64 { return p.errors }), units.Percent})
	if some(func(t TargetReport) bool { return !math.IsNaN(t.mostThreads()) }) && slices.ContainsFunc(rows, func(c cellRow) bool { return c.target > 0 }) {
		columns = append(columns, cellColumn{"threads", "threads", func(_ *Report, t TargetReport) float64 { return t.mostThreads() }, units.Number})
	}
	return columns
}

// mostThreads is NaN unless the target's threads were watched.
func (t TargetReport) mostThreads() float64 {
	most := math.NaN()
	for _, w := range t.Watched {
		for _, value := range w.Values {
			if w.Name == "threads" && value != nil && !(most > *value) {
				most = *value
			}
		}
	}
	return most
}

func (r *Report) scoreText(c session.Cell, score float64) string {
	if c.Counts != "" {
		return units.Number(score)
	}
	return r.rate(score)
}

// scoreIn adds the unit to a score, if the table's heading cannot give it.
func (r *Report) scoreIn(t session.Table, c session.Cell, score float64) string {
	if t.Mixed {
		return strings.TrimSpace(r.scoreText(c, score) + " " + t.Unit(c))
	}
	return r.scoreText(c, score)
}

func (r *Report) describeCell(t session.Table, c session.Cell) string {
	text := strings.TrimSpace(r.scoreText(c, c.Score) + " " + t.Unit(c))
	if c.AtLeast {
		text = "at least " + text
	}
	if c.P99 > 0 && c.P99 != stats.Never {
		text += " at p99 " + units.Latency(c.P99)
	}
	return text
}

func (r *Report) tableSummary() []panel {
	t := r.Table()
	return []panel{r.cellsPanel(t), r.bestOfRows(t), r.published(), r.tableVerdict(t)}
}

func (r *Report) cellsPanel(t session.Table) panel {
	rows := r.cellRows(t)
	columns, paired := r.cellColumns(t, rows), len(rows) > len(t.Cells)
	b := panel{Title: r.Title(), Table: textTable{Head: append([]string{"#"}, each(t.Dimensions, func(d session.Dimension) string { return d.Name })...)}}
	head := &b.Table.Head
	if paired {
		b.Table.Text, *head = []int{len(*head)}, append(*head, "")
	}
	first := len(*head) // of the figures
	if *head = append(*head, each(columns, func(c cellColumn) string { return c.head })...); t.Counts != "" {
		(*head)[first] = t.Counts
	}
	if t.Repeats > 1 {
		*head = slices.Insert(*head, first+1, "range")
	}
	b.Table.Text, *head = append(b.Table.Text, len(*head)), append(*head, "")
	for _, row := range rows {
		cells := append([]string{strconv.Itoa(row.number)}, each(row.Values, func(value string) string { return redact.Cut(value, 48) })...)
		tone, remark := cellRemark(t, row.Cell)
		if row.target > 0 {
			cells, remark = make([]string, len(cells)), ""
		}
		if paired && len(row.runs) > 0 {
			cells = append(cells, row.runs[0].name(row.target))
		} else if paired {
			cells = append(cells, "")
		}
		if cells = append(cells, each(columns, func(c cellColumn) string { return r.columnText(t, c, row) })...); t.Repeats > 1 {
			cells = slices.Insert(cells, first+1, r.rangeText(row.Cell, row.values((*Report).scoreOf)))
		}
		b.Table.add(tone, append(cells, remark)...)
	}
	if t.Repeats > 1 {
		b.say(faint, "", "Each figure is the median of up to %d runs, and the range is from the lowest to the highest.", t.Repeats)
	}
	return b
}

func (r *Report) rangeText(c session.Cell, scores []float64) string {
	if len(scores) < 2 {
		return noFigure
	}
	unit := 1.0
	if r.Settings.PerMinute && c.Counts == "" {
		unit = 60
	}
	return units.Compact(unit*slices.Min(scores)) + ".." + units.Compact(unit*slices.Max(scores))
}

func cellRemark(t session.Table, c session.Cell) (tone, string) {
	share := func(word string, count int) string {
		if count < c.Runs {
			return fmt.Sprintf("%s in %d of %d", word, count, c.Runs)
		}
		return word
	}
	tone, words := plain, []string{}
	switch {
	case c.Runs == 0:
		return faint, "not run"
	case c.Failed > 0:
		return bad, share("failed", c.Failed)
	case c.Missed > 0 && t.Judged:
		tone, words = bad, append(words, share("missed", c.Missed))
	case c.Missed > 0:
		tone, words = bad, append(words, share("errors", c.Missed))
	case c.Best:
		tone, words = good, append(words, "best")
	case c.BestOfRow:
		tone = strong
	}
	if c.AtLeast {
		words = append(words, "at least")
	}
	if c.Saturated {
		words = append(words, "this machine")
	}
	if c.Runs < t.Repeats {
		words = append(words, units.Plural(c.Runs, "run"))
	}
	return tone, strings.Join(words, ", ")
}

// bestOfRows has the best cell for each value of the first dimension.
func (r *Report) bestOfRows(t session.Table) (b panel) {
	if len(t.Dimensions) < 2 {
		return b
	}
	b.Title = "Best for each " + t.Dimensions[0].Name
	b.Table = textTable{Head: append(each(t.Dimensions, func(d session.Dimension) string { return d.Name }), t.Measure), Text: []int{len(t.Dimensions)}}
	for _, c := range t.Cells {
		if c.BestOfRow {
			text := r.describeCell(t, c)
			if c.Saturated {
				text += ", held back by this machine"
			}
			b.Table.add(plain, append(slices.Clone(c.Values), text)...)
		}
	}
	return b
}

func (r *Report) tableVerdict(t session.Table) panel {
	b := panel{Title: "Result"}
	if r.Settings.Demo {
		b.say(faint, "Demo", demoCaution)
	}
	r.sayCellRemarks(&b, warning, "Note", func(run *Report) (advice []string) {
		for i, t := range run.Targets {
			advice = append(advice, each(t.Advice, func(text string) string { return run.about(i, text) })...)
		}
		if run.Search != nil && run.Search.Derived && len(t.Cells) > 1 {
			advice = append(advice, "The objective of all the searches was derived from this one's latency at low load; set your own with --slo.")
		}
		return advice
	})
	if r.Generator.Saturated {
		b.say(warning, "Limit", `This machine held the load back in the cells marked "this machine", so their figures are not the target's capacity.`)
	}
	if slices.ContainsFunc(r.Cells, func(c Cell) bool { return slices.ContainsFunc(c.Runs, (*Report).capped) }) {
		b.say(warning, "Limit", `--max-rate held the load back in the cells marked "at least".`)
	}
	r.sayCellRemarks(&b, bad, "Failed", func(run *Report) []string { return []string{run.whyNoFigures()} })
	switch {
	case r.Partial:
		b.say(warning, "Unfinished", "The table was killed or is still going. It has %d of its %s.", t.Done, units.Plural(t.Runs(), "run"))
	case t.Done < t.Runs():
		b.say(warning, "Stopped", "The table has %d of its %s.", t.Done, units.Plural(t.Runs(), "run"))
	}
	if r.Objective != nil {
		b.say(plain, "Objective", "%s", r.Objective.Text)
	}
	r.sayBest(&b, t)
	return b
}

// sayCellRemarks says each remark once, with the cells that it is about. Those that differ only
// in their figures count as one.
func (r *Report) sayCellRemarks(b *panel, t tone, label string, remarks func(*Report) []string) {
	var texts []string
	cells := map[string][]string{}
	gist := func(text string) string {
		return strings.Join(strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune("0123456789.,", c) }), "")
	}
	for i, c := range r.Cells {
		for _, text := range slices.Concat(each(c.Runs, remarks)...) {
			if cells[gist(text)] == nil && text != "" {
				texts = append(texts, text)
			}
			cells[gist(text)] = slices.Compact(append(cells[gist(text)], "#"+strconv.Itoa(i+1)))
		}
	}
	for _, text := range texts {
		if numbers := cells[gist(text)]; len(numbers) > 1 {
			text = fmt.Sprintf("%s: %s (Likewise %s, with figures of their own.)", numbers[0], text, redact.Cut(strings.Join(numbers[1:], " "), 60))
		} else if len(r.Cells) > 1 {
			text = numbers[0] + ": " + text
		}
		b.say(t, label, "%s", text)
	}
}

func (r *Report) sayBest(b *panel, t session.Table) {
	at := slices.IndexFunc(t.Cells, func(c session.Cell) bool { return c.Best })
	if len(t.Cells) == 1 || at >= 0 {
		scores := each(r.Cells[max(at, 0)].scored(), (*Report).score)
		if low, high, ok := interval.OfRepeats(scores); ok && len(scores) > 2 && !t.Cells[max(at, 0)].AtLeast {
			if t.Measure == "capacity" {
				low, high = low/(1+searchStep), high*(1+searchStep)
			}
			defer b.say(plain, "Interval", "By its %d runs, the %s lies between %s and %s, with 95%% confidence.", len(scores), t.Measure, r.scoreText(t.Cells[max(at, 0)], low), r.scoreText(t.Cells[max(at, 0)], high))
		}
	}
	switch only := t.Cells[0]; {
	case len(t.Cells) == 1 && only.Missed > 0 && t.Judged:
		b.say(bad, "Median", "%s; %d of %s missed the objective", r.describeCell(t, only), only.Missed, units.Plural(only.Runs, "run"))
	case len(t.Cells) == 1 && only.Scored():
		b.say(good, "Median", "%s", r.describeCell(t, only))
	case t.Missed():
		b.say(bad, "Best", "No cell met the objective.")
	case t.Mixed:
		b.say(plain, "Best", "The cells are scored in different units, so none is best.")
	case at >= 0:
		best := t.Cells[at]
		b.say(good, "Best", "%s, with %s", r.describeCell(t, best), t.Name(best))
		var alike []string
		for i, c := range t.Cells {
			if i != at && c.Passed() && (c.High >= best.Low || c.Score >= (1-tie)*best.Score) {
				alike = append(alike, "#"+strconv.Itoa(i+1))
			}
		}
		if alike != nil {
			b.say(plain, "As good", "These runs do not tell its %s from that of %s.", t.Measure, redact.Cut(strings.Join(alike, " "), 60))
		}
	}
}

// tableTitle names the targets, if all runs have the same.
func (r *Report) tableTitle() string {
	var titles []string
	for _, c := range r.Cells {
		titles = append(titles, each(c.Runs, (*Report).targetNames)...)
	}
	if titles = slices.Compact(titles); len(titles) == 1 {
		return titles[0]
	}
	return "table"
}

func (r *Report) tableHeadline() string {
	t := r.Table()
	text := fmt.Sprintf("%d of %s", t.Done, units.Plural(t.Runs(), "run"))
	if t.Done == t.Runs() {
		text = units.Plural(t.Done, "run")
	}
	for _, c := range t.Cells {
		if c.Best {
			text += ", best " + r.describeCell(t, c) + " with " + t.Name(c)
		} else if len(t.Cells) == 1 && c.Scored() {
			text += ", " + r.describeCell(t, c)
		}
	}
	return text
}
