package report

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/search"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/stats/interval"
)

// The significance levels (alpha) of the two-sided intervals. Only the worse side can fail the gate, so
// the five judged figures and all rows together give under 5% false alarms.
const (
	figureAlpha  = 0.01
	rowsRisk     = 0.02 // of all operations, journeys and timers together
	capacityRisk = 0.05 // it is judged alone
)

// searchStep is the resolution of a search, as a share of the load. Repeats can agree
// exactly and still be off by that much.
const searchStep = 0.03

// A statistic is a statistic of a block or a run. It has value or, if it is a share, count.
type statistic struct {
	name, unit   string
	value        func(Block) float64
	count        func(Block) interval.Count
	higherBetter bool
	samples      float64 // the fewest samples needed for an interval
}

var (
	throughputFigure = statistic{name: "throughput", unit: "per_second", higherBetter: true, value: func(b Block) float64 { return b.paced().Rate }}
	errorsFigure     = statistic{name: "errors", unit: "share", count: func(b Block) interval.Count {
		return interval.Count{Some: float64(b.paced().Errors), Of: float64(b.paced().OK + b.paced().Errors)}
	}}
	lostFigure = statistic{name: "lost", unit: "share", count: func(b Block) interval.Count {
		return interval.Count{Some: float64(b.Lost), Of: float64(b.Received + b.Lost)}
	}}

	targetFigures = []statistic{throughputFigure, percentile(stats.P50), percentile(stats.P90), percentile(stats.P99), percentile(stats.P999), errorsFigure, lostFigure}
	rowFigures    = []statistic{percentile(stats.P50), percentile(stats.P99), errorsFigure}
)

func percentile(index int) statistic {
	const beyond = 3 // samples slower than the percentile
	return statistic{
		name: rankedNames[index], unit: "ms", samples: math.Round(100 * beyond / (100 - stats.Percentiles[index])),
		value: func(b Block) float64 { return b.Ranked.value(index) },
	}
}

// A runSample holds the figures of a target, a step or a row in one run, whole and by block.
type runSample struct {
	whole          Block
	blocks, series []Block
	endless        bool // it held streams, so its throughput would only say how long it was
}

// A figureDiff compares one figure between sides A and B. NaN means no value, and +Inf no reply.
type figureDiff struct {
	statistic
	kind, row string
	a, b      float64
	interval.Change
	basis  string
	alpha  float64
	judged bool
	// If there is no interval, lacks says why, and needs is how many times longer a run would give one.
	lacks string
	needs float64
	// Where a search gave only a bound, bounds words that side, and ceiling is the most that B may hold.
	bounds  [2]string
	ceiling float64
}

// bounded reports whether a or b is only a bound, so that their difference is no estimate.
func (m figureDiff) bounded() bool { return m.bounds != [2]string{} }

// estimate returns B less A, and B over A.
func (m figureDiff) estimate() (difference, ratio float64) {
	if m.bounded() {
		return math.NaN(), math.NaN()
	}
	return m.b - m.a, m.b / m.a
}

// Where an interval's estimate of the noise comes from.
const fromBlocks, fromRepeats, fromSearch = "blocks", "repeats", "search"

func (f statistic) measure(a, b []runSample, alpha float64) figureDiff {
	m := figureDiff{statistic: f, kind: "target", basis: fromRepeats, alpha: alpha, judged: f.name != rankedNames[stats.P999]}
	wholes := func(side []runSample) []Block { return each(side, func(m runSample) Block { return m.whole }) }
	x, y := wholes(a), wholes(b)
	partsA, partsB := x, y
	if len(a) == 1 && len(b) == 1 {
		// Percentiles of seconds and of longer blocks are not comparable, so both sides must use the same kind.
		if m.basis, partsA, partsB = fromBlocks, a[0].blocks, b[0].blocks; partsA == nil || partsB == nil {
			partsA, partsB = a[0].series, b[0].series
		}
	}
	if f.count != nil {
		first, second := f.share(x, partsA), f.share(y, partsB)
		m.a, m.b, m.Change = first.Value(), second.Value(), interval.Shares(first, second, alpha)
		return m
	}
	valuesA, valuesB := slices.DeleteFunc(each(x, f.value), math.IsNaN), slices.DeleteFunc(each(y, f.value), math.IsNaN)
	m.a, m.b = interval.Median(valuesA), interval.Median(valuesB)
	switch fewest := min(samplesIn(x), samplesIn(y)); {
	case math.IsNaN(m.a + m.b), math.IsInf(min(m.a, m.b), 1):
	case f.higherBetter && min(m.a, m.b) == 0:
		m.Change = interval.Between(interval.Range{Low: m.a, High: m.a}, interval.Range{Low: m.b, High: m.b})
	case fewest < f.samples:
		m.lacks, m.needs = "few samples", math.Ceil(f.samples/max(fewest, 1))
	case m.basis == fromRepeats:
		m.Change = interval.Repeats(valuesA, valuesB, alpha)
	default:
		m.Change = interval.Blocks(interval.Measurement{Value: m.a, Blocks: each(partsA, f.value)}, interval.Measurement{Value: m.b, Blocks: each(partsB, f.value)}, session.BlockCount, alpha)
		if !m.Known {
			m.lacks, m.needs = "too short", math.Ceil(max(10/max(min(x[0].Seconds, y[0].Seconds), 0.001), 2))
		}
	}
	return m
}

func samplesIn(blocks []Block) (count float64) {
	for _, b := range blocks {
		count += float64(max(b.OK+b.Errors, b.Received+b.Lost))
	}
	return count
}

func (f statistic) share(wholes, parts []Block) interval.Proportion {
	s := interval.Proportion{Parts: each(parts, f.count)}
	for _, count := range each(wholes, f.count) {
		s.Some, s.Of = s.Some+count.Some, s.Of+count.Of
	}
	return s
}

// figureDiffs leaves out the figures that neither side has.
func figureDiffs(figures []statistic, a, b []runSample, alpha float64) []figureDiff {
	endless := slices.ContainsFunc(slices.Concat(a, b), func(s runSample) bool { return s.endless })
	return slices.DeleteFunc(each(figures, func(f statistic) figureDiff { return f.measure(a, b, alpha) }), func(m figureDiff) bool {
		return math.IsNaN(m.a) && math.IsNaN(m.b) || m.higherBetter && (endless || m.a == 0 && m.b == 0)
	})
}

func (t TargetReport) measurement() runSample {
	return runSample{t.asBlock(t.Seconds, t.Counters), t.Blocks.totalWithJourneys(), t.seriesBlocks(0, math.Inf(1)), t.endless()}
}

func (t TargetReport) endless() bool { return t.holdsStreams() && t.JourneyTotal == nil }

// A rowName identifies an operation, a journey or a timer.
type rowName struct{ kind, name string }

// rowMeasurements returns a target's rows, and their names in order.
func (t TargetReport) rowMeasurements() (names []rowName, rows map[rowName]runSample) {
	rows = map[rowName]runSample{}
	blocks := cmp.Or(t.Blocks, &Blocks{})
	add := func(kind, name string, whole Block, blocks []Block) {
		names, rows[rowName{kind, name}] = append(names, rowName{kind, name}), runSample{whole: whole, blocks: blocks}
	}
	for _, j := range t.Journeys {
		add("journey", j.Name, Figures{Requests: j.asRequests(), Ranked: j.Ranked}.asBlock(t.Seconds, nil), blocks.Journeys[j.Name])
	}
	for _, row := range t.Operations {
		parts := blocks.Operations[row.Name]
		if len(t.Operations) == 1 {
			parts = blocks.Total
		}
		add("operation", row.Name, row.asBlock(t.Seconds, nil), parts)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Timers)) {
		if l, parts := t.Timers[name], blocks.Timers[name]; l != nil {
			add("timer", name, Block{Seconds: t.Seconds, OK: int64(samplesIn(parts)), Ranked: &Ranked{&l.P50, &l.P90, &l.P99, &l.P999}}, parts)
		}
	}
	return names, rows
}

const firstByte = "first-byte"

// repliesInParts reports whether the first byte comes well before the last. If not, it only repeats the latency.
func (t TargetReport) repliesInParts() bool {
	l := t.Timers[firstByte]
	return l != nil && (t.Service == nil || l.P50 <= 0.9*t.Service.P50 || l.P50 > t.Service.P50)
}

// eventsCameAtOnce reports streams that were buffered. Their gaps are near 0, which is no merit.
func (t TargetReport) eventsCameAtOnce() bool {
	first, gap := t.Timers[stats.FirstEvent], t.Timers[stats.Gap]
	// In a mix the latency is also that of other requests, so the gaps must show it too.
	return first != nil && t.Latency != nil && first.P50 > 0.9*t.Latency.P50 && (len(t.Operations) < 2 || gap == nil || gap.P90 < first.P50/100)
}

// stalls reports held streams whose silence says more than their gaps. Otherwise it varies with when it was sampled.
func (t TargetReport) stalls() bool {
	silence, gap := t.Timers[stats.Silence], t.Timers[stats.Gap]
	return silence != nil && (gap == nil || silence.P99 > 2*gap.P50 && silence.P99 > 1000)
}

// rowDiffs compares the rows that both sides have, and names those that only one has.
func rowDiffs(a, b []TargetReport, alpha float64) (all []figureDiff, unmatched []string) {
	var names []rowName
	var sides [2]map[rowName][]runSample
	operations := 0
	for i, targets := range [][]TargetReport{a, b} {
		sides[i] = map[rowName][]runSample{}
		for _, t := range targets {
			order, rows := t.rowMeasurements()
			for _, name := range order {
				if sides[0][name] == nil && sides[1][name] == nil {
					names = append(names, name)
				}
				sides[i][name] = append(sides[i][name], rows[name])
			}
			operations = max(operations, len(t.Operations))
		}
	}
	both := slices.Concat(a, b)
	inParts := slices.ContainsFunc(both, TargetReport.repliesInParts)
	buffered := slices.ContainsFunc(both, TargetReport.eventsCameAtOnce)
	stalls := slices.ContainsFunc(both, TargetReport.stalls)
	names = slices.DeleteFunc(names, func(n rowName) bool {
		if n == (rowName{"timer", stats.Silence}) {
			return !stalls
		}
		between := n.kind == "timer" && slices.Contains([]string{stats.Gap, "token-gap", "per-token"}, n.name)
		return n.kind == "operation" && operations < 2 || n == rowName{"timer", firstByte} && !inParts || between && buffered
	})
	for _, name := range names {
		x, y := sides[0][name], sides[1][name]
		if x == nil || y == nil {
			unmatched = append(unmatched, name.name)
			continue
		}
		for _, m := range figureDiffs(rowFigures, x, y, alpha/float64(len(rowFigures)*len(names))) {
			if m.kind, m.row = name.kind, name.name; m.count == nil && m.basis == fromBlocks && (x[0].blocks == nil || y[0].blocks == nil) {
				m.lacks, m.needs, m.judged = "no blocks", 0, false
			}
			if m.count == nil || m.a > 0 || m.b > 0 {
				all = append(all, m)
			}
		}
	}
	return all, unmatched
}

// capacityRange is the interval in which one search puts the knee. High is +Inf if the target never failed.
func (s *Search) capacityRange() interval.Range {
	const usualMargin = 0.1 // for the first release, which recorded none
	switch {
	case s.Verdict == search.Found:
		high := s.Capacity * (1 + cmp.Or(s.Margin, usualMargin))
		if s.By != engine.Rate.String() {
			high = math.Floor(high + 1e-9)
		}
		return interval.Range{Low: s.Capacity, High: max(high, s.FailedAt)}
	case s.FailedAt > 0:
		return interval.Range{Low: s.Capacity, High: s.FailedAt * (1 + usualMargin)}
	}
	return interval.Range{Low: s.Capacity, High: math.Inf(1)}
}

// capacityCeiling is the median capacity, with the load at which it failed standing for a search that found none.
func capacityCeiling(runs []*Report) float64 {
	return interval.Median(each(runs, func(r *Report) float64 {
		if r.Search.Verdict == search.Found {
			return r.Search.Capacity
		}
		return cmp.Or(r.Search.FailedAt, math.Inf(1))
	}))
}

// boundText words the capacity of searches that did not all find it. It is empty if they did.
func boundText(runs []*Report, capacity float64) string {
	switch ceiling := capacityCeiling(runs); {
	case !slices.ContainsFunc(runs, func(r *Report) bool { return r.Search.Verdict != search.Found }):
		return ""
	case capacity > 0:
		return "at least " + runs[0].searched(capacity)
	case finite(ceiling) != nil:
		return "under " + runs[0].searched(ceiling)
	}
	return "unknown"
}

func capacityDiff(a, b []*Report, alpha float64) figureDiff {
	capacities := func(runs []*Report) []float64 {
		return each(runs, func(r *Report) float64 { return r.Search.Capacity })
	}
	bounds := func(runs []*Report) interval.Range {
		return interval.Range{Low: slices.Min(capacities(runs)), High: slices.Max(each(runs, func(r *Report) float64 { return r.Search.capacityRange().High }))}
	}
	m := figureDiff{
		statistic: statistic{name: "capacity", unit: b[0].Search.By, higherBetter: true}, kind: "search", judged: true,
		a: interval.Median(capacities(a)), b: interval.Median(capacities(b)), basis: fromSearch, Change: interval.Between(bounds(a), bounds(b)),
	}
	m.bounds, m.ceiling = [2]string{boundText(a, m.a), boundText(b, m.b)}, capacityCeiling(b)
	found := !m.bounded()
	// With under three repeats a side, each search's own margin estimates the noise better than their spread.
	if found && min(len(a), len(b)) > 2 {
		m.basis, m.alpha, m.Change = fromRepeats, alpha, interval.Repeats(capacities(a), capacities(b), alpha).Widened(searchStep, m.a)
	}
	if !found && !m.Measurable() {
		m.Change, m.lacks = interval.Change{}, "only a bound"
	}
	return m
}
