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
	for _, entry := range launchEntries(nil) {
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
		{"find", typed{"target": "http://localhost:${PORT}/", "slo": "p99<5ms"}, `knee find "http://localhost:${PORT}/" --slo 'p99<5ms'`},
		{"run", typed{"target": "http://localhost/a", "second target": "http://localhost/b", "ratio": "1:1"}, "knee run http://localhost/a http://localhost/b"},
		{"run", typed{"target": "redis://localhost", "prefill": "yes", "password": "hunter2"},
			`knee run redis://localhost --prefill --password "${KNEE_PASSWORD}"`},
		{"redis-azure", typed{"target": "localhost", "capacity": "3GB"}, "knee run redis://localhost --preset redis-azure --capacity 3GB"},
	} {
		if form := entries[c.entry].Form(c.typed); form.Command != c.want || form.Problem != nil {
			t.Errorf("%s with %v: %q, %v; want %q", c.entry, c.typed, form.Command, form.Problem, c.want)
		}
	}
}
