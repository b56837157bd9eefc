package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

// written gives readings as a test can list them.
func written(readings []stats.Reading) (lines []string) {
	for _, r := range readings {
		line := r.Name + " " + r.Unit.Format(r.Value)
		if r.Limit > 1 {
			line += " of " + r.Unit.Format(r.Limit)
		}
		if !r.Gap {
			lines = append(lines, line)
		}
	}
	return lines
}

func find(readings []stats.Reading, name string) stats.Reading {
	if at := slices.IndexFunc(readings, func(r stats.Reading) bool { return r.Name == name }); at >= 0 {
		return readings[at]
	}
	return stats.Reading{Gap: true}
}

func TestKernelFiguresUnderEitherVersionOfCgroups(t *testing.T) {
	for cgroup, files := range map[string]map[string]string{
		"0::/pod/app":            {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000", "pod/cpu.stat": "nr_periods 9\nnr_throttled %d0\n"},
		"3:cpu,cpuacct:/pod/app": {"cpu,cpuacct/pod/app/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/pod/app/cpu.cfs_period_us": "100000\n", "cpu,cpuacct/pod/app/cpu.stat": "nr_throttled %d0\n"},
	} {
		at := func(n int) fstest.MapFS {
			root := fstest.MapFS{"proc/7/fd/3": {Mode: fs.ModeSymlink, Data: []byte("socket:[55]")}}
			add := func(name, text string) {
				root[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(text, "%d", fmt.Sprint(n)))}
			}
			for name, text := range files {
				add("sys/fs/cgroup/"+name, text)
			}
			add("proc/stat", "cpu 1\ncpu0 1\ncpu1 1\ncpu2 1\n")
			add("proc/7/cgroup", cgroup+"\n")
			add("proc/7/status", "Name:\tapp\nCpus_allowed:\t00000000,00000003\n")
			add("proc/7/limits", "Limit Soft Hard\nMax open files            64                   4096                 files\n")
			add("proc/7/task/7/schedstat", "%d000000000 0 1\n")
			add("proc/7/task/8/schedstat", "5 %d000000000 1\n")
			add("proc/7/net/tcp", "sl\n0: a b 0A 00000000:00000011 t r u t 55\n1: a b 0A 00000000:00000009 t r u t 56\n2: a b 01 00000000:00000100 t r u t 55\n")
			return root
		}
		k := kernelFigures{root: at(1)}
		k.relist([]int32{7})
		k.sample([]int32{7}, 2, 0, time.Unix(0, 0))
		k.root = at(2)
		got := written(k.sample([]int32{7}, 2, 8, time.Unix(4, 0)))
		want := []string{"busiest thread 25%", "wait for a core 0.25 cores", "thread demand 25%", "throttled 25%", "open files 1 of 64", "listen queue 17", "major faults 2/s"}
		if !slices.Equal(got, want) || k.cores != 0.5 {
			t.Errorf("%s: %q of %v cores, want %q of 0.5", cgroup, got, k.cores, want)
		}
	}
}

func TestAProcessIsWatchedWithItsChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts the time of children that have ended")
	}
	shell := testrig.Start(t, exec.Command(testrig.Need(t, "sh", "a shell"), "-c", `sleep 60 & while :; do sh -c 'i=0; while [ $i -lt 9999 ]; do i=$((i+1)); done'; sleep 0.05; done`))
	testrig.Wait(t, "the threads and the CPU of the children", func() bool {
		source := mustParse(t, fmt.Sprint(shell.PID()))
		_, _ = source.sample(t.Context())
		time.Sleep(period)
		got, _ := source.sample(t.Context())
		return find(got, threads).Value >= 2 && find(got, stats.CPU).Value >= 0.05
	})
}

func TestEndedWorkersAreNotCountedAgain(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts the time of children that have ended")
	}
	for _, relists := range []bool{true, false} {
		// The grandchild works, and then it and the child end at a line of input.
		shell := exec.Command(testrig.Need(t, "sh", "a shell"), "-c", `( (i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done; echo; read x); : ); echo; read x`)
		input, inErr := shell.StdinPipe()
		output, outErr := shell.StdoutPipe()
		testrig.Check(t, errors.Join(inErr, outErr, shell.Start()))
		t.Cleanup(func() { _, _ = input.Close(), shell.Wait() })
		tree := &processTree{roots: func(context.Context) []int32 { return []int32{int32(shell.Process.Pid)} }, kernel: kernelFigures{root: os.DirFS("/")}}
		sample := func() []stats.Reading {
			_, readErr := output.Read(make([]byte, 1))
			got, err := tree.sample(t.Context())
			testrig.Check(t, errors.Join(readErr, err))
			return got
		}
		sample()
		var worked float64
		for pid, m := range tree.cpu {
			worked += m.total
			tree.cpu[pid], tree.ended[pid] = meter{m.total, m.at.Add(-time.Second)}, meter{tree.ended[pid].total, m.at.Add(-time.Second)}
		}
		if relists {
			tree.listed = time.Time{}
		}
		_, err := io.WriteString(input, "\n")
		testrig.Check(t, err)
		got := sample()
		for _, name := range []string{stats.CPU, stats.ChildrenCPU} {
			if r := find(got, name); r.Gap || r.Value*r.Span.Seconds() > worked/2 {
				t.Errorf("relists %v: %+v, after %.2f s of earlier work", relists, r, worked)
			}
		}
	}
}

func TestANewWorkerIsSeenByTheNextSample(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells cheaply that a process was started")
	}
	cmd := exec.Command(testrig.Need(t, "sh", "a shell"), "-c", "read line; sleep 60 & echo started; wait")
	reload, err := cmd.StdinPipe()
	testrig.Check(t, err)
	shell := testrig.Start(t, cmd)
	tree := &processTree{roots: func(context.Context) []int32 { return []int32{int32(shell.PID())} }, kernel: kernelFigures{root: os.DirFS("/")}}
	_, _ = tree.sample(t.Context())
	fmt.Fprintln(reload)
	testrig.Wait(t, "the worker", func() bool { return strings.Contains(shell.Stdout(), "started") })
	tree.listed, tree.listing = time.Now(), 0
	if got, _ := tree.sample(t.Context()); find(got, threads).Value != 2 {
		t.Errorf("got %v", got)
	}
}

func TestMemoryThatProcessesShareCountsOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells which memory is shared")
	}
	const sleepers = 40
	shell := testrig.Start(t, exec.Command(testrig.Need(t, "sh", "a shell"), "-c", strings.Repeat("sleep 60 & ", sleepers)+"wait"))
	var got []stats.Reading
	testrig.Wait(t, "the children", func() bool {
		got, _ = mustParse(t, fmt.Sprint(shell.PID())).sample(t.Context())
		return find(got, threads).Value > sleepers
	})
	// Each has about 100 KB of its own, and over 1 MB of the C library.
	if memory := find(got, stats.Memory).Value; memory <= 0 || memory > sleepers*200*float64(os.Getpagesize()) {
		t.Errorf("they hold %.0f bytes", memory)
	}
}

func TestNodeExporterIsAHost(t *testing.T) {
	address := testrig.Addr(testrig.Port(t))
	exporter := exec.Command(testrig.Need(t, "prometheus-node-exporter", "prometheus-node-exporter"), "--web.listen-address", address, "--no-collector.systemd")
	testrig.Start(t, exporter).WaitListening(address)
	source, local := mustParse(t, "http://"+address+"/metrics"), hostSource()
	var got, want []stats.Reading
	testrig.Wait(t, "the host's CPU", func() bool {
		time.Sleep(shortestSpan)
		got, _ = source.sample(t.Context())
		want, _ = local.sample(t.Context())
		return !find(got, stats.HostCPU).Gap
	})
	same := func(a, b stats.Reading) bool {
		return a.Name == b.Name && (a.Name == stats.Network || a.Limit == b.Limit)
	}
	if !slices.EqualFunc(got, want, same) {
		t.Errorf("node_exporter gives %q, and the host itself %q", written(got), written(want))
	}
}

func TestEverySeriesOfAPageIsFollowedWithinABound(t *testing.T) {
	var all allSeries
	scrape := func(n int, more string) []stats.Reading {
		all.begin(time.Unix(int64(n), 0))
		text := fmt.Sprintf(`# TYPE pool gauge
pool{name="a} \"b\" 7"} 4 1700000000000
# TYPE waits counter
waits_total %[1]d0
# TYPE took histogram
took_bucket{le="1"} %[1]d
took_count %[1]d
took{quantile="0.5"} 1
dotnet_thread_pool_queue_length_total 3
nothing NaN
`, n)
		if _, err := readPage(strings.NewReader(strings.ReplaceAll(text, "\n", "\r\n")+more), nil, &all); err != nil {
			t.Fatal(err)
		}
		return all.readings
	}
	scrape(1, "")
	want := []string{`pool{name="a} \"b\" 7"} 4`, "waits_total 10/s", "took_count 1/s", "dotnet_thread_pool_queue_length_total 3"}
	if got := written(scrape(2, "")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	var many strings.Builder
	for i := range 2 * maxSeries {
		fmt.Fprintf(&many, "calls_total{route=\"%d\"} 1\n", i)
	}
	if got := scrape(3, many.String()+"queue 5\n"); len(got) > maxSeries || find(got, "queue").Value != 5 {
		t.Errorf("%d series are followed, and of the gauge after them %v", len(got), find(got, "queue"))
	}
}

func BenchmarkPageOf10000Series(b *testing.B) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "queue_depth{tenant=\"t%d\",region=\"east\"} %d\n", i, i)
	}
	var all allSeries
	for b.Loop() {
		all.begin(time.Now())
		if _, err := readPage(strings.NewReader(text.String()), nil, &all); err != nil || len(all.readings) != 10_000 {
			b.Fatal(len(all.readings), err)
		}
	}
}

func TestARemoteSourceIsSampledThroughALogin(t *testing.T) {
	source := mustParse(t, "ssh://me@vm:22/no-such-program")
	source.SetShell(func(ctx context.Context, host string, input io.Reader, output io.Writer) error {
		fmt.Fprint(output, "Welcome to ", host)
		return Serve(ctx, input, output)
	})
	if err := source.Check(t.Context()); err == nil || err.Error() != "cannot watch vm/no-such-program: no such process on vm" {
		t.Errorf("got %v", err)
	}
	source.Close()

	logins := 0
	source = mustParse(t, "ssh://vm")
	source.SetShell(func(ctx context.Context, _ string, input io.Reader, output io.Writer) error {
		if logins++; logins == 1 {
			return errors.New("connection refused")
		}
		return Serve(ctx, input, output)
	})
	defer source.Close()
	for range 2 {
		if err := source.Check(t.Context()); err == nil || !strings.HasSuffix(err.Error(), "connection refused") {
			t.Errorf("got %v", err)
		}
	}
	source.remote.failedAt = time.Time{}
	if got, err := source.sample(t.Context()); err != nil || find(got, stats.HostMemory).Source != "vm" {
		t.Errorf("after a second login: %v, %v", got, err)
	}
}
