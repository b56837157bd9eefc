package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/knee/knee/internal/testrig"
)

var soak = flag.Duration("soak", time.Hour, "how long BenchmarkSoak runs")

// BenchmarkSoak turns a knob at random every two seconds and kills the server about
// once a minute. It prints what knee holds in each tenth of the time.
func BenchmarkSoak(b *testing.B) {
	l := newLab(b)
	redis := testrig.StartRedis(b)
	run := l.launch(lastCore(), "run %s --ratio 1:4 --keys 1000 --rate 1k -c 50 -d %v --json -", redis.URL, *soak+time.Minute)
	run.WaitOutput("connections 50")
	tree, random := running{pid: run.PID()}.tree(), rand.New(rand.NewPCG(1, 2))
	knobs := []struct {
		name string
		most int
	}{{"users", 500}, {"connections", 500}, {"pipeline", 20}, {"rate", 5000}, {"spawn-rate", 1000}}
	turns, restarts, began := 0, 0, time.Now()
	for tenth := range time.Duration(10) {
		var memory []float64
		for ; time.Since(began) < *soak*(tenth+1)/10; turns++ {
			knob := knobs[random.IntN(len(knobs))]
			l.knee.OK("ctl", "set", fmt.Sprint(knob.name, "=", 1+random.IntN(knob.most)))
			if random.IntN(30) == 0 {
				redis.Kill()
				time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
				redis.Restart()
				restarts++
			}
			time.Sleep(2 * time.Second)
			memory = append(memory, resident(tree))
		}
		fmt.Printf("%6v %6.1f MB\n", time.Since(began).Round(time.Second), median(sorted(memory, func(bytes float64) float64 { return bytes / megabyte })))
	}
	l.knee.OK("ctl", "stop")
	fmt.Printf("%d turns, %d restarts; %+v\n", turns, restarts, l.reportOf(run).Targets[0].Requests)
}
