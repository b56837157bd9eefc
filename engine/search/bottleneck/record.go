package bottleneck

import (
	"cmp"
	"slices"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

const (
	// settling is how long after a change of load a sample may still describe the one before.
	settling = 200 * time.Millisecond
	// The memory of a record is bounded by these, at 24 bytes for a series in a level.
	maxLevels, maxDetailedLevels = 300, 48
	maxSeries                    = 20_000
)

// The source and the names of what a record takes from the run's own figures.
const (
	client      = "\x00client"
	replies     = "replies"
	latency     = "latency"
	inFlight    = "in flight"
	bandwidth   = "bandwidth"
	connectTime = "connect time"
	lateness    = "lateness"
	ownCPU      = "own cpu"
	endpoint    = "\x00endpoint" // a source, whose names are the endpoints
	// atScrape is a source whose names are the pages, with the requests in flight as each was read.
	atScrape = "\x00scrape"
)

// A Record sums up one target's readings by the load under which they were taken.
type Record struct {
	figures, details table // details holds the readings whose Role is stats.Series
	levels           []*level
	lastStep         int
	// firstConnect is how long most of the first connections took to open, before any load.
	firstConnect time.Duration
	before       engine.Snapshot
	seen         map[sampleID]bool
}

// A level is a span of the run under one load: a step, with the transitions to and from
// it that keep that load, or a transition by itself.
type level struct {
	step             int // 0 for a transition
	load             engine.Load
	from, to         time.Duration // in measured time
	figures, details []summary     // indexed as the tables are
}

type table struct {
	index  map[[2]string]int
	series []series
}

// A series is the readings of one source and name.
type series struct {
	stats.Reading // the latest
	index         int
	fell          bool // it has decreased, so it is no total, high-water mark or filling cache
}

type sampleID struct {
	source string
	at     int64
}

// A summary describes some samples.
type summary struct{ n, sum, min, max, atMin, atMax float32 }

func (s *summary) add(o summary) {
	if o.n == 0 {
		return
	}
	if s.n == 0 || o.min < s.min {
		s.min, s.atMin = o.min, 0
	}
	if s.n == 0 || o.max > s.max {
		s.max, s.atMax = o.max, 0
	}
	s.n, s.sum = s.n+o.n, s.sum+o.sum
	if o.min == s.min {
		s.atMin += o.atMin
	}
	if o.max == s.max {
		s.atMax += o.atMax
	}
}

func (s summary) mean() float64 { return float64(s.sum / max(s.n, 1)) }

// at counts the samples equal to value. Only the minimum and maximum are tracked.
func (s summary) at(value float32) float64 {
	switch value {
	case s.min:
		return float64(s.atMin)
	case s.max:
		return float64(s.atMax)
	}
	return 0
}

// of returns what a level knows of a series.
func (l *level) of(s series) summary {
	list := l.figures
	if s.Role == stats.Series {
		list = l.details
	}
	if s.index < 0 || s.index >= len(list) {
		return summary{}
	}
	return list[s.index]
}

// Observe takes in a snapshot of the given time, and those readings that it has not seen.
func (r *Record) Observe(now engine.Snapshot, target int, at time.Time, readings ...[]stats.Reading) {
	t := now.Targets[target]
	if now.Phase != engine.Running || len(t.Steps) == 0 {
		return
	}
	var then engine.TargetSnapshot
	if target < len(r.before.Targets) {
		then = r.before.Targets[target]
	}
	if t.Measured-then.Measured < settling && !now.Load.Paused {
		return
	}
	r.firstConnect = cmp.Or(r.firstConnect, t.Connections.Connect.Percentile(75))
	r.follow(t, now.Load, then.Measured)
	if last := r.levels[len(r.levels)-1]; now.Load.Paused || r.before.Load.Paused {
		last.from = t.Measured // a sample must not span the pause
	} else if l := r.levelOf(then.Measured+settling, t.Measured); l != nil && len(r.before.Targets) > 0 {
		for _, reading := range ownReadings(r.before, now, target) {
			r.add(l, reading)
		}
	}
	seen := map[sampleID]bool{}
	for _, list := range readings {
		var id sampleID
		var fresh, paired bool
		for _, reading := range list {
			if next := (sampleID{reading.Source, reading.At.UnixNano()}); next != id {
				id, fresh, paired, seen[next] = next, !r.seen[next] && !reading.At.IsZero(), false, true
			}
			if !fresh || reading.Gap {
				continue
			}
			// An agent's clock may be off, but the sample is about as new as the snapshot.
			end := min(max(t.Measured-at.Sub(reading.At), then.Measured-settling), t.Measured)
			l := r.levelOf(end-reading.Span, end)
			if l == nil {
				continue
			}
			r.add(l, reading)
			if !paired && reading.Role == stats.Series && reading.Unit == stats.Count {
				since := float64(t.Measured-end) / float64(max(t.Measured-then.Measured, settling))
				open := float64(t.Actual.InFlight) - since*float64(t.Actual.InFlight-then.Actual.InFlight)
				r.add(l, stats.Reading{Source: atScrape, Name: reading.Source, Value: open, Role: stats.Hidden})
				paired = true
			}
		}
	}
	r.before, r.seen = now, seen
}

// follow brings the levels up to date with the steps.
func (r *Record) follow(t engine.TargetSnapshot, load engine.Load, observed time.Duration) {
	for _, step := range t.Steps {
		if step.ID <= r.lastStep {
			continue
		}
		r.lastStep = step.ID
		if step.Load.Purpose != engine.Transition {
			r.enter(step.ID, step.Load, step.Start, step.Start)
			// On the way to the step, journeys with pauses had yet to reach their later requests.
			if l := r.levels[len(r.levels)-1]; step.Thinking > 0 {
				*l = level{step: step.ID, load: l.load, from: step.Start - settling}
			}
		} else if step.Load.Rate > 0 {
			r.enter(0, step.Load, step.Start, step.Start)
		}
	}
	// Transitions at one rate are one step whatever their users, so when those changed is
	// known only to lie between two snapshots.
	if last := t.LastStep(); last.Load.Purpose == engine.Transition {
		r.enter(0, load, max(observed, last.Start), t.Measured)
	}
	r.levels[len(r.levels)-1].to = t.Measured
}

// enter ends the last level and begins another. A transition and a step at the same load share one.
func (r *Record) enter(step int, load engine.Load, end, start time.Duration) {
	load.Purpose, load.Paused = engine.Plain, false
	if n := len(r.levels); n > 0 {
		last := r.levels[n-1]
		if last.load == load && (step == 0 || last.step == 0) {
			last.step = max(last.step, step)
			return
		}
		if last.to = end; last.load == load || load.Ramping {
			start -= settling
		}
	}
	r.levels = append(r.levels, &level{step: step, load: load, from: start})
	if len(r.levels) > maxLevels {
		r.levels = slices.Delete(r.levels, 0, 1)
	}
	r.thinDetails()
}

// thinDetails drops the series of the level that is closest in time to its neighbours.
func (r *Record) thinDetails() {
	detailed := slices.DeleteFunc(slices.Clone(r.levels), func(l *level) bool { return l.details == nil })
	if len(detailed) < maxDetailedLevels {
		return
	}
	gap := func(i int) time.Duration { return detailed[i+1].from - detailed[i-1].to }
	least := 1
	for i := 2; i < len(detailed)-2; i++ {
		if gap(i) < gap(least) {
			least = i
		}
	}
	detailed[least].details = nil
}

// levelOf returns the level that holds all of a span, or nil.
func (r *Record) levelOf(from, to time.Duration) *level {
	for _, l := range slices.Backward(r.levels) {
		if from >= l.from+settling {
			if to <= l.to {
				return l
			}
			break
		}
	}
	return nil
}

func (r *Record) add(l *level, reading stats.Reading) {
	t, list := &r.figures, &l.figures
	if reading.Role == stats.Series {
		t, list = &r.details, &l.details
	}
	key := [2]string{reading.Source, reading.Name}
	i, known := t.index[key]
	if !known {
		if len(t.series) >= maxSeries {
			return
		}
		if t.index == nil {
			t.index = map[[2]string]int{}
		}
		i, t.index[key] = len(t.series), len(t.series)
		t.series = append(t.series, series{Reading: reading, index: i})
	}
	s := &t.series[i]
	s.Reading, s.fell = reading, s.fell || reading.Value < s.Value
	if i >= len(*list) {
		*list = append(*list, make([]summary, len(t.series)-len(*list))...)
	}
	value := float32(reading.Value)
	(*list)[i].add(summary{1, value, value, value, 1, 1})
}

// ownReadings returns what the run itself saw between two snapshots.
func ownReadings(before, after engine.Snapshot, target int) []stats.Reading {
	then, now := before.Targets[target], after.Targets[target]
	span, gained := now.Measured-then.Measured, now.Total.Since(then.Total)
	cores, _ := after.Generator.Since(before.Generator, span)
	var readings []stats.Reading
	add := func(source, name string, value float64) {
		readings = append(readings, stats.Reading{Source: source, Name: name, Value: value, Role: stats.Hidden})
	}
	add(client, replies, float64(gained.Replies)/span.Seconds())
	add(client, inFlight, float64(now.Actual.InFlight))
	add(client, bandwidth, float64(max(now.BytesSent-then.BytesSent, now.BytesReceived-then.BytesReceived))/span.Seconds())
	add(client, ownCPU, cores)
	add(client, lateness, now.Lateness.Since(then.Lateness).Percentile(90).Seconds())
	if gained.Latency.Count() > 0 {
		add(client, latency, gained.Latency.Mean().Seconds())
	}
	// A connect of about a second is a SYN retransmit, as after a full listen queue, so ignore it.
	if opened := now.Connections.Connect.Since(then.Connections.Connect); opened.Count() > 0 && opened.Percentile(25) < 900*time.Millisecond {
		add(client, connectTime, opened.Percentile(25).Seconds())
	}
	for _, row := range now.Endpoints {
		if at := slices.IndexFunc(then.Endpoints, func(r engine.Row) bool { return r.Name == row.Name }); at >= 0 {
			if service := row.Stats.Service.Since(then.Endpoints[at].Stats.Service); service.Count() > 0 {
				add(endpoint, row.Name, service.Percentile(50).Seconds())
			}
		}
	}
	return readings
}
