package stats

import (
	"math"
	"time"
)

// A Trend holds the sums from which the slope of latency over time follows, in seconds.
type Trend struct{ Due, DueByLatency float64 }

// Record adds the latency and the service time of a success.
func (s *Stats) Record(due, sent, now time.Duration) {
	s.Latency.Record(now - due)
	s.Service.Record(now - sent)
	at := float64(due) * 1e-9
	s.Trend.Due += at
	s.Trend.DueByLatency += at * float64(max(now-due, 0)) * 1e-9
}

// LatencySlope returns the seconds that latency gained in each second of a span, by least
// squares, or 0 if it fell or chance explains the rise. A queue that is offered 5% more
// than it serves has a growth of 0.05.
func (s Stats) LatencySlope(span time.Duration) float64 {
	n, t := float64(s.Latency.count), span.Seconds()
	if n < 3 || t <= 0 {
		return 0
	}
	covariance := s.Trend.DueByLatency/n - s.Trend.Due/n*s.Latency.sum/n*1e-9
	slope := covariance / (t * t / 12)
	if slope < 1e-6 || slope < min(3/math.Sqrt(n), 0.8)*s.Latency.deviation()*math.Sqrt(12)/t {
		return 0
	}
	return slope
}

// backlogSlope is the LatencySlope from which a backlog is certain.
const backlogSlope = 0.05

// Throughput returns the successes per second of the requests that fell due in a span. In an open
// loop, replies after the span's end count, discounted by its slope: a slow but steady target gets full
// credit, and a backlog none. In a closed loop they count half, being half done on average.
func (s Stats) Throughput(span time.Duration, scheduled bool) float64 {
	if span <= 0 {
		return 0
	}
	ok, arrived := float64(s.Requests.OK), float64(s.Replies)
	if scheduled && arrived >= ok-1 {
		return min(max(arrived, ok), float64(s.Requests.Due)) / span.Seconds()
	}
	growth, counted := s.LatencySlope(span), (ok+arrived)/2
	if scheduled {
		counted = ok / (1 + growth)
	}
	// With a backlog the target was saturated from its first reply on, so its reply rate is the cap.
	if busy := span - s.Latency.Min(); growth > backlogSlope && busy > span/2 {
		counted = min(counted, arrived*span.Seconds()/busy.Seconds())
	}
	return max(arrived, counted) / span.Seconds()
}

// DeliveryRate is Throughput for the deliveries of a fan-out.
func (s Stats) DeliveryRate(span time.Duration) float64 {
	// Delivered includes the backlog of an earlier span, which is no work of this one.
	arrived := min(s.Delivered, max(s.Deliveries.Expected, s.Deliveries.Received))
	return max(Rate(arrived, span), Rate(s.Deliveries.Received, span)/(1+s.LatencySlope(span)))
}

// OutboundRate returns the messages per second from a target, without the backlog that it worked off
// after the end. That is what its replies or, in fan-out, its deliveries exceed their throughput by.
func OutboundRate(messages, answers, throughput float64) float64 {
	return max(messages-max(answers-throughput, 0), 0)
}

// Rate returns a count per second of a span, or 0 if the span is empty.
func Rate(count int64, span time.Duration) float64 {
	if span <= 0 {
		return 0
	}
	return float64(count) / span.Seconds()
}
