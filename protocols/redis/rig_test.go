package redis

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

var clients = []string{"knee", goRedisClient}

func TestMain(m *testing.M) {
	for _, variable := range append([]string{sentinelVariable}, passwordVariables...) {
		_ = os.Unsetenv(variable)
	}
	goleak.VerifyTestMain(m)
}

// A run is the real engine with one Redis target.
type run struct {
	*loadtest.Run
	t *testing.T
}

// load returns a configuration that ends after n requests, or never for 0.
func load(connections, pipeline int, n int64) engine.Config {
	return engine.Config{Load: loadtest.Closed(connections, pipeline), Requests: n, Threads: 2}
}

// paced is an endless load that leaves the machine time for other tests.
func paced(connections, pipeline int) engine.Config {
	config := load(connections, pipeline, 0)
	config.Load.ThinkMin, config.Load.ThinkMax = 10*time.Millisecond, 20*time.Millisecond
	return config
}

func start(t *testing.T, config engine.Config, url string, pairs ...string) run {
	t.Helper()
	return run{loadtest.Start(t, loadtest.Workload(t, Protocol, url, pairs...), config), t}
}

// more waits for n further successes.
func (r run) more(n int64) {
	r.t.Helper()
	want := r.Snapshot().Targets[0].Total.Requests.OK + n
	r.Until("more successes", func(target engine.TargetSnapshot) bool { return target.Total.Requests.OK >= want })
}

// allOK waits for the end of a run, in which n requests must have succeeded and none failed.
func (r run) allOK(n int64) engine.TargetSnapshot {
	r.t.Helper()
	target := r.Wait()
	loadtest.AllOK(r.t, target, n)
	return target
}

// allFail waits for the end of a run, in which every request must have failed for one cause.
func (r run) allFail(cause string) {
	r.t.Helper()
	target := r.Wait()
	if got := target.Total.Requests; got.Due == 0 || got.Failed != got.Due || len(target.Errors) != 1 || !strings.HasPrefix(target.Errors[0].Text, cause) {
		r.t.Errorf("got %+v, %v; want only %q", got, target.Errors, cause)
	}
}

func cannotStart(t *testing.T, cause, url string, pairs ...string) {
	t.Helper()
	loadtest.CannotStart(t, loadtest.Workload(t, Protocol, url, pairs...), cause)
}

func counter(target engine.TargetSnapshot, index int) int64 { return target.Counters[index].Value }

func okAt(rows []engine.Row, name string) int64 {
	for _, row := range rows {
		if row.Name == name {
			return row.Stats.Requests.OK
		}
	}
	return 0
}

// A node is a real server, with a connection for the test's own commands.
type node struct {
	*testrig.Redis
	t      *testing.T
	client *goredis.Client
}

func newNode(t *testing.T, r *testrig.Redis) node {
	client := goredis.NewClient(&goredis.Options{Addr: r.Addr, Protocol: 2, ReadTimeout: testrig.Patience, DisableIdentity: true})
	t.Cleanup(func() { _ = client.Close() })
	return node{r, t, client}
}

func startNode(t *testing.T, args ...string) node { return newNode(t, testrig.StartRedis(t, args...)) }

func (n node) do(arguments ...any) string {
	n.t.Helper()
	reply, err := n.client.Do(n.t.Context(), arguments...).Result()
	if err != nil {
		n.t.Fatalf("%v: %v", arguments, err)
	}
	return fmt.Sprint(reply)
}

// figure returns the number that follows label in INFO, or 0.
func (n node) figure(label string) (number int64) {
	_, rest, _ := strings.Cut(n.do("INFO", "everything"), "\n"+label)
	_, _ = fmt.Sscanf(rest, "%d", &number)
	return number
}

func (n node) calls(command string) int64 { return n.figure("cmdstat_" + command + ":calls=") }

func (n node) size() int64 {
	size, _ := strconv.ParseInt(n.do("DBSIZE"), 10, 64)
	return size
}

func (n node) await(text string, question ...any) {
	n.t.Helper()
	testrig.Wait(n.t, text, func() bool { return strings.Contains(n.do(question...), text) })
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
