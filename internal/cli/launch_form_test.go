package cli

import (
	"testing"

	"github.com/knee/knee/tui/launcher"
)

func TestEveryLauncherFormComesToItsCommand(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("PORT", "8080")
	entries := map[string]launcher.Entry{}
	for _, entry := range launchEntries(nil, nil) {
		entries[entry.Name] = entry
		if form := entry.Form(map[string]string{standInField: "yes"}); entry.Group == "presets" &&
			(form.Problem != nil || form.Command != "knee demo "+entry.Name) {
			t.Errorf("%s on a stand-in: %q, %v", entry.Name, form.Command, form.Problem)
		}
	}
	type typed = map[string]string
	for _, c := range []struct {
		entry string
		typed typed
		want  string
	}{
		{"demo", typed{"users": "5"}, "knee demo --users 5"},
		{"signalr-echo", typed{"connections": "30"}, "knee demo signalr-echo --set connections=30"},
		{"find", typed{"target": "http://localhost:${PORT}/", "slo": "p99<5ms"}, `knee find "http://localhost:${PORT}/" --slo 'p99<5ms'`},
		{"run", typed{"target": "http://localhost/a", "second target": "http://localhost/b", "ratio": "1:1"}, "knee run http://localhost/a http://localhost/b"},
		{"run", typed{"target": "redis://localhost", "prefill": "yes", "password": "hunter2"},
			`knee run redis://localhost --prefill --password "${KNEE_PASSWORD}"`},
		{"run", typed{"target": "https://localhost/", "insecure": "yes", "watch": "nginx", shapeField: "spike", "factor": "3", flagsField: "--ssh vm1 -H 'A: b'"},
			"knee run https://localhost/ --preset spike --factor 3 --insecure --watch nginx --header 'A: b' --ssh vm1"},
		{"signalr-capacity", typed{"target": "signalr+http://localhost/hub", "row": "echo", "method": "Say", flagsField: "--repeat 2"},
			"knee run signalr+http://localhost/hub --preset signalr-capacity --row echo --method Say --repeat 2"},
		{"sync-vs-async", typed{"target": "http://localhost/a", "second target": "http://localhost/b", "second watch": "pid:1"},
			"knee run http://localhost/a http://localhost/b --preset sync-vs-async --for b --watch pid:1"},
		{"spike", typed{"target": "http://localhost/", "base": "${PORT}"}, "knee run http://localhost/ --preset spike --base 8080"},
		{"redis-azure", typed{"target": "localhost", "capacity": "3GB"}, "knee run redis://localhost --preset redis-azure --set capacity=3GB"},
	} {
		if form := entries[c.entry].Form(c.typed); form.Command != c.want || form.Problem != nil {
			t.Errorf("%s with %v: %q, %v; want %q", c.entry, c.typed, form.Command, form.Problem, c.want)
		}
	}
}
