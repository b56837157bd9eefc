package tui

import (
	"slices"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

// streamCounters are those that have a rate worth showing, if a target has them.
var streamCounters = []string{"events", "tokens"}

func (d *dashboard) hasStreams() bool {
	return slices.ContainsFunc(d.targets(), func(t target) bool { return t.counter(streamCounters[0]) >= 0 })
}

// drawStreams takes the streams' figures off the top of the overview. It reports whether they
// are all that there is to show, as they are while no stream has ended.
func (d *dashboard) drawStreams(a *draw.Area) (complete bool) {
	s := d.streamsSection()
	s.draw(a.CutTop(min(len(s.Rows)+2, a.H)))
	if a.H < leastChartHeight {
		return true
	}
	if slices.ContainsFunc(d.targets(), func(t target) bool { return t.Total.Latency.Count() > 0 || t.Total.Requests.Errors() > 0 }) {
		return false
	}
	gaps := func(t target, of stats.Stats) stats.Stats {
		return stats.Stats{Latency: timerOf(of, slices.Index(t.Timers, stats.Gap))}
	}
	d.drawDistribution(*a, title("gaps between events"),
		func(t target) stats.Stats { return gaps(t, t.Recent) }, func(t target) stats.Stats { return gaps(t, t.Total) })
	return true
}

func timerOf(s stats.Stats, index int) stats.Histogram {
	if index < 0 || index >= len(s.Timers) {
		return stats.Histogram{}
	}
	return s.Timers[index]
}

func (d *dashboard) streamsSection() section {
	s := section{title("streams").Add(draw.Muted, " "+lastWindow(d.targets()[0].Window)), draw.Table{
		Head: draw.Heads("", "rate", "p50", "p99", "max", "p99 so far"), Least: 7, Spare: []int{4},
	}}
	for _, t := range d.targets() {
		timers := t.Timers
		if first := slices.Index(timers, "first-token"); first >= 0 {
			timers = timers[first:] // tokens say more than the events that carry them
		} else {
			timers = timers[max(slices.Index(timers, stats.FirstEvent), 0):]
		}
		for _, name := range slices.Backward(streamCounters) {
			if t.counter(name) >= 0 {
				label := draw.Bold.Text(name).Add(draw.Muted, " on ").Add(draw.Plain, openStreams(t))
				s.Add(d.tagged(t, label), draw.Bold.Text(d.rate(t.recentRate(t.increaseOf(name)))))
				break
			}
		}
		for _, name := range timers {
			index := slices.Index(t.Timers, name)
			if name == stats.Silence && timerOf(t.Total, index).Count() == 0 {
				continue
			}
			recent := timerOf(t.Recent, index)
			s.Add(d.tagged(t, draw.Plain.Text(name)), nil, percentileOf(recent, 50), percentileOf(recent, 99), percentileOf(recent, 100),
				percentileOf(timerOf(t.Total, index), 99))
		}
	}
	return s
}

func openStreams(t target) string { return units.Count(t.Actual.InFlight) + " open" }
