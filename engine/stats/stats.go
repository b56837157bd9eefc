package stats

import (
	"math"
	"slices"
	"time"
)

// Never is the percentile of requests that got no answer: slower than any limit.
const Never = time.Duration(math.MaxInt64)

// Requests accounts for every request. Once a run has ended, Due is the sum of the rest.
// Saved reports hold it as it is.
type Requests struct {
	Due       int64 `json:"due"`
	OK        int64 `json:"ok"`
	Failed    int64 `json:"failed"`
	TimedOut  int64 `json:"timed_out"`
	Cancelled int64 `json:"cancelled"`
	Unsent    int64 `json:"unsent"`
	// Held counts the requests whose reply is a stream that flows and may never end.
	Held int64 `json:"held,omitempty"`
}

// Add merges other into r.
func (r *Requests) Add(other Requests) { r.add(other, 1) }

func (r *Requests) add(o Requests, sign int64) {
	r.Due += sign * o.Due
	r.OK += sign * o.OK
	r.Failed += sign * o.Failed
	r.TimedOut += sign * o.TimedOut
	r.Cancelled += sign * o.Cancelled
	r.Unsent += sign * o.Unsent
	r.Held += sign * o.Held
}

// Errors counts the failed, timed-out and unsent requests. A cancelled one is not an error.
func (r Requests) Errors() int64 { return r.Failed + r.TimedOut + r.Unsent }

// Open counts the requests that are still waiting or in flight, and are not held.
func (r Requests) Open() int64 { return r.Due - r.OK - r.Errors() - r.Cancelled - r.Held }

// ErrorShare is the share, from 0 to 1, of errors among the requests that ended or are held.
func (r Requests) ErrorShare() float64 { return share(r.Errors(), r.OK+r.Errors()+r.Held) }

// Deliveries accounts for the receipts of fan-out messages.
type Deliveries struct {
	Expected   int64
	Received   int64
	Lost       int64
	Duplicated int64
}

// LostShare is the share, from 0 to 1, of lost deliveries among those decided.
func (d Deliveries) LostShare() float64 { return share(d.Lost, d.Received+d.Lost) }

// Open counts the deliveries that have neither come nor been given up.
func (d Deliveries) Open() int64 { return max(d.Expected-d.Received-d.Lost, 0) }

func share(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// Stats describes the requests that fell due in some span of a run.
type Stats struct {
	Requests   Requests
	Deliveries Deliveries
	// Replies counts the successes that arrived during the span, whenever they fell due.
	Replies int64
	// Delivered counts the deliveries that did.
	Delivered int64
	// Waited counts the requests that had to queue for a connection, or journeys for a user.
	Waited int64
	// Throttled counts the requests of a closed loop that the rate ceiling held back.
	Throttled int64
	// Dropped counts the sessions, such as WebSocket connections, that were lost.
	Dropped int64
	// Eventless counts the streams that succeeded, or are held, without an event to time.
	Eventless int64
	Trend     Trend // of Latency

	Latency Histogram // successes, from when they fell due
	Service Histogram // successes, from when they were sent
	Failure Histogram // failures, from when they fell due
	// Timers are the protocol's own, indexed as its description lists them. Those at
	// the end that have no samples may be missing.
	Timers []Histogram
}

// Timer returns one of Timers, which it adds if it is missing.
func (s *Stats) Timer(index int) *Histogram {
	for index >= len(s.Timers) {
		s.Timers = append(s.Timers, Histogram{})
	}
	return &s.Timers[index]
}

func (s *Stats) addCounts(o Stats, sign int64) {
	s.Requests.add(o.Requests, sign)
	s.Deliveries.Expected += sign * o.Deliveries.Expected
	s.Deliveries.Received += sign * o.Deliveries.Received
	s.Deliveries.Lost += sign * o.Deliveries.Lost
	s.Deliveries.Duplicated += sign * o.Deliveries.Duplicated
	s.Replies += sign * o.Replies
	s.Delivered += sign * o.Delivered
	s.Waited += sign * o.Waited
	s.Throttled += sign * o.Throttled
	s.Dropped += sign * o.Dropped
	s.Eventless += sign * o.Eventless
	s.Trend.Due += float64(sign) * o.Trend.Due
	s.Trend.DueByLatency += float64(sign) * o.Trend.DueByLatency
}

// Add merges other into s.
func (s *Stats) Add(other Stats) {
	s.addCounts(other, 1)
	s.Latency.Add(other.Latency)
	s.Service.Add(other.Service)
	s.Failure.Add(other.Failure)
	for i, timer := range other.Timers {
		s.Timer(i).Add(timer)
	}
}

// Since returns what s has gained over an earlier reading.
func (s Stats) Since(earlier Stats) Stats {
	s.addCounts(earlier, -1)
	s.Latency = s.Latency.Since(earlier.Latency)
	s.Service = s.Service.Since(earlier.Service)
	s.Failure = s.Failure.Since(earlier.Failure)
	s.Timers = slices.Clone(s.Timers)
	for i := range min(len(s.Timers), len(earlier.Timers)) {
		s.Timers[i] = s.Timers[i].Since(earlier.Timers[i])
	}
	return s
}

// Clone returns a copy that shares nothing with s.
func (s Stats) Clone() Stats {
	var clone Stats
	clone.Add(s)
	return clone
}

// Reset empties s and keeps its memory.
func (s *Stats) Reset() {
	s.Latency.Reset()
	s.Service.Reset()
	s.Failure.Reset()
	for i := range s.Timers {
		s.Timers[i].Reset()
	}
	*s = Stats{Latency: s.Latency, Service: s.Service, Failure: s.Failure, Timers: s.Timers}
}

// Empty reports whether nothing has been counted.
func (s Stats) Empty() bool {
	timed := slices.ContainsFunc(s.Timers, func(h Histogram) bool { return h.Count() > 0 })
	return !timed && s.Requests == Requests{} && s.Deliveries == Deliveries{} && s.Replies == 0 && s.Delivered == 0 && s.Waited == 0 && s.Throttled == 0 && s.Dropped == 0 && s.Eventless == 0
}

// Unanswered counts what is slower than any limit: timed out, unsent or lost. A
// fan-out send that timed out is already counted by its lost deliveries.
func (s Stats) Unanswered() int64 {
	return s.Requests.Unsent + max(s.Requests.TimedOut, s.Deliveries.Lost)
}

// Percentile returns the latency at p percent (0 to 100) with the unanswered
// ranked last, so that it cannot improve because requests time out. It is Never
// when the rank falls among them, and ok is false when there is nothing to rank.
func (s Stats) Percentile(p float64) (latency time.Duration, ok bool) {
	ranked := s.Latency.Count() + s.Unanswered()
	if ranked == 0 {
		return 0, false
	}
	rank := rankOf(p, ranked)
	if rank > s.Latency.Count() {
		return Never, true
	}
	return s.Latency.atRank(rank), true
}

// Percentiles are the ones that charts and tables show. The constants index them.
var Percentiles = [...]float64{P50: 50, P90: 90, P99: 99, P999: 99.9}

// The indexes of Percentiles.
const (
	P50 = iota
	P90
	P99
	P999
)

// A Summary describes the latency of some requests in a few figures.
type Summary struct {
	Known     bool                            // there is something to rank
	Ranked    [len(Percentiles)]time.Duration // as Percentile returns them
	Mean, Max time.Duration                   // of the successes
}

// Summary sums up the latency.
func (s Stats) Summary() Summary {
	summary := Summary{Mean: s.Latency.Mean(), Max: s.Latency.Max()}
	for i, percent := range Percentiles {
		summary.Ranked[i], summary.Known = s.Percentile(percent)
	}
	return summary
}

// Counts returns s with nothing but its counts of requests.
func (s Stats) Counts() Stats {
	return Stats{Requests: s.Requests, Replies: s.Replies, Waited: s.Waited, Throttled: s.Throttled}
}

// WithoutCounts returns the rest of s.
func (s Stats) WithoutCounts() Stats {
	s.Requests, s.Replies, s.Waited, s.Throttled = Requests{}, 0, 0, 0
	return s
}
