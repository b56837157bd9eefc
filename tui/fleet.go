package tui

import (
	"cmp"
	"slices"
	"time"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// An agent that has been silent for this long is pointed out before it is given up.
const silenceWarning = 2 * time.Second

func (d *dashboard) drawFleetView(a draw.Area) {
	before := map[string]stats.Agent{}
	for _, agent := range d.earlier.Snapshot.Agents {
		before[agent.Name] = agent
	}
	s := section{title("agents").Add(draw.Muted, " recently"),
		draw.Table{Head: draw.Heads("", "rate", "p99", "errors", "cpu", "last heard", "clock", "memory", "requests"), Least: 7}}
	lostFirst := func(a, b stats.Agent) int {
		return cmp.Or(pick(b.Lost, 1, 0)-pick(a.Lost, 1, 0), len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) // vm9 before vm10
	}
	for _, agent := range slices.SortedFunc(slices.Values(d.state.Snapshot.Agents), lostFirst) {
		s.Add(d.agentRow(agent, before[agent.Name])...)
	}
	d.drawChartsUnder(&a, s)
	d.drawSections(a, s)
}

func (d *dashboard) agentRow(agent, before stats.Agent) []draw.Line {
	// The agent's figures date from when it was last heard.
	span := d.state.Snapshot.Age - agent.Silence - (d.earlier.Snapshot.Age - before.Silence)
	recent := agent.Total.Since(before.Total)
	cpu := stats.Rate(int64(agent.Generator.CPU-before.Generator.CPU), span) / float64(time.Second)
	mark, heard := draw.Good.Text("●"), draw.Muted.Text(units.Duration(agent.Silence.Round(100*time.Millisecond))+" ago")
	switch {
	case agent.Lost:
		mark, heard = draw.Bad.Text("✗"), draw.Bad.Text("lost "+clock(agent.Silence)+" ago")
	case agent.Silence > silenceWarning:
		mark, heard = draw.Warn.Text("○"), draw.Warn.Text(heard[0].Text)
	}
	return []draw.Line{
		mark.Add(draw.Plain, " "+agent.Name), draw.Plain.Text(d.rate(stats.Rate(recent.Replies, span))), latency(recent.Percentile(99)),
		errorCount(agent.Total.Requests.Errors()),
		gauge{Reading: stats.Reading{Unit: stats.Cores, Value: cpu}, ceiling: float64(agent.Generator.Cores)}.value(), heard,
		draw.Muted.Text(pick(agent.ClockOffset < 0, "-", "+") + units.Latency(agent.ClockOffset.Abs()) + " ±" + units.Latency(agent.ClockError)),
		draw.Plain.Text(units.Bytes(agent.Generator.Memory)), count(agent.Total.Requests.Due),
	}
}

// fleetStatus keeps a lost agent in sight on every view.
func (d *dashboard) fleetStatus() []status {
	var lost []draw.Line
	for _, agent := range d.state.Snapshot.Agents {
		if agent.Lost {
			lost = append(lost, draw.Plain.Text(agent.Name))
		}
	}
	if lost == nil {
		return nil
	}
	summary := draw.Plain.Textf("%d of %d agents lost:", len(lost), len(d.state.Snapshot.Agents))
	return []status{{"fleet", draw.Bad, draw.Join(" ", summary, draw.Join(", ", lost...))}}
}
