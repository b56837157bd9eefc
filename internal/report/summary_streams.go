package report

import "github.com/knee/knee/engine/stats"

// streamTimers are those that the table of steps shows, if a run has them.
var streamTimers = [][]string{{"first-token", stats.FirstEvent}, {"per-token", stats.Gap}, {stats.Silence}}

// holdsStreams reports whether the requests were streams that did not end. They have no throughput.
func (f Figures) holdsStreams() bool {
	return f.Latency == nil && f.Requests.OK+f.Requests.Held > 0 && (f.Timers[stats.FirstEvent] != nil || f.Timers[stats.Gap] != nil)
}

func (r *Report) sayEvents(b *panel, t TargetReport) {
	for _, counter := range [][2]string{{"Events", "events"}, {"Tokens", "tokens"}} {
		if count := t.Counters[counter[1]]; count > 0 {
			b.say(strong, counter[0], "%s", r.rate(perSecond(count, t.Seconds)))
		}
	}
}

// streamColumns returns the p99 of the time to the first event or token, of the time between them, and of the silence.
func (t TargetReport) streamColumns() (columns []stepColumn) {
	for _, names := range streamTimers {
		for _, name := range names {
			if t.Timers[name] == nil {
				continue
			}
			columns = append(columns, stepColumn{name + " p99", func(s Step) string {
				if timer := s.Timers[name]; timer != nil {
					return timer.P99.String()
				}
				return noFigure
			}})
			break
		}
	}
	return columns
}
