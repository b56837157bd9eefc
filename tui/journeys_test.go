package tui

import (
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/stats"
)

func TestAJourneyShowsWhichRequestBendsAndWhereUsersDropOut(t *testing.T) {
	// Ten journeys a second. After 20 s orders take five times as long, and one in ten fails.
	dress := func(now *engine.Snapshot) {
		var list, order, buy stats.Stats
		for at := time.Duration(0); at < now.Age; at += 100 * time.Millisecond {
			late := at >= 20*time.Second
			record := func(s *stats.Stats, latency time.Duration, fails bool) {
				if s.Requests.Due++; fails {
					s.Requests.Failed++
					return
				}
				s.Requests.OK, s.Replies = s.Requests.OK+1, s.Replies+1
				s.Record(at, at, at+latency)
			}
			ordering, fails := pick(late, 100*time.Millisecond, 20*time.Millisecond), late && at%time.Second == 0
			record(&list, 8*time.Millisecond, false)
			record(&order, ordering, fails)
			record(&buy, 8*time.Millisecond+ordering, fails)
		}
		target := &now.Targets[0]
		target.Operations = []engine.Row{{Name: "buy/list", Stats: list}, {Name: "order", Stats: order}}
		target.Journeys = []engine.JourneyRow{{Journey: protocol.Journey{Name: "buy", End: 2, Share: 1}, Stats: buy}}
		target.HasLogin, target.Actual.Doing = true, stats.Users{LoggingIn: 3, Thinking: 40, Waiting: 2}
	}
	play(t, scene{rate: 10, dress: dress}, func(r rig) {
		r.wait(10)
		r.expect("journeys last 3", "buy", "list 10/s", "order 10/s", "3 logging in · 40 thinking · 2 waiting for a reply")
		r.expectNo("▸ order")
		r.wait(16)
		r.expect("▸ order", "×5", "10%", "9/s")
	})
}
