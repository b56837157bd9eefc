package tui

import (
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// A status is a labelled sentence under the charts.
type status struct {
	label string
	ink   draw.Ink
	text  draw.Line
}

const answerLabel = "knee"

func (s status) mostRows() int {
	return pick(s.label == "errors", 1, pick(s.label == whyLabel || s.label == answerLabel, mostStatusRows, 3))
}

// labelled puts the label in front of the rows of its text.
func (s status) labelled(rows []draw.Line, indent int) []draw.Line {
	for i, row := range rows {
		rows[i] = slices.Concat((s.ink|draw.Bold).Textf("%-*s", indent, pick(i == 0, s.label, "")), row)
	}
	return rows
}

func indentOf(statuses []status) (indent int) {
	for _, s := range statuses {
		indent = max(indent, len(s.label)+1)
	}
	return indent
}

// statuses lists the most important first.
func (d *dashboard) statuses(withErrors bool) []status {
	return slices.Concat(d.tableStatus(), d.taskStatus(), d.searchStatus(), d.warningStatus(), d.whyStatus(), d.limitStatus(), d.fleetStatus(),
		pick(withErrors, d.errorStatus(), nil), d.objectiveStatus(), d.usersStatus(), d.rampStatus(), d.adviceStatus())
}

// fitStatuses gives each status one row, in order, and shares any spare rows among those
// that wrap. cut reports whether text was left out.
func fitStatuses(statuses []status, width, rows int) (lines []draw.Line, cut bool) {
	shown := min(len(statuses), max(rows, 1))
	at := func(label string) int {
		return slices.IndexFunc(statuses, func(s status) bool { return s.label == label })
	}
	if why := max(at(whyLabel), at(answerLabel)); why >= 0 {
		// The search's answer and its reason are shown in full before less important statuses get a row.
		wrapping := 0
		for _, s := range statuses[:why+1] {
			wrapping += min(len(s.text.Wrap(width-len("status "))), s.mostRows()) - 1
		}
		shown = min(shown, max(rows-wrapping, why+1))
	}
	statuses, cut = statuses[:shown], shown < len(statuses)
	spare, indent := rows-len(statuses), indentOf(statuses)
	for _, s := range statuses {
		wrapped := s.text.Wrap(width - indent)
		kept := min(len(wrapped), 1+max(spare, 0), s.mostRows())
		spare -= kept - 1
		if kept < len(wrapped) {
			wrapped[kept-1] = cutShort(wrapped[kept-1], wrapped[kept])
			cut = cut || s.label != "errors" // they have a view and a key of their own
		}
		lines = append(lines, s.labelled(wrapped[:kept], indent)...)
	}
	return lines, cut
}

// cutShort ends the last row of a truncated text: after a full sentence if it has one, or
// else by overflowing, which draws an ellipsis.
func cutShort(row, next draw.Line) draw.Line {
	for i, word := range slices.Backward(row) {
		if strings.HasSuffix(word.Text, ". ") {
			return row[:i+1].Add(draw.Muted, "…")
		}
	}
	return slices.Concat(row, next)
}

func (d *dashboard) warningStatus() (statuses []status) {
	const shownFor = 20 * time.Second
	if d.state.Snapshot.Age >= shownFor {
		return nil
	}
	for _, warning := range d.options.Warnings {
		statuses = append(statuses, status{"warning", draw.Warn, draw.Plain.Text(warning)})
	}
	return statuses
}

func (d *dashboard) taskStatus() []status {
	snapshot := d.state.Snapshot
	task := snapshot.Progress
	switch {
	case snapshot.Failure != "":
		return []status{{"failed", draw.Bad, draw.Plain.Text(snapshot.Failure)}}
	case snapshot.Phase != engine.Preparing || task.Total <= 0:
		return nil
	}
	share := float64(task.Done) / float64(task.Total)
	text := draw.Join(" ", draw.Meter(share, 24, draw.Accent), draw.Bold.Text(units.Percent(share)),
		draw.Muted.Text(units.Count(task.Done)+" of "+units.Count(task.Total)))
	return []status{{task.Task, draw.Accent, text}}
}

func (d *dashboard) searchStatus() []status {
	result := d.state.Search
	if result == nil {
		return nil
	}
	if !d.state.Searching() {
		ink := pick(result.Verdict == search.Found, draw.Good, pick(result.Verdict == search.None, draw.Bad, draw.Warn))
		return []status{{answerLabel, ink, draw.Bold.Text(result.Text)}}
	}
	var trials draw.Line
	for _, trial := range result.Trials[max(len(result.Trials)-12, 0):] {
		trials = append(trials, pick(trial.Outcome == search.Pass, draw.Good.Text("✓"), draw.Bad.Text("✗"))...)
	}
	return []status{{"search", draw.Accent, draw.Join(" ", trials, draw.Plain.Text(result.Text))}}
}

func (d *dashboard) objectiveStatus() (statuses []status) {
	for _, t := range d.targets() {
		if len(t.Live.Checks) == 0 {
			continue
		}
		parts := []draw.Line{draw.Join(" ", outcomeMark(t.Live.Outcome), draw.Muted.Text("now"))}
		if d.state.Search == nil { // a search overloads on purpose
			parts[0] = draw.Join(", ", parts[0], draw.Join(" ", outcomeMark(t.Overall.Outcome), draw.Muted.Text("whole run")))
		}
		missedFirst := func(a, b search.Check) int {
			return pick(b.Outcome == search.Fail, 1, 0) - pick(a.Outcome == search.Fail, 1, 0)
		}
		for _, check := range slices.SortedStableFunc(slices.Values(t.Live.Checks), missedFirst) {
			_, actual, _ := strings.Cut(check.Actual, " ")
			part := pick(check.Outcome == search.Fail, draw.Bad, draw.Plain).Text(check.Term)
			parts = append(parts, pick(check.Outcome == search.Undecided, part, part.Add(draw.Muted, " ("+actual+")")))
		}
		if d.state.Search != nil && d.state.Search.Derived {
			parts = append(parts, draw.Muted.Text("derived"))
		}
		statuses = append(statuses, status{"slo", draw.Accent, d.tagged(t, draw.Join(" · ", parts...))})
	}
	return statuses
}

func (d *dashboard) rampStatus() []status {
	ramp := d.state.Ramp
	if ramp == nil || len(ramp.Knobs) == 0 {
		return nil
	}
	var knobs []string
	for _, knob := range ramp.Knobs {
		knobs = append(knobs, knobName(knob))
	}
	progress := draw.Join(" ", draw.Meter(ramp.Elapsed.Seconds()/ramp.Duration.Seconds(), 12, draw.Accent),
		draw.Plain.Text(clock(ramp.Elapsed)+" of "+clock(ramp.Duration)))
	stage := pick(ramp.Stages > 1, draw.Plain.Textf("stage %d of %d", ramp.Stage, ramp.Stages), nil)
	text := draw.Join(" · ", progress, stage, draw.Bold.Text(ramp.Name), draw.Muted.Text("moves "+strings.Join(knobs, ", ")))
	return []status{{"ramp", draw.Accent, text}}
}

func (d *dashboard) adviceStatus() (statuses []status) {
	for _, t := range d.targets() {
		for _, advice := range t.Advice {
			statuses = append(statuses, status{"note", draw.Warn, d.tagged(t, draw.Plain.Text(advice))})
		}
	}
	return statuses
}
