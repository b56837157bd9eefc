package report

import (
	"math"
	"strings"
)

// targetDiffs sets the second target against the first.
func (r *Report) targetDiffs() []figureDiff {
	a, b := r.Targets[0], r.Targets[1]
	if a.Seconds == 0 || b.Seconds == 0 {
		return nil
	}
	return figureDiffs(targetFigures, []runSample{a.measurement()}, []runSample{b.measurement()}, figureAlpha)
}

func (r *Report) sideBySide() panel {
	b := panel{Title: "Side by side"}
	if r.crowdedOut() {
		b.say(warning, "", "No difference is given: %s could not connect or went unanswered, perhaps because %s keeps its connections open between its turns. Use --turn 0.", r.name(1), r.name(0))
	}
	if r.Difference == nil || len(r.Targets) != 2 {
		return b
	}
	names, all := [2]string{r.name(0), r.name(1)}, r.targetDiffs()
	if all == nil {
		return b
	}
	b.Table = textTable{Head: []string{"", names[0], names[1], "difference", "interval", ""}, Text: []int{0, 5}}
	var found, alike []string
	verb := ""
	for _, m := range all {
		remark, _ := m.remark(NoTolerance)
		bounds := m.relativeRange()
		if m.Known && m.count == nil {
			bounds = rangeText(m.Difference, func(end float64) string { return r.gain(m, end) })
		}
		b.Table.add(toneIf(m.Measurable(), strong), m.name, r.amount(m, m.a), r.amount(m, m.b), r.gain(m, m.b-m.a), bounds, remark)
		switch gap := m.b - m.a; {
		case m.unit != "ms" || !m.judged || !m.Known || math.IsInf(gap, 0):
		case m.Measurable():
			text := r.amount(m, math.Abs(gap)) + " at " + m.name
			if next := map[bool]string{true: "adds", false: "saves"}[gap > 0]; next != verb {
				verb, text = next, next+" "+text
			}
			found = append(found, text)
		default:
			alike = append(alike, m.name)
		}
	}
	if found != nil {
		b.say(strong, "", "%s %s.", names[1], strings.Join(found, ", "))
	}
	if alike != nil {
		b.say(toneIf(found == nil, strong), "", "There is no measurable difference at %s.", joinWords(alike, "or"))
	}
	if advice := longerAdvice(all, NoTolerance, min(r.Targets[0].Seconds, r.Targets[1].Seconds), 1); advice != "" {
		b.say(plain, "", "%s", advice)
	}
	r.sayTurns(&b, names)
	return b
}

// crowdedOut reports whether the first target's idle connections may have held the second
// back, as on a server that limits connections.
func (r *Report) crowdedOut() bool {
	if len(r.Targets) != 2 {
		return false
	}
	first, second := r.Targets[0], r.Targets[1]
	return first.Turns > 1 && second.Unanswered+second.Connections.Failed > 0 && second.Requests.ErrorShare() > max(10*first.Requests.ErrorShare(), 0.01)
}

// sayTurns warns of what may bias a --sequential comparison: unequal lengths, knob changes, too few turns.
func (r *Report) sayTurns(b *panel, names [2]string) {
	first, second := r.Targets[0], r.Targets[1]
	if text, _ := r.Settings.Get("sequential"); text == "" || text == "false" {
		return
	}
	if text := unequalLengths(names, first.Seconds, second.Seconds); text != "" {
		b.say(warning, "", "%s", text)
	}
	if r.knobValues(first.Steps) != neverTurned || r.knobValues(second.Steps) != neverTurned {
		b.say(warning, "", "A knob was turned during the run, so the targets did not have each load for the same time.")
	}
	if turns := min(first.Turns, second.Turns); turns < 3 {
		b.say(plain, "", "The targets hardly alternated, so a drift of the machine would count as a difference.")
	}
}

// joinWords writes "a, b and c".
func joinWords(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}
