package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/knee/knee/engine/units"
)

// A constantMiss is a share of requests that counts against a term whatever the load.
type constantMiss struct {
	share           float64
	lowest, highest *trial // that failed
}

// constantMiss returns nil unless the trials near the lowest failure all agree with one share.
// A pass agrees if it had too few samples to show it.
func (s *searcher) constantMiss() *constantMiss {
	fail := s.fail
	if fail == nil || fail.missed == 0 {
		return nil
	}
	// There must be a miss at a load too low to have caused it, or a hold that may have passed by chance.
	if s.held == nil && !slices.ContainsFunc(s.trials, func(t *trial) bool { return s.isLow(t) && t.missed > 0 }) {
		return nil
	}
	// Only trials up to the first failure at twice the load count: beyond, overload adds misses of its own.
	at := slices.IndexFunc(s.failures, func(t *trial) bool { return t.Value >= 2*fail.Value })
	if at < 0 {
		return nil
	}
	type count struct{ missed, samples float64 }
	var counts []count
	var total count
	for _, t := range s.trials {
		if t.Value <= s.failures[at].Value && (t.Outcome == Fail || s.longEnough(t)) {
			missed, samples := s.missesIn(t)
			counts, total = append(counts, count{missed, samples}), count{total.missed + missed, total.samples + samples}
		}
	}
	share := total.missed / max(total.samples, 1)
	differs := func(c count) bool {
		variance := c.samples * share * (1 - share)
		return math.Abs(c.missed-share*c.samples) > 3*math.Sqrt(variance)+0.3*variance
	}
	if slices.ContainsFunc(counts, differs) {
		return nil
	}
	return &constantMiss{share, fail, s.failures[at]}
}

// missesIn counts a trial's samples by the term that the lowest failure missed.
func (s *searcher) missesIn(t *trial) (missed, samples float64) {
	step, _ := stepOf(s.latest.Targets[s.fail.Target], t.Step)
	missed, samples, _, _ = s.fail.tightest.misses(figuresOf(step))
	return missed, samples
}

// mayBeLuck reports whether a probe has too few samples to show that its error share is lower than
// the failure's. Until the target has been overloaded, those errors may have nothing to do with load.
func (s *searcher) mayBeLuck(t *trial) bool {
	if s.fail == nil || s.overload != nil || t.hold || s.fail.missed == 0 || !s.fail.tightest.Metric.isShare() {
		return false
	}
	missed, samples := s.missesIn(t)
	expected := samples * s.fail.missed / s.fail.samples
	return missed >= expected-2*math.Sqrt(expected)
}

func (s *searcher) isLow(t *trial) bool {
	return t.Value <= max(s.base.Get(s.By), 3) || t.offered <= lowRate
}

// describeConstant words the miss, with what to do. It returns "" for slow replies that
// something other than the target may have caused.
func (s *searcher) describeConstant(c *constantMiss) string {
	fail, name := c.lowest, c.lowest.tightest.Operation
	step, _ := stepOf(s.latest.Targets[fail.Target], fail.Step)
	figures := figuresOf(step).of(name)
	what := "requests"
	if name != "" {
		if what = name + " requests"; figuresOf(step).timerIndex(name) >= 0 {
			what = name + " samples"
		}
		name += ":"
	}
	luck := ""
	if slices.ContainsFunc(s.trials, s.isUnder) {
		luck = ", and the steps that passed had too few requests to show it"
	}
	say := func(what, cause, remedy string) string {
		return fmt.Sprintf("No load met the objective: %s of %s at every load tried, from %s to %s%s. The share does not grow with the load%s: %s.",
			units.Percent(c.share), what, s.amount(slices.MinFunc(s.trials, byValue).Value), s.amount(c.highest.Value), inBrackets(cause), luck, remedy)
	}
	switch requests := figures.Requests; {
	case 2*float64(figures.Deliveries.Lost) >= fail.missed:
		return say("deliveries are lost", "", "fix that, or bound a lower percentile")
	case 2*float64(requests.Errors()) >= fail.missed:
		remedy, cause := "fix them", cmp.Or(step.Cause, "error replies")
		if allowance := math.Ceil(150*c.share + 0.5); allowance < 50 && fail.allowed > 0 {
			remedy += fmt.Sprintf(", or allow for them with %serrors<%.0f%% in --slo", name, allowance)
		}
		if requests.TimedOut > requests.Failed {
			cause = "timed out"
		}
		if requests.Unsent > requests.TimedOut+requests.Failed {
			return ""
		}
		return say(what+" fail", cause, remedy)
	case s.result.Limit.Kind == TargetLimit:
		return say(what+" are too slow", fail.Text, "loosen the objective, or make them faster")
	}
	return ""
}
