package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

func TestHTTPMixWithDataReachesNginx(t *testing.T) {
	t.Parallel()
	nginx := testrig.StartNginx(t, testrig.NginxConfig{
		LogFormat: "$request_method $request_uri $http_x_tenant",
		Server:    `location /items { return 200; } location /orders { return 201; }`,
	})
	preset := testrig.WriteFile(t, "shop.yaml", `
header: {X-Tenant: demo}
mix:
  - name: browse
    weight: 3
    path: /items/{item}
  - name: order
    path: /orders
    body: '{"id":"{uuid}","item":{item}}'
    expect-status: 201
`)
	data := testrig.WriteFile(t, "items.csv", "\ufeffStock list\r\n\r\nItem;Price\r\ntea & cake;1,50\r\n")
	saved := testrig.WriteFile(t, "report.json", "")
	testrig.NewKnee(t).OK("run", nginx.TLSURL, "--cacert", nginx.CA.CertFile, "--preset", preset, "--data", data, "-n", "200", "--json", saved)

	r, err := report.Open(saved)
	testrig.Check(t, err)
	lines := map[string]string{"browse": "GET /items/tea%20&%20cake demo", "order": "POST /orders demo"}
	var want []string
	for _, row := range r.Targets[0].Operations {
		want = append(want, slices.Repeat([]string{lines[row.Name]}, int(row.Requests.OK))...)
	}
	if got := slices.Sorted(slices.Values(nginx.Log())); len(got) != 200 || !slices.Equal(got, want) {
		t.Errorf("nginx answered %d requests, %q, and the report has %d successes", len(got), slices.Compact(got), len(want))
	}
}

func TestHTTPSecretsStayOutOfOutputWhenTheTargetEchoesThem(t *testing.T) {
	t.Parallel()
	nginx := testrig.StartNginx(t, testrig.NginxConfig{
		Server: `return 401 '{"errorCode":"$arg_token $http_x_api_key $http_authorization"}';`,
	})
	target := strings.Replace(nginx.URL, "//", "//me:hunter2a@", 1) + "/?token=hunter2b"
	for _, output := range [][]string{nil, {"--json", "-"}} {
		result := testrig.NewKnee(t).Run(append([]string{"run", target, "-H", "X-Api-Key: hunter2c", "-n", "5"}, output...)...)
		shown := result.Stdout + result.Stderr
		if result.Status != 3 || !strings.Contains(shown, "HTTP 401 *** *** ***") || strings.Contains(shown, "hunter2") {
			t.Errorf("status %d:\n%s", result.Status, shown)
		}
	}
}
