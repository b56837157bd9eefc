package redis

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func (r run) delivers(sends, deliveries int64) {
	r.t.Helper()
	loadtest.AllDelivered(r.t, r.Wait(), sends, deliveries)
}

func TestEveryMessageIsDelivered(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, version := range []string{"2", "3"} {
		for _, c := range []struct {
			flags, command string
			each           int64
		}{
			{"scenario broadcast size 100KB", "publish", 12},
			{"scenario group group-size 4 sharded true", "spublish", 4},
			{"scenario user", "publish", 1},
			{"scenario stream", "xadd", 1},
			{"scenario stream group-size 3 size 100KB", "xadd", 1},
		} {
			t.Log(version, c.flags)
			n.do("CONFIG", "RESETSTAT")
			start(t, load(12, 2, 60), n.URL, append(strings.Fields(c.flags), "resp", version)...).delivers(60, 60*c.each)
			if got := n.calls(c.command); got != 60 {
				t.Errorf("the server counted %d of %s, want 60", got, c.command)
			}
		}
		testrig.Wait(t, "every entry to be acknowledged", func() bool {
			return strings.HasPrefix(n.do("XPENDING", "knee:stream:group0", consumerGroup), "[0 ")
		})
	}
}

func TestTurningConsumersDownLosesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	config := engine.Config{Load: engine.DefaultLoad().With(engine.Connections, 12).With(engine.Rate, 1000), Threads: 2}
	r := start(t, config, n.URL, "scenario", "stream", "group-size", "4")
	r.more(100)
	testrig.Check(t, r.SetLoad(config.Load.With(engine.Connections, 2)))
	r.Until("the others to leave", func(target engine.TargetSnapshot) bool { return target.Actual.Connections == 2 })
	if got := r.End(); got.Total.Deliveries.Received != n.calls("xadd") || got.Total.Deliveries.Lost > 0 {
		t.Errorf("got %+v, %v; the server counted %d", got.Total.Deliveries, got.Errors, n.calls("xadd"))
	}
}

func TestEntriesThatAStrangerTakesAreLost(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	config := paced(2, 1)
	config.Timeout = time.Second
	r := start(t, config, n.URL, "scenario", "stream")
	r.more(1)
	n.do("XREADGROUP", "GROUP", consumerGroup, "stranger", "COUNT", 1, "BLOCK", 0, "STREAMS", "knee:stream:group0", ">")
	r.Until("the loss", func(target engine.TargetSnapshot) bool { return target.Total.Deliveries.Lost > 0 })
	if got := r.End().Total.Deliveries; got.Expected != got.Received+got.Lost || got.Expected != n.calls("xadd") {
		t.Errorf("got %+v; the server counted %d", got, n.calls("xadd"))
	}
}

func TestTwoRunsOnOneStreamGiveNoFigures(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	config := paced(2, 1)
	config.Timeout = time.Second
	first, second := start(t, config, n.URL, "scenario", "stream"), start(t, config, n.URL, "scenario", "stream")
	for _, r := range []run{first, second} {
		r.Until("the reason", func(target engine.TargetSnapshot) bool { return strings.Contains(target.Invalid, "--key-prefix") })
	}
}

func TestARefusedSendExpectsNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("ACL", "SETUSER", "default", "-publish", "-xadd")
	for _, scenario := range []string{"broadcast", "stream"} {
		r := start(t, load(3, 1, 9), n.URL, "scenario", scenario)
		if r.allFail("NOPERM"); r.End().Total.Deliveries != (stats.Deliveries{}) {
			t.Errorf("%s: got %+v", scenario, r.End().Total.Deliveries)
		}
	}
}

func (c cluster) testMessages(t *testing.T) {
	start(t, load(9, 1, 30), c[0].URL, "scenario", "broadcast").delivers(30, 270)
	start(t, load(24, 1, 96), c[0].URL, "scenario", "group", "group-size", "2", "sharded", "true").delivers(96, 192)
	start(t, load(12, 1, 96), c[0].URL, "scenario", "stream", "groups", "12").delivers(96, 96)
	for _, n := range c[:primaries] {
		if n.calls("subscribe") == 0 || n.calls("ssubscribe") == 0 || n.calls("xack") == 0 {
			t.Errorf("%s was left out", n.Addr)
		}
	}
}

func transactionOf(client string, commands ...string) []string {
	flags := []string{"client", client, "transaction", "true"}
	for _, command := range commands {
		flags = append(flags, "command", command)
	}
	return flags
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("SET", "text", "x")
	for _, client := range clients {
		n.do("CONFIG", "RESETSTAT")
		start(t, load(2, 3, 200), n.URL, transactionOf(client, "INCR "+client, "SET __key__ __data__", "EXPIRE __samekey__ 60")...).allOK(200)
		if n.do("GET", client) != "200" || n.calls("exec") != 200 || !strings.Contains(n.do("INFO", "keyspace"), fmt.Sprint("expires=", n.do("EVAL", "return #redis.call('keys','knee:*')", 0), ",")) {
			t.Errorf("%s: the counter is %s after %d of EXEC; %s", client, n.do("GET", client), n.calls("exec"), n.do("INFO", "keyspace"))
		}
		start(t, load(1, 2, 4), n.URL, transactionOf(client, "PING", "LPUSH text a")...).allFail("WRONGTYPE")
		start(t, load(1, 2, 4), n.URL, transactionOf(client, "GET", "PING")...).allFail("ERR wrong number of arguments")
	}
}

func TestAnAbortedTransactionFails(t *testing.T) {
	t.Parallel()
	url := fakeServer(t, answering(map[string]string{"MULTI": "+OK\r\n", "INCR": "+QUEUED\r\n", "EXEC": "*-1\r\n", "PING": "+PONG\r\n"}))
	for _, client := range clients {
		start(t, load(1, 1, 2), url, transactionOf(client, "INCR a")...).allFail(causeAborted)
	}
}

func (c cluster) testTransactions(t *testing.T) {
	for _, client := range clients {
		c.reset()
		tagged := start(t, load(2, 2, 300), c[0].URL, transactionOf(client, "PING", "INCR {__key__}:a", "INCR {__samekey__}:b")...).allOK(300)
		start(t, load(2, 2, 300), c[0].URL, transactionOf(client, "INCR __key__", "INCR __key__")...).allOK(300)
		if c.calls("exec") != 600 || counter(tagged, moved) != 0 {
			t.Errorf("%s: %d of EXEC, %v", client, c.calls("exec"), tagged.Counters)
		}
		if got := start(t, load(1, 1, 20), c[0].URL, transactionOf(client, "INCR a", "INCR b")...).Wait(); len(got.Errors) != 1 || got.Errors[0].Text != errCrossSlot.Error() {
			t.Errorf("%s: got %v", client, got.Errors)
		}
	}
}

func TestABlockingCommandMayOutlastTheTimeout(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	config := load(1, 2, 2)
	config.Timeout = 500 * time.Millisecond
	got := start(t, config, n.URL, "command", "BLPOP nothing 0.7").allOK(2)
	if got.Total.Latency.Max() < 1400*time.Millisecond*99/100 || counter(got, misses) != 2 {
		t.Errorf("the slowest took %v, with %v", got.Total.Latency.Max(), got.Counters)
	}
	for command, want := range map[string]time.Duration{
		"XREAD COUNT 1 block 1500 STREAMS s $": 1500 * time.Millisecond, "BLMPOP 2 1 l LEFT": 2 * time.Second, "WAIT 1 30": 30 * time.Millisecond,
		"XREADGROUP GROUP block me BLOCK 20 STREAMS block >": 20 * time.Millisecond,
	} {
		if blocks := loadtest.Workload(t, Protocol, n.URL, "command", command).Describe().Blocks; len(blocks) != 1 || blocks[0] != want {
			t.Errorf("%s blocks for %v, want %v", command, blocks, want)
		}
	}
}

// The users outnumber the connections to the one primary that has the key.
func TestARequestMayWaitForAPrimaryWhoseConnectionsAreBlocked(t *testing.T) {
	t.Parallel()
	c, config := startCluster(t, primaries, nil, noOptions), load(1, 1, 3)
	config.Timeout = 500 * time.Millisecond
	start(t, config, c[0].URL, "command", "BLPOP nothing 0.6").allOK(3)
	if calls := c.sum(func(n node) int64 { return n.calls("blpop") }); calls != 3 {
		t.Errorf("the servers counted %d", calls)
	}
}

func TestARenewedPasswordIsSentOnEveryConnection(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"client knee", "client go-redis", "scenario broadcast", "scenario broadcast resp 3", "scenario stream"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			n, file := startNode(t), filepath.Join(t.TempDir(), "token")
			write := func(token string) {
				n.do("ACL", "SETUSER", "app", "on", "+@all", "~*", "&*", ">"+token)
				testrig.WriteIn(t, filepath.Dir(file), "token", token+"\n")
			}
			write("first-token")
			r := start(t, paced(4, 2), n.URL, append(strings.Fields(flags), "username", "app", "password-file", file)...)
			r.more(20)
			logins := n.calls("auth")
			write("second-token")
			n.do("ACL", "SETUSER", "app", "<first-token")
			testrig.Wait(t, "each connection to log in again", func() bool { return n.calls("auth") >= logins+4 })
			r.more(20)
			if got := r.End(); len(got.Errors) > 0 || got.Total.Deliveries.Lost > 0 {
				t.Errorf("got %v, %+v", got.Errors, got.Total.Deliveries)
			}
		})
	}
}
