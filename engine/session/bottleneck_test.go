package session_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/driver/sim"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/search/bottleneck"
	"github.com/knee/knee/engine/session"
	"github.com/knee/knee/engine/stats"
)

// An app spends CPU on a request, on its one thread, and then holds a place in a pool.
type app struct {
	cpu, hold     time.Duration
	pool          int
	random        bool // both times vary
	process, page bool // what is watched
	hidesPool     bool
	showsQueue    bool // even so
	clipsLoad     bool // a gauge of the load that stops where the pool does
	spins         bool // another thread is always busy
	noise         int  // series
	rand          *rand.Rand

	mu       sync.Mutex
	cpuFree  time.Time
	poolFree []time.Time
	jobs     []job
	came     float64 // since the last sample
	worked   time.Duration
	reported time.Duration
	took     time.Duration
	readings []stats.Reading
	sampled  time.Time
}

type job struct{ waits, holds, ends time.Time }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (a *app) server() *sim.Server {
	a.poolFree = make([]time.Time, a.pool)
	if a.rand == nil {
		a.rand = rand.New(rand.NewPCG(1, 1))
	}
	draw := func(mean time.Duration) time.Duration {
		if a.random {
			return time.Duration(float64(mean) * (0.5 + a.rand.ExpFloat64()/2))
		}
		return mean
	}
	return &sim.Server{Serve: func(sim.Request) sim.Reply {
		a.mu.Lock()
		defer a.mu.Unlock()
		now, cost := time.Now(), draw(a.cpu)
		a.came++
		a.cpuFree, a.worked = later(a.cpuFree, now).Add(cost), a.worked+cost
		next := slices.Index(a.poolFree, slices.MinFunc(a.poolFree, time.Time.Compare))
		j := job{waits: a.cpuFree, holds: later(a.poolFree[next], a.cpuFree)}
		j.ends = j.holds.Add(draw(a.hold))
		a.poolFree[next], a.jobs, a.took = j.ends, append(a.jobs, j), j.ends.Sub(now)
		return sim.Reply{After: a.took}
	}}
}

func (*app) Problems() []string { return nil }
func (*app) Watch(string) error { return nil }

func (a *app) Readings() []stats.Reading {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	span := now.Sub(a.sampled)
	if span < time.Second/2 {
		return a.readings
	}
	a.jobs = slices.DeleteFunc(a.jobs, func(j job) bool { return !j.ends.After(now) })
	var inUse, waiting, old float64
	for _, j := range a.jobs {
		if now.Sub(j.waits) > 3*(a.cpu+a.hold) {
			old++
		}
		if !j.holds.After(now) {
			inUse++
		} else if !j.waits.After(now) {
			waiting++
		}
	}
	done := a.worked - max(a.cpuFree.Sub(now), 0)
	thread := (done - a.reported).Seconds() / span.Seconds()
	cores, served := thread, min(thread/a.cpu.Seconds(), float64(a.pool)/a.hold.Seconds())
	if a.spins {
		cores, thread = cores+1, 1
	}
	a.readings, a.reported, a.sampled = nil, done, now
	if a.process {
		a.readings = []stats.Reading{
			{Source: "app", Name: stats.CPU, Unit: stats.Cores, Value: cores, Limit: 4, At: now, Span: span},
			{Source: "app", Name: stats.BusiestThread, Unit: stats.Share, Value: thread, At: now, Span: span},
			{Source: "app", Name: stats.ThreadDemand, Role: stats.Hidden, Value: thread, At: now, Span: span},
		}
	}
	gauge := func(name string, value float64) {
		if a.page {
			a.readings = append(a.readings, stats.Reading{Source: "page", Name: name, Unit: stats.Count, Role: stats.Series, Value: value, At: now})
		}
	}
	if !a.hidesPool {
		gauge("pool_in_use", inUse)
	}
	if !a.hidesPool || a.showsQueue {
		gauge("pool_waiting", waiting)
	}
	gauge("workers_busy", min(float64(len(a.jobs)), float64(3*a.pool))) // held while they wait
	gauge("in_flight", float64(len(a.jobs)))
	gauge("replies_a_second", 20*math.Round(served/20))
	gauge("slow_requests", old)
	if a.clipsLoad {
		gauge("traffic_level", min(math.Floor(a.came/span.Seconds()*a.hold.Seconds()), float64(a.pool)))
	}
	a.came = 0
	gauge("last_ms", float64(a.took.Milliseconds()))
	gauge("cached", min(a.worked.Seconds()/a.cpu.Seconds(), 20))
	gauge("cron_running", float64(now.Unix()/7%2))
	for i := range a.noise {
		gauge(fmt.Sprint("noise_", i), float64(a.rand.IntN(2+i%4)))
	}
	return a.readings
}

func (a *app) explained(t *testing.T, s setup) (target session.TargetState) {
	s.watcher = a
	s.run(t, a.server(), func(_ *testing.T, run *session.Session) { target = last(run).Targets[0] })
	return target
}

var finding = setup{load: engine.DefaultLoad(), slo: "p99<200ms", find: true}

func TestAPoolIsNamedWithItsEvidenceAndCPUIsRuledOut(t *testing.T) {
	got := (&app{cpu: 2 * ms, hold: 32 * ms, pool: 4, process: true, page: true, noise: 50}).explained(t, finding)
	want := regexp.MustCompile(`^The CPU of app is not the limit \(0.2\d of 4 cores\). At the knee pool_in_use stopped at 4 and pool_waiting rose from 0 to \d+. That is a correlation`)
	if b := got.Bottleneck; b.Kind != bottleneck.Metric || b.Name != "pool_in_use" || !want.MatchString(b.Text) {
		t.Errorf("got %+v", b)
	}
	usage := got.Usage[got.Best]
	near(t, "the cost of a request", usage.Cost.Seconds(), 0.002)
	if len(usage.Readings) != 3 || usage.Readings[1].Name != "pool_in_use" || usage.Readings[1].Value < 3 {
		t.Errorf("the answer's step shows %+v", usage.Readings)
	}
	if !slices.ContainsFunc(got.Readings, func(r stats.Reading) bool { return r.Name == "pool_waiting" }) || len(got.Readings) != 4 {
		t.Errorf("the gauges are %+v", got.Readings)
	}
}

// Work of a fixed length never queues under the knee, so only its size tells its queue from a count of slow requests.
func TestAQueueIsNamedWithoutItsPool(t *testing.T) {
	got := (&app{cpu: ms, hold: 60 * ms, pool: 12, process: true, page: true, hidesPool: true, showsQueue: true}).explained(t, finding)
	if b := got.Bottleneck; b.Kind != bottleneck.Metric || b.Name != "pool_waiting" {
		t.Errorf("got %+v", b)
	}
}

func TestAGaugeOfTheLoadIsNoPool(t *testing.T) {
	got := (&app{cpu: ms, hold: 60 * ms, pool: 6, process: true, page: true, hidesPool: true, clipsLoad: true}).explained(t, finding)
	if b := got.Bottleneck; b.Kind != bottleneck.Unknown || strings.Contains(b.Text, "traffic_level") {
		t.Errorf("got %+v", b)
	}
}

func TestNoDrawnTargetGetsAWrongReason(t *testing.T) {
	draws := 12
	if os.Getenv("KNEE_THOROUGH") != "" {
		draws = 200
	}
	var right, shown int
	for seed := range draws {
		r := rand.New(rand.NewPCG(uint64(seed), 18))
		coin := func(heads int) bool { return r.IntN(100) < heads }
		capacity, room := 60+140*r.Float64(), 1.3+3*r.Float64()*r.Float64()
		a := &app{pool: 2 + r.IntN(12), random: coin(50), process: coin(70), page: coin(70), hidesPool: coin(30), spins: coin(10), noise: r.IntN(3) * 150, rand: r}
		cpuBound, each := coin(40), float64(time.Second)/capacity
		truth, visible := "metric pool_", a.page && !a.hidesPool
		if a.cpu, a.hold = time.Duration(each/room), time.Duration(each*float64(a.pool)); cpuBound {
			a.cpu, a.hold, truth, visible = time.Duration(each), time.Duration(each*float64(a.pool)/room), "thread app", a.process && !a.spins
		}
		s := finding
		s.slo = fmt.Sprintf("p99<%dms", (a.cpu+a.hold).Milliseconds()*int64(5+r.IntN(10)))
		switch r.IntN(4) {
		case 0:
			s.byUsers, s.load.ThinkMax = true, time.Duration(r.IntN(2))*300*ms
		case 1:
			s.find, s.ramp = false, "rate=20..320x2/6s"
		}
		b := a.explained(t, s).Bottleneck
		got := string(cmp.Or(b.Kind, bottleneck.Unknown)) + " " + b.Name
		if visible {
			shown++
		}
		switch {
		case cpuBound && strings.Contains(b.Text, "not the limit"), !strings.HasPrefix(got, truth) && got != "unknown ":
			t.Errorf("seed %d, which is limited by %s: %s: %s", seed, truth, got, b.Text)
		case got != "unknown ":
			right++
		case visible && testing.Verbose():
			t.Logf("seed %d (%s, %+v, pool %d, room %.1f): %s", seed, truth, []any{s.byUsers, s.ramp, a.random, a.noise}, a.pool, room, b.Text)
		}
	}
	if t.Logf("of %d targets %d showed their limit, and %d were named", draws, shown, right); 2*right < shown {
		t.Error("that is too few")
	}
}

func TestWhatTheClientAloneCanTell(t *testing.T) {
	refusing := func(cause string) *sim.Server {
		var free time.Duration
		return &sim.Server{Serve: func(r sim.Request) sim.Reply {
			if free > r.At+100*ms {
				return sim.Reply{After: ms, Cause: cause}
			}
			free = max(free, r.At) + 10*ms
			return sim.Reply{After: 2 * ms}
		}}
	}
	// slowPart queues the requests that pick it, at 50 a second.
	slowPart := func(s *sim.Server, picks func(sim.Request) bool) *sim.Server {
		queued := sim.Queue(1, func() time.Duration { return 20 * ms }).Serve
		s.Unordered, s.Serve = true, func(r sim.Request) sim.Reply {
			if picks(r) {
				return queued(r)
			}
			return sim.Reply{After: 5 * ms}
		}
		return s
	}
	few := sim.Constant(100 * ms)
	few.MaxServed = 15
	mix := &sim.Server{Operations: []string{"/fast", "/search"}, Weights: protocol.Weights{1, 2}}
	for name, c := range map[string]struct {
		target *sim.Server
		kind   bottleneck.Kind
		text   string
	}{
		"a limiter":          {refusing("HTTP 429"), bottleneck.Limiter, "refused the excess with HTTP 429, and served the rest as fast as before"},
		"other errors":       {refusing("HTTP 500"), bottleneck.Unknown, "--watch"},
		"a connection limit": {few, bottleneck.Connections, "served about 1"},
		"a queue":            {queue(100), bottleneck.Unknown, "--watch"},
		"one operation":      {slowPart(mix, func(r sim.Request) bool { return r.Op == 1 }), bottleneck.Unknown, "/search bends first."},
	} {
		s := finding
		if c.target == mix { // a ramp says it too
			s.find, s.ramp = false, "rate=20,40,80,160/5s"
		}
		s.run(t, c.target, func(t *testing.T, run *session.Session) {
			if got := last(run).Targets[0].Bottleneck; got.Kind != c.kind || !strings.Contains(got.Text, c.text) {
				t.Errorf("%s: %+v", name, got)
			}
		})
	}
}

func TestRecovery(t *testing.T) {
	// It is slow from its first overload until a second with few requests.
	sticky := func(few int) *sim.Server {
		var second time.Duration
		var count int
		var stuck bool
		return &sim.Server{Serve: func(r sim.Request) sim.Reply {
			if count++; r.At-second >= time.Second {
				stuck, second, count = count > 300 || stuck && count > few, r.At, 0
			}
			if stuck {
				return sim.Reply{After: 300 * ms}
			}
			return sim.Reply{After: 5 * ms}
		}}
	}
	slowWhen := func(slow func(second, n int) bool) *sim.Server {
		n := 0
		return &sim.Server{Unordered: true, Serve: func(r sim.Request) sim.Reply {
			if n++; slow(int(r.At.Seconds()), n) {
				return sim.Reply{After: 200 * ms}
			}
			return sim.Reply{After: 5 * ms}
		}}
	}
	relapses := slowWhen(func(at, _ int) bool { return at >= 5 && at < 12 || at >= 18 && at < 24 })
	partly := slowWhen(func(at, n int) bool { return at >= 5 && at < 17 && n%6 == 0 })
	const spike = "rate=100/5s; rate=400/5s; rate=100/20s"
	for _, c := range []struct {
		s      setup
		target *sim.Server
		want   string
	}{
		// 1,000 requests are left over, and it has 100 a second to spare.
		{setup{ramp: spike}, queue(200), "After overload it recovered in 10 s, at 100/s."},
		{setup{ramp: "rate=100,300,300.1,100,100,100/5s"}, queue(200), "After overload it recovered in 10 s, at 100/s."},
		// No reply to the last overload has come when the load falls.
		{setup{ramp: "rate=100/5s; rate=600/3s; rate=500/2s; rate=100/30s"}, queue(200), "After overload it recovered in 18 s, at 100/s."},
		{setup{ramp: spike}, relapses, "recovered in 14 s"},
		{setup{ramp: spike}, partly, "recovered in 7 s"},
		{setup{ramp: spike}, queue(500), "It kept up with 400/s, so there was nothing to recover from."},
		{setup{ramp: spike}, sticky(20), "20 s after overload it had not recovered, at 100/s."},
		{setup{ramp: spike + "; rate=10/10s"}, sticky(20), "After overload it had not recovered in 20 s at 100/s. It did once the load was cut to 10/s"},
		{setup{ramp: "rate=100,400/5s"}, queue(200), ""},
		{finding, sticky(20), "It did once the load was cut to"},
		// No trial has passed before the first overload, which is the worst.
		{finding, sim.Queue(1, func() time.Duration { return 80 * ms }), "recovered in 22 s"},
		{finding, &sim.Server{Serve: func(r sim.Request) sim.Reply { return sim.Reply{After: 5*ms + r.At/(2*time.Second)*time.Second} }}, ""}, // it never recovers
	} {
		c.s.load = at(100)
		c.s.run(t, c.target, func(t *testing.T, run *session.Session) {
			if got := last(run).Targets[0].Recovery.Text; !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("%q: got %q, want %q", c.s.ramp, got, c.want)
			}
		})
	}
}
