package report

import (
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

// The counters that every fan-out has.
const (
	expected   = "expected"
	received   = "received"
	lost       = "lost"
	duplicated = "duplicated"
)

func targetOf(t session.TargetState, hasObjective bool) TargetReport {
	seconds, spread := t.Measured.Seconds(), t.LastStep().EvenlyPaced()
	target := TargetReport{
		URL: t.URL, Label: t.Label, Protocol: t.Protocol, Workload: t.Summary, FanOut: t.FanOut, ListenOnly: t.ListenOnly, Seconds: seconds,

		Figures:       figuresOf(t.Total, perSecond(t.Total.Requests.OK, seconds), t.Throughput(), t.Timers),
		CompletedRate: perSecond(t.Total.Replies, seconds),
		DeliveryRate:  rounded(t.Total.DeliveryRate(t.Measured)),
		Service:       latencyOf(t.Total.Service),
		FailureTime:   latencyOf(t.Total.Failure),
		Lateness:      latencyOf(t.Lateness),

		Errors:       map[string]int64{},
		Connections:  connectionsOf(t),
		Counters:     deliveriesOf(t, t.Total.Deliveries),
		CounterUnits: map[string]stats.Unit{},
		BytesSent:    t.BytesSent, BytesReceived: t.BytesReceived, BytesLate: t.BytesLate,

		Checks: t.Overall.Checks,
		Limit:  limitOf(t.Limit),
		Advice: t.Advice,

		Operations: rowsOf(t.Operations, t.Measured, spread, t.Timers),
		Statuses:   rowsOf(t.Statuses, t.Measured, spread, t.Timers),
		Endpoints:  rowsOf(t.Endpoints, t.Measured, spread, t.Timers),
		Steps:      stepsOf(t, hasObjective),
		Series:     seriesOf(t),
		Watched:    watchedOf(t),
		Histograms: Histograms{bucketsOf(t.Total.Latency), bucketsOf(t.Total.Service), bucketsOf(t.Total.Failure)},
	}
	target.Turns, target.Blocks = t.Turns, blocksOf(t.Blocks)
	target.addJourneys(t)
	if changes := t.LastStep().Load.Changes; changes != "" {
		target.Workload += ", later " + string(changes)
	}
	for _, cause := range t.Errors {
		target.Errors[cause.Text] += cause.Count
	}
	for _, counter := range t.Counters {
		target.Counters[counter.Name] += counter.Value
		if counter.Unit == stats.Bytes {
			target.CounterUnits[counter.Name] = counter.Unit
		}
	}
	return target
}

func figuresOf(s stats.Stats, rate, throughput float64, timers []string) Figures {
	f := Figures{Requests: s.Requests, Rate: rate, Throughput: rounded(throughput), Latency: latencyOf(s.Latency), Unanswered: s.Unanswered(), Ranked: rankedOf(s.Summary())}
	for i, name := range timers[:min(len(timers), len(s.Timers))] {
		if timer := latencyOf(s.Timers[i]); timer != nil {
			if f.Timers == nil {
				f.Timers = map[string]*Latency{}
			}
			f.Timers[name] = timer
		}
	}
	return f
}

func rankedOf(s stats.Summary) *Ranked {
	if !s.Known {
		return nil
	}
	at := func(i int) *Millis {
		if s.Ranked[i] == stats.Never {
			return nil
		}
		return new(millis(s.Ranked[i]))
	}
	return &Ranked{at(stats.P50), at(stats.P90), at(stats.P99), at(stats.P999)}
}

func latencyOf(h stats.Histogram) *Latency {
	if h.Count() == 0 {
		return nil
	}
	at := func(percent float64) Millis { return millis(h.Percentile(percent)) }
	return &Latency{millis(h.Min()), millis(h.Mean()), at(50), at(75), at(90), at(99), at(99.9), millis(h.Max())}
}

func bucketsOf(h stats.Histogram) []Bucket {
	buckets := []Bucket{}
	for b := range h.Buckets() {
		middle := min(max((b.Low+b.High)/2, h.Min()), h.Max())
		buckets = append(buckets, Bucket{float64(millis(middle)), float64(b.Count)})
	}
	return buckets
}

func connectionsOf(t session.TargetState) Connections {
	c := t.Connections
	connections := Connections{
		Opened: c.Opened, Failed: c.Failed, Peak: t.PeakConnections, Dropped: c.Dropped,
		Connect: latencyOf(c.Connect), TLS: latencyOf(c.TLS), Handshake: latencyOf(c.Handshake),
	}
	if s := t.Spread; s.Connections > 0 {
		connections.Replies = &RepliesPerConnection{s.Min, rounded(float64(s.Replies) / float64(s.Connections)), s.Max}
	}
	return connections
}

func deliveriesOf(t session.TargetState, d stats.Deliveries) map[string]int64 {
	if !t.FanOut && d == (stats.Deliveries{}) {
		return map[string]int64{}
	}
	return map[string]int64{expected: d.Expected, received: d.Received, lost: d.Lost, duplicated: d.Duplicated}
}

func rowsOf(rows []engine.Row, span time.Duration, spread bool, timers []string) (made []Row) {
	for _, row := range rows {
		if !row.Stats.Empty() {
			made = append(made, rowOf(row, span, spread, timers))
		}
	}
	return made
}

func rowOf(row engine.Row, span time.Duration, scheduled bool, timers []string) Row {
	s := row.Stats
	return Row{row.Name, figuresOf(s, perSecond(s.Requests.OK, span.Seconds()), s.Throughput(span, scheduled), timers), latencyOf(s.Failure)}
}

func stepsOf(t session.TargetState, hasObjective bool) []Step {
	made := make([]Step, len(t.Steps))
	for i, s := range t.Steps {
		point, rate, settled := s.Point()
		if !settled {
			point, rate = s.Stats, perSecond(s.Stats.Replies, s.Duration.Seconds())
		}
		step := Step{
			ID: s.ID, Load: loadOf(s), Start: rounded(s.Start.Seconds()), Seconds: rounded(s.Duration.Seconds()), Settled: settled,
			Figures: figuresOf(point, rounded(rate), rate, t.Timers), Service: latencyOf(point.Service),
			Best: i == t.Best, Transition: s.Load.Purpose == engine.Transition, Moving: s.Moving, Merged: s.Merged, Disturbed: s.Disturbed,
		}
		if step.Requests = s.Stats.Requests; s.OfJourneys {
			step.Requests, step.JourneyTotal = s.Requests, new(journeyCountsOf(s.Stats.Requests, s.Duration, rate))
		}
		if t.FanOut {
			step.Counters, step.DeliveryRate = deliveriesOf(t, s.Stats.Deliveries), rounded(t.Work(s))
		}
		if step.Best {
			step.Operations = rowsOf(s.Operations, s.Span(), s.EvenlyPaced(), t.Timers)
			step.Journeys = journeysOf(t, s.Journeys, s.Span(), s.EvenlyPaced())
		}
		if i < len(t.Verdicts) && hasObjective {
			step.Outcome = t.Verdicts[i].Outcome
		}
		if i < len(t.Verdicts) && (hasObjective || t.Verdicts[i].Outcome == search.Fail) {
			step.Text = t.Verdicts[i].Text
		}
		made[i] = step
	}
	return made
}

func loadOf(s engine.Step) Load {
	l := s.Load
	load := Load{
		Users: int(l.Get(engine.Users)), Connections: int(l.Get(engine.Connections)), Pipeline: int(l.Get(engine.Pipeline)),
		Changes: string(l.Changes), Rate: l.Rate, SpawnRate: l.SpawnRate, Poisson: l.Poisson && l.Rate > 0,
	}
	// While users spawn or grow with the rate, record the actual counts, since the wanted ones are not reached.
	if grows := l.Rate > 0 && l.Users == engine.Auto && l.Connections == engine.Auto; (grows || s.Moving) && s.Connections > 0 {
		load.Users, load.Connections = s.Users, s.Connections
	}
	// For a ramp or merged steps, record the mean offered rate.
	if l.Rate > 0 && (l.Ramping || s.Merged) && s.Duration > 0 {
		load.Rate = perSecond(s.Stats.Requests.Due, s.Duration.Seconds())
	}
	if l.Rate == 0 {
		load.Interval, load.ThinkMin, load.ThinkMax = millis(l.Interval), millis(l.ThinkMin), millis(l.ThinkMax)
	}
	return load
}

func seriesOf(t session.TargetState) []Sample {
	series := make([]Sample, len(t.History))
	for i, s := range t.History {
		sample := Sample{
			At: rounded(s.At.Seconds()), Seconds: rounded(s.Span.Seconds()), Changed: s.Changed, Paused: s.Load.Paused,
			Wanted: rounded(s.Wanted), Rate: rounded(s.Rate), Requests: s.Requests,
			Users: s.Actual.Users, Connections: s.Actual.Connections, InFlight: s.Actual.InFlight, Waiting: s.Actual.Waiting,
			Opened: s.Opened, BytesSent: s.BytesSent, BytesReceived: s.BytesReceived,
			Counters: deliveriesOf(t, s.Deliveries),
		}
		if sample.Ranked = rankedOf(s.Latency); s.Latency.Max > 0 {
			sample.Mean, sample.Max = new(millis(s.Latency.Mean)), new(millis(s.Latency.Max))
		}
		if t.FanOut {
			sample.DeliveryRate = new(perSecond(s.Delivered, s.Span.Seconds()))
		}
		for j, counter := range t.Counters[:min(len(t.Counters), len(s.Counters))] {
			sample.Counters[counter.Name] += s.Counters[j]
		}
		series[i] = sample
	}
	return series
}

func watchedOf(t session.TargetState) (watched []Watched) {
	index := map[[2]string]int{}
	find := func(r stats.Reading) *Watched {
		key := [2]string{r.Source, r.Name}
		if _, known := index[key]; !known {
			index[key] = len(watched)
			watched = append(watched, Watched{r.Source, r.Name, r.Unit, make([]*float64, len(t.History))})
		}
		return &watched[index[key]]
	}
	for _, reading := range t.Readings {
		find(reading)
	}
	for i, sample := range t.History {
		for _, reading := range sample.Readings {
			if !reading.Gap {
				find(reading).Values[i] = new(rounded(reading.Value))
			}
		}
	}
	return watched
}

func (t TargetReport) deliveries() stats.Deliveries {
	return stats.Deliveries{Expected: t.Counters[expected], Received: t.Counters[received], Lost: t.Counters[lost], Duplicated: t.Counters[duplicated]}
}

// errorShare is that of the requests or journeys or, if it is higher, the share of deliveries that were lost.
func (t TargetReport) errorShare() float64 {
	return max(t.paced().ErrorShare(), t.deliveries().LostShare())
}

func (l Load) engineLoad() engine.Load {
	return engine.Load{
		Users: l.Users, Connections: l.Connections, Pipeline: l.Pipeline,
		Rate: l.Rate, Poisson: l.Poisson, Interval: l.Interval.duration(), ThinkMin: l.ThinkMin.duration(), ThinkMax: l.ThinkMax.duration(),
	}
}

var rankedNames = [...]string{"p50", "p90", "p99", "p99.9"}

func (r Ranked) values() [len(rankedNames)]*Millis { return [...]*Millis{r.P50, r.P90, r.P99, r.P999} }
