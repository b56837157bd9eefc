package search

import (
	"fmt"
	"math"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A metric is what a term of an objective bounds.
type metric string

// The metrics. Throughput has a floor, and the others a ceiling.
const (
	percentile   metric = "percentile"
	mean         metric = "mean"
	errorShare   metric = "errors"
	lostShare    metric = "lost"
	droppedShare metric = "dropped"
	throughput   metric = "rate"
)

func (m metric) isShare() bool   { return m == errorShare || m == lostShare || m == droppedShare }
func (m metric) isLatency() bool { return m == percentile || m == mean }

// A term is one condition of an objective. Its fields are exported for gob alone.
type term struct {
	Operation string // empty for all of them
	Metric    metric
	Percent   float64 // which percentile; 100 is the maximum
	// Limit is in seconds, as a share from 0 to 1, or per second.
	Limit float64
	// Inclusive lets the limit itself pass.
	Inclusive bool
}

func (t term) check(f Figures) Check {
	value, text, ok := t.measure(f.of(t.Operation))
	if !ok {
		return Check{Term: t.String(), Actual: t.name() + " unknown"}
	}
	check := Check{Term: t.String(), Actual: t.name() + " " + text, Outcome: Fail}
	if t.admits(value) {
		check.Outcome = Pass
	}
	return check
}

func (t term) admits(value float64) bool {
	switch {
	case math.Abs(value-t.Limit) <= 1e-12*t.Limit: // 7 in 1,000 is not quite 0.7 in 100
		return t.Inclusive
	case t.Metric == throughput:
		return value > t.Limit
	}
	return value < t.Limit
}

func (t term) measure(f Figures) (value float64, text string, ok bool) {
	s, rate := f.Stats, f.Throughput
	ended := s.Requests.OK + s.Requests.Errors() + s.Requests.Held
	switch t.Metric {
	case errorShare:
		if text = units.Percent(s.Requests.ErrorShare()); f.OfJourneys && t.Operation == "" {
			text += " of journeys"
		}
		return s.Requests.ErrorShare(), text, ended > 0
	case lostShare:
		return s.Deliveries.LostShare(), units.Percent(s.Deliveries.LostShare()), s.Deliveries.Received+s.Deliveries.Lost > 0
	case droppedShare:
		share := float64(s.Dropped) / float64(max(f.Connections, 1))
		return share, units.Percent(share), f.Connections > 0
	case throughput:
		return rate, units.Rate(rate), ended > 0 || rate > 0
	}
	latency, ok := s.Percentile(t.Percent)
	if t.Metric == mean {
		latency = s.Latency.Mean()
		if s.Unanswered() > 0 {
			latency = stats.Never
		}
	}
	if latency == stats.Never {
		return latency.Seconds(), "unanswered", ok
	}
	return latency.Seconds(), units.Latency(latency), ok
}

// misses returns how many samples count against the term, out of how many, and the share
// that it allows. ok is false for a term that is no such share.
func (t term) misses(f Figures) (missed, of, allowed float64, ok bool) {
	s := f.of(t.Operation).Stats
	switch t.Metric {
	case percentile:
		return float64(s.Latency.CountAbove(seconds(t.Limit)) + s.Unanswered()), float64(s.Latency.Count() + s.Unanswered()), 1 - t.Percent/100, true
	case mean: // has no value once a request goes unanswered
		return float64(s.Unanswered()), float64(s.Latency.Count() + s.Unanswered()), 0, true
	case errorShare:
		return float64(s.Requests.Errors()), float64(s.Requests.OK + s.Requests.Errors() + s.Requests.Held), t.Limit, true
	case lostShare:
		return float64(s.Deliveries.Lost), float64(s.Deliveries.Received + s.Deliveries.Lost), t.Limit, true
	}
	return 0, 0, 0, false
}

func (t term) name() string {
	name := string(t.Metric)
	switch {
	case t.Percent == 100:
		name = "max"
	case t.Metric == percentile:
		name = "p" + units.Exact(t.Percent)
	}
	if t.Operation != "" {
		return t.Operation + ":" + name
	}
	return name
}

// String returns the term as it is typed.
func (t term) String() string {
	sign, limit := "<", units.Duration(seconds(t.Limit))
	switch {
	case t.Metric == throughput:
		sign, limit = ">", units.Exact(t.Limit)
	case t.Metric.isShare():
		limit = fmt.Sprintf("%.10g%%", t.Limit*100)
	}
	if t.Inclusive {
		sign += "="
	}
	return t.name() + sign + limit
}
