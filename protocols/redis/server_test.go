package redis

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/knee/knee/engine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/stats"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestTheServerCountsWhatKneeCounts(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, client := range clients {
		for _, version := range []string{"2", "3"} {
			n.do("FLUSHALL")
			n.do("CONFIG", "RESETSTAT")
			target := start(t, load(4, 8, 2000), n.URL, "client", client, "resp", version,
				"ratio", "1:3", "mget", "3", "keys", "1000", "size", "0..3KB", "expiry", "1h", "key-pattern", "partitioned:zipf").allOK(2000)
			sets := okAt(target.Operations, "SETEX")
			got := []int64{sets, okAt(target.Operations, "MGET"), counter(target, hits), counter(target, misses), sets}
			want := []int64{n.calls("setex"), n.calls("mget"), n.figure("keyspace_hits:"), n.figure("keyspace_misses:"), n.size()}
			if !slices.Equal(got, want) || slices.Contains(got, 0) || sets < 499 || sets > 501 {
				t.Errorf("%s, RESP%s: knee counted %v, the server %v", client, version, got, want)
			}
		}
	}
}

func TestBytesAreCountedEachWayAndNothingIsWrittenUnasked(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, client := range clients {
		target := start(t, load(2, 4, 100), n.URL, "client", client, "keys", "9").allOK(100)
		if target.BytesSent != 100*int64(len("*2\r\n$3\r\nGET\r\n$6\r\nknee:1\r\n")) || target.BytesReceived != 100*int64(len("$-1\r\n")) {
			t.Errorf("%s sent %d bytes and received %d", client, target.BytesSent, target.BytesReceived)
		}
	}
	if changes := n.figure("rdb_changes_since_last_save:"); changes != 0 {
		t.Errorf("the default workload made %d changes", changes)
	}
}

func TestPrefillWritesEachKeyOnceOutsideTheMeasurement(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--maxmemory", "20000000")
	n.do("SET", "precious", "1")
	target := start(t, load(2, 4, 500), n.URL, "fill", "75%", "size", "1024").allOK(500)
	const keys = 11329 // 0.75 x 20 MB / 1,324
	if n.size() != keys+1 || n.calls("set") != keys+1 || counter(target, hits) != 500 || !strings.Contains(target.Summary, "11,329 keys") {
		t.Errorf("%d keys after %d SETs, %d hits, %q", n.size(), n.calls("set"), counter(target, hits), target.Summary)
	}

	n.do("CONFIG", "RESETSTAT")
	for agent := range 3 {
		prepare(t, n.URL+"/1", quietRun{agent: agent, agents: 3}, "keys", "0..1000", "prefill-command", "HSET h:__key__ f __data__")
	}
	if keys, writes := n.figure("db1:keys="), n.calls("hset"); keys != 1001 || writes != 1001 {
		t.Errorf("three agents wrote %d keys in %d commands", keys, writes)
	}

	cannotStart(t, "OOM command not allowed", n.URL, "fill", "100%", "capacity", "100MB", "size", "1KB")
	cannotStart(t, "prefill stopped after at least ", n.URL, "fill", "100%", "capacity", "100MB", "size", "1KB")
	n.do("CONFIG", "SET", "maxmemory", "0")
	cannotStart(t, "add --capacity", n.URL, "fill", "75%")
}

func TestASmallerFillRemovesOnlyWhatThePrefillWrote(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("HSET", "user:60:h", "name", "mine")
	flags := []string{"key-prefix", "user:", "size", "700", "capacity", "100000", "prefill-command", "HSET __key__:h f __data__ g 1", "fill"}
	larger := prepare(t, n.URL, quietRun{agents: 1}, append(flags, "75%")...)
	earlier, err := json.Marshal([]protocol.PastPrefill{{Prefill: larger.Describe().Prefill}})
	testrig.Check(t, err)
	prepare(t, n.URL, quietRun{agents: 1}, append(flags, "25%", protocol.EarlierPrefill, string(earlier))...)
	if own := n.do("HGETALL", "user:60:h"); n.size() != 25+1 || own != "[name mine]" {
		t.Errorf("%d keys are left, and the user's has %s", n.size(), own)
	}
}

func TestAPresetsMixGivesEachEntryItsOwnKeysAndSizes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	entry := func(name string, weight float64, pairs ...string) protocol.NamedRequest {
		s, _ := loadtest.Settings(Protocol, append(pairs, "keys", "1")...)
		return protocol.NamedRequest{Name: name, Weight: weight, Settings: s}
	}
	s, _ := loadtest.Settings(Protocol)
	w, err := s.Workload(protocol.Target{URL: n.URL, Inputs: option.Recorded{}, Requests: []protocol.NamedRequest{
		entry("small", 3, "ratio", "1:0", "key-prefix", "s", "size", "2"),
		entry("large", 1, "command", "SET __key__ __data__", "key-prefix", "l", "size", "5"),
	}})
	testrig.Check(t, err)
	target := loadtest.Requests(t, w, 40, loadtest.Closed(1, 1))
	if got := n.do("MGET", "s1", "l1"); got != "[xx xxxxx]" || okAt(target.Operations, "small") != 30 || okAt(target.Operations, "large") != 10 {
		t.Errorf("wrote %s in %v", got, target.Operations)
	}
}

func TestNoSettingOfAMixsEntryIsIgnored(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	mix := func(target []string, entries ...[]string) (protocol.Workload, error) {
		from := protocol.Target{URL: n.URL, Inputs: option.Recorded{}}
		for i, pairs := range entries {
			own, _ := loadtest.Settings(Protocol, slices.Concat(target, pairs)...)
			from.Requests = append(from.Requests, protocol.NamedRequest{Name: fmt.Sprint("e", i), Weight: 1, Settings: own})
		}
		s, _ := loadtest.Settings(Protocol, target...)
		return s.Workload(from)
	}
	filled := []string{"fill", "50%", "capacity", "100000", "size", "700", "expect-keys", "true"}
	for _, pairs := range [][]string{
		{"prefill", "true"}, {"fill", "9%"}, {"resp", "3"}, {"client", goRedisClient}, {"reconnect-every", "5"}, {"insecure", "true"}, {"command", "PING", "expiry", "1"},
	} {
		if _, err := mix(filled, pairs); err == nil {
			t.Errorf("an entry took %q", pairs)
		}
	}
	for want, entries := range map[string][][]string{
		"e0, 5 B, 7 keys": {{"ratio", "1:0", "size", "5", "keys", "7"}},
		"e0:e1 1:1, several sizes, several key ranges": {{"ratio", "1:0", "size", "5", "keys", "7"}, {"ratio", "1:0"}},
	} {
		if w, _ := mix(nil, entries...); w.Describe().Summary != want {
			t.Errorf("got %q, want %q", w.Describe().Summary, want)
		}
	}

	w, err := mix(filled, []string{"size", "1"})
	testrig.Check(t, err)
	if got := loadtest.Requests(t, w, 100, loadtest.Closed(1, 1)); counter(got, hits) != 100 {
		t.Errorf("an entry's size changed the filled keys: %v", got.Counters)
	}
	w, err = mix(filled, nil, []string{"key-prefix", "other:"})
	testrig.Check(t, err)
	loadtest.CannotStart(t, w, "only the target's keys")
}

func TestValuesFromEmptyTo64MB(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for size, bytes := range map[string]int{"0": 0, "64MB": 64 << 20} {
		target := start(t, load(1, 2, 2), n.URL, "prefill", "true", "keys", "1", "size", size).allOK(2)
		if want := 2 * int64(len(fmt.Sprintf("$%d\r\n\r\n", bytes))+bytes); counter(target, hits) != 2 || target.BytesReceived != want {
			t.Errorf("%s: %d hits in %d bytes", size, counter(target, hits), target.BytesReceived)
		}
	}
}

func TestWaysToConnect(t *testing.T) {
	t.Parallel()
	ca, socket := testrig.NewCA(t), filepath.Join(testrig.ShortDir(t), "r.sock")
	n := newNode(t, testrig.StartRedisTLS(t, ca, "--tls-auth-clients", "yes", "--unixsocket", socket))
	n.do("ACL", "SETUSER", "reader", "on", ">"+azureKey, "~*", "+get", "+select")
	n.do("CONFIG", "SET", "requirepass", azureKey)
	trust := []string{"password", azureKey, "cacert", ca.CertFile}
	certified := append(slices.Clone(trust), "cert", ca.Client.CertFile, "key", ca.Client.KeyFile)
	for _, client := range clients {
		for url, pairs := range map[string][]string{
			"redis://:" + azureKey + "@" + n.Addr:              nil,
			"redis://reader:" + azureKey + "@" + n.Addr + "/2": {"resp", "3"},
			"redis+unix://" + socket:                           {"password-file", testrig.WriteFile(t, "key", azureKey+"\n")},
			"rediss://" + n.TLSAddr:                            certified,
		} {
			start(t, load(2, 2, 20), url, append(pairs, "client", client)...).allOK(20)
		}
	}
	cannotStart(t, "NOAUTH Authentication required", n.URL)
	cannotStart(t, "WRONGPASS invalid username-password pair", n.URL, "password", "wrong")
	cannotStart(t, "DB index is out of range", n.URL+"/99", "password", azureKey)
	cannotStart(t, "cluster support disabled", n.URL, "password", azureKey, "cluster", "on")
	cannotStart(t, "bad certificate", "rediss://"+n.TLSAddr)
	cannotStart(t, "bad certificate", "rediss://"+n.TLSAddr, append(certified, "sni", "other.test")...)
	cannotStart(t, "use rediss://", "redis://"+n.TLSAddr)
	cannotStart(t, "connection refused", "redis://"+testrig.Addr(testrig.Port(t)))

	target := start(t, load(1, 4, 100), n.URL, "password", azureKey, "reconnect-every", "10").allOK(100)
	if opened := target.Connections.Opened; opened != 10 && opened != 11 {
		t.Errorf("100 requests took %d connections at 10 each", opened)
	}
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	testrig.NeedIPv6(t)
	n := testrig.StartRedis(t, "--bind", "127.0.0.1", "::1")
	start(t, load(1, 1, 5), fmt.Sprintf("redis://[::1]:%d", n.Port)).allOK(5)
}

func TestErrorRepliesAreFailuresUnderTheirOwnNames(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("ACL", "SETUSER", "guest", "on", ">guest-password", "~other:*", "+get")
	expect := func(cause string, pairs ...string) {
		t.Helper()
		for _, client := range clients {
			start(t, load(1, 1, 2), n.URL, append(pairs, "client", client)...).allFail(cause)
		}
	}
	expect("ERR unknown command 'NOPE'", "command", "NOPE __key__")
	for _, client := range clients {
		sample := start(t, load(1, 1, 1), n.URL, "command", "NOPE k{seq} 'a b' __data__", "client", client).Wait().FailureSamples[0]
		if sample.Request != "NOPE k1 'a b' (32 B)" || !strings.Contains(sample.Reply, "beginning with: 'k1'") {
			t.Errorf("%s: %+v", client, sample)
		}
	}
	expect("NOPERM", "username", "guest", "password", "guest-password")
	n.do("CONFIG", "SET", "maxmemory", "1")
	expect("OOM", "ratio", "1:0")
	n.do("CONFIG", "SET", "maxmemory", "0")
	n.do("REPLICAOF", "127.0.0.1", testrig.Port(t))
	expect("READONLY", "ratio", "1:0")

	n.do("REPLICAOF", "NO", "ONE")
	prepare(t, n.URL, quietRun{agents: 1}, "prefill", "true", "keys", "20k")
	n.do("SAVE")
	slow := testrig.Port(t)
	dir := strings.Fields(strings.Trim(n.do("CONFIG", "GET", "dir"), "[]"))[1]
	testrig.Start(t, exec.Command("redis-server", "--bind", "127.0.0.1", "--port", fmt.Sprint(slow), "--dir", dir,
		"--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024")).WaitOutput("Loading RDB")
	start(t, load(1, 2, 2), "redis://"+testrig.Addr(slow)).allFail("LOADING")
}

func TestLoadResumesWhenTheServerReturnsAndItsFiguresWithIt(t *testing.T) {
	t.Parallel()
	n := testrig.StartRedis(t)
	r := start(t, paced(2, 1), n.URL)
	complete := func(target engine.TargetSnapshot) bool {
		return len(target.Readings) > 6 && !slices.ContainsFunc(target.Readings, func(r stats.Reading) bool { return r.Gap })
	}
	r.Until("readings of two connections and that for INFO", func(target engine.TargetSnapshot) bool {
		return complete(target) && !slices.ContainsFunc(target.Readings, func(r stats.Reading) bool {
			return r.Role == stats.Shown && (r.Value > 0) == (r.Name == "evictions") || r.Name == "clients" && r.Value != 3
		})
	})
	n.Kill()
	r.Until("the outage", func(target engine.TargetSnapshot) bool { return len(target.Errors) > 0 && !complete(target) })
	n.Restart()
	r.more(10)
	r.Until("readings again", complete)
}

func TestAServerThatRefusesInfoAndClusterOnlyLosesItsReadings(t *testing.T) {
	t.Parallel()
	n := testrig.StartRedis(t, "--rename-command", "INFO", "", "--rename-command", "CLUSTER", "", "--rename-command", "HELLO", "")
	for _, client := range clients {
		if target := start(t, load(2, 2, 50), n.URL, "client", client).allOK(50); len(target.Readings)+len(target.Endpoints) > 0 {
			t.Errorf("got %v and %v", target.Readings, target.Endpoints)
		}
	}
}

func TestTheDemosStandIn(t *testing.T) {
	t.Parallel()
	m := miniredis.RunT(t)
	for _, client := range clients {
		target := start(t, load(2, 2, 100), "redis://"+m.Addr(), "client", client, "prefill", "true", "keys", "50", "ratio", "1:1").allOK(100)
		if len(m.Keys()) != 50 || counter(target, hits) != okAt(target.Operations, "GET") {
			t.Errorf("%d keys, %d hits", len(m.Keys()), counter(target, hits))
		}
	}
}

func TestALowHitRatioIsPointedOut(t *testing.T) {
	w, _ := newWorkload("redis://h", option.Recorded{})
	for want, counters := range map[string][]int64{"is 25%, and cheap misses flatter the result: add --prefill": {1, 3}, "": {95, 5}} {
		if got := strings.Join(w.Describe().Advise(protocol.Totals{Counters: counters}), ""); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%v gave %q", counters, got)
		}
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	const password = "data-password"
	primary := startNode(t, "--repl-diskless-sync-delay", "0")
	replica := startNode(t, "--replicaof", "127.0.0.1", portOf(primary.Addr))
	replica.await("master_link_status:up", "INFO", "replication")
	for _, n := range []node{primary, replica} {
		n.do("ACL", "SETUSER", "app", "on", ">"+password, "~*", "+@all")
	}
	address := testrig.Addr(testrig.Port(t))
	file := testrig.WriteFile(t, "sentinel.conf", fmt.Sprintf("bind 127.0.0.1\nport %s\nsentinel monitor main 127.0.0.1 %d 1\n", portOf(address), primary.Port))
	process := testrig.Start(t, exec.Command("redis-server", file, "--sentinel"))
	process.WaitOutput("+slave")
	sentinel := newNode(t, &testrig.Redis{Addr: address})

	cannotStart(t, "--sentinel main", "redis://"+address)
	cannotStart(t, `no primary named "mian", only ["main"]`, "redis://"+address, "sentinel", "mian")

	dead := net.JoinHostPort("127.0.0.1", fmt.Sprint(testrig.Port(t)))
	r := start(t, paced(2, 2), "redis://app:"+password+"@"+dead+","+address, "sentinel", "main", "ratio", "1:0")
	r.more(10)
	testrig.Wait(t, "a failover", func() bool { return sentinel.client.Do(t.Context(), "SENTINEL", "FAILOVER", "main").Err() == nil })
	r.Until("writes to the new primary", func(target engine.TargetSnapshot) bool { return okAt(target.Endpoints, replica.Addr) > 10 })

	sentinel.do("ACL", "SETUSER", "app", "on", ">"+password, "+@all")
	sentinel.do("ACL", "SETUSER", "default", ">sentinel-password")
	cannotStart(t, "see --sentinel-password", "redis://"+address, "sentinel", "main")
	start(t, load(1, 1, 5), "redis://"+address, "sentinel", "main", "sentinel-password", "sentinel-password").allOK(5)
	start(t, load(1, 1, 5), "redis://app:"+password+"@"+address, "sentinel", "main").allOK(5)
	sentinel.do("ACL", "SETUSER", "watcher", "on", ">"+password, "+@all")
	sentinel.do("ACL", "DELUSER", "app")
	start(t, load(1, 1, 5), "redis://app:"+password+"@"+address, "sentinel", "main", "sentinel-username", "watcher").allOK(5)
}
