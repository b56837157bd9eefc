package tui

import (
	"slices"
	"strings"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawHeader(a draw.Area) {
	progress := d.progress(a.W >= 100)
	a.CutRight(progress.Width()+2).Write(1, 0, progress)
	if a.W < 12 {
		return
	}
	a.CutLeft(7).Write(0, 0, draw.Brand)

	targets, about := d.targets(), draw.Muted.Text(d.state.Title)
	if changes := string(d.load().Changes); changes != "" { // the workload's summary does not show live changes
		about = draw.Join(" · ", draw.Accent.Text(changes), about)
	}
	roomFor := func(t target) int { return a.W/2 - len(t.Name) - 2 }
	tooLong := slices.ContainsFunc(targets, func(t target) bool { return len(t.URL) > roomFor(t) })
	var names []draw.Line
	for _, t := range targets {
		url := t.URL
		if d.paired() {
			// If either URL is too long, both drop their schemes.
			url = tailOf(url, min(roomFor(t), len(url)-pick(tooLong, 1, 0)))
		} else if short := tailOf(url, len(url)-1); len(url)+about.Width()+2 > a.W && len(short)+about.Width()+2 <= a.W {
			url = short
		}
		names = append(names, d.tagged(t, pick(d.paired(), t.ink, draw.Bold).Text(url)))
	}
	line := draw.Join("  ", names...)
	room := a.W - line.Width() - 2
	if len(targets) == 1 && d.load().Changes == "" && (about.Width() == 0 || room > about.Width()+3+min(len(targets[0].Summary), 8)) {
		about = draw.Join(" · ", about, draw.Muted.Text(targets[0].Summary))
	}
	if room >= min(about.Width(), 8) {
		line = draw.Join("  ", line, about)
	}
	a.Write(0, 0, line)
}

// tailOf shortens a URL from the front, since two targets tend to differ at the end.
func tailOf(url string, width int) string {
	if _, rest, found := strings.Cut(url, "://"); found && len(url) > width {
		url = rest
	}
	if at := strings.Index(url, "/"); at > 0 && at < len(url)-1 && len(url) > width {
		url = "…" + url[at:]
	}
	if letters := []rune(url); len(letters) > width {
		return "…" + string(letters[len(letters)-max(width-1, 0):])
	}
	return url
}

// progress is the phase and the clock, and how far it is to the end if there is one.
func (d *dashboard) progress(withMeter bool) draw.Line {
	snapshot := d.state.Snapshot
	phase := draw.Warn.Text("○ " + string(snapshot.Phase))
	switch {
	case snapshot.Load.Paused:
		phase = (draw.Warn | draw.Bold | draw.Inverse).Text(" paused ")
	case d.state.Searching():
		phase = draw.Accent.Text("● searching")
	case d.betweenTurns():
		phase = draw.Warn.Text("○ " + string(engine.WarmingUp))
	case snapshot.Phase == engine.Running:
		phase = draw.Good.Text("● running")
	}
	elapsed, share := draw.Bold.Text(clock(snapshot.Measured)), -1.0
	if d.state.Duration > 0 {
		elapsed = elapsed.Add(draw.Muted, " of "+clock(d.state.Duration))
		share = snapshot.Measured.Seconds() / d.state.Duration.Seconds()
	}
	if d.state.Requests > 0 && len(d.state.Targets) > 0 {
		due := float64(d.state.Targets[0].Paced().Requests.Due)
		elapsed = elapsed.Add(draw.Muted, "  "+units.Compact(due)+" of "+units.Compact(float64(d.state.Requests)))
		share = max(share, due/float64(d.state.Requests))
	}
	if share >= 0 && withMeter {
		return draw.Join(" ", phase, draw.Meter(share, 12, draw.Accent), elapsed)
	}
	return draw.Join(" ", phase, elapsed)
}

func (d *dashboard) drawTabs(a draw.Area) {
	var tabs []draw.Line
	for i, v := range d.views() {
		tabs = append(tabs, pick(i == d.view, draw.Accent|draw.Bold, draw.Muted).Text(pick(i == d.view, "▸ ", "  ")+v.name))
	}
	a.Write(1, 0, draw.Join(" ", tabs...))
}

func (d *dashboard) drawFooter(a draw.Area) {
	switch {
	case d.prompt != nil:
		a.Write(0, 0, d.prompt.line(a.W))
	case d.notice != nil:
		a.Write(0, 0, d.notice)
	default:
		a.Write(0, 0, d.hints(a.W))
	}
}

// hintsToDrop are the keys whose hints go first from a narrow screen. Help and quit stay.
var hintsToDrop = []string{"w", "↑ ↓", "← →", "space", "e", "f", "tab", "d", "i"}

func (d *dashboard) hints(width int) (line draw.Line) {
	for dropped := range len(hintsToDrop) + 1 {
		line = nil
		for _, b := range d.bindings() {
			if b.hint != "" && !slices.Contains(hintsToDrop[:dropped], b.shown) {
				line = draw.Join("  ", line, draw.Hint(strings.ReplaceAll(b.shown, " ", ""), b.hint))
			}
		}
		if line.Width() <= width {
			break
		}
	}
	return line
}
