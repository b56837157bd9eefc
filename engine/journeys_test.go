package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/stats"
)

// A shop has journeys of three requests, and notices a user that is in two at once.
type shop struct {
	*sim.Server
	logins, orders int64
	users          map[int]time.Duration // when the reply to each one's last request is sent
}

func newShop(r *rig, think time.Duration, answer func(sim.Request) sim.Reply) *shop {
	s := &shop{users: map[int]time.Duration{}}
	nextOp := map[int]int{}
	s.Server = &sim.Server{Operations: []string{"list", "cart", "order"}, Journey: &sim.Journey{Think: think, Login: true}}
	s.Serve = func(q sim.Request) sim.Reply {
		reply := answer(q)
		if q.Op == sim.LoginOp {
			s.logins++
			return reply
		}
		if q.At < s.users[q.User] || q.Op != 0 && q.Op != nextOp[q.User] {
			r.Errorf("at %v user %d sent request %d out of turn", q.At, q.User, q.Op)
		}
		if q.Op == 2 && reply.Cause == "" {
			s.orders++
		}
		s.users[q.User], nextOp[q.User] = q.At+reply.After, q.Op+1
		return reply
	}
	return s
}

func after(delay time.Duration) func(sim.Request) sim.Reply {
	return func(sim.Request) sim.Reply { return sim.Reply{After: delay} }
}

// finishJourneys waits for the end, and checks that every journey and request is accounted for.
func (r *rig) finishJourneys(s *shop) engine.TargetSnapshot {
	r.Helper()
	for r.Snapshot().Phase != engine.Done {
		time.Sleep(time.Second)
	}
	t := r.target()
	var journeys, requests stats.Requests
	for _, step := range t.Steps {
		journeys.Add(step.Stats.Requests)
		requests.Add(step.Requests)
	}
	same(r, "journeys in the steps", journeys, t.Journeys[0].Stats.Requests)
	same(r, "requests in the steps", requests, t.Total.Requests)
	same(r, "open journeys and requests", journeys.Open()+requests.Open(), 0)
	same(r, "logins", t.Logins.Requests.Due, s.logins)
	return t
}

func TestARateCountsJourneysAndUsersGrowForThem(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, time.Second, after(10*ms))
		r.start(engine.Config{Load: load(knobs{engine.Rate: 50}), Duration: 10 * time.Second}, s.Server)
		got := r.finishJourneys(s)
		journeys := got.Journeys[0].Stats
		same(r, "journeys", journeys.Requests, stats.Requests{Due: 500, OK: 500})
		same(r, "requests", got.Total.Requests, stats.Requests{Due: 1500, OK: 1500})
		same(r, "orders", s.orders, 500)
		same(r, "logins", s.logins, int64(len(s.users)))
		near(r, "a journey's latency, without its thinking", journeys.Latency.Max(), 30*ms)
		near(r, "throughput", got.PacedThroughput(), 50)
	})
}

func TestAClosedLoopOfJourneysIsSpreadOverOne(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 2*time.Second, after(ms))
		users := load(knobs{engine.Users: 100, engine.Connections: 20})
		users.ThinkMin, users.ThinkMax = time.Second, time.Second
		r.start(engine.Config{Load: users, Duration: 10 * time.Second}, s.Server)
		got := r.finishJourneys(s)
		near(r, "throughput", got.PacedThroughput(), 100/5.0)
		near(r, "requests a second", got.Throughput(), 3*100/5.0)
		same(r, "users who took part", len(s.users), 100)
	})
}

func TestTheLimitCountsJourneysAndLeavesOutTheWarmUp(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 300*ms, after(ms))
		r.start(engine.Config{Load: load(knobs{engine.Users: 20}), Requests: 70, Warmup: time.Second}, s.Server)
		got := r.finishJourneys(s)
		same(r, "journeys", got.Paced().Requests, stats.Requests{Due: 70, OK: 70})
		same(r, "requests", got.Total.Requests.OK, 210)
	})
}

func TestAJourneyWaitsForAFreeUser(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 495*ms, after(ms))
		r.start(engine.Config{Load: load(knobs{engine.Users: 16, engine.Rate: 32}), Duration: 20 * time.Second, Timeout: 2 * time.Second}, s.Server)
		got := r.finishJourneys(s)
		journeys := got.Journeys[0].Stats
		if n := journeys.Requests; n.Due != 640 || n.OK < 320 || n.OK > 340 || n.OK+n.Unsent != n.Due || journeys.Latency.Percentile(50) < 1500*ms {
			r.Errorf("%+v with a median of %v, want half of them unsent and the rest late", n, journeys.Latency.Percentile(50))
		}
		p99, _ := got.Total.Percentile(99)
		same(r, "the p99 of the requests", p99, stats.Never)
	})
}

func TestAFailedRequestEndsItsJourney(t *testing.T) {
	onShards(t, func(r *rig) {
		carts := 0
		s := newShop(r, 0, func(q sim.Request) sim.Reply {
			if q.Op != 1 {
				return sim.Reply{After: ms}
			}
			carts++
			return []sim.Reply{{After: ms}, {After: ms}, {Cause: "sold out"}, {Hang: true}}[carts%4]
		})
		r.start(engine.Config{Load: load(knobs{engine.Users: 16}), Requests: 100, Timeout: time.Second}, s.Server)
		got := r.finishJourneys(s)
		same(r, "journeys", got.Paced().Requests, stats.Requests{Due: 100, OK: 50, Failed: 25, TimedOut: 25})
		same(r, "orders", got.Operations[2].Stats.Requests.Due, 50)
	})
}

func TestAPauseHoldsJourneysWhereTheyAre(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, time.Second, after(10*ms))
		r.start(engine.Config{Load: load(knobs{engine.Rate: 20}), Duration: 6 * time.Second}, s.Server)
		time.Sleep(3 * time.Second)
		paused := r.Snapshot().Load
		for _, paused.Paused = range []bool{true, false} {
			if err := r.SetLoad(paused); err != nil {
				r.Fatal(err)
			}
			time.Sleep(100 * ms)
			before := r.target().Total.Requests.Due
			if time.Sleep(time.Minute); paused.Paused {
				same(r, "requests during the pause", r.target().Total.Requests.Due, before)
			}
		}
		got := r.finishJourneys(s)
		same(r, "journeys", got.Paced().Requests, stats.Requests{Due: 120, OK: 120})
		near(r, "the slowest request", got.Total.Latency.Max(), 10*ms)
	})
}

func TestKnobsTurnUnderJourneysWithoutAnError(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 400*ms, after(5*ms))
		r.start(engine.Config{Load: load(knobs{engine.Users: 60, engine.Connections: 20}), Duration: 20 * time.Second}, s.Server)
		for _, turn := range []struct {
			knob  engine.Knob
			value float64
		}{
			{engine.Connections, 7}, {engine.Connections, 33}, {engine.Users, 5}, {engine.Users, 0}, {engine.Users, 90},
			{engine.Rate, 30}, {engine.Pipeline, 4}, {engine.Connections, 17}, {engine.Rate, 0}, {engine.SpawnRate, 50}, {engine.Users, 40},
		} {
			time.Sleep(1300 * ms)
			r.set(turn.knob, turn.value)
		}
		time.Sleep(3 * time.Second)
		doing := r.target().Actual.Doing
		same(r, "users at work", doing.Thinking+doing.Waiting, 40)
		got := r.finishJourneys(s)
		if n := got.Paced().Requests; n.Errors() > 0 || n.Cancelled == 0 || n.OK != s.orders || got.Errors != nil {
			r.Errorf("%+v and %v, with %d orders", n, got.Errors, s.orders)
		}
		same(r, "logins, one for each user", s.logins, 90)
	})
}

func TestACrowdLogsInBeforeTheClockStartsAndWithoutQueueing(t *testing.T) {
	onShards(t, func(r *rig) {
		passwords := sim.Queue(1, func() time.Duration { return 100 * ms }).Serve
		s := newShop(r, 0, func(q sim.Request) sim.Reply {
			if q.Op == sim.LoginOp {
				return passwords(q)
			}
			return sim.Reply{After: 100 * ms}
		})
		r.start(engine.Config{Load: load(knobs{engine.Users: 80}), Duration: time.Second}, s.Server)
		same(r, "logins at the start", r.target().Logins.Requests.OK, 80)
		if slowest := r.finishJourneys(s).Logins.Latency.Max(); slowest > 4*time.Second {
			r.Errorf("a login took %v", slowest)
		}
	})
}

func TestAUserThatCannotLogInMakesNoJourney(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 0, func(q sim.Request) sim.Reply {
			if q.User == 17 {
				return sim.Reply{Cause: "wrong password"}
			}
			return sim.Reply{After: 10 * ms}
		})
		r.start(engine.Config{Load: load(knobs{engine.Users: 20}), Duration: 2 * time.Second}, s.Server)
		got := r.finishJourneys(s)
		if len(s.users) != 19 || got.Paced().Requests.Errors() > 0 || got.Errors[0].Text != "wrong password" || got.LastStep().LoggedOut != 1 || len(got.Advice) != 1 {
			r.Errorf("%d users took part, with %v and %q", len(s.users), got.Errors, got.Advice)
		}
	})
}

func TestARunEndsIfNobodyCanLogIn(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 0, func(sim.Request) sim.Reply { return sim.Reply{After: 20 * ms, Cause: "wrong password"} })
		r.start(engine.Config{Load: load(knobs{engine.Users: 5000})}, s.Server)
		if failure := r.Snapshot().Failure; !strings.Contains(failure, "wrong password") || r.target().Logins.Requests.Due > 100 {
			r.Errorf("the run ended with %q after %d logins", failure, r.target().Logins.Requests.Due)
		}
	})
}

func TestALongJourneyIsCutShortAtTheEnd(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, time.Minute, after(ms))
		r.start(engine.Config{Load: load(knobs{engine.Rate: 2}), Duration: 5 * time.Second}, s.Server)
		same(r, "journeys", r.finishJourneys(s).Paced().Requests, stats.Requests{Due: 10, Cancelled: 10})
		if age := r.Snapshot().Age; age > 7*time.Second {
			r.Errorf("the run took %v", age)
		}
	})
}

func TestTheLimitLeavesTheLastThinkingOutOfTheThroughput(t *testing.T) {
	for _, knobs := range []knobs{{engine.Rate: 10}, {engine.Users: 20}} {
		onShards(t, func(r *rig) {
			s := newShop(r, time.Second, after(ms))
			r.start(engine.Config{Load: load(knobs), Requests: 40}, s.Server)
			near(r, "throughput", r.finishJourneys(s).PacedThroughput(), 10)
		})
	}
}

func TestAnIntervalIsEachUsersOwnBeat(t *testing.T) {
	onShards(t, func(r *rig) {
		made := map[int]int{}
		s := newShop(r, 0, func(q sim.Request) sim.Reply {
			if q.User == 17 {
				return sim.Reply{Cause: "wrong password"}
			}
			if q.Op == 0 {
				made[q.User]++
			}
			return sim.Reply{After: time.Duration(1+q.User) * ms}
		})
		beat := load(knobs{engine.Users: 20})
		beat.Interval = 500 * ms
		r.start(engine.Config{Load: beat, Duration: 3 * time.Second}, s.Server)
		same(r, "journeys", r.finishJourneys(s).Paced().Requests, stats.Requests{Due: 120, OK: 114, Unsent: 6})
		for _, n := range made {
			same(r, "a user's journeys", n, 6)
		}
	})
}

func TestJourneysThatWaitAsARateIsTurnedOffAreMade(t *testing.T) {
	onShards(t, func(r *rig) {
		s := newShop(r, 0, after(10*ms))
		r.start(engine.Config{Load: load(knobs{engine.Rate: 1000, engine.Users: 2}), Duration: 15 * time.Second}, s.Server)
		time.Sleep(time.Second)
		r.set(engine.Rate, 0)
		time.Sleep(time.Second)
		unsent := r.target().Paced().Requests.Unsent
		same(r, "unsent", r.finishJourneys(s).Paced().Requests.Unsent, unsent)
	})
}
