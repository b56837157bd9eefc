package watch

import (
	"time"

	"github.com/knee/knee/engine/stats"
)

// A meter turns a cumulative figure into a rate.
type meter struct {
	total float64
	at    time.Time
}

// shortestSpan is the least interval for a rate. Under it, the 10 ms CPU tick would dominate.
const shortestSpan = period / 2

// read returns the gain per second since the last call. It is a gap at first, or after
// a restart has set the figure back.
func (m *meter) read(name string, unit stats.Unit, total float64, now time.Time) stats.Reading {
	last := *m
	*m = meter{total, now}
	span := now.Sub(last.at)
	if last.at.IsZero() || total < last.total || span < shortestSpan {
		return stats.Reading{Name: name, Unit: unit, Gap: true}
	}
	return stats.Reading{Name: name, Unit: unit, Value: (total - last.total) / span.Seconds(), Span: span}
}

// meters are those of things that come and go, such as threads and disks.
type meters[K comparable] map[K]meter

// rates replaces the totals, and returns the rate of each that was there before.
func (m *meters[K]) rates(totals map[K]float64, now time.Time) (rates map[K]float64, span time.Duration) {
	before := *m
	*m, rates = make(meters[K], len(totals)), make(map[K]float64, len(totals))
	for key, total := range totals {
		one := before[key]
		if r := one.read("", "", total, now); !r.Gap {
			rates[key], span = r.Value, r.Span
		}
		(*m)[key] = one
	}
	return rates, span
}

func limited(r stats.Reading, limit float64) stats.Reading {
	r.Limit = limit
	return r
}

func hidden(r stats.Reading) stats.Reading {
	r.Role = stats.Hidden
	return r
}
