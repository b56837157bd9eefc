package search_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search"
)

// A searchRun is a search on simulated time.
type searchRun struct {
	search  search.Config
	load    engine.Load
	config  engine.Config
	machine sim.Machine
}

func byRate(t *testing.T, slo string) searchRun {
	q := searchRun{search: search.Config{By: engine.Rate}, load: engine.DefaultLoad()}
	if slo != "" {
		q.search.Objective = objective(t, slo)
	}
	return q
}

func (q searchRun) simulate(t *testing.T, targets ...*sim.Server) (f search.Result, last engine.Snapshot) {
	if testing.Short() {
		t.Skip("a whole search is minutes of simulated load")
	}
	synctest.Test(t, func(t *testing.T) {
		q.config.Load, q.config.Driver, q.config.Threads = q.search.First(q.load), q.machine.Driver(), 1
		for _, target := range targets {
			q.config.Workloads = append(q.config.Workloads, protocol.Workload(target))
		}
		c, err := engine.Start(q.config)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		f = q.search.Run(ctx, c, func(search.Result) {})
		last = c.Stop(t.Context())
	})
	return f, last
}

func (q searchRun) run(t *testing.T, targets ...*sim.Server) (search.Result, engine.Snapshot) {
	t.Helper()
	result, last := q.simulate(t, targets...)
	t.Logf("%s after %v: %s\n%s", result.Verdict, result.Elapsed, result.Text, path(result, last))
	checkRecords(t, result, last)
	return result, last
}

func wantFound(t *testing.T, f search.Result, capacity float64) {
	t.Helper()
	if f.Verdict != search.Found || f.Capacity > 1.01*capacity || f.Capacity*(1+f.Margin) < capacity || f.FailedAt <= f.Capacity {
		t.Errorf("got %s between %v and %v, want %v within the margin", f.Verdict, f.Capacity, f.FailedAt, capacity)
	}
}

func wantAtLeast(t *testing.T, f search.Result, kind search.LimitKind, words string) {
	t.Helper()
	if f.Verdict != search.AtLeast || f.Limit.Kind != kind || f.FailedAt != 0 || !strings.Contains(f.Text, words) {
		t.Errorf("got %s, limited by %q, failing at %v; want at_least, %q, and the words %q", f.Verdict, f.Limit.Kind, f.FailedAt, kind, words)
	}
}

// A line serves one request at a time, and its replies then travel for a millisecond.
type line struct{ freeAt float64 }

func (l *line) serve(r sim.Request, work float64) sim.Reply {
	l.freeAt = max(l.freeAt, r.At.Seconds()) + work
	return sim.Reply{After: time.Duration(l.freeAt*1e9) - r.At + ms}
}

func fixedQueue(capacity float64) *sim.Server {
	var l line
	return &sim.Server{Serve: func(r sim.Request) sim.Reply { return l.serve(r, 1/capacity) }}
}

func randomQueue(capacity float64, seed uint64) *sim.Server {
	var l line
	random := rand.New(rand.NewPCG(seed, 0))
	return &sim.Server{Serve: func(r sim.Request) sim.Reply { return l.serve(r, random.ExpFloat64()/capacity) }}
}

// randomQueueKnee is the even rate at which randomQueue's p99 reaches limit. In a
// D/M/1 queue the time in the system is exponential, at capacity x (1 - s), where
// s = exp(-capacity x (1 - s) / rate).
func randomQueueKnee(capacity float64, limit time.Duration) float64 {
	decay := math.Log(100) / (limit - ms).Seconds()
	return -decay / math.Log(1-decay/capacity)
}

// limiter is a token bucket that holds burst seconds of its rate.
func limiter(capacity, burst float64) *sim.Server {
	var emptyAt float64
	return &sim.Server{Serve: func(r sim.Request) sim.Reply {
		next := max(emptyAt, r.At.Seconds()-burst) + 1/capacity
		if next > r.At.Seconds() {
			return sim.Reply{After: ms / 10, Cause: "HTTP 429"}
		}
		emptyAt = next
		return sim.Reply{After: ms}
	}}
}

// collapsing falls to a third of its capacity once it is 200 ms behind, and stays
// there until it has been out of trouble for 3 s.
func collapsing(capacity float64) *sim.Server {
	var l line
	var until time.Duration
	return &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if l.freeAt-r.At.Seconds() > 0.2 {
			until = r.At + 3*time.Second
			return sim.Reply{After: 200 * ms, Cause: "HTTP 503"}
		}
		if r.At < until {
			return l.serve(r, 3/capacity)
		}
		return l.serve(r, 1/capacity)
	}}
}

func stalling(capacity float64, at, stall time.Duration) *sim.Server {
	var l line
	return &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if r.At >= at {
			l.freeAt = max(l.freeAt, (at + stall).Seconds())
		}
		return l.serve(r, 1/capacity)
	}}
}

func TestSearchFindsKnownCapacities(t *testing.T) {
	for _, capacity := range []float64{50, 1650} {
		limit := max(20*ms, time.Duration(10/capacity*1e9))
		for _, c := range []struct {
			name   string
			target *sim.Server
			limit  time.Duration
		}{
			{"fixed queue", fixedQueue(capacity), limit},
			{"fixed queue, loose objective", fixedQueue(capacity), 5 * time.Second},
			{"limiter", limiter(capacity, 0.05), limit},
			{"limiter with a second's burst", limiter(capacity, 1), limit},
			{"collapse", collapsing(capacity), limit},
			{"stall", stalling(capacity, 3*time.Second, time.Second), limit},
		} {
			t.Run(fmt.Sprint(c.name, " of ", capacity), func(t *testing.T) {
				q := byRate(t, "p99<"+c.limit.String())
				if capacity > 1000 {
					q.machine.Grain = ms
				}
				f, _ := q.run(t, c.target)
				wantFound(t, f, capacity)
				if usual := c.name == "fixed queue" && capacity > 1000; usual && f.Elapsed > time.Minute || f.Margin > 0.2 {
					t.Errorf("it took %v, for a margin of %v", f.Elapsed, f.Margin)
				}
			})
		}
	}
}

func TestSearchOnARandomQueue(t *testing.T) {
	q := byRate(t, "p99<40ms")
	q.machine.Grain = ms / 2
	f, _ := q.run(t, randomQueue(730, 1))
	wantFound(t, f, randomQueueKnee(730, 40*ms))
}

// At low rates the samples of a whole search cannot pin a random queue's tail down.
func TestAnAnswerFromFewSamplesStatesItsMargin(t *testing.T) {
	f, _ := byRate(t, "p99<200ms").run(t, randomQueue(100, 2))
	wantFound(t, f, randomQueueKnee(100, 200*ms))
	if f.Margin > 0.1 != strings.Contains(f.Text, fmt.Sprintf("up to %.0f%% higher", 100*f.Margin)) {
		t.Errorf("the margin is %v", f.Margin)
	}
}

func TestAQuickOperationHidesNoQueue(t *testing.T) {
	mix := func() *sim.Server {
		var l line
		return &sim.Server{Operations: []string{"list", "item"}, Weights: protocol.Weights{6, 10}, Serve: func(r sim.Request) sim.Reply {
			if r.Op == 1 {
				return sim.Reply{After: ms}
			}
			return l.serve(r, 1.0/400)
		}}
	}
	q := byRate(t, "p99<500ms")
	f, _ := q.run(t, mix())
	wantFound(t, f, 400/0.6)

	q.search.By, q.load.ThinkMin, q.load.ThinkMax = engine.Users, 350*ms, 350*ms
	if f, _ = q.run(t, mix()); f.Capacity < 360 || f.Capacity > 430 {
		t.Error("the queue reaches 500 ms at about 420 users")
	}

	q = byRate(t, "item:p99<5ms,list:p99<500ms")
	if f, _ = q.run(t, mix()); !strings.Contains(f.Text, "at item:p99 1 ms") {
		t.Error("the answer does not give the named figure")
	}
}

func TestABurstAllowanceIsNoCapacity(t *testing.T) {
	for _, c := range []struct{ rate, burst float64 }{{10, 20}, {100, 30}, {500, 3}} {
		f, _ := byRate(t, "p99<200ms").run(t, limiter(c.rate, c.burst))
		wantFound(t, f, c.rate)
	}
}

func TestAQuotaThatIsRenewedIsNoCapacity(t *testing.T) {
	used := map[time.Duration]int{}
	f, _ := byRate(t, "p99<200ms").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		minute := r.At.Truncate(time.Minute)
		if used[minute]++; used[minute] > 6000 {
			return sim.Reply{Cause: "HTTP 429"}
		}
		return sim.Reply{After: ms}
	}})
	wantFound(t, f, 101)
}

func TestRareHangsFailAStep(t *testing.T) {
	var recent []time.Duration
	served := 0
	q := byRate(t, "p99<200ms,errors<0.1%")
	q.search.MaxRate = 400
	f, _ := q.run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		recent = append(slices.DeleteFunc(recent, func(at time.Duration) bool { return at < r.At-time.Second }), r.At)
		served++
		return sim.Reply{After: ms, Hang: len(recent) > 100 && served%200 == 0}
	}})
	wantFound(t, f, 100)
}

func TestFailuresAtEveryLoadAreCalledThatWithinAMinute(t *testing.T) {
	served := 0
	f, _ := byRate(t, "p99<200ms").run(t, &sim.Server{Serve: func(sim.Request) sim.Reply {
		if served++; served%50 == 0 {
			return sim.Reply{After: ms, Cause: "HTTP 500"}
		}
		return sim.Reply{After: ms}
	}})
	words := regexp.MustCompile(`: (1\.9|2)\S*% of requests fail at every load tried.*HTTP 500.*errors<4%`)
	if f.Verdict != search.None || f.Elapsed > time.Minute || !words.MatchString(f.Text) {
		t.Errorf("got %s after %v", f.Verdict, f.Elapsed)
	}
}

func TestRandomFailuresAreMostlyCalledThatWithinAMinute(t *testing.T) {
	var times []time.Duration
	for seed := range uint64(20) {
		chance := rand.New(rand.NewPCG(seed, 0))
		f, _ := byRate(t, "p99<200ms").simulate(t, &sim.Server{Serve: func(sim.Request) sim.Reply {
			if chance.Float64() < 0.02 {
				return sim.Reply{After: ms, Cause: "HTTP 500"}
			}
			return sim.Reply{After: ms}
		}})
		if times = append(times, f.Elapsed); f.Verdict != search.None || !strings.Contains(f.Text, "at every load tried") {
			t.Errorf("seed %d: %s", seed, f.Text)
		}
	}
	if slices.Sort(times); times[len(times)*2/3] > time.Minute {
		t.Errorf("the searches took %v", times)
	}
}

func TestPausesAtEveryLoadAreCalledThat(t *testing.T) {
	var l line
	f, _ := byRate(t, "p99<1s").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if next := r.At.Truncate(20*time.Second) + 20*time.Second; next-r.At < 1500*ms {
			l.freeAt = max(l.freeAt, next.Seconds())
		}
		return l.serve(r, 1.0/150)
	}})
	if f.Verdict != search.None || !strings.Contains(f.Text, "too slow at every load tried") {
		t.Errorf("got %s", f.Verdict)
	}
}

func TestALuckyHoldAtALowLoadIsNoCapacity(t *testing.T) {
	rare := func(reply sim.Reply) *sim.Server {
		var l line
		return &sim.Server{Operations: []string{"usual", "rare"}, Weights: protocol.Weights{0.996, 1}, Serve: func(r sim.Request) sim.Reply {
			if r.Op == 1 {
				return reply
			}
			return l.serve(r, 1.0/80)
		}}
	}
	for slo, target := range map[string]*sim.Server{
		"p99<1s":             rare(sim.Reply{Cause: "HTTP 500"}),
		"rare:p99<1s":        rare(sim.Reply{After: 3 * time.Second}),
		"p99<1s,errors<0.1%": rare(sim.Reply{Cause: "HTTP 500"}),
	} {
		if f, _ := byRate(t, slo).run(t, target); f.Verdict != search.None || !strings.Contains(f.Text, "at every load tried") {
			t.Errorf("%s: %s", slo, f.Text)
		}
	}
}

func TestMaxUsersBoundsASearch(t *testing.T) {
	q := byRate(t, "p99<100ms")
	q.search.By, q.search.MaxUsers, q.load.Interval = engine.Users, 100, time.Second
	f, _ := q.run(t, sim.Constant(ms))
	wantAtLeast(t, f, search.CeilingLimit, "Holds at least 100 users (100/s) at p99 1 ms. Limited by --max-users 100")
}

func TestASearchEndsWhateverTheTargetDoes(t *testing.T) {
	for seed := range uint64(2) {
		var l line
		chance, nextStall := rand.New(rand.NewPCG(seed, 0)), time.Duration(0)
		f, _ := byRate(t, "p99<50ms").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
			if r.At >= nextStall {
				l.freeAt = max(l.freeAt, r.At.Seconds()) + 0.3*chance.Float64()
				nextStall = r.At + time.Duration(chance.ExpFloat64()*float64(2*seed+1)*1e9)
			}
			return l.serve(r, 1.0/300)
		}})
		if f.Stopped || f.Capacity > 315 {
			t.Errorf("after %v: %s", f.Elapsed, f.Text)
		}
	}
}

func TestOneStallNeverDecides(t *testing.T) {
	for at := 2 * time.Second; at < 40*time.Second; at += 13 * time.Second {
		for _, stall := range []time.Duration{80 * ms, 2 * time.Second} {
			t.Run(fmt.Sprint(stall, " at ", at), func(t *testing.T) {
				f, _ := byRate(t, "p99<20ms").run(t, stalling(600, at, stall))
				wantFound(t, f, 600)
			})
		}
	}
}

func TestASlowSpellIsNoLimiter(t *testing.T) {
	var l line
	f, _ := byRate(t, "p99<200ms").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if 9*time.Second < r.At && r.At < 30*time.Second {
			return l.serve(r, 1.0/250)
		}
		return l.serve(r, 1.0/440)
	}})
	wantFound(t, f, 440)
}

func TestABurstThatOneOperationBorrowsIsNoCapacity(t *testing.T) {
	logins := limiter(50, 30).Serve
	f, _ := byRate(t, "p99<200ms").run(t, &sim.Server{Operations: []string{"login", "item"}, Weights: protocol.Weights{1, 5}, Serve: func(r sim.Request) sim.Reply {
		if r.Op == 0 {
			return logins(r)
		}
		return sim.Reply{After: ms}
	}})
	wantFound(t, f, 260) // 5% of the logins are 1% of the requests
}

func TestSearchStopsAtTheCeiling(t *testing.T) {
	q := byRate(t, "p99<20ms")
	q.search.MaxRate = 1234
	f, last := q.run(t, sim.Constant(ms))
	wantAtLeast(t, f, search.CeilingLimit, "Holds at least 1,234/s at p99 1 ms. Limited by --max-rate")
	for _, step := range last.Targets[0].Steps {
		if step.Load.Rate > 1234 {
			t.Errorf("step %d asked for %v", step.ID, step.Load.Rate)
		}
	}

	// In a closed loop, 2 ms a reply makes 500/s a user.
	q.search.By, q.search.MaxRate = engine.Users, 2600
	f, _ = q.run(t, sim.Constant(2*ms))
	if wantAtLeast(t, f, search.CeilingLimit, "5 users (2,500/s)"); f.Trials[len(f.Trials)-1].Value != 5 {
		t.Error("it went beyond 5 users")
	}
}

func TestAProtocolsOwnLimitIsNotTheTargetsCapacity(t *testing.T) {
	var last time.Duration
	f, _ := byRate(t, "p99<20ms").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if r.At-last < 10*ms {
			return sim.Reply{Cause: protocol.CauseOwnLimit + "one call"}
		}
		last = r.At
		return sim.Reply{After: ms}
	}})
	wantAtLeast(t, f, search.MachineLimit, "it met knee's limit of one call")
}

func TestAKnobIsNeverTheTargetsCapacity(t *testing.T) {
	// Service time rises with the requests in flight, and throughput still does too.
	var ends []time.Duration
	crowded := &sim.Server{Serve: func(r sim.Request) sim.Reply {
		ends = slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= r.At })
		delay := 10*ms + time.Duration(len(ends))*2*ms
		ends = append(ends, r.At+delay)
		return sim.Reply{After: delay}
	}}
	for _, c := range []struct {
		name     string
		load     engine.Load
		maxUsers int
		target   *sim.Server
		want     float64
		words    string
	}{
		{"connections", load(knobs{engine.Connections: 10}), 0, sim.Constant(50 * ms), 200, "Limited by connections"},
		{"users", load(knobs{engine.Users: 10, engine.Connections: 50}), 0, sim.Constant(50 * ms), 200, "Limited by users"},
		{"max-users", engine.DefaultLoad(), 20, sim.Constant(50 * ms), 400, "Limited by --max-users"},
		{"a target that slows", load(knobs{engine.Connections: 10}), 0, crowded, 357, "Limited by connections"},
	} {
		t.Run(c.name, func(t *testing.T) {
			q := byRate(t, "p99<100ms")
			q.load, q.config.MaxUsers = c.load, c.maxUsers
			f, _ := q.run(t, c.target)
			if wantAtLeast(t, f, search.KnobLimit, c.words); f.Capacity > c.want*1.005 || f.Capacity < c.want*0.9 {
				t.Errorf("got at least %v, want %v", f.Capacity, c.want)
			}
		})
	}
}

func TestAFullWindowAtASaturatedTargetIsItsCapacity(t *testing.T) {
	q := byRate(t, "p99<100ms")
	q.load = load(knobs{engine.Connections: 10})
	f, _ := q.run(t, fixedQueue(900))
	wantFound(t, f, 900)

	// Coarse timers send in bursts, so that requests wait even in the steps that pass.
	q = byRate(t, "p99<20ms")
	q.config.MaxUsers, q.machine.Grain = 100, ms
	f, _ = q.run(t, fixedQueue(5000))
	wantFound(t, f, 5000)
}

func TestWhatTheNextStepWithdrawsFailsNothing(t *testing.T) {
	// Requests wait up to 200 ms for the one connection, well within the objective.
	var served int
	q := byRate(t, "p99<1s")
	q.load, q.search.MaxRate = load(knobs{engine.Connections: 1}), 160
	f, _ := q.run(t, &sim.Server{Serve: func(sim.Request) sim.Reply {
		if served++; served%40 == 0 {
			return sim.Reply{After: 200 * ms}
		}
		return sim.Reply{After: ms / 10}
	}})
	wantAtLeast(t, f, search.CeilingLimit, "Holds at least 160/s")
}

func TestThisMachineIsNeverTheTargetsCapacity(t *testing.T) {
	t.Run("CPU", func(t *testing.T) {
		q := byRate(t, "p99<20ms")
		q.machine.Cost = 2 * ms
		f, _ := q.run(t, sim.Constant(ms))
		if wantAtLeast(t, f, search.MachineLimit, "Limited by this machine: knee is out of CPU"); f.Capacity > 505 || f.Capacity < 465 {
			t.Errorf("got at least %v, want what one core can send, 500", f.Capacity)
		}
	})
	t.Run("a target that starves with knee", func(t *testing.T) {
		q, target := byRate(t, "p99<200ms"), fixedQueue(300)
		q.machine.Grain = 8 * ms
		f, _ := q.run(t, target)
		wantFound(t, f, 300)
		target = fixedQueue(300)
		target.Local = true
		f, _ = q.run(t, target)
		wantAtLeast(t, f, search.MachineLimit, "the target shares it")
	})
	t.Run("a target that sleeps for far longer than knee waits", func(t *testing.T) {
		q, target := byRate(t, "p99<1s"), sim.Queue(8, func() time.Duration { return 100 * ms })
		q.machine.Grain, target.Local = 8*ms, true
		f, _ := q.run(t, target)
		wantFound(t, f, 80)
	})
	t.Run("pauses that no long hold escapes", func(t *testing.T) {
		var l line
		q := byRate(t, "p99<200ms")
		q.machine.Grain = 8 * ms
		f, _ := q.run(t, &sim.Server{Local: true, Serve: func(r sim.Request) sim.Reply {
			l.freeAt = max(l.freeAt, (r.At.Truncate(5*time.Second) + 500*ms).Seconds())
			return l.serve(r, 1.0/300)
		}})
		if f.Capacity != 0 || !strings.Contains(f.Text, "Limited by this machine") || f.Elapsed > 2*time.Minute {
			t.Errorf("it took %v", f.Elapsed)
		}
	})
	t.Run("late timers", func(t *testing.T) {
		q := byRate(t, "p99<20ms")
		q.machine.Grain = 30 * ms
		f, _ := q.run(t, sim.Constant(ms))
		if f.Verdict == search.Found || f.FailedAt != 0 || !strings.Contains(f.Text, "Limited by this machine") {
			t.Error("the target was blamed")
		}
	})
	for _, by := range []engine.Knob{engine.Rate, engine.Connections} {
		t.Run("files, by "+by.String(), func(t *testing.T) {
			q, target := byRate(t, "p99<100ms"), acceptsUpTo(30, syscall.EMFILE)
			q.search.By = by
			f, _ := q.run(t, target)
			wantAtLeast(t, f, search.MachineLimit, "out of file descriptors")
		})
	}
}

func acceptsUpTo(connections int, refusal error) *sim.Server {
	target := sim.Constant(50 * ms)
	target.Accept = func(_ time.Duration, seat protocol.ConnSlot) error {
		if seat.Index >= connections {
			return refusal
		}
		return nil
	}
	return target
}

func TestSearchByUsersAndConnections(t *testing.T) {
	t.Run("closed loop", func(t *testing.T) {
		q := byRate(t, "p99<100ms")
		q.search.By = engine.Users
		f, _ := q.run(t, fixedQueue(500))
		wantFound(t, f, 49)
	})
	t.Run("on an interval, spawning", func(t *testing.T) {
		q := byRate(t, "p99<100ms")
		q.search.By, q.load.Interval, q.load.SpawnRate = engine.Connections, time.Second, 100
		target := fixedQueue(300)
		target.Sessions = true
		f, _ := q.run(t, target)
		wantFound(t, f, 300)
	})
	t.Run("where opening many at once stalls the target", func(t *testing.T) {
		q := byRate(t, "p99<100ms")
		q.search.By, q.load.Interval = engine.Connections, time.Second
		var freeAt time.Duration
		f, _ := q.run(t, &sim.Server{
			Accept: func(at time.Duration, _ protocol.ConnSlot) error {
				freeAt = max(freeAt, at) + 10*ms
				return nil
			},
			Serve: func(r sim.Request) sim.Reply {
				freeAt = max(freeAt, r.At) + 2*ms
				return sim.Reply{After: freeAt - r.At}
			},
		})
		wantFound(t, f, 500)
	})
	t.Run("idle connections", func(t *testing.T) {
		q := byRate(t, "")
		q.search.By, q.load.Users = engine.Connections, 0
		f, _ := q.run(t, acceptsUpTo(100, syscall.ECONNREFUSED))
		if wantFound(t, f, 100); !strings.Contains(f.Text, "refused") {
			t.Error("it does not say why")
		}
	})
}

func TestSearchDerivesAnObjective(t *testing.T) {
	for _, c := range []struct {
		workers   int
		work      time.Duration
		objective string
	}{{8, 9 * ms, "p99<50ms,errors<1%"}, {100, 3 * time.Second, "p99<20s,errors<1%"}, {1, 180 * ms, "p99<1s,errors<1%"}} {
		q := byRate(t, "")
		q.config.Timeout = time.Minute
		f, _ := q.run(t, sim.Queue(c.workers, func() time.Duration { return c.work }))
		wantFound(t, f, float64(c.workers)/c.work.Seconds())
		if !f.Derived || !strings.Contains(f.Text, c.objective+", was derived") {
			t.Errorf("want the objective %s", c.objective)
		}
	}
}

func TestSearchThatNothingPasses(t *testing.T) {
	var served int
	for words, target := range map[string]*sim.Server{
		"p99 50 ms":   sim.Constant(50 * ms),
		"HTTP 500":    {Serve: func(sim.Request) sim.Reply { return sim.Reply{Cause: "HTTP 500"} }},
		"(timed out)": {Serve: func(sim.Request) sim.Reply { served++; return sim.Reply{Hang: served%20 == 0} }},
	} {
		f, _ := byRate(t, "p99<20ms").run(t, target)
		if f.Verdict != search.None || f.Stopped || f.Capacity != 0 || !f.Missed() || !strings.Contains(f.Text, words) {
			t.Errorf("got %s: %s; want none with %q", f.Verdict, f.Text, words)
		}
	}
}

func TestSearchGivesUpOnATargetThatStaysDown(t *testing.T) {
	var l line
	down := false
	f, _ := byRate(t, "p99<20ms").run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if down = down || l.freeAt-r.At.Seconds() > 0.1; down {
			return sim.Reply{Cause: "HTTP 503"}
		}
		return l.serve(r, 1.0/200)
	}})
	if f.Verdict != search.None || f.Capacity != 0 || f.FailedAt != 320 || !strings.Contains(f.Text, "not recovered") {
		t.Errorf("got %s between %v and %v", f.Verdict, f.Capacity, f.FailedAt)
	}
}

func TestSearchOfTwoTargetsFindsTheWeaker(t *testing.T) {
	f, _ := byRate(t, "p99<50ms,rate>=500").run(t, fixedQueue(900), fixedQueue(300))
	if wantFound(t, f, 300); !f.Missed() || !strings.Contains(f.Text, "target B fails") {
		t.Error("it should name the second target, and miss the least rate")
	}
}

func TestUsersThatAreStillRetiringFailNoStep(t *testing.T) {
	q := byRate(t, "p99<200ms")
	q.search.By, q.search.From, q.load.SpawnRate = engine.Users, 100, 1
	f, _ := q.run(t, fixedQueue(100))
	wantFound(t, f, 19)
}

func TestGrowthAtTheSpawnRateIsNotTheTargetsCapacity(t *testing.T) {
	q := byRate(t, "p99<100ms")
	q.load.SpawnRate = 0.05
	f, _ := q.run(t, sim.Constant(50*ms))
	wantAtLeast(t, f, search.KnobLimit, "Limited by spawn-rate")
}

func TestASlowReplyIsNeitherAnErrorNorABacklog(t *testing.T) {
	every := func(n int, reply sim.Reply) *sim.Server {
		var served int
		return &sim.Server{Serve: func(sim.Request) sim.Reply {
			if served++; served > 20 && served%n == 0 {
				return reply
			}
			return sim.Reply{After: ms}
		}}
	}
	q := byRate(t, "p90<20ms")
	q.search.MaxRate = 200
	f, _ := q.run(t, every(20, sim.Reply{After: 8 * time.Second}))
	wantAtLeast(t, f, search.CeilingLimit, "Holds at least 200/s")

	// Each user waits 100 ms for every other.
	q = byRate(t, "errors<1%")
	q.search.By, q.search.From, q.config.Duration = engine.Users, 20, 10*time.Second
	if f, _ = q.run(t, fixedQueue(10)); f.Trials[0].Outcome != search.Pass {
		t.Error("replies that take 2 s were taken for errors")
	}

	// What is older than the limit is slow, though the time-out outlasts it.
	q.search.Objective, q.search.From = objective(t, "p90<20ms"), 200
	q.config.Timeout, q.config.Duration = time.Hour, 40*time.Second
	q.load.ThinkMin, q.load.ThinkMax = time.Second, time.Second
	if f, _ = q.run(t, every(5, sim.Reply{Hang: true})); !strings.Contains(f.Text, "fails at 200 users with p90") {
		t.Error("requests that hang went unseen")
	}
}

func TestRefusalsDoNotCountTowardTheLeastRate(t *testing.T) {
	f, _ := byRate(t, "errors<20%,rate>=110").run(t, limiter(100, 0.05))
	if wantFound(t, f, 125); !f.Missed() || !strings.Contains(f.Text, "(100/s succeeded)") {
		t.Error("only 100/s succeed")
	}
}

func TestASearchStoppedAtOnceJudgesNothing(t *testing.T) {
	q := byRate(t, "p99<20ms")
	q.config.Duration = 500 * ms
	if f, _ := q.run(t, sim.Constant(ms)); !f.Stopped || f.Missed() || f.Text != "The search was stopped before it had judged any load." {
		t.Errorf("stopped %t, missed %t", f.Stopped, f.Missed())
	}
}

func TestAPassingRefusalAtTheCeilingStillLeavesAnAnswer(t *testing.T) {
	q := byRate(t, "p99<50ms")
	q.search.From, q.search.MaxRate = 500, 1000
	var served int
	var last, refusingFrom time.Duration
	f, _ := q.run(t, &sim.Server{Serve: func(r sim.Request) sim.Reply {
		if refusingFrom == 0 && served > 500 && r.At-last <= ms {
			refusingFrom = r.At
		}
		if served, last = served+1, r.At; refusingFrom > 0 && r.At < refusingFrom+6*time.Second && served%16 == 0 {
			return sim.Reply{Cause: "HTTP 503"}
		}
		return sim.Reply{After: ms}
	}})
	if f.Verdict != search.AtLeast || f.Capacity < 900 {
		t.Errorf("got %s at %v", f.Verdict, f.Capacity)
	}
}

func TestAStoppedSearchLeavesNoMoreUsersThanPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, load := search.Config{By: engine.Users, Objective: objective(t, "p99<50ms"), MaxUsers: 100}, engine.DefaultLoad()
		load.SpawnRate, load.ThinkMin, load.ThinkMax = 50, time.Second, time.Second
		c, err := engine.Start(engine.Config{Workloads: []protocol.Workload{sim.Constant(ms)}, Load: config.First(load), Driver: sim.Machine{}.Driver(), Threads: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Stop(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		config.Run(ctx, c, func(r search.Result) {
			if strings.HasPrefix(r.Text, "Confirming 100") {
				cancel()
			}
		})
		if users := c.Snapshot().Load.Users; users != 100 {
			t.Errorf("it left %d users", users)
		}
	})
}
