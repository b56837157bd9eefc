package report

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
)

// A DifferingSetting has a value for each of the runs compared, empty where it was not set.
type DifferingSetting struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

func differingSettings(runs []*Report) []DifferingSetting {
	all, names := each(runs, (*Report).conditions), map[string]string{}
	for _, circumstances := range all {
		maps.Copy(names, circumstances)
	}
	differing := []DifferingSetting{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		values := each(all, func(of map[string]string) string { return of[name] })
		if slices.Min(values) != slices.Max(values) {
			differing = append(differing, DifferingSetting{name, values})
		}
	}
	return differing
}

func (s DifferingSetting) shown(most int) []string {
	return each(s.Values, func(value string) string { return redact.Cut(cmp.Or(value, "not set"), most) })
}

// cautions lists the reasons why a run's figures may not be the target's.
func (r *Report) cautions() (texts []string) {
	for _, caution := range []struct {
		applies bool
		text    string
	}{
		{r.whyNoFigures() != "", "failed: " + r.whyNoFigures()},
		{r.Interrupted, "was interrupted."},
		{r.Generator.Saturated, "was limited by the machine that made the load."},
		{r.Search != nil && r.Search.Verdict == search.AtLeast, "did not find the target's limit: its capacity is only a lower bound."},
	} {
		if caution.applies {
			texts = append(texts, caution.text)
		}
	}
	return texts
}

// unequalLengths warns of two spans of measurement that differ by more than a tenth.
func unequalLengths(names [2]string, a, b float64) string {
	if max(a, b) <= 1.1*min(a, b) || max(a, b) < 1 {
		return ""
	}
	return fmt.Sprintf("%s was measured for %s and %s for %s, so their starts, and any slow change, weigh differently in their figures.", names[0], span(a), names[1], span(b))
}

// conditions returns, by name, everything other than the target's behaviour that affects a run's figures.
func (r *Report) conditions() map[string]string {
	all := map[string]string{
		"The version of knee": r.Version,
		"The machine":         listed(r.Machine.Host, units.Plural(r.Machine.Cores, "core")),
		"The fleet":           counted(int64(len(r.Agents)), "agents"),
	}
	set := func(scope string, options []plan.Setting) {
		for _, o := range options {
			if name := "--" + o.Name + scope; !slices.Contains([]string{"label", "per-minute", "repeat"}, o.Name) && !plan.IsOutput(o.Name) {
				all[name] = listed(all[name], o.Value)
			}
		}
	}
	set("", r.Settings.Settings)
	for i, t := range r.Settings.Targets {
		set(fmt.Sprint(" of target ", i+1), t.Settings)
	}
	if asked := r.Settings.Plan; asked.Scripted() {
		script := plan.Plan{Setup: asked.Setup, Login: asked.Login, LoginAgain: asked.LoginAgain, Journeys: asked.Journeys}
		all["The journeys"] = fmt.Sprintf("version %08x", crc32.ChecksumIEEE(script.YAML("")))
	}
	for _, request := range r.Settings.Mix {
		all["The weight of "+request.Name] = units.Exact(request.Weight)
		set(" of "+request.Name, request.Settings)
	}
	all["The target"] = listed(each(r.Targets, func(t TargetReport) string { return t.URL })...)
	if r.Search != nil {
		all["The search"] = "by " + r.Search.By
		if r.Search.Derived && r.Objective != nil {
			all["The derived objective"] = r.Objective.Text
		}
	} else {
		t, _ := r.firstTarget()
		all["The load"] = r.knobValues(t.Steps) // knobs turned by hand are in no setting
	}
	return all
}

const neverTurned = "never turned"

// knobValues lists the values that the knobs were set to. It leaves out what differs
// between runs of one plan: times, and the counts that spawning or growth had reached.
func (r *Report) knobValues(steps []Step) string {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Moving || s.Merged })
	knobs := r.movedKnobs(steps)
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Load.Rate != steps[0].Load.Rate }) {
		knobs = slices.DeleteFunc(knobs, func(k stepColumn) bool { return k.name == "users" || k.name == "conns" })
	}
	return cmp.Or(listed(each(knobs, func(k stepColumn) string {
		return k.name + " " + strings.Join(slices.Compact(each(steps, k.value)), ", ")
	})...), neverTurned)
}
