package watch

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/stats"
)

// Series beyond these limits are ignored. Counters have their own limit, so that per-route counters
// cannot crowd out a gauge, which is likelier to explain a knee.
const (
	maxGauges, maxCounters = 12_000, 4_000
	maxSeries              = maxGauges + maxCounters
	longestSeriesName      = 200
)

// allSeries follows every series of a page. It reads the lines itself, since a parser's
// objects for 10,000 series would be megabytes of garbage each second.
type allSeries struct {
	known            map[string]*series
	gauges, counters int
	scrapes          int

	family, kind string // of the last TYPE line
	now          time.Time
	readings     []stats.Reading
}

type series struct {
	name  string
	unit  stats.Unit
	meter meter
	seen  int // in which scrape
}

// begin starts a scrape. It forgets series that have gone, as those of ended jobs do.
func (a *allSeries) begin(now time.Time) {
	const forgetAfter = 20
	if a.known == nil {
		a.known = map[string]*series{}
	}
	if a.scrapes++; a.scrapes%forgetAfter == 0 {
		for name, s := range a.known {
			if s.seen < a.scrapes-forgetAfter {
				*a.count(s.unit)--
				delete(a.known, name)
			}
		}
	}
	a.family, a.kind, a.now, a.readings = "", "", now, make([]stats.Reading, 0, len(a.readings))
}

func (a *allSeries) count(unit stats.Unit) *int {
	if unit == stats.PerSecond {
		return &a.counters
	}
	return &a.gauges
}

func (a *allSeries) declare(family, kind string) { a.family, a.kind = family, kind }

// add takes a line whose metric's name ends at nameEnd.
func (a *allSeries) add(line []byte, nameEnd int) {
	end := nameEnd
	if line[end] == '{' {
		end = labelsEnd(line, end)
	}
	text, _, _ := bytes.Cut(bytes.TrimSpace(line[end:]), []byte(" "))
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || !(math.Abs(value) < math.MaxFloat32) || end > longestSeriesName {
		return
	}
	s := a.known[string(line[:end])]
	if s == nil {
		metric := line[:nameEnd]
		// A distribution's parts restate latencies, and would be most of the page.
		if bytes.HasSuffix(metric, []byte("_bucket")) || bytes.HasSuffix(metric, []byte("_created")) || bytes.Contains(line[:end], []byte(`quantile="`)) {
			return
		}
		unit := a.unit(string(metric))
		if unit == stats.PerSecond && a.counters >= maxCounters || unit != stats.PerSecond && a.gauges >= maxGauges {
			return
		}
		s = &series{name: string(line[:end]), unit: unit}
		a.known[s.name] = s
		*a.count(unit)++
	}
	if s.seen == a.scrapes {
		return
	}
	s.seen = a.scrapes
	reading := stats.Reading{Name: s.name, Unit: s.unit, Value: value}
	if s.unit == stats.PerSecond {
		reading = s.meter.read(s.name, s.unit, value, a.now)
	}
	reading.Role = stats.Series
	a.readings = append(a.readings, reading)
}

// labelsEnd returns the index after the brace that closes the one at start.
func labelsEnd(line []byte, start int) int {
	quoted := false
	for i := start; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case '}':
			if !quoted {
				return i + 1
			}
		}
	}
	return len(line)
}

func (a *allSeries) unit(metric string) stats.Unit {
	types := map[string]string{}
	if strings.HasPrefix(metric, a.family) {
		types[a.family] = a.kind
	}
	return page{types: types}.unit(metric)
}
