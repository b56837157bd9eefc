package report

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
)

// NoTolerance makes Compare judge nothing.
const NoTolerance = -1

// A rise in the share of errors below this is noise, however large it is in proportion.
const leastErrorRise = 0.001

// A Comparison sets a run, B, against an earlier one, A.
type Comparison struct {
	// Regressions names the figures that got worse by more than the tolerance.
	Regressions []string

	tolerance float64
	blocks    []block
}

// A measure is one figure of both runs. NaN is none, and +Inf is no reply.
type measure struct {
	name         string
	a, b         float64
	write        func(float64) string
	higherBetter bool
	noise        float64 // of a share: a change up to this is no regression
	judged       bool
}

// Compare works out the differences. tolerance is the share by which a figure may get worse.
func Compare(a, b *Report, tolerance float64) *Comparison {
	c := &Comparison{tolerance: tolerance}
	var runs block
	for i, r := range []*Report{a, b} {
		runs.say(plain, "AB"[i:i+1], "%s", listed(r.Started.Local().Format("2006-01-02 15:04:05"), r.Title(), span(r.Seconds)))
	}
	c.blocks = append(c.blocks, runs)

	// The whole-run figures of a search are a blend of the loads that it happened to try.
	searches := a.Search != nil && b.Search != nil && a.Search.By == b.Search.By
	if searches {
		capacity := measure{name: "capacity", a: a.Search.Capacity, b: b.Search.Capacity, write: b.searched, higherBetter: true, judged: true}
		c.add("Search", "", []measure{capacity})
	}
	for i := range min(len(a.Targets), len(b.Targets)) {
		title, prefix := "", ""
		if len(b.Targets) > 1 {
			title = cmp.Or(b.Targets[i].Label, fmt.Sprint("Target ", i+1))
			prefix = title + " "
		}
		x, y := a.Targets[i], b.Targets[i]
		if !searches {
			c.add(title, prefix, b.measures(x, y, true))
		} else if x, y := a.foundStep(x), b.foundStep(y); x != nil && y != nil {
			c.add(listed(title, "At the load found"), prefix, b.measures(x.asTarget(), y.asTarget(), false))
		}
	}
	if len(b.Targets) < len(a.Targets) && tolerance >= 0 {
		c.Regressions = append(c.Regressions, "the number of targets")
	}
	c.blocks = append(c.blocks, cautions(a, b), c.verdict())
	return c
}

// Write writes the comparison for people.
func (c *Comparison) Write(w io.Writer, style Style) error {
	return style.write(w, slices.Clone(c.blocks))
}

func (s Step) asTarget() TargetReport {
	return TargetReport{Figures: s.Figures, Service: s.Service, Counters: s.Counters}
}

func (r *Report) measures(a, b TargetReport, judged bool) []measure {
	measures := []measure{{name: "throughput", a: a.Throughput, b: b.Throughput, write: r.rate, higherBetter: true, judged: judged}}
	for i, name := range rankedNames {
		measures = append(measures, measure{
			name: name, a: a.rankedValue(i), b: b.rankedValue(i), judged: judged && i != stats.P999,
			write: func(value float64) string { return Millis(value).String() },
		})
	}
	measures = append(measures, measure{name: "errors", a: a.Requests.ErrorShare(), b: b.Requests.ErrorShare(), write: units.Percent, noise: leastErrorRise, judged: judged})
	if a.FanOut || b.FanOut {
		measures = append(measures, measure{name: "lost", a: a.deliveries().LostShare(), b: b.deliveries().LostShare(), write: units.Percent, noise: leastErrorRise, judged: judged})
	}
	return measures
}

func (f Figures) rankedValue(index int) float64 {
	if f.Ranked == nil {
		return math.NaN()
	}
	if value := f.Ranked.values()[index]; value != nil {
		return float64(*value)
	}
	return math.Inf(1)
}

func (c *Comparison) add(title, prefix string, measures []measure) {
	b := block{Title: title, Table: table{Head: []string{"", "A", "B", "difference", "", ""}, Text: []int{0, 5}}}
	for _, m := range measures {
		difference, share := noFigure, ""
		if gain := m.b - m.a; !math.IsNaN(gain) && !math.IsInf(gain, 0) {
			difference = signed(gain, m.write(gain))
			if m.a != 0 && m.noise == 0 {
				share = signed(gain, units.Number(math.Round(1000*gain/m.a)/10)+"%")
			}
		}
		tone, remark := plain, ""
		if c.tolerance >= 0 && m.judged && m.worseBy(c.tolerance) {
			tone, remark = bad, "regression"
			c.Regressions = append(c.Regressions, redact.Line(prefix+m.name))
		}
		b.Table.add(tone, m.name, m.text(m.a), m.text(m.b), difference, share, remark)
	}
	c.blocks = append(c.blocks, b)
}

func (m measure) text(value float64) string {
	switch {
	case math.IsNaN(value):
		return noFigure
	case math.IsInf(value, 0):
		return noReply
	}
	return m.write(value)
}

func (m measure) worseBy(tolerance float64) bool {
	if m.higherBetter {
		return m.b < m.a*(1-tolerance)
	}
	return m.b > m.a*(1+tolerance) && m.b-m.a > m.noise
}

func (c *Comparison) verdict() (b block) {
	switch tolerance := units.Number(100*c.tolerance) + "%"; {
	case len(c.Regressions) > 0:
		b.say(bad, "Regression", "B is more than %s worse in %s.", tolerance, strings.Join(c.Regressions, ", "))
	case c.tolerance >= 0:
		b.say(good, "Passed", "B is nowhere more than %s worse.", tolerance)
	}
	return b
}

// cautions lists the reasons why the runs may not be comparable.
func cautions(a, b *Report) (notes block) {
	first, second := a.circumstances(), b.circumstances()
	all := maps.Clone(first)
	maps.Copy(all, second)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if x, y := first[name], second[name]; x != y {
			notes.say(warning, "", "%s differs: %s in A, %s in B.", name, redact.Cut(cmp.Or(x, "not set"), 60), redact.Cut(cmp.Or(y, "not set"), 60))
		}
	}
	for i, r := range []*Report{a, b} {
		for _, caution := range []struct {
			applies bool
			text    string
		}{
			{r.Failure != "", "failed: " + r.Failure},
			{r.Interrupted, "was interrupted."},
			{r.Generator.Saturated, "was limited by the machine that made the load."},
			{r.Search != nil && r.Search.Verdict == string(search.AtLeast), "did not find the target's limit: its capacity is only a lower bound."},
		} {
			if caution.applies {
				notes.say(warning, "", "%s %s", "AB"[i:i+1], caution.text)
			}
		}
	}
	return notes
}

// circumstances names all that shapes a run's figures, other than the target's behaviour.
func (r *Report) circumstances() map[string]string {
	all := map[string]string{
		"The version of knee": r.Version,
		"The machine":         listed(r.Machine.Host, plural(r.Machine.Cores, "core")),
		"The fleet":           counted(int64(len(r.Agents)), "agents"),
	}
	set := func(scope string, options []plan.Setting) {
		for _, o := range options {
			if name := "--" + o.Name + scope; o.Name != "label" && o.Name != "per-minute" {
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

// knobValues lists the values that the knobs were set to. It leaves out what differs
// between runs of one plan: times, and the counts that spawning or growth had reached.
func (r *Report) knobValues(steps []Step) string {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Moving || s.Merged })
	knobs := r.movedKnobs(steps)
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Load.Rate != steps[0].Load.Rate }) {
		knobs = slices.DeleteFunc(knobs, func(k knobColumn) bool { return k.name == "users" || k.name == "conns" })
	}
	return cmp.Or(listed(each(knobs, func(k knobColumn) string {
		return k.name + " " + strings.Join(slices.Compact(each(steps, func(s Step) string { return k.value(s.Load) })), ", ")
	})...), "never turned")
}
