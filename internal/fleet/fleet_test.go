//go:build unix

package fleet_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/knee/knee/internal/report"
	"github.com/knee/knee/internal/testrig"
)

const natsToken = "t0ken-of-the-bus"

// A bench is a real redis-server, and the real binary to load it with.
type bench struct {
	*testing.T
	knee  *testrig.Knee
	redis *testrig.Redis
}

func newBench(t *testing.T) bench {
	t.Parallel()
	return bench{t, testrig.NewKnee(t), testrig.StartRedis(t)}
}

func (b bench) start(args ...string) *testrig.Process {
	return b.knee.Start(append([]string{"run", b.redis.URL, "--json", "-", "--timeout", "1m"}, args...)...)
}

func (b bench) finish(run *testrig.Process) report.Report {
	b.Helper()
	var r report.Report
	if status := run.Wait(); status != 0 || json.Unmarshal([]byte(run.Stdout()), &r) != nil {
		b.Fatalf("status %d\n%s", status, run.Stderr())
	}
	if q := r.Targets[0].Requests; q.Due != q.OK+q.Failed+q.TimedOut+q.Cancelled+q.Unsent {
		b.Errorf("the requests do not add up: %+v", q)
	}
	return r
}

func (b bench) gets() int64 { return b.redis.Figure("cmdstat_get:calls=") }

// loaders counts the connections whose last command was a GET.
func (b bench) loaders() int { return strings.Count(b.redis.CLI("client", "list"), " cmd=get ") }

func (b bench) awaitMoreGets() {
	b.Helper()
	before := b.gets()
	testrig.Wait(b, "more load", func() bool { return b.gets() > before+100 })
}

func (b bench) wantSameCount(r report.Report) {
	b.Helper()
	if ok, served := r.Targets[0].Requests.OK, b.gets(); ok != served || ok == 0 {
		b.Errorf("knee counts %d, the server %d", ok, served)
	}
}

func agentsOf(t *testing.T, run *testrig.Process) []*process.Process {
	t.Helper()
	children, err := (&process.Process{Pid: int32(run.PID())}).Children()
	testrig.Check(t, err)
	return children
}

func TestLocalAgentsShareTheWorkExactly(t *testing.T) {
	b := newBench(t)
	r := b.finish(b.start("--local-agents", "3", "-c", "10", "-n", "3001", "--keys", "1000", "--prefill"))
	b.wantSameCount(r)
	target := r.Targets[0]
	if target.Requests.OK != 3001 || target.Connections.Opened != 10 || target.Counters["hits"] != 3001 || len(r.Agents) != 3 {
		t.Errorf("%+v, %d connections, %v, %d agents", target.Requests, target.Connections.Opened, target.Counters, len(r.Agents))
	}
	if sets := b.redis.Figure("cmdstat_set:calls="); sets != 1000 {
		t.Errorf("the prefill wrote %d times for 1,000 keys", sets)
	}
}

func TestARequestLimitKeepsEveryAgentSending(t *testing.T) {
	b := newBench(t)
	run := b.start("--local-agents", "2", "-n", "1000", "--ramp", "users=1..10/5s")
	if status := run.Wait(); status == 0 || b.gets() > 0 || !strings.Contains(run.Stderr(), "keep at least 2 users") {
		t.Errorf("status %d after %d requests\n%s", status, b.gets(), run.Stderr())
	}
}

func TestAKilledAgentsShareMovesToTheOthers(t *testing.T) {
	b := newBench(t)
	run := b.start("--local-agents", "3", "-c", "9", "--rate", "300", "-d", "0")
	b.awaitMoreGets()
	run.WaitOutput("2s")
	before := b.redis.Figure("total_connections_received:")
	testrig.Check(t, agentsOf(t, run)[0].Kill())
	testrig.Wait(t, "the connections to move", func() bool {
		return b.loaders() == 9 && b.newLoaders(before) == 3
	})
	b.awaitMoreGets()
	run.Signal(os.Interrupt)
	r := b.finish(run)
	lost := slices.IndexFunc(r.Agents, func(a report.Agent) bool { return a.Lost })
	if lost < 0 || r.Agents[lost].Requests.OK == 0 {
		t.Errorf("the lost agent or its counts are missing: %+v", r.Agents)
	}
	if steps := r.Targets[0].Steps; len(steps) != 2 || !steps[0].Disturbed || steps[1].Disturbed {
		t.Errorf("want a marked step and a clean one, got %d", len(steps))
	}
}

// newLoaders counts the loading connections that came after so many others.
func (b bench) newLoaders(after int64) (n int) {
	for _, match := range regexp.MustCompile(`(?m)^id=(\d+) .* cmd=get `).FindAllStringSubmatch(b.redis.CLI("client", "list"), -1) {
		if id, _ := strconv.ParseInt(match[1], 10, 64); id > after {
			n++
		}
	}
	return n
}

func TestLaunchedAgentsEndWithAKilledController(t *testing.T) {
	b := newBench(t)
	run := b.start("--local-agents", "2", "--rate", "300", "-d", "0")
	b.awaitMoreGets()
	agents := agentsOf(t, run)
	sockets, err := (&process.Process{Pid: int32(run.PID())}).Connections()
	testrig.Check(t, err)
	var listeners []string
	for _, socket := range sockets {
		if socket.Status == "LISTEN" && socket.Family != syscall.AF_UNIX {
			listeners = append(listeners, fmt.Sprint(socket.Laddr.IP, ":", socket.Laddr.Port))
		}
	}
	if len(listeners) != 1 || !strings.HasPrefix(listeners[0], "127.0.0.1:") {
		t.Fatalf("the controller listens on %v", listeners)
	}
	if stranger := b.knee.Run("agent", "--nats", listeners[0]); stranger.Status != 3 || !strings.Contains(stranger.Stderr, "login was refused") {
		t.Errorf("a client without the credential: status %d, %s", stranger.Status, stranger.Stderr)
	}
	testrig.Check(t, syscall.Kill(run.PID(), syscall.SIGKILL))
	wantEnded(t, agents)
}

func wantEnded(t *testing.T, processes []*process.Process) {
	t.Helper()
	for _, p := range processes {
		testrig.Wait(t, "an agent to end", func() bool {
			status, err := p.Status()
			return err != nil || slices.Contains(status, process.Zombie)
		})
	}
}

// A bus is a real nats-server with standing agents.
type bus struct {
	bench
	address string
	server  *testrig.Process
	agents  []*testrig.Process
}

func (b bench) startBus(agents int) *bus {
	nats := &bus{bench: b, address: testrig.Addr(testrig.Port(b))}
	nats.startServer()
	b.knee.Env = append(b.knee.Env, "NATS_TOKEN="+natsToken)
	for i := range agents {
		nats.agents = append(nats.agents, b.knee.Start("agent", "--nats", nats.address, "--name", fmt.Sprint("standing-", i)))
	}
	return nats
}

func (b *bus) startServer() {
	config := testrig.WriteFile(b, "nats.conf", fmt.Sprintf("listen: %q\nauthorization { token: %q, timeout: 30 }\n", b.address, natsToken))
	b.server = testrig.Start(b, exec.Command(testrig.Need(b, "nats-server", "nats-server"), "-c", config))
	b.server.WaitListening(b.address)
}

func TestARestartOfNATSLosesNothing(t *testing.T) {
	b := newBench(t)
	nats := b.startBus(2)
	run := b.start("--nats", nats.address, "--agents", "2", "-c", "4", "--rate", "300", "-d", "0")
	b.awaitMoreGets()
	nats.server.Kill()
	b.awaitMoreGets()
	nats.startServer()
	b.awaitMoreGets()
	run.Signal(os.Interrupt)
	r := b.finish(run)
	b.wantSameCount(r)
	if slices.ContainsFunc(r.Agents, func(a report.Agent) bool { return a.Lost }) {
		t.Errorf("an agent was lost: %+v", r.Agents)
	}

	// The same agents serve the next run, which brings a file larger than a NATS message.
	password := testrig.WriteFile(t, "password", "s3cret"+strings.Repeat("\n", 2<<20))
	b.redis.CLI("config", "resetstat")
	b.redis.CLI("acl", "setuser", "loader", "on", ">s3cret", "+@all", "~*")
	b.wantSameCount(b.finish(b.start("--nats", nats.address, "--agents", "2", "-n", "500", "--username", "loader", "--password-file", password)))
}

func TestStandingAgentsStopWithoutTheirController(t *testing.T) {
	b := newBench(t)
	nats := b.startBus(1)
	run := b.start("--nats", nats.address, "--agents", "1", "--rate", "300", "-d", "0")
	b.awaitMoreGets()
	run.Kill()
	nats.agents[0].WaitOutput("no controller was heard for 10s")
	testrig.Wait(t, "the load to stop", func() bool { return b.loaders() == 0 })
}

func TestAgentsAreStartedThroughSSH(t *testing.T) {
	b := newBench(t)
	ssh := testrig.StartSSH(t, b.knee.Dir)
	body := []string{"--ssh-command", ssh, "--ssh", "vm1,vm2", "-c", "5", "-n", "1001"}
	r := b.finish(b.start(body...))
	b.wantSameCount(r)
	if len(r.Agents) != 2 || r.Targets[0].Requests.OK != 1001 {
		t.Errorf("%d agents, %+v", len(r.Agents), r.Targets[0].Requests)
	}
	copies, _ := filepath.Glob(filepath.Join(b.knee.Dir, "remote", "knee", "*"))
	if len(copies) != 1 {
		t.Fatalf("want one copy of the program, got %v", copies)
	}
	all, _ := process.Processes()
	wantEnded(t, slices.DeleteFunc(all, func(p *process.Process) bool { exe, _ := p.Exe(); return exe != copies[0] }))

	stranger := b.start("--ssh-command", ssh, "--ssh", "vm1,stranger")
	if stranger.Wait() != 3 || !strings.Contains(stranger.Stderr(), "agent stranger: ") || !strings.Contains(stranger.Stderr(), "Permission denied") {
		t.Errorf("a failed login says: %s", stranger.Stderr())
	}
}

func TestTwentyHostsBehindOneSSHD(t *testing.T) {
	b := newBench(t)
	hosts := strings.Repeat("vm,", 20)
	r := b.finish(b.start("--ssh-command", testrig.StartSSH(t, b.knee.Dir), "--ssh", hosts, "-c", "20", "-n", "200", "--threads", "1"))
	b.wantSameCount(r)
	if len(r.Agents) != 20 || r.Generator.Cores != r.Agents[0].Cores {
		t.Errorf("%d agents on %d cores, where the host has %d", len(r.Agents), r.Generator.Cores, r.Agents[0].Cores)
	}
}
