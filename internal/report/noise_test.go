package report

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/knee/knee/engine/stats"
)

// A noisyTarget returns the latency of each request in turn, at 500 a second.
type noisyTarget func(random *rand.Rand) func() float64

var noisyTargets = map[string]noisyTarget{
	"independent": func(random *rand.Rand) func() float64 {
		return func() float64 { return 10 * math.Exp(0.4*random.NormFloat64()) }
	},
	"queue": func(random *rand.Rand) func() float64 { // one worker, half busy
		wait := 0.0
		return func() float64 {
			latency := wait + random.ExpFloat64()
			wait = max(latency-2, 0)
			return latency
		}
	},
	"drift": func(random *rand.Rand) func() float64 { // of 5%, which forgets itself in a second
		level := 0.05 * random.NormFloat64()
		return func() float64 {
			level = 0.998*level + 0.05*math.Sqrt(1-0.998*0.998)*random.NormFloat64()
			return 10 * math.Exp(level+0.2*random.NormFloat64())
		}
	},
	"stalls": func(random *rand.Rand) func() float64 { // of 100 ms, every 5 s on average
		stall := 0.0
		return func() float64 {
			if stall = max(stall-2, 0); random.IntN(2500) == 0 {
				stall = 100
			}
			return stall + 10*math.Exp(0.2*random.NormFloat64())
		}
	},
}

func (target noisyTarget) run(random *rand.Rand, slower float64) *Report {
	next := target(random)
	return blocked(func(int) (s stats.Stats) {
		s.Requests.Due, s.Requests.OK, s.Replies = 500, 500, 500
		for range 500 {
			s.Latency.Record(time.Duration(slower * next() * float64(ms)))
		}
		return s
	})
}

func TestFalseAlarmsAreRareAndRegressionsAreCaught(t *testing.T) {
	pairs := 60
	if os.Getenv("KNEE_THOROUGH") != "" {
		pairs = 1000
	}
	for name, target := range noisyTargets {
		random := rand.New(rand.NewPCG(1, 2))
		var naive, alarms, claims, caught int
		count := func(counter *int, happened bool) {
			if happened {
				*counter++
			}
		}
		for range pairs {
			a, b := target.run(random, 1), target.run(random, 1)
			count(&naive, b.Targets[0].rankedValue(stats.P99) > 1.1*a.Targets[0].rankedValue(stats.P99))
			count(&alarms, compared(t, 0.1, a, b).Failed())
			count(&claims, compared(t, NoTolerance, a, b).Verdict != same)
			count(&caught, compared(t, 0.1, a, target.run(random, 1.2)).Failed())
		}
		t.Logf("%s, of %d pairs: p99 over the limit %d, false alarms %d, false differences %d, 20%% caught %d", name, pairs, naive, alarms, claims, caught)
		if alarms*20 > pairs || claims*12 > pairs || caught*10 < pairs*7 {
			t.Errorf("%s is judged badly", name)
		}
	}
}
