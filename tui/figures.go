package tui

import (
	"fmt"
	"strings"
	"time"

	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

type target struct {
	session.TargetState
	ink draw.Ink
}

func (d *dashboard) targets() (targets []target) {
	for i, t := range d.state.Targets {
		targets = append(targets, target{t, pick(i == 0, draw.First, draw.Second)})
	}
	if len(targets) == 2 {
		targets[0].Name, targets[1].Name = shortNames(targets[0].Name, targets[1].Name)
	}
	return targets
}

// shortNames fits two labels over their columns, and keeps the part in which they differ.
func shortNames(a, b string) (string, string) {
	const widest = 8
	if max(draw.Plain.Text(a).Width(), draw.Plain.Text(b).Width()) <= widest {
		return a, b
	}
	shared := 0 // the whole words with which both begin
	for i := 0; i+1 < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if strings.ContainsRune(" -_./:", rune(a[i])) {
			shared = i + 1
		}
	}
	if a, b = draw.Cut(a[shared:], widest), draw.Cut(b[shared:], widest); a == b {
		return "A", "B"
	}
	return a, b
}

func (d *dashboard) paired() bool { return len(d.state.Targets) > 1 }

// betweenTurns reports whether the first target's turn is over, and the second's yet to be measured.
func (d *dashboard) betweenTurns() bool {
	targets := d.targets()
	return len(targets) > 1 && targets[0].Resting && targets[0].Measured > 0 && targets[1].Resting && targets[1].Measured == 0
}

// tagged puts the target's name before a line, if there are two to tell apart.
func (d *dashboard) tagged(t target, line draw.Line) draw.Line {
	if !d.paired() || line == nil {
		return line
	}
	return draw.Join(" ", t.name(), line)
}

func (t target) name() draw.Line { return (t.ink | draw.Bold).Text(t.Name) }

// delivers reports whether the target's traffic is measured in deliveries.
func (t target) delivers() bool { return t.FanOut || t.ListenOnly }

var nothing = draw.Muted.Text("–")

func title(text string) draw.Line { return draw.Bold.Text(text) }

func (d *dashboard) rate(perSecond float64) string {
	if perSecond >= 999_999.5 && !d.perMinute {
		return units.Compact(perSecond) + "/s"
	}
	return units.RateIn(d.perMinute, perSecond)
}

// shortRate is a rate without its unit, for a scale.
func (d *dashboard) shortRate(perSecond float64) string {
	return units.Compact(perSecond * pick(d.perMinute, 60.0, 1))
}

// alarm formats a figure that should be 0: red if raised, or else muted.
func alarm(raised bool, text string) draw.Line { return pick(raised, draw.Bad, draw.Muted).Text(text) }

func errorCount(count int64) draw.Line { return alarm(count > 0, units.Count(count)) }

func errorShare(s stats.Stats) draw.Line {
	share := max(s.Requests.ErrorShare(), s.Deliveries.LostShare())
	return alarm(share > 0, units.Percent(share))
}

func latency(value time.Duration, known bool) draw.Line {
	switch {
	case !known:
		return nothing
	case value == stats.Never:
		return draw.Bad.Text("no reply")
	}
	return draw.Plain.Text(units.Latency(value))
}

func percentileOf(h stats.Histogram, percent float64) draw.Line {
	return latency(h.Percentile(percent), h.Count() > 0)
}

func percentileName(percent float64) string {
	return pick(percent == 100, "max", "p"+units.Exact(percent))
}

func latencyTick(seconds float64) string { return units.Latency(time.Duration(seconds*1e9 + 0.5)) }

func measure(unit stats.Unit, value float64) string {
	switch unit {
	case stats.Bytes:
		return units.Bytes(value)
	case stats.PerSecond:
		return units.Compact(value) + "/s"
	case stats.Cores:
		return fmt.Sprintf("%.0f%%", 100*value)
	case stats.Share, stats.Seconds:
		return unit.Format(value)
	case stats.BytesPerSecond:
		return strings.NewReplacer(" ", "").Replace(unit.Format(value))
	}
	return pick(value < 1e6, units.Number(value), units.Compact(value))
}

func clock(elapsed time.Duration) string {
	s := int(elapsed.Seconds())
	if s >= 3600 {
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/60, s%60)
}

func lastWindow(window time.Duration) string {
	return "last " + units.Duration(max(window.Round(time.Second), time.Second))
}

func outcomeMark(outcome search.Outcome) draw.Line {
	switch outcome {
	case search.Pass:
		return draw.Good.Text("✓ pass")
	case search.Fail:
		return (draw.Bad | draw.Bold).Text("✗ fail")
	}
	return nothing
}
