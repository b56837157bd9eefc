package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

// Write writes the comparison for people. The verdict comes last, nearest the prompt.
func (c *Comparison) Write(w io.Writer, style Style) error {
	notes := c.notes()
	for _, setting := range slices.Backward(c.Settings) {
		values := setting.shown(60)
		for i := range values {
			values[i] += " in " + c.Runs[i].Name
		}
		notes.Lines = slices.Insert(notes.Lines, 0, line{"", fmt.Sprintf("%s differs: %s.", setting.Name, strings.Join(values, ", ")), warning})
	}
	return style.write(w, slices.Concat([]panel{c.runs()}, c.tables(3*summaryRows), []panel{notes, c.verdict()}))
}

func (c *Comparison) writeMarkdown(w io.Writer) error {
	verdict := c.verdict()
	verdict.Title = c.headline()
	return writeMarkdown(w, slices.Concat([]panel{verdict}, c.tables(10*summaryRows), []panel{c.settings(), c.runs(), c.notes()}))
}

func (c *Comparison) headline() string {
	return map[Verdict]string{
		regression: "A regression was found", undecided: "The runs could not decide it", passed: "No regression",
		different: "The runs differ", same: "No measurable difference", unknown: "The runs could not be compared",
	}[c.Verdict]
}

func (c *Comparison) runs() (b panel) {
	for _, run := range c.Runs {
		length := span(run.Seconds)
		if run.Repeats > 1 {
			length = fmt.Sprintf("%d repeats of %s", run.Repeats, length)
		}
		b.say(plain, run.Name, "%s", listed(run.Source, run.Started.Local().Format("2006-01-02 15:04:05"), run.Title, length))
	}
	return b
}

func (c *Comparison) settings() panel {
	b := panel{Title: "What differed in the settings", Table: textTable{Head: []string{""}, Text: []int{0}}}
	for i, run := range c.Runs {
		b.Table.Head, b.Table.Text = append(b.Table.Head, run.Name), append(b.Table.Text, i+1)
	}
	for _, setting := range c.Settings {
		b.Table.add(plain, append([]string{setting.Name}, setting.shown(200)...)...)
	}
	if len(c.Settings) == 0 {
		b.say(plain, "", "Nothing: the settings, the machine and the version of knee are the same.")
	}
	return b
}

func (c *Comparison) notes() (b panel) {
	for _, text := range c.Cautions {
		b.say(warning, "", "%s", text)
	}
	uses := func(basis string) bool {
		return slices.ContainsFunc(c.Sections, func(s Section) bool {
			return slices.ContainsFunc(s.measures, func(m figureDiff) bool { return m.basis == basis && m.Known })
		})
	}
	if uses(fromRepeats) {
		b.say(faint, "", "The figures are medians of the repeats, and the intervals come from how much those differ.")
	}
	if uses(fromBlocks) {
		b.say(faint, "", "The intervals come from how much each run varied. They cannot show a change of the machine between the runs; --repeat can.")
	}
	if uses(fromSearch) {
		b.say(faint, "", "The capacity's interval comes from each search's own margin.")
	}
	return b
}

// tables shows up to most of a section's rows, and beyond that only those with a finding.
func (c *Comparison) tables(most int) (panels []panel) {
	for _, s := range c.Sections {
		title := s.place
		if len(c.Runs) > 2 {
			title = listed(s.Run+" against A", title)
		}
		if s.measures != nil {
			panels = append(panels, c.table(s, title, s.measures))
		}
		if s.atAnswer != nil {
			panels = append(panels, c.table(s, listed(title, "At the load that each found, not judged"), s.atAnswer))
		}
		for _, kind := range []string{"journey", "operation", "timer"} {
			rows := slices.DeleteFunc(slices.Clone(s.rows), func(m figureDiff) bool { return m.kind != kind })
			all := len(rows)
			if all > most {
				rows = slices.Concat(rows[:most], slices.DeleteFunc(rows[most:], func(m figureDiff) bool { return !m.Measurable() }))
			}
			if all > 0 {
				b := c.table(s, listed(title, "By "+kind), rows)
				b.sayOmitted(all-len(rows), "row")
				panels = append(panels, b)
			}
		}
	}
	return panels
}

func (c *Comparison) table(s Section, title string, all []figureDiff) panel {
	r, named := s.b[0], len(all) > 0 && all[0].row != ""
	b := panel{Title: title, Table: textTable{Head: []string{"", "A", s.Run, "difference", "", "interval", ""}, Text: []int{0, 6}}}
	if named { // row names replace the column of absolute differences
		b.Table = textTable{Head: []string{"", "", "A", s.Run, "change", "interval", ""}, Text: []int{0, 1, 6}}
	}
	for i, m := range all {
		remark, tone := m.remark(c.tolerance)
		if m.kind == "answer" && m.Measurable() { // measured at different loads, so neither is better
			remark, tone = "", plain
		}
		difference, _ := m.estimate()
		cells := []string{m.name, cmp.Or(m.bounds[0], r.amount(m, m.a)), cmp.Or(m.bounds[1], r.amount(m, m.b)), r.gain(m, difference), m.relative(), m.relativeRange(), remark}
		if named {
			name := redact.Cut(m.row, 24)
			if i > 0 && all[i-1].row == m.row {
				name = ""
			}
			cells = slices.Concat([]string{name}, cells[:3], []string{cmp.Or(cells[4], cells[3])}, cells[5:])
		}
		b.Table.add(tone, cells...)
	}
	return b
}

// picked describes the first few of a run's measures that pick accepts.
func (c *Comparison) picked(run string, pick func(figureDiff) bool) string {
	const most = 5
	var texts []string
	for _, s := range c.Sections {
		for _, m := range s.decisive() {
			if s.Run == run && pick(m) {
				texts = append(texts, strings.TrimPrefix(s.place+": ", ": ")+s.b[0].described(m))
			}
		}
	}
	if len(texts) > most+1 {
		texts = append(texts[:most], units.Plural(len(texts)-most, "more figure"))
	}
	return joinWords(texts, "and")
}

func (c *Comparison) verdict() (b panel) {
	if c.tolerance >= 0 {
		for _, run := range c.Runs[1:] {
			c.sayGate(&b, run.Name)
		}
	}
	// The first line gives the page its colour.
	slices.SortStableFunc(b.Lines, func(x, y line) int {
		gravest := []tone{bad, warning, good}
		return slices.Index(gravest, x.Tone) - slices.Index(gravest, y.Tone)
	})
	for _, text := range c.missing {
		b.Lines = slices.Insert(b.Lines, 0, line{"Regression", text + ".", bad})
	}
	for _, run := range c.Runs[1:] {
		c.sayFindings(&b, run.Name)
	}
	if c.Verdict != regression {
		var all []figureDiff
		for _, s := range c.Sections {
			all = append(all, s.decisive()...)
		}
		if advice := longerAdvice(all, c.tolerance, c.Runs[0].Seconds, c.Runs[0].Repeats); advice != "" {
			b.say(plain, "To decide", "%s", advice)
		}
	}
	return b
}

func (c *Comparison) sayGate(b *panel, run string) {
	limit := units.Number(100*c.tolerance) + "%"
	gated := func(gate Verdict) string {
		return c.picked(run, func(m figureDiff) bool { return m.gate(c.tolerance) == gate })
	}
	noisy := func(m figureDiff) bool {
		return m.gate(c.tolerance) == undecided && (m.Known && !m.bounded() || m.needs > 0 || m.withheld())
	}
	switch {
	case gated(regression) != "":
		b.say(bad, "Regression", "%s is more than %s worse than A, and beyond the noise, in %s.", run, limit, gated(regression))
	case c.missing != nil:
	case gated(undecided) != "" && c.picked(run, noisy) == "":
		b.say(warning, "Undecided", "These runs cannot tell whether %s is more than %s worse than A in %s.", run, limit, gated(undecided))
	case gated(undecided) != "":
		b.say(warning, "Undecided", "The runs were too noisy or too short to tell whether %s is more than %s worse than A in %s.", run, limit, gated(undecided))
	case c.incomplete || gated(passed) == "":
		b.say(warning, "Undecided", "Not all of %s could be judged against A.", run)
	default:
		b.say(good, "Passed", "%s is nowhere more than %s worse than A.", run, limit)
	}
}

func (c *Comparison) sayFindings(b *panel, run string) {
	found := func(finding Verdict) string {
		return c.picked(run, func(m figureDiff) bool { return m.finding() == finding && m.gate(c.tolerance) != regression })
	}
	if text := found(worse); text != "" && c.tolerance < 0 {
		b.say(bad, "Worse", "%s is worse than A in %s.", run, text)
	} else if text != "" && c.picked(run, func(m figureDiff) bool { return m.finding() == worse && m.gate(c.tolerance) == undecided }) != "" {
		b.say(plain, "Worse", "%s is worse than A in %s.", run, text)
	} else if text != "" {
		b.say(plain, "Worse", "%s is worse than A by less than the limit in %s.", run, text)
	}
	if text := found(better); text != "" {
		b.say(good, "Better", "%s is better than A in %s.", run, text)
	}
	switch {
	case c.tolerance >= 0 || c.missing != nil || c.picked(run, figureDiff.Measurable) != "":
	case c.picked(run, func(m figureDiff) bool { return m.Known && m.count == nil }) != "" && c.picked(run, figureDiff.withheld) == "":
		b.say(strong, "Result", "There is no measurable difference between %s and A.", run)
	default:
		b.say(warning, "Result", "The runs cannot tell whether %s differs from A%s.", run, strings.TrimSuffix(" in "+c.picked(run, figureDiff.withheld), " in "))
	}
}

// longerAdvice says how much longer, or how many more repeats, would settle the undecided figures.
func longerAdvice(all []figureDiff, tolerance, seconds float64, repeats int) string {
	var open []string
	var times float64
	basis, hopeless := "", false
	for _, m := range all {
		if tolerance >= 0 && m.gate(tolerance) != undecided || tolerance < 0 && !m.open() || !m.Known && m.needs == 0 {
			continue
		}
		if more := m.longer(tolerance); more > 0 {
			times = max(times, more)
			open = append(open, m.label())
		} else {
			hopeless = true
		}
		if m.Known {
			basis = m.basis
		}
	}
	if open = slices.Compact(open); len(open) > 4 {
		open = append(open[:3], fmt.Sprint(len(open)-3, " more"))
	}
	var texts []string
	switch {
	case basis == fromSearch:
		return "Three or more repeats of each search, with --repeat, can place the capacity more closely."
	case open != nil && basis == fromRepeats:
		texts = append(texts, fmt.Sprintf("About %.0f repeats of each should settle %s.", times*float64(max(repeats, 2)), joinWords(open, "and")))
	case open != nil:
		texts = append(texts, fmt.Sprintf("Runs of about %s, %s times as long, should settle %s.", span(math.Ceil(seconds*times)), units.Number(times), joinWords(open, "and")))
	}
	if hopeless && tolerance >= 0 {
		texts = append(texts, "Some figures vary too much for 100 times as long a run: use a quieter machine, or a wider limit.")
	}
	return strings.Join(texts, " ")
}
