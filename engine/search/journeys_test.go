package search_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/search"
)

func journeysOf(think time.Duration, login bool, serve func(sim.Request) sim.Reply) *sim.Server {
	return &sim.Server{Operations: []string{"list", "cart", "order"}, Journey: &sim.Journey{Think: think, Login: login}, Serve: serve}
}

// lateOrders serves 60 orders a second, which only a journey's last request shows.
func lateOrders(think time.Duration) *sim.Server {
	var l line
	return journeysOf(think, false, func(r sim.Request) sim.Reply {
		if r.Op == 2 {
			return l.serve(r, 1.0/60)
		}
		return sim.Reply{After: ms}
	})
}

func TestAStepOutlastsAJourney(t *testing.T) {
	t.Parallel()
	f, _ := byRate(t, "order:p99<200ms").run(t, lateOrders(4*time.Second))
	if wantFound(t, f, 60); !strings.Contains(f.Text, " journeys/s") {
		t.Errorf("the answer does not say what it counts: %s", f.Text)
	}
}

func TestASearchByUsersCountsTheirThinking(t *testing.T) {
	t.Parallel()
	q := byRate(t, "visit:p99<200ms")
	q.search.By = engine.Users
	f, _ := q.run(t, lateOrders(time.Second))
	// At the limit a journey takes 2 s of thinking and 0.2 s of waiting.
	if f.Verdict != search.Found || f.Capacity < 115 || f.Capacity > 60*2.21 {
		t.Errorf("got %s at %v users, want about 130", f.Verdict, f.Capacity)
	}
}

func TestJourneysThatFailEarlyAreNoCapacity(t *testing.T) {
	t.Parallel()
	lists := limiter(50, 0.1).Serve
	f, _ := byRate(t, "p99<100ms,errors<5%").run(t, journeysOf(100*ms, false, func(r sim.Request) sim.Reply {
		if r.Op == 0 {
			return lists(r)
		}
		return sim.Reply{After: ms}
	}))
	// 5% of the requests would allow 58 a second.
	wantFound(t, f, 50/0.95)
}

func TestARushOfLoginsIsNotTheKnee(t *testing.T) {
	t.Parallel()
	var l line // passwords are checked on the one core that serves all else
	f, _ := byRate(t, "p99<150ms").run(t, journeysOf(500*ms, true, func(r sim.Request) sim.Reply {
		if r.Op == sim.LoginOp {
			return l.serve(r, 0.1)
		}
		return l.serve(r, 1.0/300)
	}))
	wantFound(t, f, 100)
}
