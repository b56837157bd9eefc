package events

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/engine/units"
)

// A Series holds the indexes of the timers and counters for one kind of streamed item: events or tokens.
type Series struct {
	first, gap     int // timers
	counted, after int // counters
	silence        int // a timer, of events only
	slowestFirst   *atomic.Int64
}

// DeclareEvents is Declare for events, which also have a silence.
func DeclareEvents(timers *[]string, counters *[]protocol.Counter) Series {
	s := Declare("event", stats.Gap, timers, counters)
	s.silence, *timers = len(*timers), append(*timers, stats.Silence)
	return s
}

// Silence implements protocol.Streamer for one stream. One without an event counts only once it has waited far
// longer than any other did.
func (s Series) Silence(shard protocol.Shard, f *StreamState, r *protocol.Request) (d time.Duration, timer int, ok bool) {
	d, slowest := shard.Now()-max(f.Last, r.Sent), time.Duration(s.slowestFirst.Load())
	return d, s.silence, f.Items > 0 || slowest > 0 && d > 2*slowest
}

// Declare adds the figures of a series to those of a workload. gap names the timer between two items.
func Declare(item, gap string, timers *[]string, counters *[]protocol.Counter) Series {
	s := Series{first: len(*timers), gap: len(*timers) + 1, counted: len(*counters), after: len(*counters) + 1, slowestFirst: new(atomic.Int64)}
	*timers = append(*timers, "first-"+item, gap)
	// Items that arrive after the measurement are counted apart, so that they do not inflate the rate.
	*counters = append(*counters, protocol.Counter{Name: item + "s", Unit: stats.Count}, protocol.Counter{Name: item + "s_after_end", Unit: stats.Count})
	return s
}

// A StreamState is one stream's state within a Series.
type StreamState struct {
	First, Last time.Duration
	Items       int64
	counted     int64
	longest     time.Duration // of its gaps
	awaited     bool          // it is counted by CountEventless
}

// Add records an item that has just come, and starts the stream's time-out again.
func (s Series) Add(shard protocol.Shard, f *StreamState, r *protocol.Request) {
	now := shard.Now()
	if f.Items++; f.Items == 1 {
		f.First = now
		shard.Time(r, s.first, now-r.Due)
		if took := int64(max(now-r.Sent, 1)); took > s.slowestFirst.Load() {
			s.slowestFirst.Store(took)
		}
	} else {
		f.longest = max(f.longest, now-f.Last)
		shard.TimeNow(r, s.gap, now-f.Last)
	}
	if f.Last = now; f.awaited {
		f.awaited = false
		shard.CountEventless(r, -1)
	}
	if shard.Measuring() {
		f.counted++
		shard.Count(nil, s.counted, 1)
	} else {
		shard.Count(r, s.after, 1)
	}
	shard.Extend(r)
}

// RecordFinalGap is called for a stream that knee has ended. Unless it was held, and so has a silence, an unusually
// long final wait is recorded as a gap; otherwise a stream that stalls but sends heartbeats would show none.
func (s Series) RecordFinalGap(shard protocol.Shard, f *StreamState, r *protocol.Request, how protocol.End) {
	if waited := shard.Now() - f.Last; how == protocol.Cancelled && f.Items > 0 && waited > max(2*f.longest, time.Second) {
		shard.TimeNow(r, s.gap, waited)
	}
}

// Correct replaces a stream's item count by the true one, split in proportion between during and after the measurement.
func (s Series) Correct(shard protocol.Shard, f *StreamState, r *protocol.Request, items int64) {
	if f.Items > 0 {
		more := items - f.Items
		counted := more * f.counted / f.Items
		shard.Count(nil, s.counted, counted)
		shard.Count(r, s.after, more-counted)
	}
}

// CountIfEmpty is called for a stream that succeeds or is held. One without items is counted as
// eventless, since the first-item timer has no sample of it.
func (f *StreamState) CountIfEmpty(shard protocol.Shard, r *protocol.Request) {
	if f.Items == 0 && !f.awaited {
		f.awaited = true
		shard.CountEventless(r, 1)
	}
}

// Advise says what the figures of streams leave out.
func (s Series) Advise(totals protocol.Totals) (remarks []string) {
	total := totals.Stats
	flowed := slices.ContainsFunc(total.Timers, func(h stats.Histogram) bool { return h.Count() > 0 })
	switch endless := total.Requests.OK - total.Latency.Count() + total.Requests.Held; {
	case endless > 0:
		remarks = append(remarks, fmt.Sprintf("Streams that did not end (%s) were held like connections: they count as ok and have no latency.", units.Count(endless)))
		if total.Requests.Unsent > 0 {
			remarks = append(remarks, "Over HTTP/1.1 each stream keeps a whole connection, so a request beyond --connections finds none.")
		}
	case total.Requests.Cancelled > 0 && total.Requests.OK == 0 && flowed:
		remarks = append(remarks, "No stream ended. If they are endless, hold them with --connections, without --rate or --interval; if they are long, raise --timeout, for which the end of a run waits.")
	case total.Requests.Cancelled > 0:
		remarks = append(remarks, fmt.Sprintf("Some streams (%s) had not ended by --timeout after the run, so the latency leaves out the longest.", units.Count(total.Requests.Cancelled)))
	}
	if total.Eventless > 0 {
		remarks = append(remarks, fmt.Sprintf("Some streams (%s) brought nothing to time. An objective on a timer counts them as slower than any limit.", units.Count(total.Eventless)))
	}
	if total.Requests.TimedOut > 0 {
		remarks = append(remarks, "A stream times out when it is silent for --timeout: raise that if the target's events or heartbeats are further apart.")
	}
	// Events that arrive in one read have a gap of 0.
	switch first, gaps := total.Timer(s.first), total.Timer(s.gap); {
	case gaps.Count() > 0 && gaps.Percentile(75) == 0 && first.Percentile(50) > 50*time.Millisecond:
		remarks = append(remarks, "Most events came at once, after a wait. "+buffering)
	case total.Requests.TimedOut > 0 && !flowed:
		remarks = append(remarks, "No event came. "+buffering)
	}
	return remarks
}

const buffering = "A proxy may be buffering the streams, as nginx does unless it has proxy_buffering off or the reply has X-Accel-Buffering: no."
