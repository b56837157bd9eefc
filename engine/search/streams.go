package search

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
)

// endlessAfter is how long streams must have flowed, without any ending, to be searched as connections.
const endlessAfter = 10 * time.Second

// shortestStall is the least silence that is taken for a stall unasked, rather than for a rest between bursts.
const shortestStall = 5 * time.Second

var (
	errEndlessByRate = errors.New("no stream has ended, so a rate only piles them up: search --by connections")
	errNoLatency     = errors.New("the streams do not end, so they have no latency: give an objective such as --slo 'first-event:p99<1s,gap:p99<5s'")
)

// holdsStreams reports whether a target's requests are streams that have never ended.
func holdsStreams(t engine.TargetSnapshot) bool {
	return t.Total.Latency.Count() == 0 && t.Total.Requests.Held > 0 && t.Measured >= endlessAfter
}

// flowsWithoutEnd reports whether replies have begun to come, and none has succeeded.
func flowsWithoutEnd(t engine.TargetSnapshot) bool {
	timed := slices.ContainsFunc(t.Total.Timers, func(h stats.Histogram) bool { return h.Count() > 0 })
	return timed && t.Total.Latency.Count() == 0 && t.Total.Requests.Open() > t.Total.Requests.Errors()
}

// streamsFlow reports whether any part of a reply was timed.
func (w window) streamsFlow() bool {
	silence := slices.Index(w.now.Timers, stats.Silence)
	for i, timer := range w.gained.Timers {
		if i != silence && timer.Count() > 0 {
			return true
		}
	}
	return false
}

// checkStreams refuses to search endless streams by what they do not have.
func (s *searcher) checkStreams() {
	ended := func() bool { return !slices.ContainsFunc(s.latest.Targets, flowsWithoutEnd) }
	if s.base.WantedRate() > 0 && !ended() {
		s.report("Waiting for a stream to end")
		if !s.await(longestRecovery, ended) {
			s.err = cmp.Or(s.err, errEndlessByRate)
		}
	}
	needsEnd := len(s.Objective) == 0 || slices.ContainsFunc(s.Objective, func(t term) bool { return t.Metric.isLatency() && t.Operation == "" })
	if needsEnd && !s.await(s.latencyLimit(), func() bool { return !slices.ContainsFunc(s.latest.Targets, holdsStreams) }) {
		s.err = cmp.Or(s.err, errNoLatency)
	}
}

// hasLongStreams reports whether an operation's streams last a minute or more on average. A stall of a shorter one
// shows in its latency. Silence has a sample for each second that a stream is open.
func (f Figures) hasLongStreams() bool {
	at := f.timerIndex(stats.Silence)
	long := func(row engine.Row) bool {
		return at >= 0 && at < len(row.Stats.Timers) && row.Stats.Timers[at].Count() > 60*row.Stats.Latency.Count()
	}
	return long(engine.Row{Stats: f.Stats}) || slices.ContainsFunc(f.Operations, long)
}

// timeToStall is how long a trial must last to show that long streams have stalled: twice the silence that is allowed.
func (s *searcher) timeToStall() (longest time.Duration) {
	for _, target := range s.latest.Targets {
		for _, t := range s.result.Objective.withImplied(WholeRun(target)) {
			if strings.EqualFold(t.Operation, stats.Silence) {
				longest = max(longest, 2*seconds(t.Limit))
			}
		}
	}
	return longest
}

// withHeldStreams counts all of a step's streams among its requests, and not only those that it
// opened. Otherwise one lost stream in ten thousand would be a large share of errors.
func withHeldStreams(s stats.Stats, step engine.Step) stats.Stats {
	if r := step.Stats.Requests; step.Stats.Latency.Count() == 0 && step.Stats.Deliveries.Expected == 0 && r.OK+r.Held > 0 {
		s.Requests.Held = max(s.Requests.Held, int64(step.Users)-s.Requests.OK)
	}
	return s
}
