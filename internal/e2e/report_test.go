package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

func startReportTarget(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestKilledRunLeavesItsReport(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	run := knee.Start("run", startReportTarget(t), "--rate", "50", "-d", "5m", "--watch", fmt.Sprint("pid:", os.Getpid()))
	run.Until("a saved run with a watched figure", func() bool {
		saved, _ := filepath.Glob(filepath.Join(knee.Dir, "state", "knee", "runs", "*.json"))
		if len(saved) != 1 {
			return false
		}
		r, err := report.Open(saved[0])
		if err != nil {
			t.Fatal(err) // it is replaced whole, so it is never seen half written
		}
		return len(r.Targets) == 1 && r.Targets[0].Requests.OK > 0 && len(r.Targets[0].Watched) > 0
	})
	run.Kill()
	if summary := knee.OK("report"); !strings.Contains(summary, "killed") || !strings.Contains(summary, "threads") {
		t.Errorf("summary:\n%s", summary)
	}
}

func TestSavedRunsAreShownAndCompared(t *testing.T) {
	t.Parallel()
	knee, url := testrig.NewKnee(t), startReportTarget(t)
	summary := knee.OK("run", url, "-n", "20", "--json", "good.json")
	if again := knee.OK("report", "good.json"); again != summary {
		t.Errorf("the run printed:\n%s\nand knee report:\n%s", summary, again)
	}
	knee.Run("run", url+"/broken", "-n", "20")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"report --list", 0, "no request succeeded"},
		{"report 2 --csv -", 0, "at,seconds,target,"},
		{"report 3", 2, "there is no run 3"},
		{"report state", 2, "cannot open state"},
		{"compare", 0, "The target differs"},
		{"compare good.json --max-regression 10%", 1, "Regression"},
		{"compare good.json 2 --max-regression 0%", 0, "Undecided"},
		{"compare g*.json 1 2 --markdown -", 0, "### C against A"},
		{"compare good.json --json good.json", 2, "would be overwritten"},
		{"report 1 --junit -", 0, `<error message="no request succeeded`},
	} {
		if got := knee.Run(strings.Fields(c.args)...); got.Status != c.status || !strings.Contains(got.Stdout+got.Stderr, c.says) {
			t.Errorf("knee %s: %+v, want status %d and %q", c.args, got, c.status, c.says)
		}
	}
}

func TestFullDiskCostsTheFileAndNotTheSummary(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("no /dev/full here")
	}
	got := testrig.NewKnee(t).Run("run", startReportTarget(t), "-n", "20", "--html", "/dev/full")
	if got.Status != 3 || !strings.Contains(got.Stdout, "20 ok") || !strings.Contains(got.Stderr, "no space left") {
		t.Errorf("%+v", got)
	}
	shell := testrig.NewKnee(t).Shell(`exec "$@" >/dev/full`, "run", startReportTarget(t), "-n", "20")
	if said, _ := shell.CombinedOutput(); !strings.Contains(string(said), "cannot print the summary") {
		t.Errorf("a lost summary is not mentioned:\n%s", said)
	}
}

func TestPageDrawsItsChartsInABrowser(t *testing.T) {
	t.Parallel()
	browser, knee := testrig.Need(t, "chromium", "chromium"), testrig.NewKnee(t)
	page := filepath.Join(knee.Dir, "page.html")
	knee.OK("report", filepath.Join(testrig.Root(t), "internal", "report", "testdata", "format-1.json"), "--html", page)
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--enable-logging=stderr", "--user-data-dir=" + t.TempDir(), "--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, browser, args...).CombinedOutput()
	drawn := string(out)
	if charts := strings.Count(drawn, "<figure"); err != nil || charts < 6 || charts != strings.Count(drawn, "<canvas") ||
		!strings.Contains(drawn, "<h2>knee's own CPU</h2>") || strings.Contains(drawn, "Uncaught") {
		t.Errorf("%d charts, %v:\n%.2000s", charts, err, drawn)
	}
}
