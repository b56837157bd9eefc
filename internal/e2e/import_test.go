package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
)

var loadCommand = regexp.MustCompile(`cmdstat_(?:[mh]?[sg]et|setex|[sg]etrange|incr|[lr]push|lrange|zadd):calls=\d+`)

// leftOnRedis returns the commands that a server has counted and its keys, and empties it.
func leftOnRedis(server *testrig.Redis) []string {
	left := append(loadCommand.FindAllString(server.CLI("info", "commandstats"), -1), strings.Fields(server.CLI("keys", "*"))...)
	server.CLI("flushall")
	server.CLI("config", "resetstat")
	slices.Sort(left)
	return left
}

func TestImportedRedisCommandsDoWhatTheToolsDo(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"memtier_benchmark -t 2 -c 3 --pipeline 10 -d 1024 --key-maximum 1000 -n allkeys --key-pattern P:P --ratio 1:0",
		"memtier_benchmark -t 2 -c 2 -n 110 --key-pattern S:S --key-prefix k: --key-minimum 500",
		"memtier_benchmark -t 1 -c 2 -n 30 --command HSET~u:__key__~f~__data__ --command-ratio 2 --command-key-pattern S --command INCR~hits",
		"memtier_benchmark -t 1 -c 2 -n 500 --ratio 1:0 --key-pattern Z:Z --key-maximum 5 --expiry-range 600-900",
		"redis-benchmark -c 4 -n 400 -r 5 -t set,get,incr,zadd",
		"redis-benchmark -c 2 -n 10 -t set,lrange_100",
	} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			for i := range words {
				words[i] = strings.ReplaceAll(words[i], "~", " ")
			}
			tool, err := exec.LookPath(words[0])
			if err != nil && words[0] == "memtier_benchmark" {
				t.Skip("memtier_benchmark is not on PATH; no package has it, so build it from its source")
			} else if err != nil {
				tool = testrig.Need(t, words[0], "redis-tools")
			}
			server := testrig.StartRedis(t)
			words = append(words, "-h", "127.0.0.1", "-p", strconv.Itoa(server.Port))
			if out, err := exec.Command(tool, words[1:]...).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			want := leftOnRedis(server)
			testrig.NewKnee(t).OK(append([]string{"import", "--run"}, words...)...)
			if got := leftOnRedis(server); !slices.Equal(got, want) || len(want) < 2 {
				t.Errorf("knee left %.600s\nthe tool %.600s", strings.Join(got, " "), strings.Join(want, " "))
			}
		})
	}
}

func TestImportedCurlSendsWhatCurlSends(t *testing.T) {
	t.Parallel()
	curl := testrig.Need(t, "curl", "curl")
	server := testrig.StartNginx(t, testrig.NginxConfig{
		LogFormat: "$request $content_type $content_length $http_cookie $http_authorization $http_referer $http_x_id",
	})
	knee := testrig.NewKnee(t)
	for i, words := range [][]string{
		{"-H", "X-Id: {uuid}", "-b", "a=1", "-u", "me:secret", "-e", "here", "--data-raw", "@a={seq}", "-d", "b=2"},
		{"-X", "PATCH", "--json", `{"a":{"b":1}}`},
		{"-G", "--data-urlencode", "q=a b&c"},
	} {
		words = append(words, server.URL+"/path?x=1")
		if out, err := exec.Command(curl, append(words, "--noproxy", "*")...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		knee.OK(append([]string{"import", "--run", "-n", "1", "-c", "1", "curl"}, words...)...)
		testrig.Wait(t, "both requests in the log", func() bool { return len(server.Log()) == 2*i+2 })
		if log := server.Log(); log[2*i] != log[2*i+1] {
			t.Errorf("curl sent %s\nknee sent %s", log[2*i], log[2*i+1])
		}
	}
}

func TestImportPrintsAndSavesWithoutSecrets(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	result := knee.Run("import", "--save", "mine", "memtier_benchmark", "-a", "hunter2", "--wait-ratio", "1:1", "--json-out-file", "out.json")
	all := result.Stdout + result.Stderr + knee.OK("presets", "show", "mine")
	if result.Status != 0 || strings.Contains(all, "hunter2") || strings.Count(result.Stdout, "\n") != 1 {
		t.Fatalf("status %d:\n%s", result.Status, all)
	}
	for _, want := range []string{"--memtier-json out.json", "left out: --wait-ratio", "export KNEE_PASSWORD", "password: ${KNEE_PASSWORD}"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in:\n%s", want, all)
		}
	}
}
