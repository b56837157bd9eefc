package presets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/presets/plan"
)

func planOf(text string, values map[string]string) (plan.Plan, error) {
	p, err := parse("test", "", []byte(text))
	if err != nil {
		return plan.Plan{}, err
	}
	return p.Plan(values)
}

func mustPlan(t *testing.T, text string, values map[string]string) plan.Plan {
	t.Helper()
	p, err := planOf(text, values)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return p
}

func TestBuiltInPresetsAreComplete(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	all, broken := List()
	if len(broken) > 0 || len(all) == 0 {
		t.Fatalf("%d presets; broken: %v", len(all), broken)
	}
	for _, p := range all {
		if p.Description == "" || !strings.Contains(p.Text, "# ") {
			t.Errorf("%s lacks a description or comments", p.Name)
		}
		for _, expand := range []func(map[string]string) (plan.Plan, error){p.Plan, p.Demo} {
			if _, err := expand(nil); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	const clean = "# café\ntarget: http://127.0.0.1:1/\nspawn-rate: 10\ninsecure: true\nheader:\n  - \"A: é\"\n"
	encode := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		return text
	}
	want := mustPlan(t, clean, nil).CommandLine()
	for name, text := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":          encode(unicode.LittleEndian, unicode.UseBOM),
		"snake case":      strings.Replace(clean, "spawn-rate", "SPAWN_RATE", 1),
		"camel case":      strings.Replace(clean, "spawn-rate", "spawnRate", 1),
		"quoted number":   strings.Replace(clean, " 10", ` "10"`, 1),
		"blank rows":      "\n \n" + strings.ReplaceAll(clean, "\n", "  \n\t\n"),
		"no-break spaces": strings.Replace(clean, "  -", "\u00a0\u00a0-", 1),
		"header mapping":  strings.Replace(clean, `- "A: é"`, "A: é", 1),
		"unquoted header": strings.Replace(clean, `"A: é"`, "A: é", 1),
		"code fence":      "```yaml\n" + clean + "```\n",
		"markers":         "---\n" + clean + "---\n",
	} {
		if got, err := planOf(text, nil); err != nil || got.CommandLine() != want {
			t.Errorf("%s gave %s, %v", name, got.CommandLine(), err)
		}
	}
}

func TestMistakesNameLineAndCause(t *testing.T) {
	aliases := "a: &a0 [x, x, x, x, x, x]\n"
	for i := range 9 {
		aliases += fmt.Sprintf("a%d: &a%d [%s]\n", i, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for text, want := range map[string]string{
		"":                                        "test.yaml is empty",
		"users: 1\nconections: 5":                 `test.yaml:2: unknown key "conections": did you mean connections?`,
		"ssh: host":                               `test.yaml:1: unknown key "ssh"`,
		"spawn-rate: 1\nspawn_rate: 2":            "test.yaml:2: spawn-rate is already set on line 1",
		"My test\nusers: 1":                       "test.yaml:1: expected NAME: VALUE",
		"demo:\n\tusers: 1":                       "test.yaml:2: this line is indented with a tab",
		"users: 1\nbody: caf\xe9":                 "test.yaml: line 2 is not UTF-8",
		"users: 1\nbody: {\"a\": 1}":              "test.yaml:2: expected one value",
		"body: “text”":                            "test.yaml:1: these are typographic quotes",
		"password: !hunter1":                      "test.yaml:1: put quotes around",
		"users: 1\n---\nusers: 2":                 "a second document",
		"users: ${n}":                             "test.yaml:1: n is not a parameter",
		"journeys: []":                            "journeys is empty",
		"login: [{url: /a}]":                      "write path for url",
		"login:\n- capture: {id: {json: $.a[0]}}": "test.yaml:2: within { }, put quotes around a JSONPath",
		"login:\n- set: {a: {b}}":                 "without braces",
		"users: ${1 / 0}":                         "divides by zero",
		"users: ${1":                              "no closing }",
		`users: ${exec("ls")}`:                    "there is no function exec",
		"phases:\n  - rate: 5":                    "test.yaml:2: each phase needs a duration",
		"phases:\n  - rate: x":                    `test.yaml:2: rate: "x" is not a rate`,
		"mix:\n  - path: /":                       "test.yaml:2: each request of a mix needs a name",
		"protocol: gopher":                        "test.yaml:1: unknown protocol",
		"demo: &a [*a]":                           "nest up to 24 levels",
		aliases:                                   "up to 50,000 values",
		"#" + strings.Repeat("x", maxSize):        "may be up to 1 MB",
	} {
		if _, err := planOf(text, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
}

func TestExpressions(t *testing.T) {
	t.Setenv("KNEE_N", "4")
	const head = `
parameters:
  units: 2
  tier: {default: balanced, choices: [balanced, memory-optimized]}
  size: 2KB
  hold: 5m
  total: ${units * 1000}
tables:
  gets: {balanced: {0.5GB: 120000}}
body: |-
  `
	for source, want := range map[string]string{
		"${total / 10 + 1}":                       "501",
		"${10 / 3}":                               "3.333333333333",
		"${0.1 * 3} ${size * 2} ${hold / 2}":      "0.3 4096 150",
		"${max(1, ceil(units / 4), 0)}":           "2",
		`${gets[tier]["500MB"]}`:                  "120000",
		`${or(gets[tier]["9GB"], 7)}`:             "7",
		`${when(units > 4 && tier != "x", 1, 2)}`: "1",
		"${KNEE_N * units}":                       "20",
		"${KNEE_N} $${units} {uuid}":              "${KNEE_N} $${units} {uuid}",
	} {
		if got, _ := mustPlan(t, head+source, map[string]string{"Units": "5"}).Get("body"); got != want {
			t.Errorf("%s gave %q, want %q", source, got, want)
		}
	}
	for want, values := range map[string]map[string]string{
		"did you mean units?":                    {"unit": "1"},
		"use the flag --users":                   {"users": "1"},
		"units must be a number":                 {"units": "many"},
		"give one of balanced, memory-optimized": {"tier": "gold"},
	} {
		if _, err := planOf(head+"x", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", values, err, want)
		}
	}
}

func TestPublishedFigureFollowsTheSize(t *testing.T) {
	const text = "parameters: {gb: 3}\ntables: {gets: {3: 230000}}\npublished:\n  - name: GETs\n    value: ${gets[gb]}\n"
	if got := mustPlan(t, text, nil).Published; len(got) != 1 || got[0].Value != "230000" {
		t.Errorf("got %v", got)
	}
	if got := mustPlan(t, text, map[string]string{"gb": "4"}).Published; len(got) != 0 {
		t.Errorf("a size that the study did not measure gave %v", got)
	}
}

func TestSignalRSendersAreTheGuidesShareOfTheConnections(t *testing.T) {
	for name, senders := range map[string]map[string]float64{
		"signalr-small-groups": {"0.2": 40, "1": 200, "50": 10_000, "60": 10_000, "100": 10_000, "500": 50_000},
		"signalr-connection":   {"1": 1000, "20": 20_000, "30": 20_000, "100": 20_000, "1000": 200_000},
	} {
		text, err := os.ReadFile(name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		for units, want := range senders {
			p := mustPlan(t, string(text), map[string]string{"units": units})
			p.Targets = []plan.TargetSpec{{URL: "signalr+http://127.0.0.1:1/hub"}}
			run, err := plan.Build(p, option.System{})
			if err != nil {
				t.Fatal(err)
			}
			if load := run.Engine.Load; load.Get(engine.Users) != want || load.Users != engine.Auto {
				t.Errorf("%s at unit %s has %v senders: %+v", name, units, load.Get(engine.Users), load)
			}
		}
	}
}

func TestDemoReachesNothingThatThePresetNames(t *testing.T) {
	p, err := parse("test", "", []byte(`
parameters: {n: 100}
targets: [{url: "http://a/", watch: daprd, method: PUT}, {url: "http://b/"}]
users: ${n}
bearer: ${REAL_TOKEN}
resolve: localhost:80:192.0.2.1
proxy: 192.0.2.1:3128
proxy-user: a:b
proxytunnel: true
reflect-from: grpc://192.0.2.1
connection-string: azure.txt
demo: {targets: ["{http}", "{queue}"], set: {n: 2}, bearer: ""}`))
	if err != nil {
		t.Fatal(err)
	}
	demo, err := p.Demo(nil)
	if want := "knee demo '{http}' '{queue}' --users 2 --for a --method PUT"; err != nil || demo.CommandLine() != want {
		t.Errorf("got %s, %v", demo.CommandLine(), err)
	}
}

func TestAnEmptyKeyPrefixSurvivesSaving(t *testing.T) {
	saved := plan.Plan{Targets: []plan.TargetSpec{{URL: "redis://localhost"}}, Settings: []plan.Setting{{Name: "key-prefix"}}}
	p, err := parse("test", "", saved.YAML(""))
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := p.Plan(nil)
	if _, kept := loaded.Get("key-prefix"); err != nil || !kept {
		t.Errorf("got %s, %v", loaded.CommandLine(), err)
	}
}

func TestDemoHidesASecretParameter(t *testing.T) {
	p, err := parse("test", "", []byte(`{parameters: {api_key: none}, path: "/by/${api_key}", demo: {target: "{http}"}}`))
	if err != nil {
		t.Fatal(err)
	}
	demo, err := p.Demo(map[string]string{"api_key": "swordfish"})
	if shown := demo.Redacted().CommandLine(); err != nil || strings.Contains(shown, "swordfish") {
		t.Errorf("got %s, %v", shown, err)
	}
}

// The fixture was saved by the first release, and every later one must read it alike.
func TestSavedPresetOfFirstRelease(t *testing.T) {
	t.Setenv("KNEE_AUTHORIZATION", "Bearer hunter1")
	p, err := Load(filepath.Join("testdata", "v1", "saved.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	made, err := p.Plan(nil)
	if err != nil {
		t.Fatal(err)
	}
	run, err := plan.Build(made, option.System{})
	if err != nil {
		t.Fatal(err)
	}
	if got := run.Engine.Workloads[1].Describe().Operations; run.Engine.Load.Rate != 250 || strings.Join(got, " ") != "read write" {
		t.Errorf("got operations %v and load %+v", got, run.Engine.Load)
	}
	if again := mustPlan(t, string(made.YAML("")), nil); string(again.YAML("")) != string(made.YAML("")) {
		t.Errorf("saving it again changed it:\n%s", again.YAML(""))
	}
}

// People keep edited copies of the first release's built-in presets. These are its demos of them, less their times.
func TestBuiltInPresetsOfFirstRelease(t *testing.T) {
	for name, want := range map[string]string{
		"spike":                `'{queue}' --ramp 'before: rate=500/5s' --ramp 'spike: rate=2200/5s' --ramp 'recovery: rate=500/10s'`,
		"redis-azure":          `'{redis}' --fill 75% --capacity 20MB --size 1024 --key-pattern uniform --pipeline 10 --connections 20`,
		"signalr-small-groups": `'{hub}' --scenario group --group-size 10 --users 20% --connections 200 --interval 1s --size 2048 --spawn-rate 500 --slo 'p99<1s'`,
		"dapr-http": `'{dapr-app}/test' '{sidecar}/v1.0/invoke/testapp/method/test' --sequential --method POST --size 1KB --rate 1000 --connections 16 ` +
			`--for a --label direct --for b --label sidecar --header "dapr-api-token: ${DAPR_API_TOKEN:-}"`,
	} {
		p, err := Load(filepath.Join("testdata", "v1", name+".yaml"))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := p.Plan(nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		demo, err := p.Demo(nil)
		if got := demo.Without("duration").Without("warmup").CommandLine(); err != nil || got != "knee demo "+want {
			t.Errorf("%s gave %s, %v", name, got, err)
		}
	}
}

func TestOwnPresets(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	path, err := Save("mine", []byte("body: \"@order.json\""))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"mine", "MINE.yaml", "smoke", "../up", ""} {
		if _, err := Save(name, nil); err == nil {
			t.Errorf("saved over or outside, as %q", name)
		}
	}
	body := filepath.Join(filepath.Dir(path), "order.json")
	if err := os.WriteFile(body, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := Load("Mine")
	if err != nil {
		t.Fatal(err)
	}
	if made, _ := p.Plan(nil); made.Settings[0].Value != "@"+body {
		t.Errorf("the file beside the preset was not found: %v", made.Settings)
	}
	if _, err := Load("mien"); err == nil || !strings.Contains(err.Error(), "did you mean mine?") {
		t.Errorf("got %v", err)
	}
}

func FuzzPreset(f *testing.F) {
	for _, name := range []string{"spike.yaml", "redis-azure.yaml", "http-knee.yaml"} {
		data, _ := builtIn.ReadFile(name)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := parse("test", "", data)
		if err != nil {
			return
		}
		_, _ = p.Demo(nil)
		if made, err := p.Plan(nil); err == nil {
			if _, err := planOf(string(made.YAML("saved")), nil); err != nil {
				t.Errorf("%v in what was saved:\n%s", err, made.YAML("saved"))
			}
		}
	})
}

func TestListsAreJoined(t *testing.T) {
	got := mustPlan(t, "expect-status: [200, 3xx]\nslo:\n  - p99<1s\n  - errors<1%\n", nil).CommandLine()
	if want := "knee run --expect-status 200,3xx --slo 'p99<1s,errors<1%'"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAParameterCannotTurnThePaceOff(t *testing.T) {
	spike, err := Load("spike")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"base", "factor"} {
		if _, err := spike.Plan(map[string]string{name: "0.0"}); err == nil || !strings.Contains(err.Error(), "as fast as possible") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAScriptSurvivesSavingWithoutItsSecrets(t *testing.T) {
	saved := string(mustPlan(t, `
login:
  - {path: /login, form: {user: "{name}", password: hunter2hunter2}, capture: {token: {regex: 'token=(\w+)', secret: false}}}
login-again: {status: [401, 403], every: 5m}
journeys:
  - name: buy
    flow:
      - repeat: 1..3
        flow:
          - set: {password: '"open sesame"', sum: 'hmac("sha256", "the key", token)'}
            bearer: "{token}"
            check: [token != nil, status == 200]
            expect-json: {$.state: placed, $.next: null, $.tags: [a, 1]}
          - set: {sizes: [S, M]}
          - think: 1s
`, nil).YAML(""))
	if again := string(mustPlan(t, saved, nil).YAML("")); again != saved {
		t.Errorf("saved once:\n%s\nand twice:\n%s", saved, again)
	}
	for text, kept := range map[string]bool{
		"hunter2": false, "open sesame": false, "the key": false,
		"{token}": true, `token=(\w+)`: true, "token != nil": true, "403": true, "$.state=placed": true, "repeat: 1..3": true,
		`$.next=null`: true, `$.tags=["a",1]`: true, `["S","M"]`: true,
	} {
		if strings.Contains(saved, text) != kept {
			t.Errorf("%q should be kept: %t, in\n%s", text, kept, saved)
		}
	}
}
