package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"

	"github.com/knee/knee/internal/testrig"
)

var (
	rounds = flag.Int("rounds", 5, "how often each client is measured")
	window = flag.Duration("window", 1500*time.Millisecond, "how long each measurement lasts")
	other  = flag.String("other", "", "another build of knee, to be measured in turn with this one")
)

// A lab has this process and its servers on the first core, and a client on the last.
type lab struct {
	*testing.B
	knee *testrig.Knee
}

func newLab(b *testing.B) lab {
	if runtime.NumCPU() < 2 {
		b.Skip("client and server need a core each")
	}
	l := lab{b, testrig.NewKnee(b)}
	var all, first unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		b.Fatal(err)
	}
	first.Set(0)
	pin(&first)
	b.Cleanup(func() { pin(&all) })
	return l
}

func pin(cores *unix.CPUSet) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetaffinity(id, cores)
	}
}

// A client is a load tester's command line. It must go on until it is killed.
type client struct {
	name      string
	argv      []string
	cores     string // as taskset takes them; empty for the last one
	dashboard bool
	served    func() int64 // by the server's own count
	// open, if not nil, is the server's count of connections, which must reach so many.
	open        func() int64
	connections int64
}

func peer(served func() int64, line string, args ...any) client {
	argv := strings.Fields(fmt.Sprintf(line, args...))
	return client{name: argv[0], argv: argv, served: served}
}

func (l lab) client(name string, served func() int64, line string, args ...any) client {
	c := peer(served, "knee run -d 2m "+line, args...)
	c.name, c.argv[0] = name, testrig.Binary(l)
	return c
}

// A running client is a tree of processes.
type running struct {
	pid  int
	stop func()
}

func (l lab) start(c client) running {
	if c.cores == "" {
		c.cores = lastCore()
	}
	cmd := exec.Command("taskset", append([]string{"-c", c.cores}, c.argv...)...)
	cmd.Env = append(os.Environ(), l.knee.Env...)
	if !c.dashboard {
		p := testrig.Start(l, cmd)
		return running{p.PID(), p.Kill}
	}
	terminal := testrig.StartTerminal(l, 120, 40, cmd)
	pid, _ := strconv.Atoi(strings.TrimSpace(terminal.Show("#{pane_pid}")))
	return running{pid, func() { terminal.Type("q"); terminal.Wait() }}
}

func (r running) tree() []*process.Process {
	tree := []*process.Process{{Pid: int32(r.pid)}}
	for i := 0; i < len(tree); i++ {
		children, _ := tree[i].Children()
		tree = append(tree, children...)
	}
	return tree
}

// cpu reads the processes' CPU clocks, which unlike /proc count nanoseconds.
func cpu(tree []*process.Process) (total time.Duration) {
	for _, p := range tree {
		var t unix.Timespec
		if unix.ClockGettime(^p.Pid<<3|2, &t) == nil {
			total += time.Duration(t.Nano())
		}
	}
	return total
}

func resident(tree []*process.Process) (bytes float64) {
	for _, p := range tree {
		if memory, err := p.MemoryInfo(); err == nil {
			bytes += float64(memory.RSS)
		}
	}
	return bytes
}

// A sample is one look at a client in its steady state.
type sample struct{ perCPUSecond, perSecond, cores, resident float64 }

func (l lab) sample(c client) sample {
	connected := func(n int64) bool { return c.open == nil || c.open() == n }
	idle := c.served()
	run := l.start(c)
	defer testrig.Wait(l, "the connections to close", func() bool { return connected(0) })
	defer run.stop()
	testrig.Wait(l, c.name+" to be under way", func() bool { return c.served() > idle+1000 && connected(c.connections) })
	time.Sleep(*window / 4)
	tree := run.tree()
	served, used, began := c.served(), cpu(tree), time.Now()
	time.Sleep(*window)
	replies, seconds, wall := float64(c.served()-served), (cpu(tree) - used).Seconds(), time.Since(began).Seconds()
	if syscall.Kill(run.pid, 0) != nil {
		l.Fatalf("%s ended too early", c.name)
	}
	return sample{replies / seconds, replies / wall, seconds / wall, resident(tree)}
}

// compare measures the clients in turn, round after round, and prints how the first
// does against each of the others. Those that are not on PATH are left out.
func (l lab) compare(clients ...client) {
	if *other != "" {
		same := clients[0]
		same.name, same.argv = "the other build", append([]string{*other}, same.argv[1:]...)
		clients = append(clients, same)
	}
	clients = slices.DeleteFunc(clients, func(c client) bool {
		_, err := exec.LookPath(c.argv[0])
		if err != nil {
			fmt.Printf("%s: %s is not on PATH\n", l.Name(), c.name)
		}
		return err != nil
	})
	samples := make([][]sample, len(clients))
	for round := range *rounds {
		for turn := range clients {
			i := (round + turn) % len(clients) // so that none is always first
			samples[i] = append(samples[i], l.sample(clients[i]))
		}
	}
	fmt.Printf("\n%s\n%-20s %13s %17s %9s %6s %6s %7s\n", l.Name(), "", "replies/CPU-s", "least..most", "replies/s", "cores", "MB", "ratio")
	var first float64
	for i, c := range clients {
		speeds := sorted(samples[i], func(s sample) float64 { return s.perCPUSecond })
		if i == 0 {
			first = median(speeds)
		}
		fmt.Printf("%-20s %13.0f %17s %9.0f %6.2f %6.1f %6.2fx\n", c.name, median(speeds), fmt.Sprintf("%.0f..%.0f", speeds[0], speeds[len(speeds)-1]),
			median(sorted(samples[i], func(s sample) float64 { return s.perSecond })),
			median(sorted(samples[i], func(s sample) float64 { return s.cores })),
			median(sorted(samples[i], func(s sample) float64 { return s.resident }))/megabyte, ratio(samples[0], samples[i]))
	}
	l.ReportMetric(first, "replies/CPU-s")
	l.ReportMetric(0, "ns/op")
}

// ratio compares within each round, since a machine's speed drifts from one to the next.
func ratio(ours, theirs []sample) float64 {
	ratios := make([]float64, len(ours))
	for round := range ratios {
		ratios[round] = ours[round].perCPUSecond / theirs[round].perCPUSecond
	}
	slices.Sort(ratios)
	return median(ratios)
}

func sorted[T any](samples []T, figure func(T) float64) (figures []float64) {
	for _, s := range samples {
		figures = append(figures, figure(s))
	}
	slices.Sort(figures)
	return figures
}

func median(sorted []float64) float64 { return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2 }
