package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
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
		"redis-benchmark -c 1 -n 200 -r 2 set {user}:__rand_int__:__rand_int__:__data__ v",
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
			words = slices.Insert(words, 1, "-h", "127.0.0.1", "-p", strconv.Itoa(server.Port))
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

// A recorder is a server that keeps each request as text.
type recorder struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

var formBoundary = regexp.MustCompile(`-*[0-9A-Za-z]{16,}(--)?\r\n`)

// record leaves the named headers out.
func record(t *testing.T, ignored ...string) *recorder {
	r := new(recorder)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasPrefix(request.Header.Get("Content-Type"), "multipart/") {
			request.Header.Del("Content-Length") // it depends on the boundary
		}
		for _, name := range ignored {
			request.Header.Del(name)
		}
		text, _ := httputil.DumpRequest(request, true)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen = append(r.seen, formBoundary.ReplaceAllString(string(text), "BOUNDARY\n"))
		w.Header().Set("Set-Cookie", "session=1")
	}))
	t.Cleanup(r.Close)
	return r
}

// take returns the distinct requests since the last call.
func (r *recorder) take() (seen []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, r.seen = r.seen, nil
	slices.Sort(seen)
	return slices.Compact(seen)
}

// compare runs a tool and then its translation under these flags.
func (r *recorder) compare(t *testing.T, knee *testrig.Knee, flags []string, command ...string) {
	t.Helper()
	tool := exec.Command(command[0], command[1:]...)
	tool.Dir, tool.Env = knee.Dir, append(os.Environ(), "no_proxy=*")
	if out, err := tool.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := r.take()
	knee.OK(slices.Concat([]string{"import", "--run"}, flags, command)...)
	if got := r.take(); !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("%q sent\n%s\nknee sent\n%s", command, strings.Join(want, "\n"), strings.Join(got, "\n"))
	}
}

func TestImportedCurlSendsWhatCurlSends(t *testing.T) {
	t.Parallel()
	curl, server, knee := testrig.Need(t, "curl", "curl"), record(t, "User-Agent", "Expect"), testrig.NewKnee(t)
	testrig.WriteIn(t, knee.Dir, "body.json", "{\"a\":\"{user} {{x}} \\\\{seq}\"}\n")
	url := server.URL + "/path?x=1"
	for _, words := range [][]string{
		{url, "-H", "X-Id: {uuid} {{a}} ${b}", "-b", "a=1", "-u", "me:secret", "-e", "here", "--data-raw", "@a={seq}", "-d", "b=2"},
		{url, "-X", "PATCH", "--json", `{"a":`, "--json", `{"b":1}}`},
		{url, "--json", "@body.json"},
		{url, "-d", "@body.json", "-H", "Accept:", "-H", "X-Empty;"},
		{url, "-d", "", "--oauth2-bearer", "{user}"},
		{url, "-G", "--data-urlencode", "q=a b&c", "-r", "0-9"},
		{url, "--url-query", "q=a b", "-I"},
		{url, "-F", "a=1", "--form-string", "b=@{seq};x"},
		{url, "-F", "a=@body.json", "-F", "b=<body.json", "-F", "c=@body.json;filename=x.png", "-F", `d={"a":1};type=application/json`, "-F", `e="x;y"`},
		{"http://shop.invalid/a?b", "-x", server.URL, "--noproxy", "", "-U", "me:secret", "-H", "Proxy-Connection:"},
		{server.URL + "/a/../b/./", "-T", "body.json"},
		{server.URL + "/a/../b", "--path-as-is", "-X", "DELETE"},
		{"http://localhost:" + strconv.Itoa(testrig.Port(t)) + "/moved", "--connect-to", "localhost::" + server.Listener.Addr().String()},
	} {
		server.compare(t, knee, []string{"-n", "1", "-c", "1"}, append([]string{curl}, words...)...)
	}
	for _, words := range [][]string{{"-F", "a=@-"}, {"--digest"}, {"--some-new-flag"}} {
		result := knee.Run(append([]string{"import", "--run", "curl", url}, words...)...)
		if sent := server.take(); result.Status != 2 || !strings.Contains(result.Stderr, "cannot carry over "+words[0]) || len(sent) > 0 {
			t.Errorf("%q: status %d, sent %q: %s", words, result.Status, sent, result.Stderr)
		}
	}
}

func TestImportedWrkSendsWhatWrkSends(t *testing.T) {
	t.Parallel()
	server := record(t)
	server.compare(t, testrig.NewKnee(t), []string{"--rate", "20"}, testrig.Need(t, "wrk", "wrk"), "-t1", "-c1", "-d1s",
		"-H", "A: 1", "-H", "A: {seq}", "-H", "Ignored:1", strings.Replace(server.URL, "//", "//me:pw@", 1)+"/a?b=1")
}

func TestImportedLocustSendsWhatLocustSends(t *testing.T) {
	t.Parallel()
	// Which compressions Locust accepts depends on the Python packages beside it.
	server, knee := record(t, "User-Agent", "Connection", "Accept-Encoding", "Cookie"), testrig.NewKnee(t)
	testrig.WriteIn(t, knee.Dir, "locustfile.py", `from locust import HttpUser, between, task

class Shopper(HttpUser):
    wait_time = between(0.005, 0.01)

    @task(2)
    def browse(self):
        self.client.get("/items?page=1", name="items")

    @task
    def order(self):
        self.client.post("/orders", json={"note": "{user}", "items": [1, 2]})
`)
	server.compare(t, knee, nil, testrig.Conda(t, "locust", "locust"), "--headless", "-H", server.URL+"/api", "-u", "4", "-r", "100", "-t", "2s")
}

func TestImportPrintsAndSavesWithoutSecrets(t *testing.T) {
	t.Parallel()
	knee := testrig.NewKnee(t)
	result := knee.Run("import", "--save", "mine", "memtier_benchmark", "-a", "hunter2", "--wait-ratio", "1:1", "--json-out-file", "out.json")
	all := result.Stdout + result.Stderr + knee.OK("presets", "show", "mine")
	if result.Status != 0 || strings.Contains(all, "hunter2") || strings.Count(result.Stdout, "\n") != 1 {
		t.Fatalf("status %d:\n%s", result.Status, all)
	}
	for _, want := range []string{"--memtier-json out.json", "it lacks --wait-ratio", "export KNEE_PASSWORD", "password: ${KNEE_PASSWORD}"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in:\n%s", want, all)
		}
	}
}
