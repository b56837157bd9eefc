package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

var redisBenchmark = tool{
	name:   "redis-benchmark",
	syntax: leading,
	flags: `h= p= s= a= user= u= c= n= d= dbnum= 3 cluster enable-tracking k= r= P= t= I x 4 6
		tls sni= cacert= insecure cert= key= tls-ciphers= tls-ciphersuites=`,
	harmless:  `l seed= csv cacertdir=`,
	needless:  `q e precision= threads=`,
	translate: translateRedisBenchmark,
}

// A redisTest is run when -t lists its name, or one of the others that select it.
type redisTest struct{ name, selectedBy, command string }

const randomNumber = "__rand_int__"

var redisTests = []redisTest{
	{"ping_inline", "ping", "PING"},
	{"ping_mbulk", "ping", "PING"},
	{"set", "", "SET key:__rand_int__ __data__"},
	{"get", "", "GET key:__rand_int__"},
	{"incr", "", "INCR counter:__rand_int__"},
	{"lpush", "", "LPUSH mylist __data__"},
	{"rpush", "", "RPUSH mylist __data__"},
	{"lpop", "", "LPOP mylist"},
	{"rpop", "", "RPOP mylist"},
	{"sadd", "", "SADD myset element:__rand_int__"},
	{"hset", "", "HSET myhash element:__rand_int__ __data__"},
	{"spop", "", "SPOP myset"},
	{"zadd", "", "ZADD myzset __score__ element:__rand_int__"},
	{"zpopmin", "", "ZPOPMIN myzset"},
	{"lrange_fill", "lrange lrange_100 lrange_300 lrange_500 lrange_600", "LPUSH mylist __data__"},
	{"lrange_100", "lrange", "LRANGE mylist 0 99"},
	{"lrange_300", "lrange", "LRANGE mylist 0 299"},
	{"lrange_500", "lrange", "LRANGE mylist 0 499"},
	{"lrange_600", "lrange", "LRANGE mylist 0 599"},
	{"mset", "", "MSET" + strings.Repeat(" key:__rand_int__ __data__", 10)},
	{"xadd", "", "XADD mystream * myfield __data__"},
}

func translateRedisBenchmark(c *command) {
	cluster := c.on("cluster")
	c.redisTarget(redisServer{
		uri: c.text("u", ""), host: c.text("h", "127.0.0.1"), port: c.count("p", 6379, 1), socket: c.text("s", ""),
		user: c.text("user", ""), password: c.text("a", ""), database: c.count("dbnum", 0, 0), tls: c.on("tls"), cluster: cluster,
	})
	c.carry("insecure", "cacert", "cert", "key", "sni", "seed")
	if c.on("3") {
		c.set("resp", "3")
	}
	if c.setCount("connections", c.count("c", 50, 1)); cluster {
		c.lose("--cluster, which gives each client one primary and a {tag} for it (knee's --connections go to each primary, and its keys where their names take them)")
	}
	if c.on("I") {
		c.take("n", "d", "r", "P", "k", "t") // nothing is sent
		c.set("users", "0")
		c.set("duration", "0")
		return
	}
	c.carry("P>pipeline")
	if c.count("k", 1, 0) == 0 {
		c.set("reconnect-every", c.text("P", "1"))
	}

	tests := selectedTests(c)
	if requests := c.count("n", 100_000, 1); len(tests) == 1 && c.on("l") {
		c.set("duration", "0")
	} else {
		c.setCount("requests", requests)
	}
	common, keys, size := c.plan, c.count("r", 0, 0), c.count("d", 3, 0)
	score := "0"
	if keys > 0 {
		score = randomNumber
	}
	for _, test := range tests {
		c.plan = common
		line := test.command
		if test.name == "zadd" {
			line = strings.Replace(line, "__score__", score, 1)
		}
		// Without -r the placeholder is sent as it stands.
		if keys > 0 && strings.Contains(line, randomNumber) {
			line = strings.ReplaceAll(line, randomNumber, "__key__")
			c.set("keys", fmt.Sprintf("0..%d", keys-1))
			c.set("key-prefix", "")
			c.set("key-digits", "12")
		}
		if c.set("command", line); test.name != "" && strings.Contains(line, "__data__") {
			c.setCount("size", max(size, 1))
		}
		c.runs = append(c.runs, NamedPlan{test.name, c.plan})
	}
}

var bareWord = lazyregexp.New(`^[^\s'"]\S*$`)

func selectedTests(c *command) (tests []redisTest) {
	if c.last("x") != nil {
		c.fail("-x reads an argument from standard input: write it in the command")
	}
	if len(c.operands) > 0 {
		c.take("t") // a command replaces the tests
		words := slices.Clone(c.operands)
		for i, word := range words {
			if !bareWord.MatchString(word) {
				word = strconv.Quote(word)
			}
			words[i] = c.redisLiteral(word)
		}
		return []redisTest{{command: strings.Join(words, " ")}}
	}
	var lists []string
	for _, u := range c.take("t") {
		lists = append(lists, strings.ToLower(u.value))
	}
	wanted := strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' })
	selects := func(test redisTest, name string) bool {
		return name == test.name || slices.Contains(strings.Fields(test.selectedBy), name)
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(redisTests, func(test redisTest) bool { return selects(test, name) }) {
			c.fail("-t has no test %.20q: use names such as set, get, incr and lpush", name)
		}
	}
	for _, test := range redisTests {
		if len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return selects(test, name) }) {
			tests = append(tests, test)
		}
	}
	if len(tests) > 0 && tests[0].name == "ping_inline" {
		c.note("ping_inline sends PING as an array, like every command")
	}
	return tests
}
