package cli

import (
	"strings"
	"testing"
)

func TestTargetReplacesTheWayToTheOldAddress(t *testing.T) {
	for _, c := range []struct{ target, command, want, note string }{
		{"http://new:8080", "fortio load -resolve 10.0.0.5 http://old/x", "http://new:8080/x ", "--resolve"},
		{"http://new:8080", "curl --resolve *:8080:10.0.0.5 http://old:8080/x", "http://new:8080/x", "--resolve"},
		{"http://new", "curl -x 10.0.0.5:3128 http://old/x", "http://new/x", "--proxy"},
		{"rediss://new", "redis-benchmark -t get -h old --tls --sni old", "rediss://new ", "--sni"},
		{"http://new", "curl http://u:p@old/x", "http://u:p@new/x", ""},
		{"http://new/y", "curl http://u:p@old/x", "http://u:p@new/y", ""},
		{"http://v:q@new", "curl http://u:p@old/x", "http://v:q@new/x", ""},
	} {
		f := importFlags{trafficFlags: trafficFlags{target: c.target}}
		result, err := f.translate(nil, strings.Fields(c.command))
		if err != nil {
			t.Fatal(err)
		}
		got, notes := result.Runs[0].Plan.CommandLine(), strings.Join(result.Notes, "\n")
		if !strings.Contains(got, c.want) || strings.Contains(got, "10.0.0.5") || strings.Contains(got, "old") || !strings.Contains(notes, c.note) {
			t.Errorf("%s gave %s\n%s", c.command, got, notes)
		}
	}
}
