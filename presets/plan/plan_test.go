package plan

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig"
)

const site = "http://127.0.0.1:1/"

func settings(pairs ...string) (all []Setting) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, Setting{Name: pair[0], Value: pair[1]})
	}
	return all
}

func planOf(url string, pairs ...string) Plan {
	return Plan{Targets: []TargetSpec{{URL: url}}, Settings: settings(pairs...)}
}

func TestDeclarationsAgree(t *testing.T) {
	shape := func(o option.Option) string {
		return fmt.Sprintf("short %q, switch %t, repeats %t, secret %t", o.Short, o.Arg == "", o.Repeats, o.Secret)
	}
	own, shorts := map[string]bool{}, map[string]string{"h": "help"}
	for _, group := range Groups() {
		for _, o := range group.Options {
			if first, _ := option.Find(Options(), o.Name); shape(o) != shape(first) {
				t.Errorf("--%s of %s has %s, but elsewhere %s", o.Name, group.Title, shape(o), shape(first))
			}
			if own[o.Name] {
				t.Errorf("--%s of %s is already an option of the run", o.Name, group.Title)
			}
			if other := shorts[o.Short]; o.Short != "" && other != "" && other != o.Name {
				t.Errorf("-%s is both --%s and --%s", o.Short, other, o.Name)
			}
			own[o.Name], shorts[o.Short] = !group.Protocol, o.Name
		}
	}
}

func TestBuild(t *testing.T) {
	run, err := Build(planOf(site, "users", "10%", "connections", "2k", "think", "500ms..1s", "duration", "90", "slo", "p99<20ms"), option.Recorded{})
	if err != nil {
		t.Fatal(err)
	}
	want := engine.Load{Users: engine.Auto, UserShare: 0.1, Connections: 2000, ThinkMin: time.Second / 2, ThinkMax: time.Second}
	if c := run.Engine; c.Load != want || c.Duration != 90*time.Second || c.Timeout != 10*time.Second || len(run.Objective) == 0 {
		t.Errorf("got %+v", run)
	}
}

func TestRefusals(t *testing.T) {
	for want, p := range map[string]Plan{
		"no target":                            {},
		"--rate and --think each set the pace": planOf(site, "rate", "5", "think", "1s"),
		"users must be between":                planOf(site, "users", "1G"),
		"above --max-rate":                     planOf(site, "rate", "2k", "max-rate", "1k"),
		"\": 2,000/s is above --max-rate":      planOf(site, "ramp", "rate=1..2k/1s", "max-rate", "1k"),
		"--ratio is for":                       planOf(site, "ratio", "1:1"),
		"--timeout must be more than 0":        planOf(site, "timeout", "0"),
		"--sequential needs two targets":       planOf(site, "sequential", "true"),
		"--colour is not a setting":            planOf(site, "colour", "red"),
		"did you mean http?":                   planOf("htpp://127.0.0.1/"),
		"cannot read missing.json":             planOf(site, "body", "@missing.json"),
		"a.yaml:3: rate: \"fast\"":             {Targets: []TargetSpec{{URL: site}}, Settings: []Setting{{Name: "rate", Value: "fast", Origin: "a.yaml:3"}}},
		"variable HOST is not set":             {Targets: []TargetSpec{{URL: "http://${HOST}/", Refs: true}}},
		"target B: --users is for the whole":   {Targets: []TargetSpec{{URL: site}, {URL: site, Settings: settings("users", "5")}}},
		"settings for a second target":         {Targets: []TargetSpec{{URL: site}, {Settings: settings("method", "PUT")}}},
	} {
		if _, err := Build(p, option.Recorded{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTwoProtocolsShareSettings(t *testing.T) {
	p := Plan{Targets: []TargetSpec{{URL: site}, {URL: "redis://127.0.0.1:1"}}, Settings: settings("method", "PUT", "ratio", "1:0", "sequential", "true")}
	for _, p := range []Plan{p, p.Only(0), p.Only(1)} {
		if _, err := Build(p, option.Recorded{}); err != nil {
			t.Errorf("%s: %v", p.CommandLine(), err)
		}
	}
}

func TestAWatchTrustsWhatItsTargetDoes(t *testing.T) {
	ca := testrig.NewCA(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "go_goroutines 7")
	}))
	server.TLS = ca.ServerConfig()
	server.StartTLS()
	defer server.Close()
	for _, c := range []struct {
		flags   []string
		trusted bool
	}{
		{nil, false},
		{[]string{"cacert", testrig.NewCA(t).CertFile}, false},
		{[]string{"cacert", ca.CertFile, "sni", "only.the.load"}, true},
		{[]string{"insecure", "true"}, true},
	} {
		run, err := Build(planOf(site, append(c.flags, "watch", server.URL)...), option.System{})
		if err != nil {
			t.Fatal(err)
		}
		if err := run.Targets[0].Watches[0].Check(t.Context()); (err == nil) != c.trusted {
			t.Errorf("with %v: %v", c.flags, err)
		}
	}
}

func TestARampReplacesOnlyAPresetsLength(t *testing.T) {
	for preset, keeps := range map[string]bool{"shop": false, "": true} {
		below := planOf(site, "duration", "1m")
		below.Preset = preset
		if got := below.Override(planOf(site, "ramp", "users=1,2/1m")); got.has("duration") != keeps {
			t.Errorf("got %s", got.CommandLine())
		}
	}
}

func TestOverride(t *testing.T) {
	for _, c := range []struct {
		preset, flags []string
		want          string
	}{
		{[]string{"users", "5", "size", "1"}, []string{"users", "7"}, "--size 1 --users 7"},
		{[]string{"think", "1s", "duration", "5m"}, []string{"rate", "9", "requests", "9"}, "--rate 9 --requests 9"},
		{[]string{"think", "1s"}, []string{"rate", "0"}, "--think 1s --rate 0"},
		{[]string{"rate", "9"}, []string{"think", "0s"}, "--rate 9 --think 0s"},
		{[]string{"rate", "9"}, []string{"think", "0ms..0.0", "interval", "00"}, "--rate 9 --think 0ms..0.0 --interval 00"},
		{[]string{"interval", "1s"}, []string{"rate", "0/m"}, "--interval 1s --rate 0/m"},
		{[]string{"requests", "9"}, []string{"duration", "0s"}, "--requests 9 --duration 0s"},
		{[]string{"rate", "9"}, []string{"rate", "0"}, "--rate 0"},
		{[]string{"ramp", "rate=50,5/1s"}, []string{"ramp", "users=1,2/1s"}, "--ramp users=1,2/1s --rate 5"},
		{[]string{"ramp", "rate=5/1s"}, []string{"think", "1s"}, "--ramp /1s --think 1s"},
		{[]string{"ramp", "rate=5/1s"}, []string{"think", "0s"}, "--ramp rate=5/1s --think 0s"},
		{[]string{"header", "A:1", "header", "B:1"}, []string{"header", "a:2"}, "--header B:1 --header a:2"},
		{[]string{"header", "authorization:a", "header", "B:1"}, []string{"bearer", "b"}, "--header B:1 --bearer b"},
		{[]string{"bearer", "a"}, []string{"basic-auth", "b:c"}, "--basic-auth b:c"},
		{[]string{"basic-auth", "b:c"}, []string{"header", "Authorization:a"}, "--header Authorization:a"},
		{[]string{"ramp", "rate=5 users=3/1s"}, []string{"rate", "9"}, "--ramp users=3/1s --rate 9"},
	} {
		got := planOf("http://preset/", c.preset...).Override(planOf(site, c.flags...)).CommandLine()
		if want := "knee run " + site + " " + c.want; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}

	preset := Plan{Targets: []TargetSpec{{Settings: settings("method", "PUT", "body", "x")}}}
	if got := preset.Override(planOf(site, "method", "POST")).CommandLine(); !strings.HasSuffix(got, "--method POST --for a --body x") {
		t.Errorf("a flag did not win over a target's section: %s", got)
	}
}

func TestCombine(t *testing.T) {
	workload := Plan{Preset: "shop", Protocol: "https", Settings: settings("rate", "9", "duration", "5s"), Mix: []Request{{Name: "a"}}}
	shape := Plan{Preset: "steps", Settings: settings("ramp", "users=1,2/1m")}
	both, err := workload.Combine(shape)
	if want := "knee run --preset shop --preset steps --rate 9 --ramp users=1,2/1m"; err != nil || both.CommandLine() != want {
		t.Errorf("got %s, %v", both.CommandLine(), err)
	}
	for want, later := range map[string]Plan{"is for HTTP": {Protocol: "ws"}, "each has a mix": workload, "one is a search": {Find: true}} {
		if _, err := both.Combine(later); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSchemeIsGuessedOnlyWithoutDoubt(t *testing.T) {
	for typed, want := range map[[2]string]string{
		{":8080/a"}:                     "http://localhost:8080/a",
		{"localhost"}:                   "http://localhost",
		{"[::1]:9000/"}:                 "http://[::1]:9000/",
		{"example.com:443"}:             "https://example.com:443",
		{":pw@cache:6379"}:              "redis://:pw@cache:6379",
		{"a.eu.redis.azure.net:10000"}:  "rediss://a.eu.redis.azure.net:10000",
		{"HTTP://example.com"}:          "http://example.com",
		{"localhost:8080/?u=http://x"}:  "http://localhost:8080/?u=http://x",
		{"cache:7000", "redis"}:         "redis://cache:7000",
		{"example.com:8080/echo", "ws"}: "ws://example.com:8080/echo",
		{"example.com:443/echo", "ws"}:  "wss://example.com:443/echo",
		{"example.com/search", "http"}:  "",
		{"example.com"}:                 "",
		{"localhost:9000"}:              "",
	} {
		if got, _, err := resolve(typed[0], typed[1]); got != want {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestRedactedPlanHidesSecretsAndStillRuns(t *testing.T) {
	p := Plan{
		Targets: []TargetSpec{{URL: "http://me:hunter1@127.0.0.1:1/?access_token=hunter2&page=2"}},
		Settings: append(settings("header", "X-Api-Key: hunter3", "header", "Accept: ${plain}", "json", "out.json",
			"body", `{"session":"{uuid}","password":"hunter4"}`, "watch", "http://127.0.0.1:1/m?access_token=hunter5"),
			Setting{Name: "header", Value: "X-Token: ${MY_TOKEN:-hunter6}", Refs: true}),
	}
	redacted := p.Redacted()
	saved, _ := json.Marshal(redacted)
	for _, text := range []string{string(saved), string(p.YAML("")), redacted.CommandLine()} {
		if strings.Contains(text, "hunter") || strings.Contains(text, "out.json") || !strings.Contains(text, "page=2") {
			t.Errorf("shows too much or too little:\n%s", text)
		}
	}

	var again Plan
	if err := json.Unmarshal(saved, &again); err != nil {
		t.Fatal(err)
	}
	got, _, err := again.Redacted().expand(option.Recorded{Env: map[string]string{
		"KNEE_PASSWORD": "hunter1", "KNEE_ACCESS_TOKEN": "hunter2", "KNEE_X_API_KEY": "hunter3",
		"KNEE_PASSWORD_2": "hunter4", "KNEE_ACCESS_TOKEN_2": "hunter5", "MY_TOKEN": "hunter6",
	}})
	want, _, _ := p.Without("json").expand(option.Recorded{})
	if err != nil || got.CommandLine() != want.CommandLine() {
		t.Errorf("error %v\ngot  %s\nwant %s", err, got.CommandLine(), want.CommandLine())
	}
}

func TestSecretVariableStaysOutOfTheDescription(t *testing.T) {
	p := Plan{Targets: []TargetSpec{{URL: site + "hook/${HOOK_TOKEN}", Refs: true}}}
	run, err := Build(p, option.Recorded{Env: map[string]string{"HOOK_TOKEN": "hunter1"}})
	if err != nil {
		t.Fatal(err)
	}
	if d := run.Engine.Workloads[0].Describe(); strings.Contains(d.URL+d.Summary, "hunter1") || !slices.Contains(d.Secrets, "hunter1") {
		t.Errorf("got %+v", d)
	}
}

func TestShellReadsQuotedValuesBack(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no POSIX shell")
	}
	const awkward = "it's \"$HOME\" `x` \\ ! * ${A}\n"
	t.Setenv("KNEE_WORD", "a b")
	for s, want := range map[Setting]string{
		{Value: awkward}: awkward,
		{Value: Escape(awkward) + "${KNEE_WORD}${KNEE_UNSET:-c}", Refs: true}: awkward + "a bc",
	} {
		if got, err := exec.Command("sh", "-c", "printf %s "+s.quoted()).Output(); string(got) != want {
			t.Errorf("%s gave %q, %v", s.quoted(), got, err)
		}
	}
}

func TestWithLoad(t *testing.T) {
	load := engine.Load{Users: engine.Auto, UserShare: 0.07, Connections: 40, Rate: 0.5}
	got := planOf(site, "think", "1s", "ramp", "users=1..9/1m", "size", "9").WithLoad(load).CommandLine()
	if want := "knee run " + site + " --size 9 --users 7% --connections 40 --rate 0.5"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzRedacted(f *testing.F) {
	f.Add("redis://:p%40ss@host/0?token=a&token=b", "Cookie: a=b", `{"secret":"x\"y"}`)
	f.Add("http://${A}@h/***?key=$${", "Authorization:", "password=$")
	f.Fuzz(func(t *testing.T, url, header, body string) {
		once := planOf(url, "header", header, "body", body).Redacted()
		if _, err := json.Marshal(once.Redacted()); err != nil || once.CommandLine() == "" || len(once.YAML("")) == 0 {
			t.Errorf("%+v cannot be written: %v", once, err)
		}
	})
}
