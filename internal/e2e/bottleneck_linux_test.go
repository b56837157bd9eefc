package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/internal/testrig"
)

// A limited is a real server that has been made to meet one limit.
type limited struct {
	url     string
	process string // as --watch takes these
	page    string
	via     []string // what knee must be run through to reach it
}

// TestBottlenecksOfRealServers makes the table in docs/bottlenecks.md.
func TestBottlenecksOfRealServers(t *testing.T) {
	if os.Getenv("KNEE_THOROUGH") == "" || os.Geteuid() != 0 {
		t.Skip("takes an hour, and root for cgroups and namespaces: set KNEE_THOROUGH=1")
	}
	app := func(path string, noise int) func(*testing.T) limited {
		return func(t *testing.T) limited { return startLimitedApp(t, path, noise) }
	}
	for _, c := range []struct {
		name    string
		start   func(*testing.T) limited
		args    string
		right   string // what the kind and name of a right answer begin with; "|" parts several
		watches string
	}{
		{"thread", app("/hash", 0), "--slo p90<200ms", "thread|cpu", "process page nothing"},
		{"cores", startOnOneCore, "--slo p90<200ms", "cpu", "process"},
		{"memory", startShortOfMemory, "--slo p90<700ms --from 10", "memory", "process"},
		{"quota", startThrottledApp, "--slo p90<300ms --from 10", "throttled", "process ssh page"},
		{"pool", app("/search", 0), "--slo p90<200ms", "metric db_pool", "both page process"},
		{"pool-users", app("/search", 0), "--slo p90<200ms --by users --think 200ms", "metric db_pool", "both"},
		{"pool-noise", app("/search", 10_000), "--slo p90<300ms", "metric db_pool", "both"},
		{"sleep", app("/hidden", 0), "--slo p90<200ms", "unknown", "both nothing"},
		{"sleep-noise", app("/hidden", 10_000), "--slo p90<300ms", "unknown", "both"},
		{"dotnet", startThreadPool, "--slo p90<300ms", "metric dotnet_thread_pool", "both process"},
		{"redis", startBusyRedis, "--slo p90<100ms --command", "thread|cpu", "nothing"},
		{"limiter", startLimiter, "--slo p90<100ms", "limiter", "nothing process"},
		{"maxconn", func(t *testing.T) limited { return startHAProxy(t, "maxconn 30", "") }, "--slo p90<400ms --timeout 3s", "connections", "process nothing"},
		{"server-maxconn", func(t *testing.T) limited { return startHAProxy(t, "", "maxconn 30") }, "--slo p90<400ms", "metric haproxy", "both"},
		{"files", startShortOfFiles, "--slo p90<400ms --timeout 3s", "connections", "process ssh nothing"},
		{"link", startBehindNarrowLink, "--slo p90<200ms", "network", "nothing"},
		{"link-fleet", startBehindNarrowLink, "--slo p90<200ms --local-agents 2", "network", "nothing"},
	} {
		for watch := range strings.FieldsSeq(c.watches) {
			t.Run(c.name+"/"+watch, func(t *testing.T) {
				t.Parallel()
				knee, server := testrig.NewKnee(t), c.start(t)
				args := append([]string{"find", server.url, "--json", "report.json"}, strings.Fields(c.args)...)
				if strings.HasSuffix(c.args, "--command") {
					args = append(args, `EVAL "for i=1,200000 do end" 0`)
				}
				for _, source := range map[string][]string{"process": {server.process}, "page": {server.page}, "both": {server.process, server.page}}[watch] {
					args = append(args, "--watch", source)
				}
				if watch == "ssh" {
					args = append(args, "--watch", "ssh://app/"+server.process, "--ssh-command", testrig.StartSSH(t, knee.Dir))
				}
				search := testrig.Start(t, through(knee.Command(args...), server.via...))
				for !search.Ended() { // a search outlasts the rig's patience
					time.Sleep(time.Second)
				}
				text, err := os.ReadFile(filepath.Join(knee.Dir, "report.json"))
				testrig.Check(t, err)
				answer := "unknown"
				if b := reportIn(t, string(text)).Search.Bottleneck; b != nil {
					answer = b.Kind + " " + b.Name
				}
				t.Logf("ANSWER %s: %s\n%s", t.Name(), answer, search.Stdout())
				if !slices.ContainsFunc(strings.Split(c.right+"|unknown", "|"), func(right string) bool { return strings.HasPrefix(answer, right) }) {
					t.Errorf("the answer is %q, and the truth %q", answer, c.right)
				}
			})
		}
	}
}

// through makes a command run as the last arguments of another.
func through(cmd *exec.Cmd, wrapper ...string) *exec.Cmd {
	all := append(slices.Clone(wrapper), cmd.Args...)
	wrapped := exec.Command(all[0], all[1:]...)
	wrapped.Dir, wrapped.Env = cmd.Dir, cmd.Env
	return wrapped
}

func startOn(t *testing.T, port int, cmd *exec.Cmd, path string) limited {
	p, address := testrig.Start(t, cmd), testrig.Addr(port)
	p.WaitListening(address)
	return limited{url: "http://" + address + path, process: fmt.Sprint("pid:", p.PID()), page: "http://" + address + "/metrics"}
}

func startLimitedApp(t *testing.T, path string, noise int, wrapper ...string) limited {
	port := testrig.Port(t)
	return startOn(t, port, through(testrig.Node(t, "testdata/limits/app.js", strconv.Itoa(port), strconv.Itoa(noise)), wrapper...), path)
}

func startShortOfFiles(t *testing.T) limited {
	return startLimitedApp(t, "/sleep", 0, "prlimit", "--nofile=50:50")
}

// inGroup returns a wrapper that runs a command in a new cgroup with one limit, which is given
// as a file and its text for each version of cgroups.
func inGroup(t *testing.T, controller string, v1, v2 [2]string) []string {
	dir, limit := "/sys/fs/cgroup/"+controller, v1
	if _, err := os.Stat(dir); err != nil {
		dir, limit = "/sys/fs/cgroup", v2
	}
	group, err := os.MkdirTemp(dir, "knee")
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = os.Remove(group) })
	if err := os.WriteFile(filepath.Join(group, limit[0]), []byte(limit[1]), 0); err != nil {
		t.Skip(err)
	}
	return []string{"sh", "-c", `echo $$ >$0/cgroup.procs && exec "$@"`, group}
}

func startThrottledApp(t *testing.T) limited {
	return startLimitedApp(t, "/hash", 0, inGroup(t, "cpu", [2]string{"cpu.cfs_quota_us", "15000"}, [2]string{"cpu.max", "15000 100000"})...)
}

func startOnOneCore(t *testing.T) limited {
	return startLimitedApp(t, "/pooled-hash", 0, "taskset", "-c", "0")
}

func startShortOfMemory(t *testing.T) limited {
	port := testrig.Port(t)
	server := exec.Command(testrig.Need(t, "python3", "the python3 package"), "testdata/limits/index.py", strconv.Itoa(port))
	return startOn(t, port, through(server, inGroup(t, "memory", [2]string{"memory.limit_in_bytes", "200M"}, [2]string{"memory.max", "200M"})...), "/")
}

func startThreadPool(t *testing.T) limited {
	port := testrig.Port(t)
	return startOn(t, port, testrig.Dotnet(t, "testdata/limits/pool", strconv.Itoa(port)), "/block")
}

func startBusyRedis(t *testing.T) limited { return limited{url: testrig.StartRedis(t).URL} }

func startLimiter(t *testing.T) limited {
	n := testrig.StartNginx(t, testrig.NginxConfig{
		HTTP: "limit_req_zone $server_port zone=all:1m rate=200r/s; limit_req_log_level info;", Server: "location / { limit_req zone=all burst=50 nodelay; empty_gif; }",
	})
	return limited{url: n.URL, process: fmt.Sprint("pid:", n.PID())}
}

func startHAProxy(t *testing.T, frontend, server string) limited {
	behind, port := strings.TrimPrefix(startLimitedApp(t, "", 0).url, "http://"), testrig.Ports(t, 2)
	config := testrig.WriteFile(t, "haproxy.cfg", fmt.Sprintf(`global
  maxconn 4000
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server 60s
frontend stats
  bind %s
  http-request use-service prometheus-exporter
listen app
  bind %s
  backlog 1000
  %s
  server one %s %s
`, testrig.Addr(port+1), testrig.Addr(port), frontend, behind, server))
	proxy := startOn(t, port, exec.Command(testrig.Need(t, "haproxy", "the haproxy package"), "-db", "-f", config), "/sleep")
	proxy.page = "http://" + testrig.Addr(port+1) + "/metrics"
	return proxy
}

// startBehindNarrowLink serves 10 KB from one network namespace to another at 10 Mbit/s.
func startBehindNarrowLink(t *testing.T) limited {
	near, far := "knee-"+rand.Text(), "knee-"+rand.Text()
	t.Cleanup(func() { _ = exec.Command("sh", "-c", "ip netns del $0; ip netns del $1", near, far).Run() })
	if out, err := exec.Command("sh", "-ec", `ip netns add $0; ip netns add $1
ip -n $0 link add wire type veth peer name wire netns $1
ip -n $0 addr add 10.9.0.1/24 dev wire; ip -n $0 link set wire up; ip -n $0 link set lo up
ip -n $1 addr add 10.9.0.2/24 dev wire; ip -n $1 link set wire up
tc -n $1 qdisc add dev wire root tbf rate 10mbit burst 16kb latency 100ms`, near, far).CombinedOutput(); err != nil {
		t.Skipf("%v: %s", err, out)
	}
	script := `require("http").createServer((_, res) => res.end(Buffer.alloc(10000))).listen(80, "10.9.0.2", () => console.log("ready"))`
	testrig.Start(t, through(testrig.Node(t, "-e", script), "ip", "netns", "exec", far)).WaitOutput("ready")
	return limited{url: "http://10.9.0.2/", via: []string{"ip", "netns", "exec", near}}
}
