package fanout

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/internal/codectest"
)

const tick = 100 * time.Millisecond

// A layout is a number of agents, and of shards in each.
type layout struct{ agents, shards int }

var layouts = []layout{{1, 1}, {1, 3}, {1, 16}, {2, 1}, {3, 2}}

// A world is a run in simulated time, whose target is the test.
type world struct {
	*testing.T
	plan     Scenarios
	trackers []*Tracker
	shards   []*codectest.Shard
	post     *post
	slots    map[int]*client
	dialed   int
}

type client struct {
	Member
	tracker *Tracker
	shard   *codectest.Shard
	id      string
}

// A post joins agents in memory.
type post struct {
	mu      sync.Mutex
	inboxes []chan parcel
	down    bool
	largest int
}

type postbox struct {
	*post
	agent int
	ctx   context.Context
}

func (p postbox) Listen(listener func(int, []byte)) {
	go func() {
		for {
			select {
			case in := <-p.inboxes[p.agent]:
				listener(in.from, in.message)
			case <-p.ctx.Done():
				return
			}
		}
	}()
}

func (p postbox) Broadcast(message []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.largest = max(p.largest, len(message))
	for agent, inbox := range p.inboxes {
		if agent != p.agent && !p.down {
			inbox <- parcel{p.agent, bytes.Clone(message)}
		}
	}
}

type parcel struct {
	from    int
	message []byte
}

func (p *post) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

func inEveryLayout(t *testing.T, flags []string, test func(*world)) {
	for _, l := range layouts {
		t.Run(fmt.Sprint(l), func(t *testing.T) { inLayout(t, l, flags, test) })
	}
}

func inLayout(t *testing.T, l layout, flags []string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, slots: map[int]*client{}, post: new(post)}
		if err := option.Apply(w.plan.Options(), flags...); err != nil || w.plan.Check() != nil {
			t.Fatal(err, w.plan.Check())
		}
		for range l.agents {
			w.post.inboxes = append(w.post.inboxes, make(chan parcel, 1000))
		}
		start := time.Now()
		for agent := range l.agents {
			run := &codectest.Run{Clock: func() time.Duration { return time.Since(start) }, Index: agent, Others: l.agents - 1}
			if l.agents > 1 {
				run.Post = postbox{w.post, agent, t.Context()}
			}
			trackers := NewTrackerSet(t.Context(), run, &w.plan, "target")
			for place := range l.shards {
				shard := &codectest.Shard{Run: run, Place: place, Others: l.shards - 1}
				w.shards, w.trackers = append(w.shards, shard), append(w.trackers, trackers.NewTracker(shard))
			}
		}
		test(w)
	})
}

// join fills slots, and waits until every agent knows.
func (w *world) join(from, to int) {
	for slot := from; slot < to; slot++ {
		w.dialed++
		c := &client{tracker: w.trackers[slot%len(w.trackers)], shard: w.shards[slot%len(w.trackers)], id: fmt.Sprint("id", w.dialed)}
		w.slots[slot] = c
		c.tracker.Join(&c.Member, slot, c.id)
	}
	w.pass(tick)
}

func (w *world) drop(slot int) {
	w.slots[slot].tracker.Drop(&w.slots[slot].Member)
	delete(w.slots, slot)
}

func (w *world) leave(slot int) bool { return w.slots[slot].tracker.Leave(&w.slots[slot].Member) }

type sent struct {
	seq      uint64
	tag, to  string
	audience []*client // as the target sees it
}

func (w *world) send(slot int, op uint16) sent {
	// What happens at the very same instant may count as before or after.
	time.Sleep(time.Microsecond)
	defer time.Sleep(time.Microsecond)
	c := w.slots[slot]
	m := c.tracker.Send(&c.Member, c.shard.Begin(op))
	s := sent{seq: m.Seq, tag: string(m.Tag), to: cmp.Or(string(m.To), c.id)} // an echo names nobody
	for slot := range 100 {
		if c := w.slots[slot]; c != nil && strings.Contains(fmt.Sprintf(" all %s cli%d group%d ", c.id, slot, w.plan.GroupOf(slot)), " "+s.to+" ") {
			s.audience = append(s.audience, c)
		}
	}
	return s
}

func (w *world) deliver(s sent, to ...*client) {
	for _, c := range to {
		c.tracker.Scan(&c.Member, []byte(`{"kind":"k","data":"`+s.tag+`..."}`))
		c.tracker.Received(&c.Member, 100)
	}
}

func (w *world) pass(d time.Duration) {
	for ; d > 0; d -= tick {
		time.Sleep(tick)
		synctest.Wait()
		for i, b := range w.trackers {
			w.shards[i].RunPosted()
			b.Tick()
		}
	}
}

// end does as the engine does, and returns the sum of the figures.
func (w *world) end() (sum codectest.Figures) {
	for waited, pending := time.Duration(0), 1; pending > 0 && waited <= codectest.Timeout; waited += tick {
		w.pass(tick)
		pending = 0
		for _, b := range w.trackers {
			pending += b.Pending()
		}
	}
	var total stats.Stats
	for i, b := range w.trackers {
		b.Finish()
		total.Add(stats.Stats{Deliveries: w.shards[i].Deliveries})
		sum.OK, sum.Causes = sum.OK+w.shards[i].OK, append(sum.Causes, w.shards[i].Causes...)
	}
	sum.Deliveries = total.Deliveries
	return sum
}

func (w *world) expect(ok int, want stats.Deliveries, causes ...string) {
	w.Helper()
	if got := w.end(); got.Deliveries != want || got.OK != ok || fmt.Sprint(got.Causes) != fmt.Sprint(causes) {
		w.Errorf("got %d ok, %+v, %q; want %d, %+v, %q", got.OK, got.Deliveries, got.Causes, ok, want, causes)
	}
}
