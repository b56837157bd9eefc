package metrics

import (
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

// maxNames bounds the operations, and the journeys, that have series of their own.
const maxNames = 50

// bounds are the histograms' upper bounds: eight in each decade, from 10 µs to 100 s.
var bounds = func() (all []time.Duration) {
	for tenth := time.Microsecond; tenth < 10*time.Second; tenth *= 10 {
		for _, tenths := range []time.Duration{10, 15, 20, 25, 30, 40, 50, 75} {
			all = append(all, tenths*tenth)
		}
	}
	return append(all, 100*time.Second)
}()

type families []*dto.MetricFamily

// labels alternates names and values.
type labels []string

func (l labels) with(name, value string) labels { return append(slices.Clip(l), name, value) }

func (f *families) add(name, help string, kind dto.MetricType, l labels, metric *dto.Metric) {
	for pair := range slices.Chunk(l, 2) {
		metric.Label = append(metric.Label, &dto.LabelPair{Name: &pair[0], Value: new(strings.ToValidUTF8(pair[1], "?"))})
	}
	at := slices.IndexFunc(*f, func(family *dto.MetricFamily) bool { return family.GetName() == name })
	if at < 0 {
		at, *f = len(*f), append(*f, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind})
	}
	(*f)[at].Metric = append((*f)[at].Metric, metric)
}

func (f *families) gauge(name, help string, l labels, value float64) {
	f.add(name, help, dto.MetricType_GAUGE, l, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
}

func (f *families) counter(name, help string, l labels, value int64) {
	f.add(name, help, dto.MetricType_COUNTER, l, &dto.Metric{Counter: &dto.Counter{Value: new(float64(value))}})
}

func (f *families) outcomes(name, help string, l labels, r stats.Requests) {
	counts := []int64{r.OK, r.Failed, r.TimedOut, r.Cancelled, r.Unsent}
	for i, outcome := range []string{"ok", "failed", "timed_out", "cancelled", "unsent"} {
		f.counter(name, help, l.with("outcome", outcome), counts[i])
	}
}

func (f *families) histogram(name, help string, l labels, h stats.Histogram) {
	counts := make([]uint64, len(bounds)+1)
	for bucket := range h.Buckets() {
		at, _ := slices.BinarySearch(bounds, (bucket.Low+bucket.High)/2)
		counts[at] += uint64(bucket.Count)
	}
	made := &dto.Histogram{SampleCount: new(uint64(h.Count())), SampleSum: new(h.Seconds())}
	var below uint64
	for i, bound := range bounds {
		below += counts[i]
		made.Bucket = append(made.Bucket, &dto.Bucket{UpperBound: new(float64(bound) / float64(time.Second)), CumulativeCount: new(below)})
	}
	f.add(name, help, dto.MetricType_HISTOGRAM, l, &dto.Metric{Histogram: made})
}

// familiesOf returns a run's metrics. Their labels hold nothing that a target said, and no URL.
func familiesOf(state session.State) (f families) {
	now := state.Snapshot
	for _, phase := range []engine.Phase{engine.Preparing, engine.Connecting, engine.WarmingUp, engine.Running, engine.Draining, engine.Done} {
		f.gauge("knee_phase", "1 for the phase that the run is in.", labels{"phase", strings.ReplaceAll(string(phase), " ", "_")}, oneIf(phase == now.Phase))
	}
	if len(state.Targets) == 0 {
		return f
	}
	f.gauge("knee_paused", "1 while the load is paused.", nil, oneIf(now.Load.Paused))
	for _, knob := range engine.Knobs() {
		f.gauge("knee_load", "The wanted value of each knob. A rate of 0 is none.", labels{"knob", knob.String()}, now.Load.Get(knob))
	}
	for i, t := range state.Targets {
		// Warm-up figures are left out: they are discarded when it ends, and a counter must not fall.
		f.target(labels{"target", string(rune('a' + i))}, t, now.Phase == engine.WarmingUp)
	}
	return f
}

func (f *families) target(l labels, t session.TargetState, warmingUp bool) {
	counted := func(s stats.Stats) stats.Stats {
		if warmingUp {
			return stats.Stats{}
		}
		return s
	}
	total := counted(t.Total)
	f.gauge("knee_target_info", "The label and the protocol of each target.", l.with("label", t.Name).with("protocol", t.Protocol), 1)
	f.gauge("knee_step", "The number of the current step, which rises when the wanted load changes.", l, float64(t.LastStep().ID))
	f.gauge("knee_users", "Users that have started.", l, float64(t.Actual.Users))
	f.gauge("knee_connections", "Connections that are open.", l, float64(t.Actual.Connections))
	f.gauge("knee_in_flight", "Requests that were sent and have not ended.", l, float64(t.Actual.InFlight))
	f.gauge("knee_waiting", "Requests that are due and have not been sent.", l, float64(t.Actual.Waiting))
	f.outcomes("knee_requests_total", "Requests that have ended.", l, total.Requests)
	f.histogram("knee_latency_seconds", "The latency of successes, from when they were due.", l, total.Latency)
	f.histogram("knee_service_seconds", "The latency of successes, from when they were sent.", l, total.Service)
	if t.FanOut {
		const name, help = "knee_deliveries_total", "Deliveries of a fan-out."
		f.counter(name, help, l.with("outcome", "received"), total.Deliveries.Received)
		f.counter(name, help, l.with("outcome", "lost"), total.Deliveries.Lost)
		f.counter(name, help, l.with("outcome", "duplicated"), total.Deliveries.Duplicated)
	}
	for i, name := range t.Timers {
		var timer stats.Histogram
		if i < len(total.Timers) {
			timer = total.Timers[i]
		}
		f.histogram("knee_timer_seconds", "The protocol's own timers.", l.with("timer", name), timer)
	}
	rows := func(label, counter, what string, rows []engine.Row) {
		for _, row := range bounded(rows) {
			l, figures := l.with(label, row.Name), counted(row.Stats)
			f.outcomes(counter, what+" that have ended, by "+label+".", l, figures.Requests)
			f.histogram("knee_"+label+"_latency_seconds", "The latency of successes, by "+label+".", l, figures.Latency)
		}
	}
	if len(t.Operations) > 1 {
		rows("operation", "knee_operation_requests_total", "Requests", t.Operations)
	}
	rows("journey", "knee_journeys_total", "Journeys", t.JourneyRows())
}

// bounded gives each name one row, and adds up those beyond maxNames as "other".
func bounded(rows []engine.Row) (kept []engine.Row) {
	for i, row := range rows {
		if i >= maxNames {
			row.Name = "other"
		}
		at := slices.IndexFunc(kept, func(k engine.Row) bool { return k.Name == row.Name })
		if at < 0 {
			at, kept = len(kept), append(kept, engine.Row{Name: row.Name})
		}
		kept[at].Stats.Add(row.Stats)
	}
	return kept
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
