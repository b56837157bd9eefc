package tui

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

const (
	// A request has bent (slowed under load) when its recent median is bentFactor times its
	// lowest median in any step, and at least leastBend above it.
	bentFactor = 2
	leastBend  = 2 * time.Millisecond
	// bendSamples is how many replies a median needs.
	bendSamples = 5
)

func (d *dashboard) hasJourneys() bool {
	return slices.ContainsFunc(d.targets(), func(t target) bool { return t.Journeys != nil })
}

func (d *dashboard) drawJourneysView(a draw.Area) {
	d.drawSections(a, d.journeysSection(), d.loginsSection(), d.causesSection())
}

// drawJourneys draws the journeys table at the top of the overview. If it does not fit, it
// is scrolled to show the request that has slowed most.
func (d *dashboard) drawJourneys(a *draw.Area) {
	s := d.journeysSection()
	box := a.CutTop(min(len(s.Rows)+2, max(a.H/2, 9), a.H))
	hidden := len(s.Rows) - (box.H - 2)
	bent := slices.IndexFunc(s.Rows, func(row []draw.Line) bool {
		return slices.ContainsFunc(row[0], func(word draw.Span) bool { return strings.HasPrefix(word.Text, "▸") })
	})
	s.Rows = s.Rows[min(max(bent+1-(box.H-2), 0), len(s.Rows)):]
	if s.draw(box); hidden > 0 {
		box.Footnote(draw.Hint("tab", units.Count(hidden)+" more"))
	}
}

func (d *dashboard) journeysSection() section {
	s := section{title("journeys").Add(draw.Muted, " "+lastWindow(d.targets()[0].Window)), draw.Table{
		Head: draw.Heads("", "rate", "p50", "p99", "slowed", "drop out", "so far", "count"), Least: 7, Spare: []int{7, 2},
	}}
	for _, t := range d.targets() {
		bends, first := t.slowdowns()
		for i, j := range t.Journeys {
			recent := statsAt(t.RecentJourneys, i)
			add := func(name, slowed draw.Line, now, whole stats.Stats, begun, everBegun stats.Requests) {
				s.Add(d.tagged(t, name), draw.Plain.Text(d.rate(stats.Rate(now.Replies, t.Window))), latency(now.Percentile(50)), latency(now.Percentile(99)),
					slowed, droppedOut(now.Requests, begun), droppedOut(whole.Requests, everBegun), count(whole.Requests.OK))
			}
			add(draw.Bold.Text(j.Name), nil, recent, j.Stats, recent.Requests, j.Stats.Requests)
			for op := j.First; op < j.End; op++ {
				name := "  " + strings.TrimPrefix(t.Operations[op].Name, j.Name+"/")
				ink := pick(op == first, draw.Warn|draw.Bold, draw.Plain)
				slowed := pick(bends[op] >= bentFactor, ink, draw.Muted).Text("×" + units.Compact(math.Round(bends[op]*10)/10))
				add(ink.Text(pick(op == first, "▸"+name[1:], name)), pick(bends[op] > 0, slowed, nothing),
					statsAt(t.RecentOperations, op), t.Operations[op].Stats, recent.Requests, j.Stats.Requests)
			}
		}
	}
	return s
}

func statsAt(rows []engine.Row, i int) stats.Stats {
	if i < len(rows) {
		return rows[i].Stats
	}
	return stats.Stats{}
}

// droppedOut formats the share of the ended journeys that failed at one request.
func droppedOut(at, journeys stats.Requests) draw.Line {
	ended := max(journeys.OK+journeys.Errors(), at.Errors())
	return pick(at.Errors() == 0, nothing, draw.Bad.Text(units.Percent(float64(at.Errors())/float64(max(ended, 1)))))
}

// slowdowns returns how many times slower each request is than at its best, or 0 where that is not
// known. Of those that have bent, worst has lost the most time; it is -1 if there is none.
func (t target) slowdowns() (slowdowns []float64, worst int) {
	slowdowns, worst = make([]float64, len(t.Operations)), -1
	var mostLost time.Duration
	for op, row := range t.Operations {
		// Service time leaves out the wait for a user, which would all fall on a journey's first request.
		now, best := statsAt(t.RecentOperations, op).Service, row.Stats.Service.Percentile(50)
		for _, step := range t.Steps {
			if then := statsAt(step.Operations, op).Service; then.Count() >= bendSamples {
				best = min(best, then.Percentile(50))
			}
		}
		if median := now.Percentile(50); now.Count() >= bendSamples {
			slowdowns[op] = pick(median-best >= leastBend, float64(median)/float64(max(best, 1)), 1)
			if slowdowns[op] >= bentFactor && median-best > mostLost {
				worst, mostLost = op, median-best
			}
		}
	}
	return slowdowns, worst
}

func (d *dashboard) loginsSection() section {
	s := section{title("logins").Add(draw.Muted, " outside the figures"), draw.Table{Head: draw.Heads("", "ok", "failed", "p50", "p99"), Least: 7}}
	for _, t := range d.targets() {
		if l := t.Logins; t.HasLogin {
			s.Add(d.tagged(t, draw.Plain.Text("whole run")), count(l.Requests.OK), errorCount(l.Requests.Failed), percentileOf(l.Latency, 50), percentileOf(l.Latency, 99))
		}
	}
	return s
}

func (d *dashboard) usersStatus() (statuses []status) {
	for _, t := range d.targets() {
		var parts []draw.Line
		add := func(n int, ink draw.Ink, doing string) {
			if n > 0 {
				parts = append(parts, ink.Text(units.Count(n)).Add(draw.Muted, " "+doing))
			}
		}
		doing := t.Actual.Doing
		add(doing.LoggedOut, draw.Bad, "cannot log in")
		add(doing.LoggingIn, draw.Warn, "logging in")
		add(doing.Thinking, draw.Plain, "thinking")
		add(doing.Waiting, draw.Plain, "waiting for a reply")
		add(doing.Free, draw.Plain, "free")
		if parts != nil && d.state.Snapshot.Phase != engine.Done {
			statuses = append(statuses, status{"users", draw.Muted, d.tagged(t, draw.Join(" · ", parts...))})
		}
	}
	return statuses
}
