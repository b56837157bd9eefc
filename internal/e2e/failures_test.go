package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestAFleetsFailuresAreSeenWhenAttached(t *testing.T) {
	r := newDetachRig(t)
	r.url = testrig.StartRedis(t).URL
	words := testrig.WriteFile(t, "words.csv", "word\nmarmalade\n")
	r.detach("--local-agents", "2", "--command", "NOPE first {word}", "--data", words, "--json", "out.json")

	term := r.Terminal(100, 30, "attach")
	term.WaitFor("e errors")
	term.Type("e")
	if screen := term.WaitFor("> NOPE first ***"); !strings.Contains(screen, "local") || !strings.Contains(screen, "< ERR unknown command") || strings.Contains(screen, "marmalade") {
		t.Errorf("no agent or no reply, or a secret:\n%s", screen)
	}
	r.expect(3, "NOPE first *** ", "ctl", "stop")
	r.awaitReport()
	if saved, _ := os.ReadFile(filepath.Join(r.Dir, "out.json")); strings.Contains(string(saved), "beginning with") {
		t.Errorf("the report holds a sample unasked:\n%s", saved)
	}
}
