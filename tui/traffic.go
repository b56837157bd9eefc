package tui

import (
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/tui/internal/draw"
)

// traffic is a target's figures over the recent window or the whole run.
type traffic struct {
	stats.Stats
	head draw.Line
	span time.Duration
	// The rest are per second.
	rate, wanted           float64
	sent, received, opened float64
	counters               map[string]float64
}

// traffics returns the columns of a legend: one for each of two targets, or
// the recent window and, if wide, the whole run.
func (d *dashboard) traffics(wide bool) (columns []traffic) {
	for _, t := range d.targets() {
		recent := t.recentTraffic()
		if t.Resting && t.Measured > 0 {
			recent = t.wholeTraffic() // of the turn that it has had
		} else if len(t.History) == 0 {
			whole := t.wholeTraffic() // the first second is not over
			recent.sent, recent.received, recent.opened, recent.counters = whole.sent, whole.received, whole.opened, whole.counters
		}
		recent.wanted = pick(t.Resting, 0, d.load().WantedRate())
		if d.paired() {
			recent.head = t.name()
		}
		if columns = append(columns, recent); wide && !d.paired() {
			columns = append(columns, t.wholeTraffic())
		}
	}
	return columns
}

func (t target) recentTraffic() traffic {
	counters := map[string]float64{}
	for _, counter := range t.Counters {
		counters[counter.Name] = t.recentRate(t.increaseOf(counter.Name))
	}
	return traffic{
		Stats: t.Recent, head: draw.Muted.Text(lastWindow(t.Window)), span: t.Window, rate: t.Rate, counters: counters,
		sent:     t.recentRate(func(s session.Sample) int64 { return s.BytesSent }),
		received: t.recentRate(func(s session.Sample) int64 { return s.BytesReceived }),
		opened:   t.recentRate(opened),
	}
}

func (t target) wholeTraffic() traffic {
	counters := map[string]float64{}
	for _, counter := range t.Counters {
		counters[counter.Name] = stats.Rate(counter.Value, t.Measured)
	}
	// A backlog that comes in after the end, or after a turn, took longer than the measured time.
	if all := counters[stats.Outbound]; all > 0 {
		answers, throughput := t.Total.Requests.OK, t.Throughput()
		if t.FanOut {
			answers, throughput = t.Total.Deliveries.Received, t.Total.DeliveryRate(t.Measured)
		}
		counters[stats.Outbound] = stats.OutboundRate(all, stats.Rate(answers, t.Measured), throughput)
		counters[stats.OutboundBytes] *= counters[stats.Outbound] / all
	}
	return traffic{
		Stats: t.Total, head: draw.Muted.Text("whole run"), span: t.Measured, counters: counters,
		rate: min(stats.Rate(t.Paced().Requests.OK, t.Measured), t.PacedThroughput()), opened: stats.Rate(t.Connections.Opened, t.Measured),
		sent: stats.Rate(t.BytesSent, t.Measured), received: stats.Rate(t.BytesReceived-t.BytesLate, t.Measured),
	}
}

// or returns a counter's rate, or a figure to stand in where the protocol has no such counter.
func (c traffic) or(counter string, otherwise float64) float64 {
	rate, ok := c.counters[counter]
	return pick(ok, rate, otherwise)
}

// recentRate returns how fast a count of the history grew over the recent window.
func (t target) recentRate(count func(session.Sample) int64) float64 {
	samples := max(int(t.Window.Round(time.Second)/time.Second), 1)
	var sum int64
	var span time.Duration
	for _, sample := range t.History[max(len(t.History)-samples, 0):] {
		sum, span = sum+count(sample), span+sample.Span
	}
	return stats.Rate(sum, span)
}

func opened(s session.Sample) int64 { return s.Opened }

// counter returns the index of a counter, or -1.
func (t target) counter(name string) int {
	return slices.IndexFunc(t.Counters, func(c engine.Counter) bool { return c.Name == name })
}

// increaseOf returns a reader of a counter's increase in a sample.
func (t target) increaseOf(name string) func(session.Sample) int64 {
	at := t.counter(name)
	return func(s session.Sample) int64 {
		if at < 0 || at >= len(s.Counters) {
			return 0
		}
		return s.Counters[at]
	}
}
