package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/knee/knee/internal/testrig"
)

// shopPreset writes the shop's preset, with pairs of an old text and a new one, beside its data file.
func shopPreset(t *testing.T, changes ...string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/journeys/shop.yaml")
	testrig.Check(t, err)
	preset := testrig.WriteFile(t, "shop.yaml", strings.NewReplacer(changes...).Replace(string(text)))
	testrig.WriteIn(t, filepath.Dir(preset), "shoppers.csv", testrig.Shoppers(40))
	return preset
}

func TestExpressCountsTheOrdersOfTheJourneysWhileTokensExpire(t *testing.T) {
	t.Parallel()
	knee, shop := testrig.NewKnee(t), testrig.StartShop(t, 2)
	result := knee.Run("run", shop.URL, "--preset", shopPreset(t), "-u", "12", "-c", "5", "--threads", "2", "--think", "400ms", "-n", "72", "--json", "-")
	got, seen := reportIn(t, result.Stdout).Targets[0], shop.Counts()
	// A machine that stalls for a second can outlast even a new token.
	if buy := got.Journeys[0]; buy.Due != 72 || buy.OK+got.Errors["HTTP 401"] != 72 || got.Operations[1].Requests.OK != seen.Orders || seen.MixedUp > 0 || len(seen.Buyers) != 12 {
		t.Errorf("knee counted %+v and %v, and the shop %+v", buy.JourneyCounts, got.Errors, seen)
	}
	if resent := got.Counters["resent"]; resent == 0 || resent+got.Errors["HTTP 401"] != seen.Expired || got.Logins.OK != seen.Logins || seen.Logins != 12+resent {
		t.Errorf("%d requests were sent again after %+v, and the shop counted %+v", resent, got.Logins, seen)
	}
	if output := result.Stdout + result.Stderr; strings.Contains(output, "eyJ") || !strings.Contains(output, `"{token}"`) {
		t.Errorf("the report must have the placeholder and no token:\n%s", output)
	}
}

func TestAFleetRunsTheSetupOnce(t *testing.T) {
	t.Parallel()
	knee, shop := testrig.NewKnee(t), testrig.StartShop(t, 600)
	preset := shopPreset(t, "login:\n", "setup:\n  - {path: /api/campaigns, method: POST, capture: {code: {json: $.code}}}\nlogin:\n",
		"think: 50ms..150ms", `check: code == "campaign-1"`)
	r := reportIn(t, knee.OK("run", shop.URL, "--preset", preset, "--local-agents", "2", "-u", "6", "--rate", "10", "-n", "20", "--json", "-"))
	got, seen := r.Targets[0], shop.Counts()
	if got.Journeys[0].OK != 20 || seen.Orders != 20 || seen.Setups != 1 || got.Logins.OK != 6 || r.Agents[0].Requests.OK+r.Agents[1].Requests.OK != 100 {
		t.Errorf("knee counted %+v, %+v and %v, and the shop %+v", got.Journeys[0].JourneyCounts, got.Logins, got.Errors, seen)
	}
}

func TestTheShopSeesTheSameFromLocustAndK6(t *testing.T) {
	t.Parallel()
	knee, ours := testrig.NewKnee(t), testrig.StartShop(t, 600)
	knee.OK("run", ours.URL, "--preset", shopPreset(t), "-u", "4", "--rate", "20", "-n", "12")
	want := ours.Counts()
	for name, args := range map[string]string{
		"k6":     "run --quiet --no-usage-report --address= --env SHOP=%s testdata/journeys/k6.js",
		"locust": "--headless --only-summary -u 4 -r 100 -f testdata/journeys/locustfile.py --host %s",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, shop := testrig.Conda(t, name, name), testrig.StartShop(t, 600)
			cmd := exec.Command(program, strings.Fields(fmt.Sprintf(args, shop.URL))...)
			cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
			run := testrig.Start(t, cmd)
			status, got := run.Wait(), shop.Counts()
			if status != 0 || got.Orders != 12 || !maps.Equal(got.Requests, want.Requests) || got.Compressed != want.Compressed || len(got.Buyers) != len(want.Buyers) {
				t.Errorf("the shop saw\n%+v\nand from knee\n%+v\n%s", got, want, run.Output())
			}
		})
	}
}

func TestTryShowsAPassAndItsMistakes(t *testing.T) {
	t.Parallel()
	knee, shop := testrig.NewKnee(t), testrig.StartShop(t, 600)
	for _, c := range []struct {
		old, new string
		status   int
		want     []string
	}{
		{"", "", 0, []string{"== login", "> POST /login HTTP/1.1", "< HTTP/1.1 302 Found", "* captured token = *** (", `< {"items":[{"id":100,`,
			"* captured order = 1", `* track: until state == "packed" is false`, "1 of 1 journeys succeeded."}},
		{"$.items[*].id", "$.products[*].id", 1, []string{`"name":"Product 39"`, "shop.yaml:20: json: $.products[*].id finds nothing", "! list: nothing to capture for item"}},
		{`_csrf: "{csrf}"`, "_csrf: wrong", 3, []string{"< invalid csrf token", "login failed: POST /login: HTTP 403"}},
		{`bearer: "{token}"`, `bearer: "{tokn}"`, 2, []string{"shop.yaml:24:", "{tokn}", "did you mean token?"}},
	} {
		before := shop.Counts().Requests
		result := knee.Run("try", shop.URL, "--preset", shopPreset(t, c.old, c.new))
		output := result.Stdout + result.Stderr
		for _, want := range c.want {
			if result.Status != c.status || !strings.Contains(output, want) || strings.Contains(output, "eyJ") || strings.Contains(output, "more") {
				t.Errorf("with %s: status %d, want %d, %q and no secret:\n%s", c.new, result.Status, c.status, want, output)
				break
			}
		}
		if c.status == 2 && !maps.Equal(before, shop.Counts().Requests) {
			t.Error("a mistake in the preset was found only after a request")
		}
	}
}

func TestAJourneyOverHTTP2KeepsEachUsersValuesApart(t *testing.T) {
	t.Parallel()
	encoder, _ := zstd.NewWriter(nil)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		body, _ := io.ReadAll(r.Body)
		switch cookie, _ := r.Cookie("user"); {
		case r.ProtoMajor != 2:
		case r.URL.Path == "/login" && password == "word of "+user && r.Header.Get("X-Token") == "":
			http.SetCookie(w, &http.Cookie{Name: "user", Value: user})
			w.Header().Set("X-Token", "token of "+user)
			return
		case cookie == nil || r.Header.Get("X-Token") != "token of "+cookie.Value:
		case r.URL.Path == "/start":
			http.Redirect(w, r, "/page", http.StatusFound)
			return
		case r.URL.Path == "/page":
			w.Header().Set("Content-Encoding", "zstd")
			_, _ = w.Write(encoder.EncodeAll(fmt.Appendf(nil, `{"fill":%q,"next":"/of/%s?a=b"}`, strings.Repeat("x", 99_000), cookie.Value), nil))
			return
		case r.RequestURI == "/of/"+cookie.Value+"?a=b" && strings.Contains(string(body), "token of "+cookie.Value+"\r\n"):
			return
		}
		w.WriteHeader(http.StatusConflict)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	preset := testrig.WriteFile(t, "h2.yaml", `
header: {X-Token: "{token}"}
login:
  - {path: /login, basic-auth: "{user}:word of {user}", capture: {token: {header: x-token}}}
journeys:
  - name: follow
    flow:
      - {path: /start, capture: {next: {json: $.next}}}
      - {path: "{raw:next}", multipart: {note: "{token}"}}
`)
	got := reportIn(t, testrig.NewKnee(t).OK("run", server.URL, "-k", "--preset", preset, "-u", "16", "-c", "2", "-p", "8", "-n", "64", "--json", "-")).Targets[0]
	if got.Journeys[0].OK != 64 || got.Requests.OK != 128 || got.Counters["redirects"] != 64 {
		t.Errorf("%+v, %+v, %v", got.Journeys[0].JourneyCounts, got.Requests, got.Errors)
	}
}

func TestACapturedValueStaysOutOfTheErrorsThatEchoIt(t *testing.T) {
	t.Parallel()
	nginx := testrig.StartNginx(t, testrig.NginxConfig{
		Server: `location /key { return 200 '{"key":"quince$request_id"}'; } location /use { return 500 '{"errorCode":"$arg_k"}'; }`,
	})
	preset := testrig.WriteFile(t, "echo.yaml", `journeys: [{name: use, flow: [{path: /key, capture: {k: {json: key}}}, {path: "/use?k={k}"}]}]`)
	result := testrig.NewKnee(t).Run("run", nginx.URL, "--preset", preset, "-n", "20", "--failure-samples", "--json", "-")
	if errors := reportIn(t, result.Stdout).Targets[0].Errors; errors["HTTP 500 ***"] != 20 || strings.Contains(result.Stdout+result.Stderr, "quince") {
		t.Errorf("%v in:\n%s%s", errors, result.Stdout, result.Stderr)
	}
}

func TestANewLoginRepeatsOnlyTheHopThatWasRefused(t *testing.T) {
	t.Parallel()
	var orders atomic.Int64
	var valid atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/login" && r.Method == http.MethodPost:
			valid.Store(true)
		case r.URL.Path == "/order" && valid.Swap(false):
			orders.Add(1)
			http.Redirect(w, r, "/receipt", http.StatusSeeOther)
		case r.URL.Path == "/order":
			http.Redirect(w, r, "/login", http.StatusFound)
		case !valid.Swap(false):
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	preset := testrig.WriteFile(t, "order.yaml", `
login: [{path: /login, body: x}]
login-again: {status: 401}
journeys: [{name: buy, flow: [{path: /order, body: x}]}]
`)
	// The first order is taken and its receipt refused. The second is sent to the login, and is
	// taken when it is repeated, but a request gets no second login for its receipt.
	got := reportIn(t, testrig.NewKnee(t).OK("run", server.URL, "--preset", preset, "-u", "1", "-n", "2", "--json", "-")).Targets[0]
	if got.Journeys[0].OK != 1 || orders.Load() != 2 {
		t.Errorf("%+v with %d orders", got.Journeys[0].JourneyCounts, orders.Load())
	}
}
