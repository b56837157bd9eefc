package engine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// A targetTotals adds up one target's collected figures, and makes its part of a snapshot.
type targetTotals struct {
	about           protocol.Description
	warmup, counted totals
	steps           steps
	connections     stats.Connections
	ownsConnections bool // no snapshot shares their histograms
	lateness        stats.Histogram
	logins          stats.Stats
	loginErrors     backend.Counts
	failureSamples  []backend.FailureSample
	sampled         backend.SampleQuota
	peak            int
	state           backend.State
	spentAfter      time.Duration // the measured time at which it reached the request limit
}

// totals are the figures that warm-up and measurement each have to themselves.
type totals struct {
	total                           stats.Stats
	operations, statuses, endpoints rows
	journeys                        rows
	counts                          backend.Counts
}

type rows map[uint16]*stats.Stats

func (r *rows) add(key uint16, figures *stats.Stats) {
	if *r == nil {
		*r = rows{}
	}
	if (*r)[key] == nil {
		(*r)[key] = new(stats.Stats)
	}
	(*r)[key].Add(*figures)
}

func (a *targetTotals) add(collected backend.TargetUpdate, paused time.Duration) {
	delta := collected.Delta
	if about := &a.about; about.LaterOperations != nil && slices.ContainsFunc(delta.Bins, func(c backend.Bin) bool { return int(c.Key.Op) >= len(about.Operations) }) {
		about.Operations, about.LaterOperations = slices.Concat(about.Operations, about.LaterOperations), nil
	}
	a.steps.operations, a.steps.journeys = a.about.Operations, a.about.Journeys
	a.steps.observe(collected)
	for _, bin := range delta.Bins {
		if bin.Stats.Empty() {
			continue
		}
		if bin.Key.Kind == backend.Logins {
			a.logins.Add(*bin.Stats)
			continue
		}
		if paused > 0 {
			// Shift the trend's times back by the pauses so far, which would otherwise flatten its slope.
			moved := *bin.Stats
			moved.Trend.Due -= paused.Seconds() * float64(moved.Latency.Count())
			moved.Trend.DueByLatency -= paused.Seconds() * moved.Latency.Seconds()
			bin.Stats = &moved
		}
		totals := &a.warmup
		if bin.Key.Period != backend.Warmup {
			totals = &a.counted
			a.steps.add(bin.Key, bin.Stats)
		}
		if bin.Key.Kind == backend.Journeys {
			totals.journeys.add(bin.Key.Op, bin.Stats)
			continue
		}
		totals.total.Add(*bin.Stats)
		totals.operations.add(bin.Key.Op, bin.Stats)
		totals.endpoints.add(bin.Key.Endpoint, bin.Stats)
		if bin.Key.Status != 0 {
			totals.statuses.add(bin.Key.Status, bin.Stats)
		}
	}
	a.warmup.counts.Add(delta.Warmup)
	a.counted.counts.Add(delta.Counted)
	// Most logins come before either period, and their errors matter to both.
	for _, counts := range []*backend.Counts{&a.loginErrors, &a.warmup.counts, &a.counted.counts} {
		counts.Add(delta.Logins)
	}
	if delta.Connections.Opened > 0 && !a.ownsConnections {
		a.connections, a.ownsConnections = a.connections.Clone(), true
	}
	a.connections.Add(delta.Connections)
	a.lateness.Add(delta.Lateness)
	for _, sample := range delta.FailureSamples {
		if a.sampled == nil {
			a.sampled = backend.SampleQuota{}
		}
		if a.sampled.Take(sample.Cause) {
			a.failureSamples = append(a.failureSamples, sample)
		}
	}
	a.state, a.peak = collected.State, max(a.peak, collected.State.Peak)
}

// unreachable returns the cause if connections have been tried and none has ever opened.
func (a *targetTotals) unreachable() (cause string, ok bool) {
	const proof = 100 // failures after which the rest need not be waited for
	if a.connections.Opened > 0 || a.connections.Failed == 0 || a.state.Untried > 0 && a.connections.Failed < proof {
		return "", false
	}
	var all backend.Counts
	all.Add(a.warmup.counts)
	all.Add(a.counted.counts)
	delete(all.Errors, protocol.CauseUnsent)
	delete(all.Errors, protocol.CauseNoUser)
	return a.about.URL + ": " + causes(all)[0].Text, true
}

func causes(counts backend.Counts) []Cause {
	var list []Cause
	for text, count := range counts.Errors {
		list = append(list, Cause{Text: text, Count: count})
	}
	slices.SortFunc(list, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Text, b.Text))
	})
	return list
}

func (a *targetTotals) snapshot(warmingUp bool, measured time.Duration) TargetSnapshot {
	a.ownsConnections = false
	measured = cmp.Or(a.spentAfter, measured)
	totals := &a.counted
	if warmingUp {
		totals = &a.warmup
	}
	target := TargetSnapshot{
		URL: a.about.URL, Protocol: a.about.Protocol, Summary: cmp.Or(a.state.Summary, a.about.Summary),
		FanOut: a.about.FanOut, Sessions: a.about.Sessions, Local: a.about.Local, Timers: a.about.Timers, ListenOnly: a.about.ListenOnly, Measured: measured,
		Total: totals.total.Clone(), Steps: a.steps.share(measured),
		Errors: causes(totals.counts), BytesSent: totals.counts.Sent, BytesReceived: totals.counts.Received, BytesLate: totals.counts.Late,
		Spent:       a.spentAfter > 0,
		Connections: a.connections, PeakConnections: a.peak, Spread: a.state.Spread,
		Actual: a.actual(), Readings: a.state.Readings, Lateness: a.lateness.Clone(),
		FailureSamples: slices.Clip(a.failureSamples),
		Journeys:       a.journeyRows(totals.journeys), HasLogin: a.about.Login != nil, Logins: a.logins.Clone(),
	}
	for i, counter := range a.about.Counters {
		totals.counts.Count(i, 0)
		target.Counters = append(target.Counters, Counter{counter.Name, counter.Unit, totals.counts.Counters[i]})
	}
	for i, name := range a.about.Operations {
		row := Row{Name: redact.Clean(name)}
		if figures := totals.operations[uint16(i)]; figures != nil {
			row.Stats = figures.Clone()
		}
		target.Operations = append(target.Operations, row)
	}
	for _, status := range slices.Sorted(maps.Keys(totals.statuses)) {
		name := strconv.Itoa(int(status))
		if a.about.StatusName != nil {
			name = a.about.StatusName(int(status))
		}
		target.Statuses = append(target.Statuses, endedRow(name, totals.statuses[status]))
	}
	for i, endpoint := range a.state.Endpoints {
		if figures := totals.endpoints[uint16(i)]; len(a.state.Endpoints) > 1 && (figures != nil || endpoint.Role == protocol.Primary) {
			row := endedRow(endpoint.Name, figures)
			row.Retired = endpoint.Role != protocol.Primary
			target.Endpoints = append(target.Endpoints, row)
		}
	}
	sums := protocol.Totals{Measured: measured, Stats: target.Total, Counters: totals.counts.Counters, Connections: a.peak}
	if underOtherLoads(target.Steps) > measured/20 {
		sums.Measured = 0 // a mean rate over several loads would mislead
	}
	if a.about.Advise != nil {
		target.Advice = a.about.Advise(sums)
	}
	if a.about.Invalid != nil {
		target.Invalid = a.about.Invalid(sums)
	}
	target.Advice = append(target.Advice, adviseOnJourneys(target)...)
	return target
}

// underOtherLoads returns how long the load was not that of the last step, or was on its way there.
func underOtherLoads(steps []Step) (total time.Duration) {
	for _, step := range steps {
		if step.Moving || step.Load.Purpose == Transition || !sameDemand(step.Load, steps[len(steps)-1].Load) {
			total += step.Duration
		}
	}
	return total
}

func sameDemand(a, b Load) bool {
	return a.WantedRate() == b.WantedRate() && a.Get(Users) == b.Get(Users) && a.Get(Connections) == b.Get(Connections) && a.Changes == b.Changes
}

// endedRow makes a row for a status or an endpoint. Those are final only once a request has ended, so
// open requests are left out.
func endedRow(name string, figures *stats.Stats) Row {
	row := Row{Name: redact.Clean(name)}
	if figures != nil {
		row.Stats = figures.Clone()
		row.Stats.Requests.Due -= row.Stats.Requests.Open()
	}
	return row
}

func (a *targetTotals) actual() Actual {
	state, primaries := a.state, 0
	for _, endpoint := range state.Endpoints {
		if endpoint.Role == protocol.Primary {
			primaries++
		}
	}
	return Actual{
		Users: state.Users, Connections: state.Open, StandingBy: state.StandingBy, Dialing: state.Missing(),
		Primaries: max(primaries, 1), InFlight: state.InFlight, Waiting: state.Waiting,
		MaxInFlight: state.MaxInFlight, Growing: state.MaxUsers > 0, MaxUsers: state.MaxUsers, Doing: state.Doing,
	}
}
