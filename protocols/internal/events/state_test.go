package events

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/internal/codectest"
)

func TestStreamsThatLookBufferedSaySo(t *testing.T) {
	series := Declare("event", "gap", new([]string), new([]protocol.Counter))
	for _, c := range []struct {
		first, gap time.Duration
		buffered   bool
	}{{time.Second, 0, true}, {time.Second, time.Millisecond, false}, {time.Millisecond, 0, false}} {
		total := stats.Stats{Timers: make([]stats.Histogram, 2)}
		total.Timers[series.first].Record(c.first)
		total.Timers[series.gap].Record(c.gap)
		if got := strings.Join(series.Advise(protocol.Totals{Stats: total}), " "); strings.Contains(got, buffering) != c.buffered {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestRequestsUnsentBesideEndlessStreamsAreExplained(t *testing.T) {
	for requests, explained := range map[stats.Requests]bool{{OK: 2, Unsent: 4}: true, {OK: 2}: false, {Failed: 2, Unsent: 4}: false} {
		got := strings.Join(Series{}.Advise(protocol.Totals{Stats: stats.Stats{Requests: requests}}), " ")
		if strings.Contains(got, "a whole connection") != explained {
			t.Errorf("%+v gave %q", requests, got)
		}
	}
}

func TestAStreamWithoutEventsIsSilentOnlyBesideQuickerOnes(t *testing.T) {
	series, shard, r := DeclareEvents(new([]string), new([]protocol.Counter)), &codectest.Shard{Run: &codectest.Run{At: 7 * time.Second}}, new(protocol.Request)
	counts := func() bool { _, _, ok := series.Silence(shard, new(StreamState), r); return ok }
	before := counts()
	series.Add(shard, new(StreamState), r)
	soonAfter := counts()
	if shard.Run.At = 15 * time.Second; before || soonAfter || !counts() {
		t.Errorf("it counts: %v before another's first event, %v soon after, %v long after", before, soonAfter, counts())
	}
}
