package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

// promQuery returns the first value of a query's answer, or -1. valid says that Prometheus understood it.
func promQuery(address, query string) (value float64, valid bool) {
	reply, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return -1, false
	}
	defer reply.Body.Close()
	var answer struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	if value = -1; json.NewDecoder(reply.Body).Decode(&answer) == nil && len(answer.Data.Result) > 0 {
		value, _ = strconv.ParseFloat(strings.Trim(string(answer.Data.Result[0].Value[1]), `"`), 64)
	}
	return value, reply.StatusCode == http.StatusOK
}

func TestPrometheusEndsAtAFleetsReport(t *testing.T) {
	t.Parallel()
	program, knee := testrig.Need(t, "prometheus", "prometheus"), testrig.NewKnee(t)
	metrics, web := testrig.Addr(testrig.Port(t)), testrig.Addr(testrig.Port(t))
	config := testrig.WriteIn(t, knee.Dir, "prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: knee, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", metrics))
	testrig.WriteIn(t, knee.Dir, "mix.yaml", "mix: [{name: good, path: /, weight: 3}, {name: bad, path: /broken, weight: 1}]")
	prometheus := testrig.Start(t, exec.Command(program, "--config.file", config, "--web.listen-address", web, "--storage.tsdb.path", filepath.Join(knee.Dir, "data")))
	prometheus.Until("a first scrape", func() bool { up, _ := promQuery(web, "up"); return up == 0 })

	knee.OK("run", startReportTarget(t), "--preset", "mix.yaml", "--rate", "200", "--warmup", "500ms", "-d", "1500ms", "--local-agents", "2", "--metrics", metrics, "--json", "run.json")
	r, err := report.Open(filepath.Join(knee.Dir, "run.json"))
	testrig.Check(t, err)
	last := func(series string) string { return "last_over_time(" + series + "[10m])" }
	value := func(query string) float64 { got, _ := promQuery(web, query); return got }
	prometheus.Until("the last scrape", func() bool { return value(last(`knee_phase{phase="done"}`)) == 1 })
	target := r.Targets[0]
	for series, want := range map[string]int64{
		`knee_requests_total{outcome="ok"}`: target.Requests.OK, `knee_requests_total{outcome="failed"}`: target.Requests.Failed, `knee_latency_seconds_count`: target.Requests.OK,
		`knee_operation_requests_total{operation="bad",outcome="failed"}`: target.Requests.Failed, `knee_load{knob="rate"}`: 200, `knee_step`: 1,
	} {
		if got := value(last(series)); got != float64(want) || want == 0 {
			t.Errorf("%s is %v, and the report has %d", series, got, want)
		}
	}
	const widestBucket = 1.51
	if off := 1000 * value("histogram_quantile(0.99, "+last("knee_latency_seconds_bucket")+")") / float64(target.Latency.P99); off > widestBucket || off < 1/widestBucket {
		t.Errorf("p99 is %v times the report's", off)
	}

	page, err := os.ReadFile(filepath.Join(testrig.Root(t), "docs", "reports.md"))
	_, queries, found := strings.Cut(string(page), "## Queries")
	if err != nil || !found {
		t.Fatal("the manual has no queries", err)
	}
	queries, _, _ = strings.Cut(queries, "\n#")
	for _, query := range regexp.MustCompile("`(.+)`").FindAllStringSubmatch(queries, -1) {
		_, valid := promQuery(web, strings.ReplaceAll(query[1], "$__rate_interval", "1m"))
		if name := regexp.MustCompile(`knee_\w+`).FindString(query[1]); !valid || value("count("+last(name)+")") < 1 {
			t.Errorf("%s does not work", query[1])
		}
	}
}
