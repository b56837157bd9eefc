package search

import (
	"math"
	"slices"
	"time"
)

// A course is how one target fared from poll to poll of a trial.
type course struct {
	backlog []int64         // requests, or in fan-out deliveries, still to come
	latency []time.Duration // the mean of the replies since the poll before, if any
	slowest time.Duration   // of the latest of those
	jump    time.Duration   // the most that slowest rose at once
	unheard int64           // requests due since the last poll with a reply
	silent  bool            // the target stopped answering for a while

	// From the first refusal on, a limiter has used up its allowance for bursts.
	refusing bool
	admitted int64
	drained  time.Duration // since that refusal
}

func (c *course) add(w stretch) {
	total := w.now.Total
	c.backlog = append(c.backlog, max(total.Requests.Open(), total.Deliveries.Expected-total.Deliveries.Received-total.Deliveries.Lost))
	if c.unheard += w.gained.Requests.Due; w.gained.Replies+w.gained.Requests.Failed > 0 {
		c.unheard = 0
	}
	if c.refusing {
		c.admitted, c.drained = c.admitted+w.gained.Replies, c.drained+w.span
	}
	c.refusing = c.refusing || w.gained.Requests.Failed > 0
	c.silent = c.silent || c.unheard > 6
	if latency := w.gained.Latency; latency.Count() > 0 {
		c.latency = append(c.latency, latency.Mean())
		c.jump, c.slowest = max(c.jump, latency.Max()-c.slowest), latency.Max()
	}
}

// growth returns the share of what fell due that was left to a backlog. It compares
// the low points early and late, which a pause or a random burst leaves alone.
func (c course) growth(due float64) float64 {
	n := len(c.backlog)
	third := max(n/3, 1)
	early, late := float64(slices.Min(c.backlog[:third])), float64(slices.Min(c.backlog[n-third:]))
	if due == 0 || late-early < 3+3*math.Sqrt(max(early, 0)) {
		return 0
	}
	return (late - early) / (due * float64(n-third) / float64(n-1))
}

// climb returns the same share by way of the latency, if that rose at nearly every
// poll. At low rates this shows long before the backlog amounts to a few requests.
func (c course) climb(span time.Duration) float64 {
	n, falls := len(c.latency), 0
	for i := 1; i < n; i++ {
		if c.latency[i] <= c.latency[i-1] {
			falls++
		}
	}
	if n < 10 || falls > n/12 {
		return 0
	}
	return max(c.latency[n-1]-c.latency[0], 0).Seconds() / span.Seconds()
}
