package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine/units"
)

// A panel is a part of a summary: a title, a table, then lines, each optional. The
// terminal, Markdown and HTML writers each render it in their own way.
type panel struct {
	Title string
	Table textTable
	Lines []line
}

// A line is a fact with its label, or a remark without one.
type line struct {
	Label, Text string
	Tone        tone
}

// A textTable's columns are right-aligned, except those listed in Text.
type textTable struct {
	Head []string
	Rows []textRow
	Text []int
}

type textRow struct {
	Cells []string
	Tone  tone
}

// A tone is a colour by role. Its value is the CSS class in the HTML report.
type tone string

const (
	plain   tone = ""
	strong  tone = "strong"
	faint   tone = "faint"
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
)

func (b *panel) say(t tone, label, format string, values ...any) {
	b.Lines = append(b.Lines, line{label, fmt.Sprintf(format, values...), t})
}

func (b panel) empty() bool { return len(b.Lines) == 0 && len(b.Table.Rows) == 0 }

func (t *textTable) add(tone tone, cells ...string) { t.Rows = append(t.Rows, textRow{cells, tone}) }

// IsText reports whether a column is left-aligned.
func (t textTable) IsText(column int) bool { return slices.Contains(t.Text, column) }

// listed joins the parts that are not empty.
func listed(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// counted writes "3 failed", or nothing for none.
func counted(count int64, what string) string {
	if count == 0 {
		return ""
	}
	return units.Count(count) + " " + what
}

func (m Millis) String() string { return units.Latency(m.duration()) }

const (
	noFigure = "-"
	noReply  = "no reply"
)

// latencyText formats a percentile as [Ranked.value] returns it.
func latencyText(ms float64) string {
	switch {
	case math.IsNaN(ms):
		return noFigure
	case math.IsInf(ms, 0):
		return noReply
	}
	return Millis(ms).String()
}

// ranked writes one of the percentiles that stats.Percentiles lists.
func (f Figures) ranked(index int) string { return latencyText(f.Ranked.value(index)) }

func (r *Report) rate(perSecond float64) string { return units.RateIn(r.Settings.PerMinute, perSecond) }

// signed puts a plus before what is above zero. Below zero, text has its own sign.
func signed(value float64, text string) string {
	if value > 0 {
		return "+" + text
	}
	return text
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
