// Package bottleneck explains what limits a target at its knee. It compares the readings under failing
// loads with those under passing ones, and names a cause only if the evidence is clear.
package bottleneck

import (
	"cmp"
	"slices"
	"strings"

	"github.com/knee/knee/engine/stats"
)

// A Kind is a sort of bottleneck.
type Kind string

// The kinds of bottleneck.
const (
	CPU         Kind = "cpu"
	Thread      Kind = "thread"
	Throttled   Kind = "throttled"
	Memory      Kind = "memory"
	Network     Kind = "network"
	Connections Kind = "connections"
	Limiter     Kind = "limiter"
	Metric      Kind = "metric" // a correlation
	Unknown     Kind = "unknown"
)

// A Finding is a bottleneck with its evidence. Its Kind is empty while there is no knee.
type Finding struct {
	Kind Kind
	Name string // of the process, host, metric or error
	Text string
	// Located says that the text names an operation or a shard, whatever the kind.
	Located bool
	// Evidence names the readings that the text rests on.
	Evidence []stats.Reading
}

// A cause is an explanation that the evidence supports.
type cause struct {
	kind     Kind
	name     string
	fact     string // what was seen, as a sentence
	verdict  string // what follows from it, if nothing else competes
	evidence []series
	// tentative marks evidence that is enough only while there is none for another cause.
	tentative bool
}

func (c cause) found() bool { return c.kind != "" }

func first(causes ...cause) cause {
	if at := slices.IndexFunc(causes, cause.found); at >= 0 {
		return causes[at]
	}
	return cause{}
}

// Explain names what limits a target at its knee.
func (r *Record) Explain(knee Knee) Finding {
	k, ok := r.analyse(knee)
	if !ok {
		return Finding{}
	}
	processor, limiter := k.processor(), k.limiter()
	ceiling, queue := k.metrics()
	operation := k.operationThatBends()
	cpuFact, cpuSuspect := k.processorFact()

	// A shortage of CPU fills every pool and queue behind it, so it comes before them.
	named := first(firm(limiter), firm(processor), k.memory(), k.connections(), k.network())
	var open []cause // candidates that the evidence cannot decide between
	switch {
	case named.found():
	case (processor.found() || cpuSuspect) && firm(ceiling).found(), processor.found() && (operation != "" || limiter.found()):
		open = []cause{processor, ceiling, limiter}
	case processor.found():
		named = processor
	default:
		if named, open = first(firm(ceiling), limiter, k.disk()), []cause{ceiling}; !named.found() && !cpuSuspect && !ceiling.found() {
			named = firm(queue)
		}
	}

	finding := Finding{Kind: cmp.Or(named.kind, Unknown), Name: named.name, Located: operation+k.slowEndpoint() != ""}
	var sentences []string
	switch named.kind {
	case CPU, Thread, Throttled:
		sentences = []string{named.verdict, named.fact, operation, k.slowEndpoint()}
	case Metric:
		sentences = []string{cpuFact, named.fact, named.verdict, operation, k.slowEndpoint()}
	case "":
		sentences = []string{"The evidence does not show why."}
		if !processor.found() {
			sentences = append(sentences, cpuFact)
		}
		if !ceiling.found() {
			open = append(open, queue)
		}
		for _, c := range open {
			sentences, named.evidence = append(sentences, c.fact), append(named.evidence, c.evidence...)
		}
		sentences = append(append(sentences, k.clues()...), operation, k.slowEndpoint(), k.whatToWatch())
	default:
		sentences = []string{named.verdict, named.fact, cpuFact, operation, k.slowEndpoint()}
	}
	finding.Text = strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " ")
	for _, s := range named.evidence {
		finding.Evidence = append(finding.Evidence, stats.Reading{Source: s.Source, Name: s.Name, Unit: s.Unit, Role: s.Role})
	}
	return finding
}

func firm(c cause) cause {
	if c.tentative {
		return cause{}
	}
	return c
}

// whatToWatch says what would help most: mostly, the first kind of source that is missing.
func (k *analysis) whatToWatch() string {
	for _, demand := range k.named(stats.ThreadDemand) {
		if wanted := k.atTheKnee(demand); wanted >= 0.85 && wanted-k.atTheKnee(k.find(demand.Source, stats.BusiestThread)) >= 0.25 {
			return "Stop the other work on its host, and try again."
		}
	}
	noProcess := len(k.named(stats.ThreadDemand)) == 0 && (len(k.named(stats.Memory)) == 0 || len(k.details.series) > 0)
	switch noPage := len(k.details.series) == 0; {
	case noProcess && noPage:
		return "To see more, --watch the server's process (by name, or ssh://HOST/NAME) and its Prometheus page."
	case noProcess:
		return "To see its threads and CPU quota, --watch the server's process (by name, or ssh://HOST/NAME)."
	case noPage:
		return "To see its pools and queues, --watch its Prometheus page, or what it calls, such as a database."
	}
	return "Next, --watch what it calls, such as a database, or give its pools and locks a gauge."
}
