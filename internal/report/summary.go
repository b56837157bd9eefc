package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// The terminal shows this many rows of a table; the page and the JSON have them all.
const summaryRows = 12

// WriteSummary writes the report for people. The verdict comes last, nearest the prompt.
func (r *Report) WriteSummary(w io.Writer, style Style) error {
	return style.write(w, r.withAllSamples().summary())
}

func (r *Report) writeMarkdown(w io.Writer) error { return writeMarkdown(w, r.summary()) }

func (r *Report) summary() (panels []panel) {
	if r.IsTable() {
		return r.tableSummary()
	}
	for i := range r.Targets {
		panels = append(panels, r.targetPanels(i, summaryRows)...)
	}
	verdict := r.verdict()
	verdict.Lines = append(verdict.Lines, r.why()...)
	return append(panels, r.sideBySide(), r.fleet(summaryRows), r.published(), verdict)
}

// Title names the run in a few words.
func (r *Report) Title() string {
	title := r.targetNames()
	if r.IsTable() {
		title = r.tableTitle()
	}
	if r.Settings.Demo {
		title = "demo"
	}
	return redact.Line(listed(r.Settings.Preset, title))
}

func (r *Report) targetNames() string {
	return strings.Join(each(r.Targets, func(t TargetReport) string { return cmp.Or(t.Label, t.URL) }), " and ")
}

// Headline gives the run's result in a few words.
func (r *Report) Headline() string {
	var result string
	switch {
	case r.IsTable():
		result = r.tableHeadline()
	case r.Failure != "":
		result = r.Failure
	case r.Search != nil && r.Search.Capacity > 0 && r.Search.Verdict == search.Found:
		result = "holds " + r.searched(r.Search.Capacity)
	case r.Search != nil && r.Search.Capacity > 0:
		result = "holds at least " + r.searched(r.Search.Capacity)
	case r.Search != nil:
		result = "no load was confirmed"
	default:
		result = strings.Join(each(r.Targets, r.headlineOf), " and ")
	}
	switch {
	case r.Partial:
		result += ", unfinished"
	case r.Interrupted:
		result += ", interrupted"
	case r.Search == nil && r.Objective != nil && r.Objective.Missed:
		result += ", objective missed"
	}
	return redact.Line(result)
}

func (r *Report) headlineOf(t TargetReport) string {
	switch {
	case t.Requests.Due == 0:
		return units.Plural(t.Connections.Peak, "connection")
	case t.Requests.OK == 0:
		return "no request succeeded"
	case r.bestOfSweep(t) != nil:
		return "best " + r.describeBest(t, *r.bestOfSweep(t))
	case t.errorShare() > 0:
		return fmt.Sprintf("%s, p99 %s, %s errors", r.pacedRate(t.Figures), t.ranked(stats.P99), units.Percent(t.errorShare()))
	}
	return fmt.Sprintf("%s, p99 %s", r.pacedRate(t.Figures), t.ranked(stats.P99))
}

// searched writes a value of the knob that the search turned.
func (r *Report) searched(value float64) string {
	if r.Search.By == engine.Rate.String() {
		return r.rate(value)
	}
	return units.Number(value) + " " + r.Search.By
}

// name is what sentences call a target when there are two.
func (r *Report) name(target int) string {
	return cmp.Or(r.Targets[target].Label, string(rune('A'+target)))
}

// about prefixes a remark with its target, when there are two.
func (r *Report) about(target int, remark string) string {
	if len(r.Targets) < 2 {
		return remark
	}
	return r.name(target) + ": " + remark
}

func (r *Report) fleet(most int) panel {
	b := panel{Title: "Agents", Table: textTable{Head: []string{"", "throughput", "p99", "errors", "CPU", "clock", ""}, Text: []int{0, 6}}}
	agents := slices.Clone(r.Agents)
	slices.SortStableFunc(agents, func(a, b Agent) int { return cmp.Compare(b.state(), a.state()) }) // the lost come first
	var uncertainty Millis
	for i, a := range agents {
		uncertainty = max(uncertainty, a.ClockError)
		if i < most {
			b.Table.add(toneIf(a.Lost, bad), redact.Cut(a.Name, 24), r.rate(a.Throughput), a.ranked(stats.P99), units.Count(a.Requests.Errors()),
				units.Number(a.CPUSeconds)+" s", "±"+a.ClockError.String(), a.state())
		}
	}
	b.sayOmitted(len(agents)-most, "agent")
	if slices.ContainsFunc(agents, func(a Agent) bool { return a.Lost }) {
		b.say(warning, "", "What a lost agent sent after its last report is in no figure, and the rest of its share of any -n was not sent.")
	}
	if len(agents) > 1 && slices.ContainsFunc(r.Targets, func(t TargetReport) bool { return t.FanOut }) {
		b.say(plain, "", "A delivery between two agents is timed by two clocks, so its latency may be off by up to %s.", 2*uncertainty)
	}
	return b
}

func (a Agent) state() string {
	if a.Lost {
		return "lost"
	}
	return ""
}

func toneIf(condition bool, t tone) tone {
	if condition {
		return t
	}
	return plain
}

func (b *panel) sayOmitted(count int, noun string) {
	if count > 0 {
		b.say(faint, "", "The JSON and HTML reports have %s.", units.Plural(count, "more "+noun))
	}
}

func (r *Report) published() panel {
	b := panel{Title: "Published, not measured by this run", Table: textTable{Text: []int{0, 2}}}
	for _, figure := range r.Published {
		value := figure.Value
		if number, err := units.ParseNumber(value); err == nil && number >= 1000 {
			value = units.Number(number)
		}
		if figure.Unit != "" && !strings.ContainsAny(figure.Unit[:1], "/%") {
			value += " "
		}
		b.Table.add(plain, figure.Name, value+figure.Unit, figure.Source)
	}
	return b
}

// span formats a duration, rounded to whole seconds from a minute on.
func span(seconds float64) string {
	if seconds < 60 {
		return units.Latency(time.Duration(seconds * float64(time.Second)))
	}
	return units.Duration(time.Duration(math.Round(seconds)) * time.Second)
}
