package redis

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

// Each has its key where the first argument, or the first word like it, is not.
var (
	keyedCommands = []string{
		"EVAL 'return 1' 1 __key__", "EVAL 'return 1' 1 fixed __key__", "EVAL 'return 1' 1 {int:1..3} __key__",
		"EVAL 'return 1' {int:0..1} __key__", "XREADGROUP GROUP streams streams STREAMS g{int:1..3} >",
		"XREAD COUNT 1 STREAMS __key__ 0", "ZUNION 1 __key__", "ZUNIONSTORE {__key__}a 1 {__samekey__}b",
		"OBJECT ENCODING __key__", "MEMORY USAGE __key__", "BITOP NOT {__key__}a {__samekey__}b",
		"XADD s:{seq} * id {seq}", "SET {{user}}:{uuid} __data__", "GET {account}:__key__", "GET u:__key__:o:__key__",
	}
	keyedSinceRedis7 = []string{
		"FCALL one 1 __key__", "FCALL one {int:1..1} __key__", "LMPOP {int:1..1} __key__ LEFT",
		"EVAL_RO 'return 1' 1 __key__", "LMPOP 1 __key__ LEFT", "SINTERCARD 1 __key__", "SPUBLISH __key__ 1",
	}
)

func TestEveryCommandGoesToItsPrimaryTheFirstTime(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]func(testing.TB, ...string) *testrig.Redis{
		"Redis": testrig.StartRedis, "Redis 6": testrig.StartRedis6, "Valkey": testrig.StartValkey,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := name == "Redis 6"
			c := formCluster(t, primaries, func(_ int, options ...string) (node, int) {
				if old {
					n := newNode(t, launch(t, options...))
					return n, n.Port + 10000
				}
				bus := testrig.Port(t)
				return newNode(t, launch(t, append(options, "--cluster-port", fmt.Sprint(bus))...)), bus
			})
			commands := keyedCommands
			for _, n := range c {
				n.do("ACL", "SETUSER", "nocommand", "on", ">pw", "~*", "&*", "+@all", "-command")
				n.do("ACL", "SETUSER", "noslots", "on", ">pw", "~*", "+get")
				if !old {
					n.do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('one', function() return 1 end)")
					commands = slices.Concat(keyedCommands, keyedSinceRedis7)
				}
			}
			for _, stream := range []string{"g1", "g2", "g3"} {
				c[slot.Of([]byte(stream))*primaries/slot.Count].do("XGROUP", "CREATE", stream, "streams", "$", "MKSTREAM")
			}
			pairs := []string{"key-prefix", "", "keys", "50"}
			for _, command := range commands {
				pairs = append(pairs, "command", command)
			}
			n := int64(40 * len(commands))
			for _, more := range [][]string{{}, {"client", goRedisClient}, {"username", "nocommand", "password", "pw"}} {
				start(t, load(4, 4, n), c[0].URL, append(more, pairs...)...).allOK(n)
				if redirects := c.sum(func(n node) int64 { return n.figure("errorstat_MOVED:count=") }); redirects != 0 {
					t.Errorf("%q: the servers sent %d MOVED", more, redirects)
				}
			}

			denied := []string{"username", "noslots", "password", "pw"}
			cannotStart(t, "grant this user +cluster|slots on every node: NOPERM", c[0].URL, denied...)
			for _, n := range c {
				n.do("ACL", "SETUSER", "noslots", "+cluster|slots")
			}
			start(t, load(1, 4, 100), c[0].URL, denied...).allOK(100)
		})
	}
}

func TestASingleServerNeedsNoRightToClusterSlots(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.do("ACL", "SETUSER", "reader", "on", ">pw", "~*", "+get")
	start(t, load(1, 1, 5), n.URL, "username", "reader", "password", "pw", "expect-keys", "true").allOK(5)
}

func TestCommandsTakeColumnsOfData(t *testing.T) {
	t.Parallel()
	n, file := startNode(t), testrig.WriteFile(t, "people.csv", "name\nAnn Lee\nTV 55\"\n")
	start(t, load(1, 1, 3), n.URL, "data", file, "command", "RPUSH {account}:1 {seq}={name}",
		"keys", "3", "prefill-command", "SET __key__ {name}").allOK(3)
	if got := n.do("LRANGE", "{account}:1", 0, -1) + n.do("MGET", "knee:1", "knee:2", "knee:3"); got != `[1=Ann Lee 2=TV 55" 3=Ann Lee][Ann Lee TV 55" Ann Lee]` {
		t.Errorf("the server has %s", got)
	}
}

func TestExpectKeysRefusesOnlyAnEmptyCache(t *testing.T) {
	t.Parallel()
	n, pairs := startNode(t), []string{"expect-keys", "true", "keys", "10"}
	n.do("SET", "other", "mine")
	cannotStart(t, "add --prefill", n.URL, pairs...)
	n.do("SET", "knee:3", "mine")
	start(t, load(1, 1, 5), n.URL, pairs...).allOK(5)
	if got := n.do("MGET", "other", "knee:3"); n.size() != 2 || strings.Count(got, "mine") != 2 {
		t.Errorf("%d keys, with %s", n.size(), got)
	}
}

func TestSharedValuesArriveWhole(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	start(t, load(2, 4, 16), n.URL, "size", "1MB", "keys", "2", "key-pattern", "S", "command", "HSET __key__ a __data__ n{user} __data__").allOK(16)
	if got := n.do("HSTRLEN", "knee:1", "a") + " " + n.do("HSTRLEN", "knee:2", "a"); got != "1048576 1048576" {
		t.Errorf("the values have %s bytes", got)
	}
}
