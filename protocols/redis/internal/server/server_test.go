package server

import (
	"strings"
	"testing"
)

func TestLikeErrorsGetOneCause(t *testing.T) {
	var grouper ErrorGrouper
	for message, want := range map[string]string{
		"OOM command not allowed when used memory > 'maxmemory'.":        "OOM command not allowed when used memory > 'maxmemory'.",
		"ERR unknown command 'NOPE', with args beginning with: 'knee:7'": "ERR unknown command 'NOPE'",
		"NOPERM User u1 has no permissions to access the 'knee:123' key": "NOPERM User u1 has no permissions to access the 'knee:N' key",
		"MOVED 3999 127.0.0.1:6381":                                      "MOVED: the target is a node of a cluster",
		"":                                                               "an error reply",
	} {
		if got := grouper.Cause([]byte(message)); !strings.HasPrefix(got, want) || strings.Contains(got, "knee:7") {
			t.Errorf("%q became %q, want %q", message, got, want)
		}
	}
}

func FuzzErrorGrouper(f *testing.F) {
	f.Add("NOPERM '12' key")
	f.Fuzz(func(t *testing.T, message string) {
		if new(ErrorGrouper).Cause([]byte(message)) == "" {
			t.Error("an empty cause would read as a success")
		}
	})
}
