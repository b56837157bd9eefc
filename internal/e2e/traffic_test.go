package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestARecordedVisitReplaysForManyUsers(t *testing.T) {
	t.Parallel()
	knee, recorded, fresh := testrig.NewKnee(t), testrig.StartShop(t, 600), testrig.StartShop(t, 600)
	recorder := testrig.Node(t, "testdata/record-visit.js", testrig.Need(t, "chromium", "the chromium package"), recorded.URL, filepath.Join(knee.Dir, "visit.har"))
	if p := testrig.Start(t, recorder); p.Wait() != 0 {
		t.Fatal(p.Output())
	}
	before := recorded.Counts()

	if refused := knee.Run("import", "--run", "har", "visit.har"); refused.Status != 2 || !strings.Contains(refused.Stderr, "--target") {
		t.Errorf("without a target: status %d, %s", refused.Status, refused.Stderr)
	}
	printed := knee.Run("import", "har", "visit.har")
	if all := printed.Stdout + printed.Stderr; printed.Status != 0 || regexp.MustCompile(`shopper1|more|eyJ|[0-9a-f]{32}|target: `).MatchString(all) {
		t.Errorf("status %d, or a secret or a target in\n%s", printed.Status, all)
	}
	testrig.WriteIn(t, knee.Dir, "visit.yaml", printed.Stdout)
	knee.Env = append(knee.Env, "KNEE_USERNAME=shopper7", `KNEE_PASSWORD=shopper7 & "more"`)
	knee.OK("run", fresh.URL, "--preset", "visit.yaml", "-n", "1", "-u", "1", "--slo", "errors<0.1%")

	testrig.WriteIn(t, knee.Dir, "shoppers.csv", testrig.Shoppers(20))
	knee.OK("import", "har", "visit.har", "--run", "--target", fresh.URL, "--data", "shoppers.csv", "-u", "20", "-n", "40", "--slo", "errors<0.1%")
	got := fresh.Counts()
	if got.Orders != 41 || got.Logins != 21 || got.MixedUp+got.Expired != 0 || len(got.Buyers) < 2 || got.Requests["GET /api/orders/:id 200"] != 3*41 {
		t.Errorf("the fresh shop saw %+v", got)
	}
	if after := recorded.Counts(); fmt.Sprint(after.Requests) != fmt.Sprint(before.Requests) {
		t.Errorf("the recorded shop got load: %v", after.Requests)
	}
}

func TestWhatNginxLoggedIsSentAgain(t *testing.T) {
	t.Parallel()
	for _, format := range []string{
		`$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`,
		`{"time":"$time_iso8601","method":"$request_method","uri":"$request_uri","status":"$status"}`,
	} {
		knee, logger, target := testrig.NewKnee(t), testrig.StartNginx(t, testrig.NginxConfig{LogFormat: format}), record(t, "User-Agent", "Accept")
		testrig.WriteIn(t, knee.Dir, "urls", "/items/17?a=%2F\n/items/18\nHEAD /about\nPOST /orders\n")
		knee.OK("run", logger.URL, "--urls", "urls", "-n", "8")
		logger.Log()

		knee.OK("import", "--save", "mix", "log", filepath.Join(logger.Dir, "access.log"))
		summary := knee.OK("run", target.URL, "--preset", "mix", "-n", "300", "-c", "2")
		var got []string
		for _, request := range target.take() {
			got = append(got, request[:strings.Index(request, " HTTP/")])
		}
		if !slices.Equal(got, []string{"GET /items/17?a=%2F", "GET /items/18", "HEAD /about"}) || !strings.Contains(summary, "GET /items/{id}") {
			t.Errorf("the target got %q, and the summary is\n%s", got, summary)
		}
		if saved, _ := os.ReadFile(filepath.Join(knee.Dir, "config", "knee", "presets", "mix.yaml")); !strings.Contains(string(saved), "weight: 4\n") {
			t.Errorf("the preset is\n%s", saved)
		}
	}
}
