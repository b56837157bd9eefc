package tui

import (
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/tui/internal/draw"
)

func (d *dashboard) drawTablesView(a draw.Area) {
	wide := []section{
		d.rowsSection("operations", func(t target) []engine.Row { return t.Operations }),
		d.endpointsSection(),
		d.rowsSection("statuses", func(t target) []engine.Row { return t.Statuses }),
		d.openingSection(),
		d.causesSection(),
	}
	narrow := []section{d.requestsSection(), d.connectionsSection()}
	if a.W < 116 {
		d.drawSections(a, append(wide, narrow...)...)
		return
	}
	side := a.CutRight(max(a.W/4, 42))
	narrow[0].draw(side.CutTop(max(len(narrow[0].Rows)+2, side.H-len(narrow[1].Rows)-2)))
	narrow[1].draw(side)
	d.drawSections(a, wide...)
}

// mainSection is the table that the overview has room for.
func (d *dashboard) mainSection() section {
	if s := d.endpointsSection(); len(s.Rows) > 0 {
		return s
	}
	return d.rowsSection("operations", func(t target) []engine.Row { return t.Operations })
}

func (d *dashboard) rowsSection(name string, rowsOf func(target) []engine.Row) section {
	s := section{title(name).Add(draw.Muted, " whole run"), draw.Table{
		Head: draw.Heads("", "count", "rate", "p50", "p90", "p99", "p99.9", "max", "errors"), Least: 7, Spare: []int{7, 6, 4},
	}}
	for _, t := range d.targets() {
		for _, row := range rowsOf(t) {
			requests := row.Stats.Requests
			ended := requests.OK + requests.Errors()
			at := func(percent float64) draw.Line {
				if value, known := row.Stats.Percentile(percent); known || row.Stats.Failure.Count() == 0 {
					return latency(value, known)
				}
				return draw.Muted.Text(units.Latency(row.Stats.Failure.Percentile(percent))) // all failed: show the time to failure
			}
			s.Add(d.tagged(t, draw.Plain.Text(row.Name)), draw.Plain.Text(units.Count(ended)), draw.Plain.Text(d.rate(stats.Rate(ended, t.Measured))),
				at(50), at(90), at(99), at(99.9), at(100), errorCount(requests.Errors()))
		}
	}
	return s
}

// A shard or an agent stands out when it is this far from the median one.
const (
	hotFactor  = 1.5
	slowFactor = 2
)

// endpointsSection shows the recent figures of each shard or address, and names the hot and the slow.
func (d *dashboard) endpointsSection() section {
	span := d.state.Snapshot.Age - d.earlier.Snapshot.Age
	s := section{title("shards").Add(draw.Muted, " recently"), draw.Table{Head: draw.Heads("", "rate", "share", "p99", "errors", "p50", "", "count"), Least: 7}}
	for i, t := range d.targets() {
		recent, total := d.recentEndpoints(i, t), int64(0)
		for _, figures := range recent {
			total += figures.Requests.OK
		}
		marks := endpointMarks(t.Endpoints, recent, total)
		for j, figures := range recent {
			name, share := slices.Concat(draw.Plain.Text(t.Endpoints[j].Name), marks[j]), float64(figures.Requests.OK)/float64(max(total, 1))
			s.Add(d.tagged(t, name), draw.Plain.Text(d.rate(stats.Rate(figures.Requests.OK, span))), draw.Plain.Text(units.Percent(share)),
				latency(figures.Percentile(99)), errorShare(figures), latency(figures.Percentile(50)),
				draw.Meter(share, 10, t.ink), draw.Plain.Text(units.Count(t.Endpoints[j].Stats.Requests.OK)))
		}
	}
	return s
}

// endpointMarks marks the shards that are hot, slow, silent or retired. One that has
// stopped succeeding, as after a failover, is left out of the medians.
func endpointMarks(whole []engine.Row, recent []stats.Stats, total int64) []draw.Line {
	marks := make([]draw.Line, len(recent))
	for j, row := range whole {
		if row.Retired {
			marks[j] = draw.Muted.Text(" retired")
		}
	}
	if total < 100 {
		return marks
	}
	var rates []int64
	var tails []time.Duration
	for j, figures := range recent {
		switch tail, _ := figures.Percentile(99); {
		case figures.Requests.OK > 0:
			rates, tails = append(rates, figures.Requests.OK), append(tails, tail)
		case whole[j].Retired:
		case whole[j].Stats.Requests.OK == 0:
			rates = append(rates, 0)
		case figures.Requests.Failed == 0:
			marks[j] = (draw.Warn | draw.Bold).Text(" silent")
		}
	}
	usualRate, usualTail := lowMedian(rates), lowMedian(tails)
	for j, figures := range recent {
		if float64(figures.Requests.OK) > hotFactor*float64(usualRate) {
			marks[j] = marks[j].Add(draw.Warn|draw.Bold, " hot")
		}
		if tail, _ := figures.Percentile(99); figures.Requests.OK > 0 && tail/slowFactor > usualTail {
			marks[j] = marks[j].Add(draw.Bad|draw.Bold, " slow")
		}
	}
	return marks
}

func (d *dashboard) recentEndpoints(i int, t target) (recent []stats.Stats) {
	before := map[string]stats.Stats{}
	if i < len(d.earlier.Targets) {
		for _, row := range d.earlier.Targets[i].Endpoints {
			before[row.Name] = row.Stats
		}
	}
	for _, row := range t.Endpoints {
		recent = append(recent, row.Stats.Since(before[row.Name]))
	}
	return recent
}

func lowMedian[T ~int64](values []T) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

func (d *dashboard) openingSection() section {
	s := section{title("opening a connection"), draw.Table{Head: draw.Heads("", "count", "p50", "p99", "max")}}
	for _, t := range d.targets() {
		add := func(name string, h stats.Histogram) {
			if h.Count() > 0 {
				s.Add(d.tagged(t, draw.Plain.Text(name)), draw.Plain.Text(units.Count(h.Count())), percentileOf(h, 50), percentileOf(h, 99), percentileOf(h, 100))
			}
		}
		add("connect", t.Connections.Connect)
		add("TLS", t.Connections.TLS)
		add("whole handshake", t.Connections.Handshake)
	}
	return s
}

func (d *dashboard) causesSection() section {
	s := section{title("errors"), draw.Table{Head: draw.Heads("", "count")}}
	for _, c := range d.causes() {
		s.Add(c.text, c.countText())
	}
	return s
}

// perTarget starts a section with a column for each target, and returns the way to add a row.
func (d *dashboard) perTarget(heading draw.Line) (*section, func(string, func(target) draw.Line)) {
	s, targets := &section{heading: heading}, d.targets()
	if d.paired() {
		s.Head = []draw.Line{nil, targets[0].name(), targets[1].name()}
	}
	return s, func(name string, figure func(target) draw.Line) {
		cells := []draw.Line{draw.Plain.Text(name)}
		for _, t := range targets {
			cells = append(cells, figure(t))
		}
		s.Add(cells...)
	}
}

func count[T int | int64](n T) draw.Line { return draw.Plain.Text(units.Count(n)) }

func (d *dashboard) requestsSection() section {
	s, row := d.perTarget(title("requests"))
	row("due", func(t target) draw.Line { return count(t.Total.Requests.Due) })
	row("ok", func(t target) draw.Line { return count(t.Total.Requests.OK) })
	row("failed", func(t target) draw.Line { return errorCount(t.Total.Requests.Failed) })
	row("timed out", func(t target) draw.Line { return errorCount(t.Total.Requests.TimedOut) })
	row("unsent", func(t target) draw.Line { return errorCount(t.Total.Requests.Unsent) })
	row("under way", func(t target) draw.Line { return count(t.Total.Requests.Open()) })
	first := d.targets()[0]
	if first.delivers() {
		row("deliveries expected", func(t target) draw.Line { return count(t.Total.Deliveries.Expected) })
		row("  received", func(t target) draw.Line { return count(t.Total.Deliveries.Received) })
		row("  lost", func(t target) draw.Line { return errorCount(t.Total.Deliveries.Lost) })
		row("  duplicated", func(t target) draw.Line { return errorCount(t.Total.Deliveries.Duplicated) })
	}
	row("bytes sent", func(t target) draw.Line { return draw.Plain.Text(units.Bytes(t.BytesSent)) })
	row("bytes received", func(t target) draw.Line { return draw.Plain.Text(units.Bytes(t.BytesReceived)) })
	for _, counter := range first.Counters {
		row(strings.ReplaceAll(counter.Name, "_", " "), func(t target) draw.Line {
			at := t.counter(counter.Name)
			if at < 0 {
				return nothing
			}
			value := t.Counters[at].Value
			return pick(counter.Unit == stats.Bytes, draw.Plain.Text(units.Bytes(value)), count(value))
		})
	}
	return *s
}

func (d *dashboard) connectionsSection() section {
	s, row := d.perTarget(title("connections"))
	row("open", func(t target) draw.Line { return count(t.Actual.Connections) })
	row("peak", func(t target) draw.Line { return count(t.PeakConnections) })
	row("opened", func(t target) draw.Line { return count(t.Connections.Opened) })
	row("opening now", func(t target) draw.Line {
		return draw.Plain.Text(units.Rate(t.recentRate(opened)))
	})
	row("failed to open", func(t target) draw.Line { return errorCount(t.Connections.Failed) })
	row("dropped", func(t target) draw.Line { return errorCount(t.Connections.Dropped) })
	row("replies each: least", func(t target) draw.Line { return count(t.Spread.Min) })
	row("  mean", func(t target) draw.Line { return count(t.Spread.Replies / max(t.Spread.Connections, 1)) })
	row("  most", func(t target) draw.Line { return count(t.Spread.Max) })
	return *s
}

func (d *dashboard) drawTotals(a draw.Area) {
	d.requestsSection().draw(a.CutLeft(a.W / 2))
	connections := d.connectionsSection()
	connections.Rows = connections.Rows[1:] // the knobs show how many are open
	connections.draw(a)
}
