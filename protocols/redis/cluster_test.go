package redis

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

const primaries = 3

// A cluster is three primaries, and after them their replicas if it has any. Nodes
// are slow to suspect one another, so a busy machine causes no failover.
type cluster []node

// startCluster gives each node the options that args returns. With an authority the nodes speak TLS.
func startCluster(t *testing.T, size int, ca *testrig.CA, args func(i int) []string) (c cluster) {
	return formCluster(t, size, func(i int, options ...string) (node, int) {
		bus := testrig.Port(t)
		options = slices.Concat(args(i), options, []string{"--cluster-port", fmt.Sprint(bus)})
		if ca == nil {
			return startNode(t, options...), bus
		}
		return newNode(t, testrig.StartRedisTLS(t, ca, append(options, "--tls-cluster", "yes", "--tls-replication", "yes")...)), bus
	})
}

// formCluster joins the nodes that launch starts. launch also returns the port of the bus.
func formCluster(t *testing.T, size int, launch func(i int, options ...string) (node, int)) (c cluster) {
	var meetings [][]any
	for i := range size {
		n, bus := launch(i, "--cluster-enabled", "yes", "--cluster-node-timeout", "120000",
			"--cluster-allow-replica-migration", "no", "--repl-diskless-sync-delay", "0")
		n.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < primaries {
			testrig.Check(t, n.client.ClusterAddSlotsRange(t.Context(), i*slot.Count/primaries, (i+1)*slot.Count/primaries-1).Err())
		}
		for _, meeting := range meetings {
			n.do(meeting...)
		}
		c, meetings = append(c, n), append(meetings, []any{"CLUSTER", "MEET", "127.0.0.1", portOf(n.address()), bus})
	}
	for i, n := range c[primaries:] {
		testrig.Wait(t, "a replica", func() bool { return n.client.ClusterReplicate(t.Context(), c[i].id()).Err() == nil })
	}
	for i, n := range c {
		n.await("cluster_state:ok", "CLUSTER", "INFO")
		if i >= primaries {
			n.await("master_link_status:up", "INFO", "replication")
		}
	}
	return c
}

func noOptions(int) []string { return nil }

// address is the one that the node announces.
func (n node) address() string {
	if n.TLSAddr != "" {
		return n.TLSAddr
	}
	return n.Addr
}

func (n node) id() string { return n.do("CLUSTER", "MYID") }

// sum adds a figure over the primaries.
func (c cluster) sum(figure func(node) int64) (sum int64) {
	for _, n := range c[:primaries] {
		sum += figure(n)
	}
	return sum
}

func (c cluster) calls(command string) int64 {
	return c.sum(func(n node) int64 { return n.calls(command) })
}

func (c cluster) reset() {
	for _, n := range c[:primaries] {
		n.do("FLUSHALL")
		n.do("CONFIG", "RESETSTAT")
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2*primaries, nil, noOptions)
	// In this order: the last ones leave the cluster changed.
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"counts agree when entered through a replica", c.testCounts},
		{"a walk of n requests writes n keys", c.testWalk},
		{"commands go where their keys are", c.testCommands},
		{"transactions go whole to one primary", c.testTransactions},
		{"messages reach subscribers and consumers on every primary", c.testMessages},
		{"every primary has the wanted connections", c.testConnections},
		{"a shard stops answering before the end", c.testSilentShard},
		{"a slot migrates under load", c.testMigration},
		{"a primary dies", c.testFailover},
	} {
		c.reset()
		t.Run(test.name, test.run)
	}
}

func (c cluster) testCounts(t *testing.T) {
	for _, client := range clients {
		c.reset()
		target := start(t, load(2, 4, 3000), c[primaries].URL, "client", client, "prefill", "true", "keys", "5000", "ratio", "1:2").allOK(3000)
		for _, n := range c[:primaries] {
			prefilled := n.size()
			if got, want := okAt(target.Endpoints, n.Addr), n.calls("get")+n.calls("set")-prefilled; got != want || got < 800 {
				t.Errorf("%s: knee counted %d requests at %s, the server %d", client, got, n.Addr, want)
			}
		}
		if c.sum(node.size) != 5000 || counter(target, hits) != c.calls("get") || counter(target, misses)+counter(target, moved) != 0 {
			t.Errorf("%s: %d keys, %v", client, c.sum(node.size), target.Counters)
		}
	}
}

func (c cluster) testWalk(t *testing.T) {
	start(t, load(10, 10, 5000), c[0].URL, "ratio", "1:0", "keys", "5000", "key-pattern", "partitioned").allOK(5000)
	if keys := c.sum(node.size); keys != 5000 {
		t.Errorf("wrote %d keys", keys)
	}
}

func (c cluster) testCommands(t *testing.T) {
	for _, pairs := range [][]string{
		{"mget", "5"},
		{"key-digits", "12"},
		{"command", "SADD members __key__", "command", "EVAL 'return 1' 1 u:{__key__}:cart", "command", "COPY {__key__}a {__samekey__}b"},
	} {
		if target := start(t, load(1, 4, 300), c[0].URL, pairs...).allOK(300); counter(target, moved) != 0 {
			t.Errorf("%q was redirected %d times", pairs, counter(target, moved))
		}
	}
	for _, row := range start(t, load(1, 4, 300), c[0].URL, "command", "PING").allOK(300).Endpoints {
		if row.Stats.Requests.OK < 50 {
			t.Errorf("%s got %d of 300 commands without a key", row.Name, row.Stats.Requests.OK)
		}
	}
	start(t, load(1, 1, 5), c[0].URL, "command", "MGET a b").allFail("CROSSSLOT")
	start(t, load(1, 1, 5), c[0].URL, "command", "GET a", "cluster", "off").allFail("MOVED")
}

func (c cluster) testConnections(t *testing.T) {
	if machine.FileLimit() < 2000 {
		t.Skip("needs 2,000 open files")
	}
	config := load(engine.Auto, 10, 0)
	config.Load.Users = 300
	for _, n := range c[:primaries] {
		n.do("CLIENT", "PAUSE", 600_000, "WRITE")
		defer n.do("CLIENT", "UNPAUSE")
	}
	// The paused writes hold every window full, but for chance in who draws which key.
	target := start(t, config, c[0].URL, "ratio", "1:0").Until("full windows", func(target engine.TargetSnapshot) bool {
		return target.Actual.Connections == 900 && target.Actual.InFlight+target.Actual.Waiting == 9000
	})
	if target.Actual.MaxInFlight != 9000 || target.Actual.InFlight < 8500 {
		t.Errorf("got %+v", target.Actual)
	}
}

func (c cluster) testSilentShard(t *testing.T) {
	config := paced(2, 2)
	config.Timeout = time.Second
	r := start(t, config, c[0].URL, "ratio", "1:0")
	r.more(30)
	c[1].do("CLIENT", "PAUSE", 600_000, "WRITE")
	defer c[1].do("CLIENT", "UNPAUSE")
	r.Until("a stuck request", func(engine.TargetSnapshot) bool { return c[1].figure("blocked_clients:") > 0 })
	if got := r.End().Total.Requests; got.TimedOut+got.Cancelled == 0 {
		t.Errorf("got %+v", got)
	}
}

func (c cluster) testMigration(t *testing.T) {
	moving := slot.Of("account")
	from, to := c[moving*primaries/slot.Count], c[(moving*primaries/slot.Count+1)%primaries]
	for _, client := range clients {
		c.reset()
		pairs := []string{"client", client, "key-prefix", "{account}:", "keys", "100", "prefill", "true"}
		r := start(t, paced(2, 16), c[0].URL, pairs...)
		r.more(100)
		migrate := func(first, last int) {
			for key := first; key <= last; key++ {
				from.do("MIGRATE", "127.0.0.1", to.Port, fmt.Sprint("{account}:", key), 0, 60_000)
			}
		}
		to.do("CLUSTER", "SETSLOT", moving, "IMPORTING", from.id())
		from.do("CLUSTER", "SETSLOT", moving, "MIGRATING", to.id())
		migrate(1, 50)
		target := r.Until("ASK", func(target engine.TargetSnapshot) bool { return counter(target, asked) > 200 })
		if counter(target, moved) != 0 {
			t.Errorf("%s: ASK changed the map, and %d MOVED followed", client, counter(target, moved))
		}
		prepare(t, c[0].URL, quietRun{agents: 1}, pairs...)
		if writes := c.calls("set"); writes != 200 || from.size() != 50 || to.size() != 50 {
			t.Errorf("%s: two prefills made %d writes, and left %d and %d keys", client, writes, from.size(), to.size())
		}
		migrate(51, 100)
		for _, n := range append(cluster{to}, c[:primaries]...) {
			n.do("CLUSTER", "SETSLOT", moving, "NODE", to.id())
		}
		r.more(500)
		target = r.End()
		got := target.Total.Requests
		if got.OK != got.Due || got.OK != c.calls("get") || counter(target, hits) != got.OK || target.Total.Latency.Count() != got.OK {
			t.Errorf("%s: %+v, %v, %v; the servers ran %d", client, got, target.Counters, target.Errors, c.calls("get"))
		}
		for index, code := range map[int]string{moved: "MOVED", asked: "ASK"} {
			sent := c.sum(func(n node) int64 { return n.figure("errorstat_" + code + ":count=") })
			if code == "ASK" {
				sent -= 50 // the second prefill's
			}
			if counter(target, index) != sent {
				t.Errorf("%s counted %d %s, the servers %d", client, counter(target, index), code, sent)
			}
		}
		from, to = to, from
	}
}

func (c cluster) testFailover(t *testing.T) { c.killFirstPrimary(t, c[0].URL) }

func (c cluster) killFirstPrimary(t *testing.T, url string, pairs ...string) {
	r := start(t, paced(2, 4), url, append(pairs, "ratio", "1:1")...)
	r.more(100)
	c[0].Kill()
	r.Until("the outage", func(target engine.TargetSnapshot) bool { return len(target.Errors) > 0 })
	successor := c[primaries]
	for _, n := range c[1:] { // so that they notice, and hold an election
		n.do("CONFIG", "SET", "cluster-node-timeout", 1000, "cluster-replica-validity-factor", 0)
	}
	r.Until("load on the successor", func(target engine.TargetSnapshot) bool {
		return okAt(target.Endpoints, successor.address()) > 100 && target.Actual.Connections == 2*primaries && target.Actual.Dialing == 0
	})
	r.End()
}

func certificate(cert testrig.Cert) []string {
	return []string{"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile}
}

func TestClusterOfBareAddressesWithACertificateForTheEntryName(t *testing.T) {
	t.Parallel()
	ca := testrig.NewCA(t)
	shared := ca.Issue(t, "cache.test")
	c := startCluster(t, 2*primaries, ca, func(int) []string { return certificate(shared) })
	url, pairs := "rediss://cache.test:"+portOf(c[0].TLSAddr), []string{"cacert", ca.CertFile, "resolve", "cache.test:*:127.0.0.1"}
	for _, client := range clients {
		start(t, load(2, 4, 300), url, append(pairs, "client", client, "prefill", "true", "keys", "100")...).allOK(300)
	}
	cannotStart(t, "bad certificate", "rediss://"+c[0].TLSAddr, "cacert", ca.CertFile)
	c.killFirstPrimary(t, url, pairs...)
}

func TestClusterWithACertificateForEachNode(t *testing.T) {
	t.Parallel()
	ca := testrig.NewCA(t)
	c := startCluster(t, primaries, ca, func(i int) []string {
		name := fmt.Sprintf("node%d.test", i)
		if i == 2 { // announces a name, but is certified for its address
			return []string{"--cluster-announce-hostname", name}
		}
		return append(certificate(ca.Issue(t, name)), "--cluster-announce-hostname", name)
	})
	c[0].await("node1.test", "CLUSTER", "SLOTS")
	url, pairs := "rediss://node0.test:"+portOf(c[0].TLSAddr), []string{"cacert", ca.CertFile, "resolve", "127.0.0.1"}
	start(t, load(2, 4, 300), url, pairs...).allOK(300)

	own := ca.Issue(t, "node2.test")
	c[2].do("CONFIG", "SET", "tls-cert-file", own.CertFile, "tls-key-file", own.KeyFile)
	c[0].await("node2.test", "CLUSTER", "SLOTS")
	c[0].do("CONFIG", "SET", "cluster-preferred-endpoint-type", "hostname")
	target := start(t, load(2, 4, 300), url, pairs...).allOK(300)
	if !slices.ContainsFunc(target.Endpoints, func(row engine.Row) bool { return strings.HasPrefix(row.Name, "node2.test:") }) {
		t.Errorf("got %v", target.Endpoints)
	}
}
