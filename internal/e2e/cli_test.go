package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/presets"
)

// A witness is an HTTP server that remembers the requests it got. It answers /fail
// with an error that repeats the request, as careless services do.
type witness struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

func startWitness(t *testing.T) *witness {
	w := new(witness)
	w.Server = httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("X-Api-Key"), body))
		w.mu.Lock()
		w.seen = append(w.seen, line)
		w.mu.Unlock()
		if r.URL.Path == "/fail" {
			reply.Header().Set("Content-Type", "application/json")
			reply.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(reply, `{"errorCode":%q}`, r.Header.Get("X-Api-Key"))
		}
	}))
	t.Cleanup(w.Close)
	return w
}

func (w *witness) requests() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.seen, "\n")
}

func reportIn(t *testing.T, text string) (r report.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &r); err != nil || len(r.Targets)+len(r.Cells) == 0 {
		t.Fatalf("no report (%v) in:\n%s", err, text)
	}
	return r
}

func TestPlainRunKeepsItsStreamsApart(t *testing.T) {
	t.Parallel()
	server := startWitness(t)
	result := testrig.NewKnee(t).Run(strings.TrimPrefix(server.URL, "http://")+"/", "-n", "30", "--rate", "20", "--json", "-")
	if r := reportIn(t, result.Stdout); result.Status != 0 || r.Targets[0].Requests.OK != 30 || strings.Count(server.requests(), "GET /") != 30 {
		t.Errorf("status %d, %+v; the server saw:\n%s", result.Status, r.Targets[0].Requests, server.requests())
	}
	if !strings.Contains(result.Stderr, "Throughput") {
		t.Errorf("no summary on standard error:\n%s", result.Stderr)
	}
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	server, untouched := startWitness(t), startWitness(t)
	secure := httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{server.URL + " -n 5 --slo p99<1m", 0, ""},
		{server.URL + " -u 0 -c 2 -d 200ms", 0, ""},
		{server.URL + " -n 5 --slo p99<1us", 1, ""},
		{untouched.URL + " --rate fast", 2, `--rate: "fast" is not a rate`},
		{untouched.URL + " --json missing/r.json", 3, "folder does not exist"},
		{server.URL + "/fail -n 5", 3, "no request succeeded: HTTP 500"},
		{server.URL + " " + server.URL + "/fail -n 5", 3, "no request succeeded at target B"},
		{"http://" + testrig.Addr(testrig.Port(t)), 3, "connection refused"},
		{secure.URL, 3, "bad certificate"},
	} {
		result := testrig.NewKnee(t).Run(strings.Fields(c.line)...)
		if result.Status != c.status || !strings.Contains(result.Stderr, c.says) || strings.Count(result.Stderr, "knee: ") != min(len(c.says), 1) {
			t.Errorf("knee %s: status %d, want %d and %q:\n%s", c.line, result.Status, c.status, c.says, result.Stderr)
		}
	}
	if got := untouched.requests(); got != "" {
		t.Errorf("a refused command sent:\n%s", got)
	}
}

func TestSequentialTargetsHaveTheirOwnSettings(t *testing.T) {
	t.Parallel()
	server := startWitness(t)
	out := testrig.NewKnee(t).OK(server.URL+"/a", server.URL+"/b", "--sequential", "-n", "3", "--per-minute",
		"--for", "b", "-X", "PUT", "--body", "x", "--label", "second")
	if want := strings.Repeat("GET /a\n", 3) + strings.Repeat("PUT /b  x\n", 3); server.requests()+"\n" != want {
		t.Errorf("the server saw:\n%s", server.requests())
	}
	if !strings.Contains(out, "second") || !strings.Contains(out, "/min") {
		t.Errorf("no label or no rate per minute in:\n%s", out)
	}
}

func TestEveryPresetHasAWorkingDemo(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for _, name := range presets.Names() {
		k := testrig.NewKnee(t)
		k.Env = append(k.Env, "KNEE_REDIS_PASSWORD=for-a-real-server")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := k.Run("demo", name, "-d", "700ms", "--warmup", "0", "--spawn-rate", "0", "--json", "-")
			// A loaded machine may miss a preset's objective.
			if result.Status > 1 {
				t.Fatalf("status %d:\n%s", result.Status, result.Stderr)
			}
			r := reportIn(t, result.Stdout)
			if len(r.Cells) > 0 {
				r = *r.Cells[0].Runs[0]
			}
			if r.Targets[0].Connections.Opened == 0 {
				t.Errorf("nothing connected:\n%s", result.Stderr)
			}
		})
	}
}
