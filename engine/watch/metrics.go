package watch

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/stats"
)

// A figure is one reading of an endpoint, and where to find it.
type figure struct {
	name    string
	unit    stats.Unit // empty when the metric decides
	metrics []string   // the first that the endpoint has is used
	labels  map[string]string
	asked   bool // shown as a gap when it is missing
	meter   meter
}

// usualFigures knows the names of the Prometheus and OpenTelemetry libraries for Go, .NET and the JVM.
func usualFigures() []figure {
	return []figure{
		{name: threads, unit: stats.Count, metrics: []string{
			"process_threads", "process_num_threads", "process_thread_count", "go_threads",
			"jvm_threads_live_threads", "jvm_threads_current", "jvm_thread_count",
		}},
		{name: "pool threads", unit: stats.Count, metrics: []string{
			"dotnet_thread_pool_thread_count_total", "dotnet_thread_pool_thread_count", "dotnet_threadpool_num_threads",
			"process_runtime_dotnet_thread_pool_threads_count", "system_runtime_threadpool_thread_count",
		}},
		{name: goroutines, unit: stats.Count, metrics: []string{"go_goroutines", "go_goroutine_count"}},
		{name: cpu, unit: stats.Cores, metrics: []string{
			"process_cpu_seconds_total", "process_cpu_time_seconds_total", "dotnet_process_cpu_time_seconds_total",
			"jvm_cpu_time_seconds_total", "process_cpu_time_ns_total",
		}},
		{name: memory, unit: stats.Bytes, metrics: []string{
			"process_resident_memory_bytes", "process_working_set_bytes", "process_memory_usage_bytes",
			"dotnet_process_memory_working_set_bytes",
		}},
		{name: "jvm memory", unit: stats.Bytes, metrics: []string{"jvm_memory_used_bytes", "jvm_memory_bytes_used"}},
	}
}

var (
	selector = regexp.MustCompile(`^\s*([a-zA-Z_:][\w:]*)(?:\{([^}]*)\})?\s*(?:,|$)`)
	label    = regexp.MustCompile(`^\s*(\w+)\s*=\s*(?:"([^"]*)"|([^,"~]*))\s*(?:,|$)`)

	errSelector = errors.New("after # list metrics by name, as in #queue_depth,http_requests_total{code=500}")
)

// askedFigures reads a list such as `a,b{code="500"}`.
func askedFigures(list string) (figures []figure, err error) {
	for list != "" {
		match := selector.FindStringSubmatch(list)
		if match == nil {
			return nil, errSelector
		}
		list = list[len(match[0]):]
		f := figure{name: redact.Line(strings.Trim(match[0], ", ")), metrics: match[1:2], labels: map[string]string{}, asked: true}
		for labels := match[2]; labels != ""; {
			pair := label.FindStringSubmatch(labels)
			if pair == nil {
				return nil, errSelector
			}
			f.labels[pair[1]], labels = pair[2]+pair[3], labels[len(pair[0]):]
		}
		figures = append(figures, f)
	}
	return figures, nil
}

// read returns the figure's value on a page, as a gap if it has none.
func (f *figure) read(p page, now time.Time) (reading stats.Reading, found bool) {
	for _, metric := range f.metrics {
		value, ok := p.sum(metric, f.labels)
		if !ok {
			continue
		}
		if f.unit == "" {
			f.unit = p.unit(metric)
		}
		if f.unit == stats.Cores && strings.Contains(metric, "_ns_") {
			value /= float64(time.Second)
		}
		if f.unit == stats.Cores || f.unit == stats.PerSecond {
			value, ok = f.meter.rate(value, now)
		}
		if math.IsNaN(value) || math.IsInf(value, 0) {
			value, ok = 0, false
		}
		return stats.Reading{Name: f.name, Unit: f.unit, Value: value, Gap: !ok}, true
	}
	return stats.Reading{Name: f.name, Unit: cmp.Or(f.unit, stats.Count), Gap: true}, false
}
