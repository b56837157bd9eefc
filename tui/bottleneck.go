package tui

import (
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
	"github.com/knee/knee/tui/internal/terminal"
)

const whyLabel = "why"

func (d *dashboard) whyStatus() (statuses []status) {
	for _, t := range d.targets() {
		found := t.Bottleneck
		if found.Kind == bottleneck.Unknown && d.state.Searching() {
			found = bottleneck.Finding{} // the next trial may still tell
		}
		text := strings.TrimSpace(found.Text + " " + t.Recovery.Text)
		if found.Kind != "" {
			statuses = append(statuses, status{whyLabel, pick(found.Kind == bottleneck.Unknown, draw.Muted, draw.Accent), d.tagged(t, draw.Plain.Text(text))})
		} else if text != "" && !d.state.Searching() {
			statuses = append(statuses, status{"after", pick(t.Recovery.Recovered, draw.Good, draw.Warn), d.tagged(t, draw.Plain.Text(text))})
		}
	}
	return statuses
}

func (d *dashboard) askWatch(target int) {
	d.prompt = &prompt{
		label: "watch" + pick(d.paired(), " for "+"AB"[target:target+1], ""), example: "nginx, pid:123, ssh://host/nginx or a metrics URL", input: terminal.NewInput(""),
		submit: func(source string) error {
			err := d.run.Watch(target, source)
			if err == nil {
				d.say(draw.Good, "✓ watching "+redact.URL(source))
			}
			return err
		},
	}
}

// evidenceFirst sorts the gauges that explain the knee first, so that a small panel shows them. If one
// target has several gauges of a name, they are labelled with their sources and all but the first go last.
func (d *dashboard) evidenceFirst(gauges []gauge) []gauge {
	repeats := map[[2]string]bool{}
	for i := 1; i < len(gauges) && !d.paired(); i++ {
		if before, g := &gauges[i-1], &gauges[i]; g.Name == before.Name {
			before.owner, g.owner, repeats[[2]string{g.Source, g.Name}] = draw.Muted.Text(before.Source), draw.Muted.Text(g.Source), true
		}
	}
	rank := func(g gauge) int {
		for _, t := range d.targets() {
			if slices.ContainsFunc(t.Bottleneck.Evidence, func(r stats.Reading) bool { return r.Name == g.Name }) {
				return 0
			}
		}
		return pick(g.Name == stats.CPU, 0, pick(repeats[[2]string{g.Source, g.Name}], 2, 1))
	}
	slices.SortStableFunc(gauges, func(a, b gauge) int { return rank(a) - rank(b) })
	return gauges
}

// usageHeads names the target's figures in the table of steps. Two targets may be watched
// in different ways, and then share only their CPU.
func (d *dashboard) usageHeads() (heads []string) {
	for _, t := range d.targets() {
		if len(t.Usage) == 0 {
			continue
		}
		for _, r := range t.Usage[0].Readings {
			if r.Name == stats.CPU {
				heads = append([]string{stats.CPU, costHead}, heads[min(len(heads), 2):]...)
			} else if !d.paired() {
				heads = append(heads, r.Name)
			}
		}
	}
	return heads
}

const costHead = "cpu each"

func (t target) usageCells(step int, heads []string) (cells []draw.Line) {
	var usage bottleneck.Usage
	if step < len(t.Usage) {
		usage = t.Usage[step]
	}
	for _, head := range heads {
		cell := nothing
		if at := slices.IndexFunc(usage.Readings, func(r stats.Reading) bool { return r.Name == head && !r.Gap }); at >= 0 {
			cell = gauge{Reading: usage.Readings[at], ceiling: usage.Readings[at].Limit}.value()
		} else if head == costHead && usage.Cost > 0 {
			cell = draw.Plain.Text(units.Latency(usage.Cost))
		}
		cells = append(cells, cell)
	}
	return cells
}
