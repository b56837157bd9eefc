package bottleneck

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// Errors that show rate limiting for certain (tooMany) or possibly (unavailable).
var (
	tooMany     = regexp.MustCompile(`(?i)(^\S+|\bHTTP) 429\b|resource.?exhausted|rate.?limit|too many requests`)
	unavailable = regexp.MustCompile(`(^\S+|\bHTTP) 503\b`)
)

// limiter finds a target that refuses the excess and goes on serving the rest.
func (k *analysis) limiter() cause {
	requests, text, refusals := k.atKnee.Requests, "", 0
	for _, step := range k.near {
		if step.Stats.Requests.Failed > 0 && (tooMany.MatchString(step.Cause) || unavailable.MatchString(step.Cause)) {
			text, refusals = step.Cause, refusals+1
		}
	}
	if 2*refusals <= len(k.near) || 2*requests.Failed < requests.Errors() || requests.ErrorShare() < 2*k.Best.Stats.Requests.ErrorShare() {
		return cause{}
	}
	quick := k.atKnee.Failure.Percentile(50) <= k.atKnee.Latency.Percentile(50)*3/2+2*time.Millisecond
	clean := quick && k.servedAsIn(k.Best) && k.servedAtKnee() >= 0.85*k.throughput
	// An application that has run out of something answers 503 as well.
	if !tooMany.MatchString(text) && (!clean || len(k.atLimit(0.9, stats.OpenFiles, stats.Clients)) > 0) {
		return cause{}
	}
	c := cause{kind: Limiter, name: text, tentative: !clean, verdict: "The limit is a rate or concurrency limiter."}
	if c.fact = "Past the knee the target refused the excess with " + text; clean {
		c.fact += ", and served the rest as fast as before"
	}
	c.fact += "."
	return c
}

// longestDelayedAck is the longest delayed ACK, in seconds. Up to that, a slow server also lengthens
// TCP's round trip, so a rise is no sign of congestion.
const longestDelayedAck = 0.25

// network finds a saturated link, by its stated speed or by signs of queueing and packet loss.
func (k *analysis) network() cause {
	c := cause{kind: Network, name: stats.Network, verdict: "The limit is the network."}
	for _, link := range k.named(stats.Network) {
		if how := k.fullness(link, link.Limit); how != notFull && k.inStep(link) {
			c.name, c.evidence = link.Source, []series{link}
			c.fact = fmt.Sprintf("A link of %s, of %s, carried %s.", link.Source, bits(link.Limit), k.rise(link, how, bits))
			return c
		}
	}
	carried := k.own(bandwidth)
	if signs := k.congestion(); signs != "" && k.flattened() {
		c.fact = fmt.Sprintf("The data stopped at about %s, while %s.", bits(k.atTheKnee(carried)), signs)
		c.evidence = k.named(stats.RoundTrip)
		return c
	}
	return cause{}
}

// flattened reports whether more load brought little more throughput.
func (k *analysis) flattened() bool {
	return k.growth < 1.5 && slices.ContainsFunc(k.Failed, func(step engine.Step) bool {
		return k.served(step) < 0.97*k.throughput*Heavier(step, k.Best)
	})
}

// congestion describes signs of queueing or packet loss just past the knee. It relies on connect time
// because the kernel does the TCP handshake, so a slow server does not affect it.
func (k *analysis) congestion() string {
	tcp := func(name string) series { return append(k.named(name), series{index: -1})[0] }
	least := tcp(stats.LeastTrip)
	connectFrom, connectTo := min(k.firstConnect.Seconds(), k.least(least, k.levels)), over(k.own(connectTime), k.nearby).mean()
	tripFrom, tripTo := k.least(tcp(stats.RoundTrip), k.levels), over(tcp(stats.RoundTrip), k.nearby).mean()
	slow := over(k.own(latency), k.nearby).mean()
	lost := over(tcp(stats.OutOfOrder), k.nearby).mean()

	var signs []string
	rose := func(what string, from, to float64) {
		signs = append(signs, what+" rose from "+stats.Seconds.Format(from)+" to "+stats.Seconds.Format(to))
	}
	noise := max(0.005, 3*over(k.own(lateness), k.nearby).mean(), connectFrom)
	// knee's time to connect includes a name's lookup and its own wait for a core. TCP's does not.
	wait := connectTo - connectFrom
	confirmed := float64(over(least, k.nearby).max)-k.least(least, k.levels) >= wait/2
	if least.index < 0 {
		confirmed = !k.Target.Local && wait >= max(0.02, (slow-k.usual)/3)
	}
	switch {
	case wait >= noise && wait >= (slow-k.usual)/5 && confirmed:
		rose("the time to connect", connectFrom, connectTo)
	case tripTo-tripFrom > longestDelayedAck && tripTo > 2*tripFrom && !k.Target.Local:
		rose("TCP's round trip", tripFrom, tripTo)
	}
	// Compare with the loss at the best load. Only a search's long hold has enough samples for that.
	if before := over(tcp(stats.OutOfOrder), k.best); lost >= 0.01 && lost >= 5*before.mean() && before.n >= 8 && !k.Target.Local {
		signs = append(signs, units.Percent(lost)+" of packets came out of order, as they do after a loss")
	}
	if resent := over(tcp(stats.Retransmits), k.nearby).mean(); len(signs) > 0 && resent >= 0.01 {
		signs = append(signs, units.Percent(resent)+" of knee's packets were sent again")
	}
	return joined(signs)
}

func bits(bytesPerSecond float64) string {
	if bytesPerSecond >= 1e9/8 {
		return units.Number(bytesPerSecond*8/1e9) + " Gbit/s"
	}
	return units.Number(bytesPerSecond*8/1e6) + " Mbit/s"
}

// operationThatBends names the operations that slowed or failed while the others did not.
func (k *analysis) operationThatBends() string {
	const few = 10
	var bent []string
	var leastRise, calmRise time.Duration = stats.Never, -1
	for i, row := range k.Best.Operations {
		var past stats.Stats
		for _, step := range k.near {
			if i < len(step.Operations) {
				past.Add(step.Operations[i].Stats)
			}
		}
		usual := row.Stats.Latency.Percentile(50)
		for _, step := range k.Passed {
			if i < len(step.Operations) && step.Operations[i].Stats.Latency.Count() >= few {
				usual = min(usual, step.Operations[i].Stats.Latency.Percentile(50))
			}
		}
		median, _ := past.Percentile(50)
		fails := past.Requests.Errors() >= few && past.Requests.ErrorShare() > 3*row.Stats.Requests.ErrorShare()
		switch {
		case past.Requests.Due < few || usual == 0:
		case fails:
			bent = append(bent, row.Name)
		case median > 2*usual+5*time.Millisecond:
			bent, leastRise = append(bent, row.Name), min(leastRise, median-usual)
		case past.Requests.ErrorShare() <= k.atKnee.Requests.ErrorShare()/5+row.Stats.Requests.ErrorShare():
			calmRise = max(calmRise, median-usual, 0)
		}
	}
	switch {
	case len(bent) == 0 || len(bent) > 3 || calmRise < 0 || calmRise > leastRise/5:
		return ""
	case len(bent) == 1:
		return bent[0] + " bends first."
	}
	return joined(bent) + " bend first."
}

func joined(parts []string) string {
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}

// slowEndpoint names a shard or an address that took far longer than all the others.
func (k *analysis) slowEndpoint() string {
	var slowest string
	var longest, next float64
	for _, s := range k.figures.series {
		if s.Source != endpoint {
			continue
		}
		took := over(s, k.nearby).mean()
		if next = max(next, min(took, longest)); took > longest {
			slowest, longest = s.Name, took
		}
	}
	if next == 0 || longest < 4*next+0.002 {
		return ""
	}
	return fmt.Sprintf("Only %s is slow: it takes %s, and the others at most %s.", slowest, stats.Seconds.Format(longest), stats.Seconds.Format(next))
}

// clues returns observations at the knee that are too weak to name a cause.
func (k *analysis) clues() (clues []string) {
	for _, s := range k.atLimit(0.9, stats.Memory, stats.HostMemory, stats.OpenFiles, stats.Clients) {
		clues = append(clues, fmt.Sprintf("The %s of %s reached %s, which may be only an effect.", s.Name, s.Source, k.peakOf(s)))
	}
	for _, s := range k.named(stats.ListenOverflows) {
		if rate := over(s, k.nearby).mean(); rate >= 1 && over(s, k.light).max == 0 {
			clues = append(clues, fmt.Sprintf("Listen queues on %s overflowed %s times a second.", s.Source, units.Number(rate)))
		}
	}
	if steal := k.mostSteal(); steal >= 0.1 {
		clues = append(clues, "The hypervisor took "+stats.Share.Format(steal)+" of the host's CPU time.")
	}
	if signs := k.congestion(); signs != "" {
		clues = append(clues, "At the knee "+signs+".")
	} else if carried := k.atTheKnee(k.own(bandwidth)); carried >= 5e6/8 && !k.Target.Local {
		clues = append(clues, "The load moves "+bits(carried)+": compare that with the links on the way.")
	}
	return append(clues, k.firstByte())
}

// firstByte says on which side of a reply's first byte the added time is spent.
func (k *analysis) firstByte() string {
	at := slices.Index(k.Target.Timers, "first-byte")
	if at < 0 || at >= len(k.atKnee.Timers) || at >= len(k.Best.Settled.Timers) {
		return ""
	}
	added := k.atKnee.Service.Mean() - k.Best.Settled.Service.Mean()
	switch before := k.atKnee.Timers[at].Mean() - k.Best.Settled.Timers[at].Mean(); {
	case added < k.Best.Settled.Service.Mean()/4:
	case before > added*3/4 && k.Best.Settled.Timers[at].Mean() > k.Best.Settled.Service.Mean()*9/10: // replies come in one piece
	case before > added*3/4:
		return "The added time comes before the first byte of a reply."
	case before < added/4:
		return "The added time comes after the first byte of a reply."
	}
	return ""
}
