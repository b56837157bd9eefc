package bench

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/knee/knee/internal/testrig"
)

// BenchmarkStreams holds 10,000 event streams, each with an event a second.
func BenchmarkStreams(b *testing.B) {
	l := newLab(b)
	// Pages that the linker has just written are mapped 2 MB at a time, unlike an installed binary's.
	binary, err := os.Open(testrig.Binary(b))
	testrig.Check(b, err)
	defer binary.Close()
	testrig.Check(b, errors.Join(binary.Sync(), unix.Fadvise(int(binary.Fd()), 0, 0, unix.FADV_DONTNEED)))
	// It takes the heap most of a minute to reach its size.
	_, memory := l.hold("http://"+l.serve("0", 1, "")+"/events", 10_000, "--stream", 90*time.Second)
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
