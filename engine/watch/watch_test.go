package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
)

func mustParse(t *testing.T, text string) Source {
	t.Helper()
	source, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return source
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"pid:12": "pid:12", "12": "pid:12", "nginx": "nginx", "name:a:b": "a:b",
		"http://me:pw@host:9090/metrics?token=x#a,b{c=d}": "host:9090",
		"localhost": "host", "ssh://vm": "vm", "ssh://me@vm:2222/pid:7": "vm/pid:7", "SSH://[::1]/each:daprd": "::1/daprd",
	} {
		if got := mustParse(t, text).name; got != want {
			t.Errorf("%q is named %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "pid:x", "pid:0", "name:", "host:9090/metrics", "http://", "http://h#a{", `http://h#a{b=~"c"}`,
		"ssh:", "ssh://-oProxyCommand=x", "ssh://me:pw@vm", "ssh://vm/pid:x", "ssh://vm/http://h/metrics", "ssh://vm/ssh://other"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestFailingSourceIsAGapAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		flaky := Source{text: "flaky", name: "flaky", sample: func(context.Context) ([]stats.Reading, error) {
			if time.Since(start) == time.Second {
				return nil, errors.New("down")
			}
			return []stats.Reading{{Name: threads, Unit: stats.Count, Value: 7}}, nil
		}}
		hung := Source{text: "hung", name: "hung", sample: func(ctx context.Context) ([]stats.Reading, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		w := Start(nil, flaky, hung)
		defer w.Stop()
		up := stats.Reading{Source: "flaky", Name: threads, Unit: stats.Count, Value: 7}
		for second, want := range [][]stats.Reading{
			{up},
			{{Source: "flaky", Name: threads, Unit: stats.Count, Gap: true}},
			{up, {Source: "hung", Name: stats.CPU, Unit: stats.Cores, Gap: true}},
		} {
			synctest.Wait()
			untimed := func(got, want stats.Reading) bool {
				got.At, got.Span = time.Time{}, 0
				return got == want
			}
			if got := w.Readings(); !slices.EqualFunc(got, want, untimed) {
				t.Errorf("after %d s: %v, want %v", second, got, want)
			}
			time.Sleep(time.Second)
		}
		if got := w.Problems(); len(got) != 1 || !strings.HasPrefix(got[0], "Cannot watch hung") {
			t.Errorf("the problems are %q", got)
		}
		if w.Add(flaky) == nil {
			t.Error("a source was added twice")
		}
	})
}

func TestFiguresOfAPage(t *testing.T) {
	asked, err := askedFigures(`calls{code="500"},wait_seconds_count, heap_bytes,absent,broken`)
	testrig.Check(t, err)
	e := endpoint{figures: append(usualFigures(), asked...)}
	scrape := func(n int) (readings []string) {
		e.all.begin(time.Now())
		p, err := readPage(strings.NewReader(fmt.Sprintf(`not a metric at all
jvm_thread_count{state="runnable"} 3
jvm_thread_count{state="waiting"} 4
process_cpu_time_ns_total %[1]de9
# TYPE dotnet_thread_pool_thread_count_total counter
dotnet_thread_pool_thread_count_total 34
# TYPE calls counter
calls{code="200"} 1000%[1]d
calls{code="500"} %[1]d0
# TYPE wait_seconds histogram
wait_seconds_count %[1]d00
heap_bytes 1.5e+06
broken NaN
`, n)), metricsOf(e.figures), &e.all)
		testrig.Check(t, err)
		for i := range e.figures {
			if r, _ := e.figures[i].read(p, time.Unix(int64(2*n), 0)); !r.Gap {
				readings = append(readings, fmt.Sprint(r.Name, " ", r.Value, " ", r.Unit))
			}
		}
		return readings
	}
	scrape(1)
	want := []string{
		"cpu 0.5 cores", "threads 7 count", "pool threads 34 count",
		`calls{code="500"} 5 per_second`, "wait_seconds_count 50 per_second", "heap_bytes 1.5e+06 bytes",
	}
	if got := scrape(2); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRestartIsNoNegativeRate(t *testing.T) {
	var m meter
	m.read("", "", 100, time.Unix(1, 0))
	if rate := m.read("", "", 3, time.Unix(2, 0)); !rate.Gap {
		t.Errorf("rate %v across a restart", rate)
	}
}

func TestEndpoint(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/metrics":
			_, _ = io.WriteString(w, "go_goroutines 12\n")
		case "/missing":
			http.NotFound(w, r)
		case "/moved":
			http.Redirect(w, r, "/metrics", http.StatusFound)
		case "/away":
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/metrics", http.StatusFound)
		case "/many":
			_, _ = io.WriteString(w, strings.Repeat("go_goroutines 1\n", maxWanted/10))
		}
	}))
	defer server.Close()
	got, err := mustParse(t, server.URL+"/moved").sample(t.Context())
	if want := []stats.Reading{{Name: "goroutines", Unit: stats.Count, Value: 12}, {Name: "go_goroutines", Unit: stats.Count, Value: 12, Role: stats.Series}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for path, want := range map[string]string{"/missing": "HTTP 404", "/empty": "no metric", "/away": "HTTP 302", "/many": "2 MB"} {
		err := mustParse(t, server.URL+path+"?token=hunter2").Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want %q", path, err, want)
		}
	}
}

func TestAnUntrustedEndpointGetsAdviceThatWorks(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if _, err := mustParse(t, server.URL).sample(t.Context()); err == nil || !strings.Contains(err.Error(), "(see --cacert and --insecure)") {
		t.Errorf("got %v", err)
	}
}

func TestProcess(t *testing.T) {
	if os.Getenv("WATCHED") != "" {
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^TestProcess$")
	child.Env = append(os.Environ(), "WATCHED=1")
	input, err := child.StdinPipe()
	if err = errors.Join(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	byPid := mustParse(t, fmt.Sprint("pid:", child.Process.Pid))
	for _, source := range []Source{byPid, mustParse(t, filepath.Base(os.Args[0]))} {
		got, err := source.sample(t.Context())
		for deadline := time.Now().Add(30 * time.Second); err != nil && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
			got, err = source.sample(t.Context())
		}
		if err != nil || !got[0].Gap || got[1].Value == 0 || got[2].Value < 1 {
			t.Errorf("%s: %v, %v; want threads and memory, and no CPU figure yet", source.name, got, err)
		}
	}
	testrig.Check(t, errors.Join(input.Close(), child.Wait()))
	if err := byPid.Check(t.Context()); !errors.Is(err, errNoProcess) {
		t.Errorf("after its end: %v", err)
	}
}

func FuzzPage(f *testing.F) {
	f.Add(`a{b="c"},d`, "# TYPE a counter\na{b=\"c\"} 1\n")
	f.Fuzz(func(t *testing.T, list, text string) {
		figures, _ := askedFigures(list)
		var all allSeries
		all.begin(time.Now())
		p, _ := readPage(strings.NewReader(text), metricsOf(figures), &all)
		for _, r := range all.readings {
			if math.IsNaN(r.Value) || math.IsInf(r.Value, 0) {
				t.Errorf("%v is not finite", r)
			}
		}
		for _, figure := range figures {
			if r, _ := figure.read(p, time.Now()); math.IsNaN(r.Value) || math.IsInf(r.Value, 0) {
				t.Errorf("%v is not finite", r)
			}
		}
	})
}
