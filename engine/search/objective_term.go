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
	percentile metric = "percentile"
	mean       metric = "mean"
	errorShare metric = "errors"
	lostShare  metric = "lost"
	throughput metric = "rate"
)

// A term is one condition of an objective. Its fields are exported for gob alone.
type term struct {
	Metric  metric
	Percent float64 // which percentile; 100 is the maximum
	// Limit is in seconds, as a share from 0 to 1, or per second.
	Limit float64
	// Inclusive lets the limit itself pass.
	Inclusive bool
}

func (t term) check(s stats.Stats, rate float64) Check {
	value, text, ok := t.measure(s, rate)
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

func (t term) measure(s stats.Stats, rate float64) (value float64, text string, ok bool) {
	ended := s.Requests.OK + s.Requests.Errors()
	switch t.Metric {
	case errorShare:
		return s.Requests.ErrorShare(), units.Percent(s.Requests.ErrorShare()), ended > 0
	case lostShare:
		return s.Deliveries.LostShare(), units.Percent(s.Deliveries.LostShare()), s.Deliveries.Received+s.Deliveries.Lost > 0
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

func (t term) name() string {
	switch {
	case t.Metric != percentile:
		return string(t.Metric)
	case t.Percent == 100:
		return "max"
	}
	return "p" + units.Exact(t.Percent)
}

// String returns the term as it is typed.
func (t term) String() string {
	sign, limit := "<", units.Duration(seconds(t.Limit))
	switch t.Metric {
	case throughput:
		sign, limit = ">", units.Exact(t.Limit)
	case errorShare, lostShare:
		limit = fmt.Sprintf("%.10g%%", t.Limit*100)
	}
	if t.Inclusive {
		sign += "="
	}
	return t.name() + sign + limit
}
