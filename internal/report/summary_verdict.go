package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
)

const demoCaution = "The target was a built-in stand-in, so these figures describe no real service."

// verdict says how far the figures can be trusted, and what they come to.
func (r *Report) verdict() panel {
	b := panel{Title: "Result"}
	if g := r.Generator; g.Seconds > 0 && r.Seconds > 0 {
		b.say(faint, "knee itself", "%s", listed(
			fmt.Sprintf("%s of %s", units.Number(math.Round(100*g.CPUSeconds/g.Seconds)/100), units.Plural(g.Cores, "core")),
			units.Bytes(g.PeakMemory), g.Driver))
	}
	if r.Settings.Demo {
		b.say(faint, "Demo", demoCaution)
	}
	machineNamed := false
	for i, t := range r.Targets {
		for _, advice := range t.Advice {
			b.say(warning, "Note", "%s", r.about(i, advice))
		}
		// A search overloads on purpose, and its answer names what ended it.
		if t.Limit != nil && r.Search == nil {
			b.say(warning, "Limit", "%s", r.about(i, t.Limit.Text))
			machineNamed = machineNamed || t.Limit.Kind == search.MachineLimit
		}
	}
	if r.Generator.Saturated && !machineNamed {
		b.say(warning, "Limit", "This machine held the load back for part of the run; the figures from then are not the target's capacity.")
	}
	switch {
	case r.Partial:
		b.say(warning, "Unfinished", "The run was killed or is still going. These are its figures after %s.", span(r.Seconds))
	case r.Interrupted:
		b.say(warning, "Interrupted", "The run was stopped by a signal after %s.", span(r.Seconds))
	}
	switch {
	case r.Failure != "":
		b.say(bad, "Failed", "%s", r.Failure)
	case r.Search != nil:
		r.sayAnswer(&b)
	case r.Sweep:
		r.saySweep(&b)
	case r.Objective != nil:
		r.sayObjective(&b)
	}
	return b
}

func (r *Report) saySweep(b *panel) {
	if r.Objective != nil {
		b.say(plain, "Objective", "%s", r.Objective.Text)
	}
	for i, t := range r.Targets {
		switch best := r.bestOfSweep(t); {
		case best == nil && t.Missed:
			b.say(bad, "Best", "%s", r.about(i, "No step met the objective."))
		case best != nil:
			b.say(good, "Best", "%s", r.about(i, r.describeBest(t, *best)))
			if t.Missed {
				b.say(bad, "", "%s", r.about(i, "That is below the objective's least rate."))
			}
		}
	}
}

func (r *Report) sayAnswer(b *panel) {
	if r.Objective != nil {
		b.say(plain, "Objective", "%s", r.Objective.Text)
	}
	if bounds := r.Search.capacityRange(); r.Search.Verdict == search.Found {
		b.say(plain, "Interval", "Allowing for noise, the knee lies between %s and %s.", r.searched(bounds.Low), r.searched(bounds.High))
	}
	tones := map[search.Answer]tone{search.Found: good, search.AtLeast: warning, search.None: bad}
	b.say(tones[r.Search.Verdict], "Capacity", "%s", r.Search.Text)
	r.sayHeadroom(b)
}

func (r *Report) sayObjective(b *panel) {
	for i, t := range r.Targets {
		var passed, failed, unjudged []string
		for _, check := range t.Checks {
			switch text := fmt.Sprintf("%s (%s)", check.Term, check.Actual); check.Outcome {
			case search.Pass:
				passed = append(passed, text)
			case search.Fail:
				failed = append(failed, text)
			default:
				unjudged = append(unjudged, check.Term)
			}
		}
		switch {
		case len(failed) > 0:
			b.say(bad, "Objective", "%s", r.about(i, "missed "+strings.Join(failed, ", ")))
		case len(passed) > 0:
			b.say(good, "Objective", "%s", r.about(i, "met "+strings.Join(passed, ", ")))
		default:
			b.say(warning, "Objective", "%s", r.about(i, "nothing to judge "+r.Objective.Text+" by"))
			continue
		}
		if unjudged != nil {
			b.say(warning, "", "%s", r.about(i, "nothing to judge "+strings.Join(unjudged, ", ")+" by"))
		}
	}
}

// sayHeadroom gives a search's answer as a multiple of --busiest-minute.
func (r *Report) sayHeadroom(b *panel) {
	given, _ := r.Settings.Get("busiest-minute")
	peak, err := units.ParseRate(given)
	held := r.Search.Capacity
	if r.Search.By != engine.Rate.String() {
		held = 0
		if i := slices.IndexFunc(r.Search.Trials, func(t Trial) bool { return t.Step == r.Search.Step }); i >= 0 {
			held = r.Search.Trials[i].Rate
		}
	}
	if err != nil || peak <= 0 || held <= 0 {
		return
	}
	bound := ""
	if r.Search.Verdict != search.Found {
		bound = "at least "
	}
	// Rounded down, so that 0.996 does not read as enough.
	times, digits := held/peak, 10.0
	if times < 1 {
		digits = 100
	}
	b.say(toneIf(times < 1, warning), "Headroom", "%s%s times your busiest minute, which had %s", bound, units.Tidy(math.Floor(times*digits+1e-9)/digits), r.rate(peak))
}
