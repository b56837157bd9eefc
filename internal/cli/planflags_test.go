package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
)

// inFolderWith makes a working directory with these files, given as names and texts.
func inFolderWith(t *testing.T, files ...string) {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		_ = os.MkdirAll(filepath.Dir(files[i]), 0o700)
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// flagsOf parses the words after knee run, or a line that begins with demo.
func flagsOf(t *testing.T, line string) *planFlags {
	t.Helper()
	line, demo := strings.CutPrefix(line, "demo ")
	cmd, args := new(cobra.Command), strings.Fields(line)
	f := addPlanFlags(cmd)
	allowParameterFlags(cmd, args)
	if err := cmd.ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	f.given.Demo = demo
	f.setTargets(cmd.Flags().Args())
	return f
}

// commandsOf returns the saved command of each run that a line would make, one to a line, or else the refusal.
func commandsOf(t *testing.T, line string) string {
	t.Helper()
	f := flagsOf(t, line)
	v, table, err := f.first()
	cells := []variant{v}
	if err == nil && table.Repeats == 0 {
		err = f.local.check(v.plan)
	} else if err == nil {
		var runner *tableRunner
		if runner, err = f.newTableRunner(v, table); err == nil {
			cells = runner.cells
		}
	}
	if err != nil {
		return err.Error()
	}
	var commands []string
	for _, cell := range cells {
		commands = append(commands, cell.plan.Redacted().CommandLine())
	}
	return strings.NewReplacer("knee run ", "", "http://localhost:80 ", "", " --duration 10s", "").Replace(strings.Join(commands, "\n"))
}

func TestAPresetVariesOnlyWhatItMaySet(t *testing.T) {
	for preset, want := range map[string]string{
		`vary: {ssh-command: [./prog], ssh: [h]}`:                            "p.yaml:1: a preset cannot vary ssh-command",
		`vary: {nats: ["nats://127.0.0.1:1"], agents: [1]}`:                  "cannot vary nats",
		`vary: ["--local_agents=1,2"]`:                                       "cannot vary local-agents",
		`vary: {preset: [smoke]}`:                                            "cannot vary preset",
		`vary: {set: [a=1]}`:                                                 "cannot vary set",
		`vary: {watch: ["ssh://h/x"]}`:                                       "cannot log in to a machine",
		`demo: {target: "{http}", vary: {ssh: [h]}}`:                         "cannot vary ssh",
		`{parameters: {agents: 1}, vary: {agents: [2]}, users: "${agents}"}`: "--users 2",
	} {
		inFolderWith(t, "p.yaml", preset)
		line := ":80 --preset p.yaml"
		if strings.HasPrefix(preset, "demo") {
			line = "demo --preset p.yaml"
		}
		if got := commandsOf(t, line); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", preset, got, want)
		}
	}
}

func TestADemoReachesOnlyBuiltInTargets(t *testing.T) {
	t.Setenv("IDP", "HTTP://127.0.0.1:2")
	const refusal = "only built-in targets"
	for preset, want := range map[string]string{
		`{login: [{path: "http://127.0.0.1:2/token"}], demo: {target: "{http}"}}`:                                   refusal,
		`{setup: [{flow: [{path: "${IDP}/token"}]}], demo: {target: "{http}"}}`:                                     refusal,
		`{login: [{path: "{sidecar}@127.0.0.1:2/"}], demo: {target: "{http}"}}`:                                     refusal,
		`demo: {target: "http://127.0.0.1:2/"}`:                                                                     refusal,
		`demo: {target: "{http}", vary: {proxy: ["127.0.0.1:2"]}}`:                                                  refusal,
		`{login: [{path: "${IDP}/token"}], demo: {target: "{http}", login: [{path: "{shop-app}/login"}]}}`:          "knee demo '{http}' --preset p.yaml",
		`{vary: {proxy: ["127.0.0.1:2"], watch: ["${IDP}"], target: ["${IDP}"], u: [3]}, demo: {target: "{http}"}}`: "knee demo '{http}' --users 3",
	} {
		inFolderWith(t, "p.yaml", preset)
		if got := commandsOf(t, "demo --preset p.yaml"); got != want && (want != refusal || !strings.Contains(got, refusal)) {
			t.Errorf("%s gave %s, want %s", preset, got, want)
		}
	}
}

// headersSent tries a preset on a server, and returns one header of each request, by path.
func headersSent(t *testing.T, name, preset string) (sent map[string]string, target string) {
	t.Helper()
	var mu sync.Mutex
	sent = map[string]string{}
	record := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		sent[r.URL.Path] = strings.Join(r.Header.Values(name), ",")
	})
	server, other := httptest.NewServer(record), httptest.NewServer(record)
	defer server.Close()
	defer other.Close()
	inFolderWith(t, "p.yaml", strings.ReplaceAll(preset, "OTHER", other.URL))
	output(t, "try", server.URL, "--preset", "p.yaml")
	return sent, server.URL
}

func TestAnEntrysCredentialReplacesTheTargets(t *testing.T) {
	sent, _ := headersSent(t, "Authorization", `
header: {Authorization: Bearer target}
journeys: [{name: j, flow: [/a, {path: /b, bearer: own}]}]`)
	if sent["/a"] != "Bearer target" || sent["/b"] != "Bearer own" {
		t.Errorf("got %v", sent)
	}
}

func TestTheCommandLineWinsOverAPresetsTable(t *testing.T) {
	for _, c := range [][3]string{
		{`target: [":8080/a", ":8080/b"]`, "-u 1", "--users 1"},
		{`rate: [1, 2]`, "--think 1s", "--think 1s"},
		{`rate: [1, 2]`, "--vary interval=1s,2s", "--interval 1s\n--interval 2s"},
		{`rate: [1, 2]`, "--ramp rate=5..9/1s", "--ramp rate=5..9/1s"},
		{`duration: [1s, 2s]`, "-n 5", "--requests 5"},
		{`header: ["A:1", "A:2"]`, "-H B:1", "--header A:1 --header B:1\n--header A:2 --header B:1"},
		{`method: [PUT]`, ":8080 --for b -X HEAD", "http://localhost:8080 --method PUT --for b --method HEAD"},
	} {
		inFolderWith(t, "p.yaml", "vary: {"+c[0]+"}")
		if got := commandsOf(t, ":80 --preset p.yaml "+c[1]); got != c[2] {
			t.Errorf("%s under %s gave %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheSavedCommandHasTheParametersOfAMix(t *testing.T) {
	inFolderWith(t, "p.yaml", `
parameters: {limit: 1, api_key: none, word: none}
mix: [{name: a, path: "/${api_key}?n=${limit}", basic-auth: "me:${word}"}]`)
	for flags, want := range map[string]string{
		"--limit 5":                         "--preset p.yaml --set limit=5",
		"--vary limit=2,3":                  "--preset p.yaml --set limit=2\n--preset p.yaml --set limit=3",
		"--api-key swordfish --word sesame": `--preset p.yaml --set "api-key=${KNEE_API_KEY}" --set "word=${KNEE_WORD}"`,
	} {
		if got := commandsOf(t, ":80 --preset p.yaml "+flags); got != want {
			t.Errorf("%s gave %s, want %s", flags, got, want)
		}
	}
}

func TestAParameterThatASecretHasReadIsNotSaved(t *testing.T) {
	inFolderWith(t, "plain.yaml", "parameters: {who: a}", "p.yaml", `
parameters: {query: a, who: a, encoded: "${toBase64(who)}", page: a}
mix: [{name: a, path: "/search?${query}"}, {name: b, path: "/${page}", header: "Authorization: Basic ${encoded}"}]`)
	for _, flags := range []string{
		"--preset p.yaml --set query=key=abc123",
		"--preset p.yaml --set who=alice:abc123",
		"--preset p.yaml --who alice:abc123 --repeat 2",
		"--preset p.yaml --vary who=alice:abc123,bob:abc123",
		"--vary preset=plain.yaml,p.yaml --set who=alice:abc123",
	} {
		line := ":80 " + flags
		if strings.HasPrefix(flags, "--preset") {
			line += " --set page=home"
		}
		saved, f := commandsOf(t, line), flagsOf(t, line)
		if !strings.Contains(saved, "${KNEE_") || strings.Contains(line, "home") && !strings.Contains(saved, "page=home") {
			t.Errorf("%s gave %s", flags, saved)
		}
		if v, table, _ := f.first(); table.Repeats > 0 {
			runner, err := f.newTableRunner(v, table)
			if err != nil {
				t.Fatal(err)
			}
			whole, _ := json.Marshal(runner.result)
			saved += string(whole)
		}
		if strings.Contains(saved, "abc123") {
			t.Errorf("%s gave %s", flags, saved)
		}
	}
}

func TestAProtocolsFlagThatNamesAParameterSetsOnlyThat(t *testing.T) {
	inFolderWith(t, "p.yaml", `{parameters: {size: 20, username: bob}, path: "/${username}/${size}"}`, "body.yaml", "size: 9",
		"mix.yaml", `{parameters: {size: 20}, size: "${size * 2}", mix: [{name: a, path: "/${size}"}]}`)
	for flags, want := range map[string]string{
		"p.yaml --size 50 --username ann":     "--path /ann/50",
		"p.yaml --vary size=10,50":            "--path /bob/10\n--path /bob/50",
		"p.yaml --set size=50 --size 7":       "--path /bob/50 --size 7",
		"p.yaml --preset body.yaml --size 50": "--path /bob/50 --size 50",
		"mix.yaml":                            "--preset mix.yaml --size 40 --set size=20",
		"mix.yaml --set size=20 --size 40":    "--preset mix.yaml --size 40 --set size=20",
	} {
		if got := commandsOf(t, ":80 --preset "+flags); got != want {
			t.Errorf("%s gave %s, want %s", flags, got, want)
		}
	}
	mustRepeatWith(t, ":80 --preset p.yaml --set size=50 --repeat 2", "--set size=50")
}

// mustRepeatWith checks that the launcher repeats a saved run by the same command, and that this has some words.
func mustRepeatWith(t *testing.T, flags, words string) {
	t.Helper()
	f := flagsOf(t, flags)
	v, _, _ := f.first()
	saved := f.asTyped(v.plan).Redacted()
	if got := (formSource{fixed: saved, repeats: true}).form(nil)(nil); got.Command != saved.CommandLine() || !strings.Contains(got.Command, words) {
		t.Errorf("saved as %s, repeated as %s, %v", saved.CommandLine(), got.Command, got.Problem)
	}
}

func TestATableOfPresetsKeepsItsParameters(t *testing.T) {
	mustRepeatWith(t, ":80 --vary preset=signalr-echo,signalr-broadcast --set connections=300", "--set connections=300")
}

func TestALoginOnAnotherHostNamesTheTargetsOrigin(t *testing.T) {
	sent, target := headersSent(t, "Origin", `login: [{path: OTHER/token, header: {Origin: "{target:origin}"}}]`)
	if sent["/token"] != target {
		t.Errorf("got %v, want %s", sent, target)
	}
}

func TestAnEmptyHeaderRemovesOnlyIfItIsWrittenSo(t *testing.T) {
	sent, _ := headersSent(t, "Authorization", `
parameters: {none: ""}
bearer: target
journeys:
  - name: j
    flow:
      - {path: /written, header: {Authorization: ""}}
      - {path: /parameter, header: {Authorization: "${none}"}}
      - {path: /variable, header: {Authorization: "${KNEE_UNSET:-}"}}`)
	if len(sent) != 3 || sent["/written"] != "" || sent["/parameter"] != "Bearer target" || sent["/variable"] != "Bearer target" {
		t.Errorf("got %v", sent)
	}

	const flags = "--header Accept: --header Authorization:"
	inFolderWith(t, "saved.yaml", string(flagsOf(t, ":80 "+flags).given.YAML("")), "blank.yaml", "header:\n  Accept:\nusers: 1")
	for line, want := range map[string]string{"--preset saved.yaml": flags, ":80 --preset blank.yaml": "--users 1"} {
		if got := commandsOf(t, line); got != want {
			t.Errorf("%s gave %s", line, got)
		}
	}
}

func TestADemosExpressionReadsTheEnvironment(t *testing.T) {
	t.Setenv("API_SECRET", "hunter2")
	inFolderWith(t, "p.yaml", `{login: [{path: /, set: {sum: 'hmac("sha256", API_SECRET, "a")'}}], demo: {target: "{http}"}}`)
	if err := checkArgs([]string{"demo", "p.yaml"}); err != nil {
		t.Error(err)
	}
}

func TestADemoLeavesVariablesAndColumnsAlone(t *testing.T) {
	for _, own := range []string{`login: [{flow: [{capture: {pid: {json: $.a}}, set: {chat: "1"}}]}]`, `data: rows.csv`} {
		inFolderWith(t, "p.yaml", `{`+own+`, body: "{pid} {chat} {http}", demo: {target: "{chat}?p={pid}", watch: "pid:{pid}"}}`,
			"rows.csv", "pid,chat\n1,2\n")
		p, err := flagsOf(t, "demo --preset p.yaml").plan()
		got := withBuiltInTargets(p, nil).CommandLine()
		for _, want := range []string{"/v1/chat/completions?p={pid}", "--body '{pid} {chat} http://127.0.0.1:1/'", "--watch pid:1"} {
			if err != nil || !strings.Contains(got, want) {
				t.Errorf("%s gave %s, %v; want %s", own, got, err, want)
			}
		}
	}
}

func TestVariedFilesAreFoundBesideThePreset(t *testing.T) {
	inFolderWith(t, "d/p.yaml", `vary: {body: ["@a.json", "@b.json"], data: rows.csv}`, "d/a.json", "{n}", "b.json", "{n}", "d/rows.csv", "n\n1\n")
	got := strings.NewReplacer("'", "", `\`, "/").Replace(commandsOf(t, ":80 --preset d/p.yaml"))
	if want := "--data d/rows.csv --body @d/a.json\n--data d/rows.csv --body @b.json"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
