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
	limits  []string   // likewise, for its limit
	labels  map[string]string
	asked   bool // shown as a gap when it is missing
	meter   meter
}

// .NET declares these as counters, though they fall as well as rise.
var levelsTypedAsCounters = []string{"dotnet_thread_pool_thread_count_total", "dotnet_thread_pool_queue_length_total"}

// usualFigures knows the names of the Prometheus and OpenTelemetry libraries for Go, Node, .NET and the JVM.
func usualFigures() []figure {
	return []figure{
		{name: stats.CPU, unit: stats.Cores, metrics: []string{
			"process_cpu_seconds_total", "process_cpu_time_seconds_total", "dotnet_process_cpu_time_seconds_total",
			"jvm_cpu_time_seconds_total", "process_cpu_time_ns_total",
		}, limits: []string{"go_sched_gomaxprocs_threads", "dotnet_process_cpu_count", "process_cpu_count", "jvm_cpu_count", "system_cpu_count"}},
		{name: stats.Memory, unit: stats.Bytes, metrics: []string{
			"process_resident_memory_bytes", "process_working_set_bytes", "process_memory_usage_bytes",
			"dotnet_process_memory_working_set_bytes",
		}},
		{name: threads, unit: stats.Count, metrics: []string{
			"process_threads", "process_num_threads", "process_thread_count", "go_threads",
			"jvm_threads_live_threads", "jvm_threads_current", "jvm_thread_count",
		}},
		{name: "pool threads", unit: stats.Count, metrics: []string{
			"dotnet_thread_pool_thread_count_total", "dotnet_thread_pool_thread_count", "dotnet_threadpool_num_threads",
			"process_runtime_dotnet_thread_pool_threads_count", "system_runtime_threadpool_thread_count",
		}},
		{name: "goroutines", unit: stats.Count, metrics: []string{"go_goroutines", "go_goroutine_count"}},
		{name: stats.LoopLag, unit: stats.Seconds, metrics: []string{
			"nodejs_eventloop_lag_p99_seconds", "nodejs_eventloop_delay_p99_seconds", "nodejs_eventloop_lag_seconds",
		}},
		{name: stats.OpenFiles, unit: stats.Count, metrics: []string{"process_open_fds", "process_files_open_files"},
			limits: []string{"process_max_fds", "process_files_max_files"}},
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
		reading = stats.Reading{Name: f.name, Unit: f.unit, Value: value}
		if f.unit == stats.Cores || f.unit == stats.PerSecond {
			reading = f.meter.read(f.name, f.unit, value, now)
		}
		if math.IsNaN(reading.Value) || math.IsInf(reading.Value, 0) {
			reading.Value, reading.Gap = 0, true
		}
		for _, metric := range f.limits {
			if limit, _ := p.sum(metric, nil); reading.Limit == 0 && limit > 0 && !math.IsInf(limit, 0) {
				reading.Limit = limit
			}
		}
		return reading, true
	}
	return stats.Reading{Name: f.name, Unit: cmp.Or(f.unit, stats.Count), Gap: true}, false
}
