package fanout

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/protocols/internal/codectest"
)

var broadcast = []string{"scenario", "broadcast"}

func TestLossesDuplicatesAndLateReceipts(t *testing.T) {
	inEveryLayout(t, broadcast, func(w *world) {
		w.join(0, 100)
		complete, lossy, nowhere := w.send(0, 0), w.send(1, 0), w.send(2, 0)
		w.deliver(complete, complete.audience...)
		w.deliver(complete, complete.audience[7])
		w.deliver(lossy, lossy.audience[10:]...)
		w.pass(time.Second)
		w.deliver(complete, complete.audience[8]) // its entry has gone by now
		w.pass(codectest.Timeout)
		w.deliver(lossy, lossy.audience[0])
		w.deliver(nowhere, nowhere.audience...)
		w.expect(2, stats.Deliveries{Expected: 300, Received: 190, Lost: 110, Duplicated: 2})
	})
}

func TestConnectionsComeAndGo(t *testing.T) {
	inEveryLayout(t, broadcast, func(w *world) {
		w.join(0, 20)
		s := w.send(0, 0)
		w.drop(5)
		w.join(5, 6)
		w.join(20, 30)
		for _, c := range w.slots {
			w.deliver(s, c)
		}
		w.expect(1, stats.Deliveries{Expected: 20, Received: 19, Lost: 1})
	})
}

func TestALeaverWaitsForWhatItIsOwed(t *testing.T) {
	inEveryLayout(t, broadcast, func(w *world) {
		w.join(0, 20)
		owed := w.send(0, 0)
		for range 10 {
			if w.leave(19) {
				w.Fatal("it left without its delivery")
			}
			w.pass(tick)
		}
		later := w.send(0, 0)
		if w.deliver(owed, owed.audience...); !w.leave(19) {
			w.Fatal("it stays for a message that was sent after it was retired")
		}
		w.drop(19)
		w.deliver(later, later.audience[:19]...)
		w.expect(2, stats.Deliveries{Expected: 39, Received: 39})
	})
}

func TestARefusedSendExpectsNothing(t *testing.T) {
	inEveryLayout(t, broadcast, func(w *world) {
		w.join(0, 20)
		for _, wait := range []time.Duration{0, time.Second} {
			s := w.send(0, 0)
			w.pass(wait)
			w.trackers[0].Withdraw(s.seq)
		}
		w.expect(0, stats.Deliveries{})
	})
}

func TestTheSenderCanBeLeftOut(t *testing.T) {
	inEveryLayout(t, []string{"scenario", "broadcast", "skip-sender", "true"}, func(w *world) {
		w.join(0, 20)
		s := w.send(3, 0)
		w.deliver(s, slices.Delete(s.audience, 3, 4)...)
		w.expect(1, stats.Deliveries{Expected: 19, Received: 19})
	})
}

func TestAReceiptInAnotherGroupIsAnError(t *testing.T) {
	inEveryLayout(t, []string{"scenario", "group", "groups", "4"}, func(w *world) {
		w.join(0, 20)
		s := w.send(1, 0)
		w.deliver(s, append(s.audience, w.slots[2])...)
		w.expect(1, stats.Deliveries{Expected: 5, Received: 5}, causeMisrouted)
	})
}

func TestSendersAreSpreadOverTheAudience(t *testing.T) {
	inEveryLayout(t, []string{"scenario", "connection,group", "group-size", "5"}, func(w *world) {
		w.join(0, 50)
		reached, neighbours := map[string]int{}, 0
		for slot := range 50 {
			s := w.send(slot, 0)
			if reached[s.to]++; s.audience[0] == w.slots[slot] || reached[s.to] > 1 {
				w.Fatalf("slot %d sends to %s", slot, s.to)
			}
			if s.audience[0] == w.slots[slot+1] {
				neighbours++
			}
		}
		for slot := range 10 {
			reached[w.send(slot, 1).to]++
		}
		if len(reached) != 60 || neighbours > 10 {
			w.Errorf("%d send to their neighbour; reached %v", neighbours, reached)
		}
	})
}

// The target loses, repeats and delays at random while connections are retired,
// killed and added. The test keeps its own count of what the figures must be.
func TestRandomRunsMatchAModel(t *testing.T) {
	for seed := range uint64(4) {
		inEveryLayout(t, []string{"scenario", "echo,broadcast,group,connection,user", "group-size", "4"}, func(w *world) {
			random, ok := rand.New(rand.NewPCG(seed, 0)), 0
			var want stats.Deliveries
			w.join(0, 30)
			for range 60 {
				s, victim := w.send(random.IntN(10), uint16(random.IntN(5))), 10+random.IntN(20)
				dying := w.slots[victim]
				if random.IntN(3) > 0 {
					dying = nil
				} else {
					w.drop(victim)
				}
				w.pass(time.Duration(random.IntN(4)) * tick)
				before := want.Received
				for _, c := range s.audience {
					switch want.Expected++; {
					case c == dying, random.IntN(10) == 0:
						want.Lost++
						continue
					case random.IntN(10) == 0:
						w.deliver(s, c)
						want.Duplicated++
					}
					w.deliver(s, c)
					want.Received++
				}
				if want.Received > before {
					ok++
				}
				if dying != nil {
					w.join(victim, victim+1)
				}
			}
			w.expect(ok, want)
		})
	}
}

func TestTurningDownLosesNothingThatIsAddressed(t *testing.T) {
	inEveryLayout(t, []string{"scenario", "connection"}, func(w *world) {
		w.join(0, 40)
		var sends int64
		for len(w.slots) > 10 {
			for slot := 10; slot < 40; slot++ {
				if w.slots[slot] != nil && w.leave(slot) {
					w.drop(slot)
				}
			}
			for slot := range 10 {
				s := w.send(slot, 0)
				w.deliver(s, s.audience...)
				sends++
			}
			w.pass(tick)
		}
		w.expect(int(sends), stats.Deliveries{Expected: sends, Received: sends})
	})
}

func TestAFleetRecoversFromLostBatches(t *testing.T) {
	inLayout(t, layout{2, 2}, []string{"scenario", "broadcast,connection"}, func(w *world) {
		w.join(0, 8)
		w.post.setDown(true)
		unannounced := w.send(0, 0)
		w.drop(7)
		w.join(7, 12)
		w.pass(3 * tick)
		w.post.setDown(false)
		w.pass(5 * tick)
		w.deliver(unannounced, unannounced.audience[:7]...)
		reached := map[string]bool{}
		for slot := range 12 {
			s := w.send(slot, 1)
			w.deliver(s, s.audience...)
			reached[s.to] = true
		}
		// The other agent learnt of the first message only from its receipts.
		if w.expect(13, stats.Deliveries{Expected: 20, Received: 19, Lost: 1}); len(reached) != 12 {
			w.Errorf("reached %v", reached)
		}
	})
}

func TestALostAgentIsNeitherSentToNorAwaited(t *testing.T) {
	inLayout(t, layout{2, 1}, []string{"scenario", "connection"}, func(w *world) {
		w.join(0, 10)
		w.trackers, w.shards = w.trackers[:1], w.shards[:1]
		w.pass(5 * time.Second)
		for slot := 0; slot < 10; slot += 2 {
			s := w.send(slot, 0)
			w.deliver(s, s.audience...)
		}
		if pending := w.trackers[0].Pending(); pending != 0 {
			w.Errorf("%d pending", pending)
		}
		w.expect(5, stats.Deliveries{Expected: 5, Received: 5})
	})
}

func TestABurstIsCutIntoBatchesAndForgotten(t *testing.T) {
	inLayout(t, layout{2, 1}, broadcast, func(w *world) {
		w.join(0, 2)
		c := w.slots[0]
		for id := range uint64(20_000) {
			c.tracker.Send(&c.Member, &protocol.Request{ID: id + 1, Stamp: protocol.Stamp{Sent: c.shard.Now()}})
		}
		w.drop(1)
		w.pass(codectest.Timeout + noticeGrace + time.Second)
		w.expect(0, stats.Deliveries{Expected: 40_000, Lost: 40_000})
		if b := w.trackers[1]; w.post.largest > 2*maxBatch || len(b.entries.byKey)+len(b.audiences)+len(b.departed) > 0 {
			w.Errorf("a batch of %d bytes; %d entries and %d audiences are left", w.post.largest, len(b.entries.byKey), len(b.audiences))
		}
	})
}

func TestARunThatIsCutShortLosesNothingThatStillHadTime(t *testing.T) {
	inLayout(t, layout{1, 1}, broadcast, func(w *world) {
		w.join(0, 10)
		w.send(0, 0)
		w.drop(9)
		if w.trackers[0].Finish(); w.shards[0].Deliveries != (stats.Deliveries{Expected: 10, Lost: 1}) {
			w.Errorf("%+v", w.shards[0].Deliveries)
		}
	})
}

// alone returns a tracker with one member, and two tags that it has sent.
func alone(t testing.TB) (*codectest.Shard, *Tracker, *Member, [2]string) {
	shard, m := &codectest.Shard{Run: new(codectest.Run)}, new(Member)
	b := NewTrackerSet(t.Context(), shard.Run, &Scenarios{Mix: []Part{{Broadcast, 1}}}, "").NewTracker(shard)
	b.Join(m, 0, "")
	send := func() string { return string(b.Send(m, shard.Begin(0)).Tag) }
	return shard, b, m, [2]string{send(), send()}
}

func TestTagsAreFoundHoweverTheMessageIsCut(t *testing.T) {
	_, _, _, foreign := alone(t)
	rapid.Check(t, func(rt *rapid.T) {
		shard, b, m, tags := alone(t)
		noise := rapid.SampledFrom([]string{"", "k", "kne", "knee", "kneeknee", foreign[0], tags[0][:TagSize-1] + "!"})
		message := noise.Draw(rt, "before") + tags[0] + noise.Draw(rt, "between") + tags[1] + noise.Draw(rt, "after")
		for _, part := range codectest.Split(rt, []byte(message)) {
			b.Scan(m, part)
		}
		if b.Received(m, len(message)); shard.Deliveries != (stats.Deliveries{Expected: 2, Received: 2}) {
			rt.Fatalf("%+v", shard.Deliveries)
		}
	})
}

func FuzzTags(f *testing.F) {
	f.Add([]byte("kneeknee" + strings.Repeat("A\n", TagSize)))
	f.Fuzz(func(t *testing.T, noise []byte) {
		shard, b, m, tags := alone(t)
		b.Scan(m, append(noise, " "+tags[0]...))
		if b.Received(m, 0); shard.Received != 1 {
			t.Errorf("%+v", shard.Deliveries)
		}
	})
}

func FuzzMix(f *testing.F) {
	f.Add("echo=9, Group:10%")
	f.Fuzz(func(t *testing.T, text string) {
		mix, err := parseMix(text, usual)
		var total float64
		for _, part := range mix {
			total += part.Share
		}
		if err == nil && !(total > 0.999 && total < 1.001) {
			t.Errorf("%q: %v", text, mix)
		}
	})
}

func TestAMixIsDrawnByWeight(t *testing.T) {
	mix, _ := parseMix("echo=6,group=3,broadcast", usual)
	plan, random := Scenarios{Mix: mix}, rand.New(rand.NewPCG(1, 1))
	if err := plan.Check(); err != nil {
		t.Fatal(err)
	}
	var drawn [3]int
	var r protocol.Request
	for range 100_000 {
		plan.Weights.Draw(&r, random)
		drawn[r.Op]++
	}
	for op, want := range []int{60_000, 30_000, 10_000} {
		if drawn[op] < want-1000 || drawn[op] > want+1000 {
			t.Errorf("drew %v", drawn)
		}
	}
}

func TestAnOverdueDeliveryAfterTheEndIsNotOutbound(t *testing.T) {
	inEveryLayout(t, []string{"scenario", "broadcast"}, func(w *world) {
		w.join(0, 4)
		s := w.send(0, 0)
		w.pass(2 * codectest.Timeout)
		for _, shard := range w.shards {
			shard.Stopped = true
		}
		w.deliver(s, s.audience...)
		var outbound, outside int64
		for _, shard := range w.shards {
			outbound, outside = outbound+shard.Counters[Outbound], outside+shard.Counters[OutsideClock]
		}
		if outbound != 0 || outside != 4 {
			w.Errorf("%d outbound, and %d outside the clock", outbound, outside)
		}
	})
}
