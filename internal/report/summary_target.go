package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// targetPanels describes a target, with at most the given number of rows in a table.
func (r *Report) targetPanels(index, most int) []panel {
	t := r.Targets[index]
	facts := panel{Title: r.about(index, t.URL)}
	if t.Seconds == 0 && t.Requests.Due == 0 {
		facts.say(plain, "Load", "%s", listed(t.Workload, "nothing was measured"))
		return []panel{facts, t.errorCauses("Errors", most)}
	}
	facts.say(plain, "Workload", "%s", cmp.Or(t.Workload, t.Protocol))
	if r.Search != nil && len(r.Search.Trials) > 0 {
		return r.searchPanels(t, facts, most)
	}
	if best := r.bestOfSweep(t); best != nil {
		facts.say(good, "Best", "%s", r.describeBest(t, *best))
	}
	facts.say(plain, "Load", "%s", r.describeLoad(t))
	r.sayTraffic(&facts, t)
	t.sayLogins(&facts)
	t.sayConnections(&facts)
	t.sayCounters(&facts)
	return []panel{
		facts, t.latencies(), t.errorCauses("Errors", most),
		r.breakdown("", t.Journeys, t.Operations, most), r.rows("By status", t.Statuses, most), r.rows("By endpoint", t.Endpoints, most),
		t.watched(), r.steps(t, most), r.usage(t, most),
	}
}

// searchPanels leads with the figures at the answer. Those of the whole run are a blend of
// every load that was tried, and its errors are mostly ones that the search provoked.
func (r *Report) searchPanels(t TargetReport, facts panel, most int) []panel {
	panels := []panel{facts}
	if found := r.foundStep(t); found != nil {
		at := found.asTarget()
		at.Seconds, at.Steps, at.FanOut, at.ListenOnly = found.Seconds, []Step{*found}, t.FanOut, t.ListenOnly
		panels[0].say(plain, "The answer", "%s", r.describeLoad(at))
		r.sayTraffic(&panels[0], at)
		panels = append(panels, at.latencies(), r.breakdown(", at the answer", found.Journeys, found.Operations, most))
	}
	whole := panel{Title: "The whole run"}
	whole.say(plain, "Load", "%s", r.describeLoad(t))
	failed := map[int]bool{}
	for _, trial := range r.Search.Trials {
		failed[trial.Step] = trial.Outcome == search.Fail
	}
	for _, s := range t.Steps {
		if s.Transition { // a recovery can take several
			failed[s.ID] = failed[s.ID-1]
		}
	}
	provoked := func(s Step) bool { return failed[s.ID] }
	if own := t.sum(func(s Step) bool { return !provoked(s) }); own.Due > 0 {
		whole.say(toneIf(own.Errors() > 0, warning), "Requests", "%s", outcomes(own))
	}
	errors, overload := "Errors", t.sum(provoked)
	if overload.Due > 0 {
		whole.say(faint, "Overloads", "%s, in the trials that failed and the recoveries after them", outcomes(overload))
	}
	if overload.Errors() > 0 {
		errors = "Errors, with those of the overloads"
	}
	t.sayLogins(&whole)
	t.sayConnections(&whole)
	t.sayCounters(&whole)
	return append(panels, r.steps(t, 2*most), r.usage(t, 2*most), whole, t.errorCauses(errors, most), r.rows("By endpoint, over the whole run", t.Endpoints, most), t.watched())
}

func outcomes(r stats.Requests) string {
	text := listed(units.Count(r.OK)+" ok", counted(r.Failed, "failed"), counted(r.TimedOut, "timed out"),
		counted(r.Unsent, "unsent"), counted(r.Cancelled, "cancelled at the end"), counted(r.Open(), "still open"))
	if r.Errors() > 0 {
		text += fmt.Sprintf(" (%s errors)", units.Percent(r.ErrorShare()))
	}
	return text
}

func (r *Report) describeLoad(t TargetReport) string {
	if len(t.Steps) == 0 {
		return span(t.Seconds)
	}
	between := func(knob func(Load) float64, write func(float64) string) (text string, high float64) {
		values := each(t.Steps, func(s Step) float64 { return knob(s.Load) })
		low, high := slices.Min(values), slices.Max(values)
		if low == high {
			return write(high), high
		}
		return write(low) + " to " + write(high), high
	}
	count := func(knob func(Load) float64, noun string) string {
		text, high := between(knob, units.Number)
		if high != 1 {
			noun += "s"
		}
		return text + " " + noun
	}
	pipeline, deepest := between(func(l Load) float64 { return float64(l.Pipeline) }, units.Number)
	if pipeline = "pipeline " + pipeline; deepest <= 1 {
		pipeline = ""
	}
	pacing, highest := between(func(l Load) float64 { return l.Rate }, r.rate)
	switch last := t.Steps[len(t.Steps)-1].Load; {
	case t.ListenOnly:
		pacing = ""
	case highest > 0 && slices.ContainsFunc(t.Steps, func(s Step) bool { return s.Load.Rate == 0 }):
		pacing = "a rate for part of the run, up to " + r.rate(highest)
	case highest > 0 && last.Poisson:
		pacing += " at random"
	case highest > 0:
	case last.Interval > 0:
		pacing = "each user every " + last.Interval.String()
	case last.ThinkMax > last.ThinkMin:
		pacing = fmt.Sprintf("think %s to %s", last.ThinkMin, last.ThinkMax)
	case last.ThinkMax > 0:
		pacing = "think " + last.ThinkMax.String()
	default:
		pacing = "closed loop"
	}
	spawning := ""
	if rate := t.Steps[0].Load.SpawnRate; rate > 0 && t.Steps[0].Moving {
		spawning = "spawned at " + units.Rate(rate)
	}
	return listed(span(t.Seconds), count(func(l Load) float64 { return float64(l.Users) }, "user"),
		count(func(l Load) float64 { return float64(l.Connections) }, "connection"), spawning, pipeline, pacing)
}

func (r *Report) sayTraffic(b *panel, t TargetReport) {
	if journeys := t.paced(); t.JourneyTotal != nil {
		b.say(toneIf(journeys.Errors() > 0, bad), "Journeys", "%s", strings.Replace(outcomes(journeys), "cancelled at the end", "cut short", 1))
	}
	if q := t.Requests; q.Due > 0 || !t.ListenOnly {
		label := "Requests"
		if t.FanOut {
			label = "Sends"
		}
		b.say(toneIf(q.Errors() > 0, bad), label, "%s", outcomes(q))
		if !t.holdsStreams() {
			r.sayThroughput(b, t)
		}
		r.sayEvents(b, t)
	}
	if t.FanOut {
		d := t.deliveries()
		losses := "none lost"
		if d.Lost > 0 {
			losses = fmt.Sprintf("%s lost (%s)", units.Count(d.Lost), units.Percent(d.LostShare()))
		}
		b.say(toneIf(d.Lost > 0, bad), "Deliveries", "%s", listed(
			fmt.Sprintf("%s of %s expected", units.Count(d.Received), units.Count(d.Expected)), r.deliveryRate(t), losses,
			counted(max(d.Expected-d.Received-d.Lost, 0), "still on their way at the end"), counted(d.Duplicated, "duplicated")))
	}
	bytes := func(count int64) string { return units.Bytes(perSecond(count, t.Seconds)) + "/s" }
	switch c := t.Counters; {
	case c[stats.Inbound]+c[stats.Outbound] > 0:
		b.say(plain, "Inbound", "%s to the target · %s", r.rate(perSecond(c[stats.Inbound], t.Seconds)), bytes(c[stats.InboundBytes]))
		b.say(toneIf(t.FanOut, strong), "Outbound", "%s from the target · %s", r.rate(t.outboundRate()),
			units.Bytes(t.outboundRate()*float64(c[stats.OutboundBytes])/float64(max(c[stats.Outbound], 1)))+"/s")
	case t.BytesSent+t.BytesReceived > 0:
		b.say(plain, "Transfer", "%s sent · %s received", bytes(t.BytesSent), bytes(t.BytesReceived-t.BytesLate))
	}
}

// outboundRate is the rate of messages from the target, without the backlog that it worked off after the end.
func (t TargetReport) outboundRate() float64 {
	answers, throughput := t.Rate, t.Throughput
	if t.FanOut {
		answers, throughput = perSecond(t.Counters[received], t.Seconds), t.DeliveryRate
	}
	return stats.OutboundRate(perSecond(t.Counters[stats.Outbound], t.Seconds), answers, throughput)
}

// deliveryRate formats the delivery rate. It is empty if the Outbound line shows the same.
func (r *Report) deliveryRate(t TargetReport) string {
	if text := r.rate(t.DeliveryRate); text != r.rate(t.outboundRate()) {
		return text
	}
	return ""
}

func (r *Report) sayThroughput(b *panel, t TargetReport) {
	text := r.pacedRate(t.Figures)
	if len(t.Steps) > 0 && !slices.ContainsFunc(t.Steps, func(s Step) bool { return s.wantedRate() == 0 }) {
		var due, seconds float64
		for _, s := range t.Steps {
			due, seconds = due+s.wantedRate()*s.Seconds, seconds+s.Seconds
		}
		text += " of " + r.rate(due/seconds) + " wanted"
	}
	if len(t.Steps) > 1 {
		text += ", on average"
	}
	if t.JourneyTotal != nil {
		// A step's own throughput is that of its journeys.
		b.say(strong, "Throughput", "%s", listed(text, strings.Replace(r.rate(perSecond(t.Requests.OK, t.Seconds)), "/", " requests/", 1)))
		return
	}
	b.say(strong, "Throughput", "%s", text)
	if late := int64(math.Round((t.Rate - t.CompletedRate) * t.Seconds)); t.Throughput < 0.99*t.Rate && len(t.Steps) > 0 && t.Steps[len(t.Steps)-1].wantedRate() > 0 {
		b.say(plain, " ", "a backlog grew, and %s of the successes came after the end", units.Count(late))
	}
}

func (t TargetReport) sayConnections(b *panel) {
	c := t.Connections
	peak := ""
	if int64(c.Peak) != c.Opened {
		peak = counted(int64(c.Peak), "at once")
	}
	b.say(toneIf(c.Failed > 0, bad), "Connections", "%s", listed(
		units.Count(c.Opened)+" opened"+t.openingRate(), peak, counted(c.Failed, "failed"), counted(c.Dropped, "dropped")))
	if s := c.Replies; s != nil && s.Max > 0 && c.Peak > 1 {
		b.say(plain, " ", "%s to %s replies on each open one, mean %s", units.Count(s.Min), units.Count(s.Max), units.Number(s.Mean))
	}
}

// openingRate formats the peak rate of new connections. It is empty if they all opened within one sample.
func (t TargetReport) openingRate() string {
	var rates []float64
	for _, s := range t.Series {
		if s.Opened > 0 && s.Seconds >= 0.5 {
			rates = append(rates, perSecond(s.Opened, s.Seconds))
		}
	}
	if len(rates) < 2 {
		return ""
	}
	return ", up to " + units.Rate(slices.Max(rates))
}

func (t TargetReport) sayCounters(b *panel) {
	counters := maps.Clone(t.Counters)
	if hits, misses := counters[stats.Hits], counters[stats.Misses]; hits+misses > 0 {
		b.say(plain, "Hit ratio", "%s (%s hits, %s misses)", units.Percent(float64(hits)/float64(hits+misses)), units.Count(hits), units.Count(misses))
		delete(counters, stats.Hits)
		delete(counters, stats.Misses)
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		shown := slices.Contains([]string{stats.Inbound, stats.InboundBytes, stats.Outbound, stats.OutboundBytes}, name) ||
			t.FanOut && slices.Contains([]string{expected, received, lost, duplicated}, name)
		if count := counters[name]; count != 0 && !shown {
			parts = append(parts, strings.ReplaceAll(name, "_", " ")+" "+t.CounterUnits[name].Format(float64(count)))
		}
	}
	if len(parts) > 0 {
		b.say(plain, "Counters", "%s", listed(parts...))
	}
}

func (t TargetReport) latencies() panel {
	b := panel{Table: textTable{Head: []string{"", "min", "mean", "p50", "p90", "p99", "p99.9", "max"}, Text: []int{0}}}
	add := func(tone tone, name string, l *Latency) {
		if l != nil {
			cells := each([]Millis{l.Min, l.Mean, l.P50, l.P90, l.P99, l.P999, l.Max}, Millis.String)
			b.Table.add(tone, append([]string{name}, cells...)...)
		}
	}
	add(strong, "Latency", t.Latency)
	if t.Unanswered > 0 {
		b.Table.add(warning, " of all", "", "", t.ranked(stats.P50), t.ranked(stats.P90), t.ranked(stats.P99), t.ranked(stats.P999), noReply)
		b.say(warning, "", "Latency leaves out the %s that got no reply; \"of all\" ranks them last.", units.Count(t.Unanswered))
	}
	if late := t.Lateness; late != nil && t.Latency != nil && late.P99 >= max(5, t.Latency.P99/3) {
		b.say(warning, "", "This machine was busy: knee got to 1%% of its requests %s late or more, which is in their latency.", late.P99)
	}
	if t.Service != nil && (t.Latency == nil || *t.Service != *t.Latency) {
		add(plain, "Service", t.Service)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Timers)) {
		add(plain, name, t.Timers[name])
	}
	add(plain, "Failures", t.FailureTime)
	c := t.Connections
	add(faint, "Connect", c.Connect)
	add(faint, "TLS", c.TLS)
	// With no upgrade, login or TLS the handshake is only the connect again.
	if c.Handshake != nil && (c.Connect == nil || c.TLS != nil || c.Handshake.P50 > 1.1*c.Connect.P50) {
		add(faint, "Handshake", c.Handshake)
	}
	return b
}

func (t TargetReport) errorCauses(title string, most int) panel {
	b := panel{Title: title, Table: textTable{Text: []int{1}}}
	causes := t.causes()
	for _, cause := range causes[:min(len(causes), most)] {
		b.Table.add(plain, units.Count(t.Errors[cause]), cause)
		if example := t.example(cause); example != "" {
			b.Table.add(faint, "", example)
		}
	}
	b.sayOmitted(len(causes)-most, "cause")
	return b
}

// rows tabulates a breakdown. It is empty for a single row, which would repeat the totals.
func (r *Report) rows(title string, rows []Row, most int) panel {
	b := panel{Title: title, Table: textTable{Head: []string{"", "ok", "errors", "throughput", "p50", "p99"}, Text: []int{0}}}
	if len(rows) < 2 {
		return b
	}
	for _, row := range rows[:min(len(rows), most)] {
		median, tail := row.ranked(stats.P50), row.ranked(stats.P99)
		if failures := row.FailureTime; row.Ranked == nil && failures != nil {
			median, tail = failures.P50.String(), failures.P99.String()
		}
		b.Table.add(toneIf(row.Requests.OK == 0, bad), redact.Cut(row.Name, 24), units.Count(row.Requests.OK), units.Count(row.Requests.Errors()), r.rate(row.Throughput), median, tail)
	}
	b.sayOmitted(len(rows)-most, "row")
	return b
}

func (t TargetReport) watched() panel {
	b := panel{Title: "On the target's side", Table: textTable{Head: []string{"", "", "mean", "peak", "last", ""}, Text: []int{0, 1, 5}}}
	for _, w := range t.Watched {
		var sum, seconds, last float64
		peak, gaps := math.Inf(-1), 0
		for i, value := range w.Values[:min(len(w.Values), len(t.Series))] {
			if weight := t.Series[i].Seconds; value != nil {
				sum, seconds, peak, last = sum+*value*weight, seconds+weight, max(peak, *value), *value
			} else if seconds > 0 && t.Series[i].Users+t.Series[i].Connections > 0 { // or else it was the other target's turn
				gaps++
			}
		}
		if seconds == 0 {
			b.Table.add(warning, w.Source, w.Name, noFigure, noFigure, noFigure, "no reading")
			continue
		}
		remark := ""
		if gaps > 0 {
			remark = units.Plural(gaps, "gap")
		}
		if first := slices.IndexFunc(w.Values, func(v *float64) bool { return v != nil }); first > 2 && t.Series[first-1].Users+t.Series[first-1].Connections > 0 {
			remark = listed("leaves out the first "+span(math.Round(t.Series[first-1].At)), remark)
		}
		b.Table.add(plain, w.Source, w.Name, w.Unit.Format(sum/seconds), w.Unit.Format(peak), w.Unit.Format(last), remark)
	}
	return b
}
