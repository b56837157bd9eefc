package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

func TestRedisRefusalsEndWithTheServersMessage(t *testing.T) {
	t.Parallel()
	const password = "12/s3cr3t+k@y="
	server, knee := testrig.StartRedis(t, "--requirepass", password), testrig.NewKnee(t)
	knee.Env = append(knee.Env, "KNEE_REDIS_PASSWORD=", "REDISCLI_AUTH=")
	for message, args := range map[string][]string{
		"NOAUTH Authentication required": {server.URL},
		"WRONGPASS":                      {"redis://:" + password + "x@" + server.Addr},
		"a lone word before @":           {"redis://x" + password + "@" + server.Addr},
		"ERR unknown command 'NOPE'":     {"redis://:" + password + "@" + server.Addr, "--command", "NOPE __key__"},
	} {
		result := knee.Run(append(args, "-n", "20", "--json", "report.json")...)
		report, _ := os.ReadFile(filepath.Join(knee.Dir, "report.json"))
		output := result.Stdout + result.Stderr + string(report)
		if result.Status != 3 || !strings.Contains(result.Stderr, message) || strings.Contains(output, "s3cr3t") || strings.Contains(output, "k@y") {
			t.Errorf("want status 3, %q and no password; got %d:\n%s", message, result.Status, output)
		}
	}
}

func TestRedisAzurePresetFillsAndThenReads(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	summary := testrig.NewKnee(t).OK(server.URL, "--preset", "redis-azure", "--capacity", "3MB", "-c", "10", "-n", "2000")
	commands := server.CLI("INFO", "commandstats")
	if server.CLI("DBSIZE") != "1699" || !strings.Contains(commands, "cmdstat_set:calls=1699,") || !strings.Contains(commands, "cmdstat_get:calls=2000,") {
		t.Errorf("the server has %s keys after\n%s", server.CLI("DBSIZE"), commands)
	}
	if !strings.Contains(summary, "2,000 hits, 0 misses") || server.CLI("STRLEN", "knee:1699") != "1024" {
		t.Errorf("got\n%s", summary)
	}
}
