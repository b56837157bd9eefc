package tui

import (
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

const (
	knobNameWidth = 14
	wantedWidth   = 13
	noteWidth     = 26
)

func knobName(knob engine.Knob) string { return strings.ReplaceAll(knob.String(), "-", " ") }

// picked reports whether the arrows turn this knob. In a table they turn none.
func (d *dashboard) picked(knob engine.Knob) bool { return knob == d.knob && d.state.Table == nil }

// cramped says that two targets' figures must share a narrow screen.
func (d *dashboard) cramped() bool { return d.paired() && d.Width() < 120 }

func (d *dashboard) actualWidth(t target) int {
	if d.cramped() {
		return min(max(t.name().Padded().Width(), 7), 10)
	}
	return pick(d.paired(), 11, 10)
}

// knobsWidth returns the panel's width without and with a note beside each knob.
func (d *dashboard) knobsWidth() (plain, noted int) {
	plain = knobNameWidth + wantedWidth + 4
	for _, t := range d.targets() {
		plain += d.actualWidth(t)
	}
	return plain, plain + noteWidth
}

func (d *dashboard) drawKnobs(a draw.Area) {
	inside := a.Box(title("load"))
	targets := d.targets()
	_, noted := d.knobsWidth()
	lead := targets[0] // the target that the notes describe
	if lead.Resting {
		lead = targets[1]
	}
	if note := d.knobNote(d.knob, lead); a.W < noted && note.Width() > 0 {
		a.Footnote(draw.Join(": ", draw.Muted.Text(knobName(d.knob)), note))
	}
	head := a.Part(2+knobNameWidth, 0, a.W-knobNameWidth-3, 1)
	head.CutLeft(wantedWidth).WriteRight(0, draw.Muted.Text("wanted").Padded())
	for _, t := range targets {
		head.Part(1, 0, d.actualWidth(t), 1).WriteRight(0, pick(d.paired(), t.name(), draw.Muted.Text("actual")).Padded())
		head.CutLeft(d.actualWidth(t))
	}
	for y, knob := range engine.Knobs() {
		row, picked := inside.Row(y), d.picked(knob)
		row.CutLeft(knobNameWidth).Write(0, 0,
			(draw.Accent|draw.Bold).Text(knobKeys[knob:knob+1]).Add(pick(picked, draw.Bold, draw.Plain), " "+knobName(knob)))
		wanted := d.wanted(knob, lead).Padded()
		if picked {
			wanted = draw.Accent.Text("◂").Add(draw.Accent|draw.Bold|draw.Inverse, " "+wanted[1].Text+" ").Add(draw.Accent, "▸")
		}
		row.Part(0, 0, wantedWidth+pick(picked, 1, 0), 1).WriteRight(0, wanted)
		row.CutLeft(wantedWidth)
		for _, t := range targets {
			row.CutLeft(d.actualWidth(t)).WriteRight(0, d.actual(knob, t))
		}
		if a.W >= noted {
			row.Write(2, 0, d.knobNote(knob, lead))
		}
	}
}

// knobLine is the whole panel in a few words, for a small screen.
func (d *dashboard) knobLine() draw.Line {
	t := d.targets()[0]
	var knobs []draw.Line
	for _, knob := range engine.Knobs() {
		knobs = append(knobs, pick(d.picked(knob), draw.Accent|draw.Inverse, draw.Plain).Text(knobKeys[knob:knob+1]+"="+d.wanted(knob, t)[0].Text))
	}
	return draw.Join(" ", knobs...)
}

// wanted formats a knob's set value, muted if it is a default.
func (d *dashboard) wanted(knob engine.Knob, t target) draw.Line {
	load := d.load()
	value := load.Get(knob)
	follows := knob == engine.Users && load.Users == engine.Auto || knob == engine.Connections && load.Connections == engine.Auto
	switch {
	case follows && t.Actual.Growing:
		return draw.Muted.Text("auto")
	case follows:
		return draw.Muted.Text(units.Number(value))
	case knob == engine.SpawnRate && value == 0:
		return draw.Muted.Text("max")
	case knob == engine.SpawnRate:
		return draw.Bold.Text(units.Rate(value))
	case knob == engine.Pipeline && load.Pipeline == 0:
		return draw.Muted.Text(pick(t.Sessions && load.Pacing().Scheduled(), "no limit", "1"))
	case knob == engine.Rate && load.WantedRate() == 0:
		return draw.Muted.Text("off")
	case knob == engine.Rate:
		return pick(value > 0, draw.Bold, draw.Muted).Text(d.rate(load.WantedRate()))
	}
	return draw.Bold.Text(units.Number(value))
}

// actual formats a knob's measured value, highlighted if it falls short of the wanted one.
func (d *dashboard) actual(knob engine.Knob, t target) draw.Line {
	number := pick(d.cramped(), units.Compact, units.Number)
	if t.Resting {
		return nothing
	}
	var text string
	var short bool
	switch knob {
	case engine.Users:
		text = number(float64(t.Actual.Users))
	case engine.SpawnRate:
		text = number(t.spawning()) + pick(d.cramped(), "", "/s")
	case engine.Connections:
		text, short = number(float64(t.Actual.Connections)), t.Actual.Dialing > 0
	case engine.Pipeline:
		perConnection := float64(t.Actual.InFlight) / float64(max(t.Actual.Connections, 1))
		text = number(float64(int(perConnection*100+0.5)) / 100)
	case engine.Rate:
		text = pick(d.cramped(), d.shortRate, d.rate)(t.Rate)
		short = t.Limit.Kind != search.NoLimit && t.Rate < 0.97*d.load().WantedRate()
	}
	return pick(short, draw.Warn, draw.Plain).Text(text)
}

// spawning is how many users or connections came or went in a recent second.
func (t target) spawning() float64 {
	n := len(t.History)
	if n < 2 {
		return t.recentRate(opened)
	}
	last, before := t.History[n-1], t.History[n-2].Actual
	users, closed := last.Actual.Users-before.Users, before.Usable()-last.Actual.Usable()
	return stats.Rate(max(last.Opened, int64(max(users, -users, closed))), last.Span.Round(100*time.Millisecond))
}

func (d *dashboard) knobNote(knob engine.Knob, t target) draw.Line {
	load, actual := d.load(), t.Actual
	var note string
	switch {
	case knob == engine.Rate:
		note = pacing(load)
	case knob == engine.Pipeline && actual.Waiting > 0:
		return draw.Warn.Textf("%s in flight, %s wait", units.Compact(float64(actual.InFlight)), units.Compact(float64(actual.Waiting)))
	case knob == engine.Pipeline:
		note = units.Count(actual.InFlight) + " in flight"
	case knob == engine.SpawnRate:
		note = pick(load.SpawnRate == 0, "as fast as possible", "")
	case knob == engine.Connections && actual.Dialing > 0:
		return draw.Warn.Text(units.Count(actual.Dialing) + " not yet open")
	case knob == engine.Connections && actual.StandingBy > 0:
		note = "one for each request"
	case actual.Growing:
		note = "grow with the rate"
	case knob == engine.Connections && actual.Primaries > 1:
		note = "to each of " + units.Count(actual.Primaries) + " primaries"
	case knob == engine.Connections && load.Connections == engine.Auto:
		note = "follow users"
	case knob == engine.Users && load.Users == engine.Auto:
		note = pick(load.UserShare > 0, units.Percent(load.UserShare)+" of", "follow") + " connections"
	}
	return draw.Muted.Text(note)
}

func pacing(load engine.Load) string {
	switch {
	case load.Rate > 0:
		return pick(load.Poisson, "Poisson arrivals", "even arrivals")
	case load.Interval > 0:
		return "each user every " + units.Duration(load.Interval)
	case load.ThinkMax > 0:
		return "think " + load.ThinkText()
	}
	return "closed loop"
}

// describeChange names the knobs that differ between two loads, as they would be typed.
func (d *dashboard) describeChange(from, to engine.Load) string {
	var changes []string
	for _, knob := range engine.Knobs() {
		follows := knob == engine.Users && to.Users == engine.Auto && to.UserShare == from.UserShare ||
			knob == engine.Connections && to.Connections == engine.Auto
		if value := to.Get(knob); value != from.Get(knob) && !follows {
			changes = append(changes, knobKeys[knob:knob+1]+pick(knob == engine.Rate, d.shortRate, units.Compact)(value))
		}
	}
	if to.ThinkText() != from.ThinkText() {
		changes = append(changes, "t"+to.ThinkText())
	}
	for change := range strings.FieldsSeq(string(to.Changes)) {
		if !slices.Contains(strings.Fields(string(from.Changes)), change) {
			changes = append(changes, change)
		}
	}
	if to.Paused && !from.Paused {
		changes = append(changes, "pause")
	}
	return strings.Join(changes, " ")
}
