package bench

import (
	"fmt"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

// BenchmarkStreams holds 10,000 event streams, each with an event a second.
func BenchmarkStreams(b *testing.B) {
	l := newLab(b)
	_, memory := l.hold("http://"+l.serve("0", 1, "")+"/events", 10_000, "--stream")
	fmt.Printf("\n10,000 event streams in %.1f MB\n", memory/megabyte)
}

// BenchmarkSubscribers publishes two messages of 2 KB a second to 10,000 subscribers.
func BenchmarkSubscribers(b *testing.B) {
	l := newLab(b)
	redis := testrig.StartRedis(b, "--maxclients", "11000")
	r := l.reportOf(l.launch(lastCore(), "run %s --scenario broadcast -u 2 -c 10k --interval 1s --size 2KB -d 10s --json -", redis.URL))
	target := r.Targets[0]
	fmt.Printf("\n%d of %d deliveries, %d lost, at p99 %.0f ms\n", target.Counters["received"], target.Counters["expected"], target.Counters["lost"], target.Latency.P99)
}
