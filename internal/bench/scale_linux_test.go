package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

const megabyte = 1 << 20

// launch starts knee on the given cores, with its report on standard output.
func (l lab) launch(cores, line string, args ...any) *testrig.Process {
	cmd := exec.Command("taskset", append([]string{"-c", cores, testrig.Binary(l)}, strings.Fields(fmt.Sprintf(line, args...))...)...)
	cmd.Env = append(os.Environ(), l.knee.Env...)
	return testrig.Start(l, cmd)
}

func lastCore() string { return strconv.Itoa(runtime.NumCPU() - 1) }
func allCores() string { return "0-" + lastCore() }

func (l lab) reportOf(run *testrig.Process) (r report.Report) {
	if run.Wait() != 0 || json.Unmarshal([]byte(run.Stdout()), &r) != nil {
		l.Fatal(run.Stderr())
	}
	return r
}

// serve starts knee's built-in targets on a range of ports.
func (l lab) serve(cores string, ports int, more string) (hostAndPorts string) {
	first := testrig.Ports(l, ports)
	hostAndPorts = testrig.Addr(first)
	if ports > 1 {
		hostAndPorts += fmt.Sprint("-", first+ports-1)
	}
	l.launch(cores, "serve --port %s %s", strings.TrimPrefix(hostAndPorts, "127.0.0.1:"), more).WaitOutput("Serving")
	return hostAndPorts
}

// BenchmarkLateness shows what knee's own waking adds to latency, and that the
// drivers agree on a server's.
func BenchmarkLateness(b *testing.B) {
	l := newLab(b)
	redis := testrig.StartRedis(b)
	runs := map[string][]report.Report{}
	for range *rounds {
		for _, kind := range driver.Kinds() {
			runs[kind.Name] = append(runs[kind.Name], l.reportOf(l.launch(lastCore(), "run %s --rate 5k -c 10 -d 3s --driver %s --json -", redis.URL, kind.Name)))
		}
	}
	fmt.Printf("\n%-10s %9s %9s %12s %12s %6s\n", "µs", "late p50", "late p99", "latency p50", "latency p99", "cores")
	for _, kind := range driver.Kinds() {
		micros := func(figure func(report.TargetReport) report.Millis) float64 {
			return 1000 * median(sorted(runs[kind.Name], func(r report.Report) float64 { return float64(figure(r.Targets[0])) }))
		}
		fmt.Printf("%-10s %9.1f %9.1f %12.1f %12.1f %6.2f\n", kind.Name,
			micros(func(t report.TargetReport) report.Millis { return t.Lateness.P50 }), micros(func(t report.TargetReport) report.Millis { return t.Lateness.P99 }),
			micros(func(t report.TargetReport) report.Millis { return t.Latency.P50 }), micros(func(t report.TargetReport) report.Millis { return t.Latency.P99 }),
			median(sorted(runs[kind.Name], func(r report.Report) float64 { return r.Generator.CPUSeconds / r.Seconds })))
	}
}

// hold runs knee until its connections are open and have been in use for a while.
// It returns the CPU time until they were open, and the memory after that while.
func (l lab) hold(url string, connections int, load string, length time.Duration) (opening time.Duration, memory float64) {
	run := l.launch(lastCore(), "run %s -k -c %d -d 2m %s", url, connections, load)
	defer run.Kill()
	tree := running{pid: run.PID()}.tree()
	testrig.Wait(l, "the connections", func() bool { files, _ := tree[0].NumFDs(); return int(files) > connections })
	opening = cpu(tree)
	time.Sleep(length)
	return opening, resident(tree)
}

// BenchmarkConnections shows what a WebSocket connection costs to open and to keep.
func BenchmarkConnections(b *testing.B) {
	const few, many = 10, 15_000
	l := newLab(b)
	plain, secure := "ws://"+l.startEcho().address+"/", "wss://"+l.serve("0", 4, "--tls")+"/ws"
	fmt.Printf("\n%-12s %12s %14s %18s\n", "", "resident MB", "KB/connection", "handshakes/CPU-s")
	for _, row := range []struct{ name, url, load string }{
		{"plain, idle", plain, "-u 0"}, {"plain, busy", plain, ""}, {"TLS, idle", secure, "-u 0"}, {"TLS, busy", secure, ""},
	} {
		startup, base := l.hold(row.url, few, row.load, 3**window)
		opening, memory := l.hold(row.url, many, row.load, 3**window)
		fmt.Printf("%-12s %12.1f %14.2f %18.0f\n", row.name, memory/megabyte, (memory-base)/1024/(many-few), (many-few)/(opening-startup).Seconds())
	}
}

// BenchmarkOpening counts the WebSocket connections that are opened in a CPU-second.
func BenchmarkOpening(b *testing.B) {
	const first, last = 1000, 15_000
	l := newLab(b)
	echo := l.startEcho()
	builds := []string{testrig.Binary(l)}
	if *other != "" {
		builds = append(builds, *other)
	}
	samples := make([][]sample, len(builds))
	for range *rounds {
		for i, build := range builds {
			run := l.start(peer(nil, "%s run ws://%s/ -u 0 -c %d -d 2m", build, echo.address, last))
			tree := run.tree()
			testrig.Wait(l, "the first connections", func() bool { return echo.open.Load() >= first })
			opened, used := echo.open.Load(), cpu(tree)
			testrig.Wait(l, "all connections", func() bool { return echo.open.Load() == last })
			samples[i] = append(samples[i], sample{perCPUSecond: float64(last-opened) / (cpu(tree) - used).Seconds()})
			run.stop()
			testrig.Wait(l, "the connections to close", func() bool { return echo.open.Load() == 0 })
		}
	}
	for i := range builds {
		speeds := sorted(samples[i], func(s sample) float64 { return s.perCPUSecond })
		fmt.Printf("\n%s: %.0f (%.0f..%.0f) a CPU-second, %.2fx\n", builds[i], median(speeds), speeds[0], speeds[len(speeds)-1], ratio(samples[0], samples[i]))
	}
}

// BenchmarkBroadcast receives the SignalR guide's broadcast at ten units.
func BenchmarkBroadcast(b *testing.B) {
	l := newLab(b)
	run := l.launch(lastCore(), "run signalr+http://%s/signalrbench --preset signalr-broadcast --units 10 -r 0 --warmup 0 -d 16s --json -", l.serve("0", 1, ""))
	run.WaitOutput("connections 10,000")
	tree := running{pid: run.PID()}.tree()
	before := cpu(tree)
	time.Sleep(10 * time.Second)
	cores := (cpu(tree) - before).Seconds() / 10
	r := l.reportOf(run)
	fmt.Printf("\n%.0f deliveries/s, %d lost, in %.2f cores\n", float64(r.Targets[0].Counters["received"])/r.Seconds, r.Targets[0].Counters["lost"], cores)
}

// BenchmarkFleetHolds holds 100,000 echoing connections, five times one process's usual limit.
func BenchmarkFleetHolds(b *testing.B) {
	const processes = 6
	l := newLab(b)
	first := testrig.Ports(b, processes)
	for i := range processes {
		l.launch(allCores(), "serve --port %d", first+i).WaitOutput("Serving")
	}
	run := l.launch(allCores(), "run ws://127.0.0.1:%d-%d/ws --local-agents 6 -c 100k -r 4k --interval 10s -d 5m --json -", first, first+processes-1)
	run.WaitOutput("connections 100,000")
	l.knee.OK("ctl", "set", "connections=100k") // a step that is free of the opening
	time.Sleep(12 * time.Second)
	tree := running{pid: run.PID()}.tree()
	memory := resident(tree)
	l.knee.OK("ctl", "stop")
	target := l.reportOf(run).Targets[0]
	last := target.Steps[len(target.Steps)-1]
	fmt.Printf("\n%d connections, %d failed; %.0f echoes/s at p99 %.2f ms; %+v; knee holds %.0f MB in %d processes\n",
		target.Connections.Peak, target.Connections.Failed, last.Rate, last.Latency.P99, target.Requests, memory/megabyte, len(tree))
}

// BenchmarkFleetTurns times a turn of a knob from the command to the last of 200
// agents, each of which has to open a connection.
func BenchmarkFleetTurns(b *testing.B) {
	const agents = 200
	l := newLab(b)
	echo := l.startEcho()
	run := l.launch(allCores(), "run ws://%s/ --local-agents %d -c %[2]d --rate %[2]d -d 5m --json -", echo.address, agents)
	run.WaitOutput(fmt.Sprint("connections ", agents))
	var took []time.Duration
	for turn := range int64(*rounds) {
		time.Sleep(time.Second + rand.N(time.Second))
		began, wanted := time.Now(), agents*(turn+2)
		l.knee.OK("ctl", "set", fmt.Sprint("connections=", wanted))
		testrig.Wait(b, "the connections", func() bool { return echo.open.Load() == wanted })
		took = append(took, time.Since(began))
	}
	tree := running{pid: run.PID()}.tree()
	before, memory := cpu(tree[:1]), resident(tree[:1])
	time.Sleep(*window)
	cores := (cpu(tree[:1]) - before).Seconds() / window.Seconds()
	l.knee.OK("ctl", "stop")
	seconds, r := sorted(took, time.Duration.Seconds), l.reportOf(run)
	fmt.Printf("\n%d agents: a turn takes %.2f s (%.2f..%.2f); the controller uses %.2f cores and %.0f MB; knee counts %d, the server %d\n",
		len(r.Agents), median(seconds), seconds[0], seconds[len(seconds)-1], cores, memory/megabyte, r.Targets[0].Requests.OK, echo.served.Load())
}
