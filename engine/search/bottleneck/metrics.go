package bottleneck

import (
	"cmp"
	"math"
	"slices"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

const (
	correlation = "That is a correlation, not proof."
	// mostByChance is the significance level: the highest accepted probability that any series on the page
	// matches a pattern by luck.
	mostByChance = 0.02
)

// A candidate is a series that was at some value under the failing loads and seldom under
// the light ones, or the other way round.
type candidate struct {
	series
	light, failing summary
	value          float32
	chance         float64
	effect         bool    // it may have filled only because requests waited for something else
	rank           float64 // lower is better
}

// metrics looks through the target's own series for one that stops at a ceiling as the
// throughput flattens, and for one that leaves zero as the latency rises. Names play no part.
func (k *analysis) metrics() (ceiling, queue cause) {
	var ceilings, queues []candidate
	var ceilingRivals, queueRivals float64
	for _, s := range k.details.series {
		c := candidate{series: s, light: over(s, k.light), failing: over(s, k.failing)}
		both := c.light
		both.add(c.failing)
		if c.light.n < 2 || c.failing.n < 3 || both.min == both.max || both.min < 0 {
			continue
		}
		// Rivals are all series that could have matched by luck, for a Bonferroni correction.
		for _, c.value = range []float32{both.max, 0} {
			if s.Unit != stats.PerSecond && both.at(c.value) >= 0.8*float64(c.failing.n) {
				if ceilingRivals++; k.stopsAt(&c) {
					ceilings = append(ceilings, c)
				}
			}
		}
		if both.min == 0 && float64(both.n)-both.at(0) >= 0.7*float64(c.failing.n) {
			if queueRivals++; k.leavesZero(&c) {
				queues = append(queues, c)
			}
		}
	}
	stopped, hasCeiling := best(ceilings, ceilingRivals)
	if hasCeiling && slices.ContainsFunc(queues, k.fitsLittlesLaw) {
		// Given a ceiling, a queue whose size fits the waiting requests needs no such correction.
		queues, queueRivals = slices.DeleteFunc(queues, func(c candidate) bool { return !k.fitsLittlesLaw(c) }), 1
	}
	rose, hasQueue := best(slices.DeleteFunc(queues, func(c candidate) bool { return hasCeiling && c.index == stopped.index }), queueRivals)
	// Anything downstream of a bottleneck also plateaus with the throughput. So without a queue, a ceiling
	// counts only if it never dips, and is tentative if the series was already steady.
	hasCeiling = hasCeiling && (hasQueue || k.neverDips(stopped))
	held := over(stopped.series, k.best)
	follows := hasCeiling && !hasQueue && held.max-held.min < 2 && !k.stated(over(stopped.series, k.levels).max)
	var facts []string
	if hasCeiling {
		verb := " stopped at "
		if stopped.value == 0 {
			verb = " fell to "
		}
		facts = append(facts, short(stopped.Name)+verb+units.Number(float64(stopped.value)))
		ceiling = cause{kind: Metric, name: stopped.Name, verdict: correlation, evidence: []series{stopped.series}, tentative: stopped.effect || follows}
	}
	if hasQueue {
		height := k.most(rose.series, k.nearby)
		if rose.Unit == stats.Count && height >= 2 {
			height = math.Round(height)
		}
		facts = append(facts, short(rose.Name)+" rose from 0 to "+rose.Unit.Format(height))
		ceiling.evidence = append(ceiling.evidence, rose.series)
		queue = cause{kind: Metric, name: rose.Name, verdict: correlation, evidence: []series{rose.series}, tentative: !k.fitsLittlesLaw(rose) || !k.risesFirst(rose) && !k.equalsQueueLength(rose)}
		queue.fact = "At the knee " + facts[len(facts)-1] + "."
	}
	if !hasCeiling {
		return cause{}, queue
	}
	if ceiling.fact = "At the knee " + joined(facts) + "."; stopped.effect {
		ceiling.fact += " But it had room at that throughput until requests began to wait, so that may be only an effect."
	} else if follows {
		ceiling.fact += " But no series shows requests waiting for it, so it may only follow the throughput."
	}
	return ceiling, queue
}

func short(name string) string { return redact.Cut(name, 90) }

func best(candidates []candidate, rivals float64) (candidate, bool) {
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.chance*rivals > mostByChance })
	if len(candidates) == 0 {
		return candidate{}, false
	}
	return slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(len(a.Name), len(b.Name)))
	}), true
}

// stopsAt reports whether a series behaves like a pool: its use rises with the load, is at the maximum
// under every failing load, and more requests than that are in flight. c.value 0 tests a gauge of free
// slots instead.
func (k *analysis) stopsAt(c *candidate) bool {
	all := over(c.series, k.levels)
	size := float64(all.max)
	use := func(s summary) float64 {
		if c.value == 0 {
			return 1 - s.mean()/size
		}
		return s.mean() / size
	}
	percentage := size == 100 && math.Abs(k.peak-100) > 15 // or else it may be the throughput
	near, atBest := over(c.series, k.nearby), over(c.series, k.best)
	switch {
	case !c.fell, c.value != 0 && c.value != all.max, size != math.Round(size),
		c.failing.at(c.value) < 0.8*float64(c.failing.n), near.n < 2, near.at(c.value) < 0.7*float64(near.n),
		use(c.light) > 0.6, atBest.n == 0, use(atBest)*k.growth < 0.6,
		!percentage && k.most(k.own(inFlight), k.failing) < 1.25*size+1,
		!percentage && size > 1.3*k.peak*k.usual+1: // by Little's law no more are ever being served
		return false
	}
	for _, l := range k.passing {
		// Reject a series that was already at its ceiling while throughput still grew.
		if s := l.of(c.series); s.n >= 2 && s.at(c.value) == float64(s.n) && l.of(k.own(replies)).mean() < 0.7*k.peak && size > 1 {
			return false
		}
	}
	if k.fallsBeforeBacklog(*c, size) {
		return false
	}
	c.chance = byChance(c.failing.at(c.value), float64(c.failing.n), c.light.at(c.value), float64(c.light.n))

	// A resource held while waiting for another also fills up. Only the true limit extrapolates to full at
	// peak throughput from the levels without queueing.
	var used, load float64
	for _, l := range k.levels {
		if s, took := l.of(c.series), l.of(k.own(latency)).mean(); s.n > 0 && took > 0 && took <= 1.3*k.usual+0.002 {
			used, load = used+float64(s.n)*use(s), load+float64(s.n)*l.of(k.own(replies)).mean()/k.peak
		}
	}
	c.effect = used < 0.7*load || load == 0
	if c.rank = -math.Round(10 * min(used/max(load, 1e-9), 1)); c.value == 0 {
		c.rank += 0.5
	}
	return true
}

// fallsBeforeBacklog reports whether a series left its value as soon as the load fell. A pool
// stays full until the requests that were left over have been served.
func (k *analysis) fallsBeforeBacklog(c candidate, size float64) bool {
	room := 1.25*max(size, k.peak*k.usual) + 2
	var behind, full float64
	for _, l := range k.levels {
		open := l.of(k.find(atScrape, c.Source))
		if heavier(l.load, k.Best.Load) > lightUnder || open.mean() <= room {
			continue
		}
		// A lower bound on the samples that were taken during a backlog.
		samples := math.Ceil(float64(open.n) * (open.mean() - room) / (float64(open.max) - room))
		behind, full = behind+samples, full+min(l.of(c.series).at(c.value), samples)
	}
	return behind >= 2 && full < behind/2
}

// stated reports whether some series is constant at size, as a pool's configured maximum is.
func (k *analysis) stated(size float32) bool {
	return size > 1 && slices.ContainsFunc(k.details.series, func(s series) bool {
		return !s.fell && float32(s.Value) == size && over(s, k.levels).min == size
	})
}

// neverDips reports whether a series stayed at its value all the time that requests waited.
func (k *analysis) neverDips(c candidate) bool {
	var waiting summary
	for _, l := range k.failing {
		if own := l.of(k.own(inFlight)); c.failing.max == 100 || own.min > max(c.failing.max, c.light.max)+1 {
			waiting.add(l.of(c.series))
		}
	}
	return waiting.n >= 4 && waiting.at(c.value) >= 0.98*float64(waiting.n)
}

// leavesZero reports whether a series behaves like a queue: zero at light loads and above zero at
// failing ones. One that just tracks load, latency or concurrency is above zero at both.
func (k *analysis) leavesZero(c *candidate) bool {
	near := over(c.series, k.nearby)
	raised := func(s summary) float64 { return float64(s.n) - s.at(0) }
	counter, inLight, inFailing := c.Unit == stats.PerSecond, raised(c.light), raised(c.failing)
	// A queue of work items holds one or two at any load, such as the scrape's own.
	if inLight > 0 && c.light.min == 0 && c.light.max <= 2 && k.fitsLittlesLaw(*c) {
		inLight, inFailing = 0, 0
		for _, l := range k.failing {
			if s := l.of(c.series); s.min > c.light.max {
				inFailing += float64(s.n)
			} else if s.mean() >= 4*float64(c.light.max) {
				inFailing += math.Floor(0.75 * float64(s.n))
			}
		}
	}
	switch {
	case !c.fell, inLight > 0.15*float64(c.light.n), inFailing < 0.7*float64(c.failing.n),
		near.n < 2, raised(near) < 0.6*float64(near.n),
		k.Best.Load.WantedRate() > 0 && over(c.series, k.best).mean() > k.most(c.series, k.failing)/2,
		counter && k.atKnee.Requests.Errors() > 0: // it may just count the errors
		return false
	}
	c.chance = byChance(inFailing, float64(c.failing.n), inLight, float64(c.light.n))
	if c.rank = raised(c.light) / float64(c.light.n); counter {
		c.rank++
	} else if k.fitsLittlesLaw(*c) {
		c.rank--
	}
	if !k.risesFirst(*c) && !k.equalsQueueLength(*c) {
		c.rank += 0.5
	}
	return true
}

// risesFirst reports whether a gauge already left zero at passing loads with short waits, as a real
// queue does. A count of slow requests, or a side effect of overload, does not.
func (k *analysis) risesFirst(c candidate) bool {
	var early summary
	var waiting float64
	for _, l := range k.passing {
		if took := l.of(k.own(latency)); took.n > 0 && float64(took.max) <= 2*k.usual {
			early.add(l.of(c.series))
			waiting += float64(l.of(c.series).n) * l.of(k.own(replies)).mean() * (took.mean() - k.usual)
		}
	}
	return float64(early.n)-early.at(0) >= 2 && float64(early.sum) >= waiting/3 && float64(early.max) <= over(c.series, k.nearby).mean()
}

// equalsQueueLength reports whether, under several loads, a gauge equalled the requests in flight minus
// those in service. This finds a queue that is empty right up to the knee, as with constant service
// times. A count of slow requests would be lower.
func (k *analysis) equalsQueueLength(c candidate) bool {
	serving := k.peak * k.usual
	var loads int
	var fitting, all float32
	for _, l := range k.levels {
		queued, open := l.of(c.series), l.of(k.find(atScrape, c.Source))
		if queued.min == 0 || open.n != queued.n {
			continue
		}
		if all += queued.n; math.Abs(open.mean()-queued.mean()-serving) <= 0.3*serving+0.5+0.02*open.mean() {
			loads, fitting = loads+1, fitting+queued.n
		}
	}
	return loads >= 2 && fitting >= 6 && fitting >= 0.75*all
}

// fitsLittlesLaw reports whether a gauge counts only queued requests, and not those in service too.
// Little's law gives the expected size of each: throughput times time spent.
func (k *analysis) fitsLittlesLaw(c candidate) bool {
	usual := k.usual
	var serving, waiting, counted float64
	for _, l := range k.levels {
		s, rate, took := l.of(c.series), l.of(k.own(replies)).mean(), l.of(k.own(latency)).mean()
		if took > 0 && took <= 2*usual {
			inside := max(usual-k.Target.Connections.Connect.Min().Seconds(), 0)
			serving, waiting, counted = serving+float64(s.n)*rate*inside, waiting+float64(s.n)*rate*(took-usual), counted+float64(s.sum)
		}
	}
	open, queued := over(k.own(inFlight), k.nearby).mean(), over(c.series, k.nearby).mean()
	return c.Unit == stats.Count && serving >= 6 && counted <= waiting+serving/4 &&
		queued >= 1.5 && queued >= (open-k.peak*usual)/10 && queued <= 3*open
}

// byChance returns the probability that so many of the marked samples, or more, fall under
// the failing loads if the load has no bearing on them. It is Fisher's exact test.
func byChance(markedFailing, failing, markedLight, light float64) (p float64) {
	choose := func(n, r float64) float64 {
		whole, _ := math.Lgamma(n + 1)
		taken, _ := math.Lgamma(r + 1)
		left, _ := math.Lgamma(n - r + 1)
		return whole - taken - left
	}
	marked := markedFailing + markedLight
	for hits := markedFailing; hits <= min(marked, failing); hits++ {
		p += math.Exp(choose(failing, hits) + choose(light, marked-hits) - choose(failing+light, marked))
	}
	return p
}
