package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

var memtier = tool{
	name: "memtier_benchmark",
	flags: `server|s|host|h= port|p= unix-socket|S= ipv4|4 ipv6|6 protocol|P= authenticate|a= uri|u= select-db= cluster-mode
		tls cert= key= cacert= tls-skip-verify sni= tls-protocols=
		threads|t= clients|c= requests|n= test-time= ratio= pipeline= rate-limiting= run-count|x= reconnect-interval= multi-key-get=
		clients-start= clients-step= step-duration= wait-ratio=
		key-prefix= key-minimum= key-maximum= key-pattern= key-stddev= key-median= key-zipf-exp=
		data-size|d= data-size-range= data-size-pattern= data-size-list= random-data|R data-offset= expiry-range=
		data-import= data-verify verify-only generate-keys no-expiry
		command= command-ratio= command-key-pattern= monitor-input= monitor-pattern= scan-incremental-iteration scan-incremental-max-iterations=`,
	harmless: `num-slaves= wait-timeout= max-reconnect-attempts= reconnect-backoff-factor= connection-timeout=
		thread-conn-start-min-jitter-micros= thread-conn-start-max-jitter-micros=
		json-out-file= out-file|o= hdr-file-prefix= client-stats= statsd-host= statsd-port= statsd-prefix= statsd-run-label= graphite-port=`,
	needless: `hide-histogram print-percentiles= print-all-runs show-config debug|D command-stats-breakdown=
		distinct-client-seed randomize reconnect-on-error`,
	translate: translateMemtier,
}

func translateMemtier(c *command) {
	if len(c.operands) > 0 {
		c.fail("a word stands without a flag: put quotes around a value that has spaces")
	}
	cluster := memtierTarget(c)
	threads := c.count("threads", 4, 1)
	perThread := c.count("clients", 50, 1)
	clients := times(threads, perThread)
	if !memtierStaircase(c, threads, perThread) {
		c.setCount("connections", clients)
	}
	c.carry("pipeline", "reconnect-interval>reconnect-every")
	if limit := c.count("rate-limiting", 0, 0); limit > 0 {
		c.setCount("rate", times(limit, clients))
		if cluster {
			c.lose("--rate-limiting in a cluster (multiply --rate by the number of primaries)")
		}
		if _, stairs := c.plan.Get("ramp"); stairs {
			c.lose("--rate-limiting on a staircase (--rate is that of the last stair throughout)")
		}
	}

	first, last := c.count("key-minimum", 0, 0), c.count("key-maximum", 10_000_000, 0)
	pattern := c.text("key-pattern", "R:R")
	switch seconds := c.count("test-time", 0, 1); {
	case last < first:
		c.fail("--key-maximum is below --key-minimum")
	case seconds > 0 && c.last("requests") != nil:
		c.fail("give either --test-time or --requests")
	case seconds > 0:
		c.set("duration", fmt.Sprint(seconds, "s"))
	case c.text("requests", "") != "allkeys":
		c.setCount("requests", times(c.count("requests", 10_000, 1), clients))
	case pattern == "P:P":
		c.setCount("requests", times((last-first)/clients+1, clients))
	default:
		// With one key this comes to 0, which memtier takes for its default.
		c.setCount("requests", times(cmp.Or(last-first, 10_000), clients))
	}

	patterns := memtierCommands(c)
	if patterns == nil {
		memtierRatio(c)
		set, get, _ := strings.Cut(pattern, ":")
		if patterns = slices.Compact([]string{keyPattern(c, set), keyPattern(c, get)}); pattern != "R:R" {
			c.set("key-pattern", strings.Join(patterns, ":"))
		}
	}
	if slices.Contains(patterns, "zipf") {
		c.set("key-zipf-by-number", "true")
	}
	if slices.ContainsFunc(patterns, isRandom) && clients > 1 && !c.on("distinct-client-seed") {
		c.note("each client draws its own random keys, as under --distinct-client-seed, so more keys are touched")
	}
	c.set("key-prefix", c.text("key-prefix", "memtier-"))
	c.set("keys", fmt.Sprintf("%d..%d", first, last))
	c.carry("key-stddev", "key-median", "key-zipf-exp")
	memtierValues(c)
	if runs := c.count("run-count", 1, 1); runs > 1 {
		c.setCount("repeat", runs)
		if c.last("json-out-file") != nil {
			c.note("--memtier-json holds one run, so --json-out-file is left out: add --json FILE for knee's own report")
		}
	} else {
		c.carry("json-out-file>memtier-json")
	}
}

func memtierTarget(c *command) (cluster bool) {
	if protocol := c.text("protocol", "redis"); protocol == "resp3" {
		c.set("resp", "3")
	} else if protocol != "redis" && protocol != "resp2" {
		c.fail("knee speaks Redis, not %.20s", protocol)
	}
	server := redisServer{
		uri: c.text("uri", ""), host: c.text("server", "localhost"), port: c.count("port", 6379, 1), socket: c.text("unix-socket", ""),
		database: c.count("select-db", 0, 0), tls: c.on("tls"), cluster: c.on("cluster-mode"),
	}
	if login := c.text("authenticate", ""); strings.Contains(login, ":") {
		server.user, server.password, _ = strings.Cut(login, ":")
	} else {
		server.password = login
	}
	c.redisTarget(server)
	c.carry("tls-skip-verify>insecure", "cacert", "cert", "key", "sni")
	return server.cluster
}

// memtierStaircase turns --clients-start and --clients-step into a --ramp, and reports whether it did.
func memtierStaircase(c *command, threads, most int64) bool {
	const mostStairs = 1000
	start, step, seconds := c.count("clients-start", 0, 1), c.count("clients-step", 0, 1), c.count("step-duration", 0, 1)
	switch {
	case start+step+seconds == 0:
		return false
	case start == 0 || step == 0 || seconds == 0 || start > most || (most-start)/step > mostStairs:
		c.fail("a staircase needs --clients-start, --clients-step and --step-duration, and up to %d stairs to --clients", mostStairs)
		return false
	}
	var stairs []string
	for clients := start; clients < most+step; clients += step {
		stairs = append(stairs, strconv.FormatInt(times(min(clients, most), threads), 10))
	}
	c.set("ramp", fmt.Sprintf("connections=%s/%ds", strings.Join(stairs, ","), seconds))
	return true
}

func keyPattern(c *command, letter string) string {
	// With S, every memtier client walks the same keys in the same order, which is knee's lockstep.
	name := map[string]string{"R": "uniform", "S": "lockstep", "P": "partitioned", "G": "gaussian", "Z": "zipf"}[letter]
	if name == "" {
		c.fail("a key pattern is R, S, P, G or Z, and --key-pattern takes two of them, as in R:R")
	}
	return name
}

func isRandom(pattern string) bool {
	return pattern == "uniform" || pattern == "gaussian" || pattern == "zipf"
}

// memtierCommands returns the key pattern of each command that replaces SET and GET,
// which is empty for one without a key.
func memtierCommands(c *command) (patterns []string) {
	var lines []string
	for _, u := range c.take("command", "command-ratio", "command-key-pattern") {
		latest := len(lines) - 1
		switch {
		case u.name == "command":
			lines, patterns = append(lines, memtierLine(c, u.value)), append(patterns, "")
			if strings.Contains(u.value, "__key__") {
				patterns[latest+1] = "uniform"
			}
		case latest < 0:
			c.fail("%s must follow its --command", u.typed)
		case u.name == "command-ratio":
			lines[latest] = "weight=" + u.value + " " + lines[latest]
		default:
			patterns[latest] = keyPattern(c, u.value)
			lines[latest] = "pattern=" + patterns[latest] + " " + lines[latest]
		}
	}
	for _, line := range lines {
		if c.set("command", line); strings.Contains(line, "__monitor_line") {
			c.fail("knee cannot replay MONITOR output: give each command with --command")
		}
	}
	if lines != nil {
		c.take("expiry-range", "data-offset", "multi-key-get") // they shape only SET and GET
	}
	if lines != nil && c.take("ratio", "key-pattern") != nil {
		c.fail("--command cannot go with --ratio or --key-pattern: use --command-ratio and --command-key-pattern")
	}
	return patterns
}

var memtierArgument = lazyregexp.New(`"(?s:\\.|[^"\\])*"|'[^']*'|\S+`)

// memtierLine leaves only the placeholders that memtier fills in: an argument's
// first __key__, or a __data__ that is all of it.
func memtierLine(c *command, line string) string {
	return memtierArgument.ReplaceAllStringFunc(line, func(argument string) string {
		if strings.Trim(argument, `"'`) == "__data__" {
			return argument
		}
		return strings.Replace(c.redisLiteral(argument), `\__key__`, "__key__", 1)
	})
}

func memtierRatio(c *command) {
	var sets, gets int64
	ratio := c.text("ratio", "1:10")
	if _, err := fmt.Sscanf(ratio+"\n", "%d:%d\n", &sets, &gets); err != nil {
		c.fail("--ratio is SET:GET, such as 1:10, not %.20q", ratio)
	}
	// The GETs of a cycle become fewer MGETs.
	if batch := min(c.count("multi-key-get", 0, 0), gets); batch > 0 {
		if c.setCount("mget", batch); gets%batch != 0 {
			c.lose("the MGET of %d keys that ends each cycle (all have %d)", gets%batch, batch)
		}
		gets = (gets + batch - 1) / batch
	}
	c.set("ratio", fmt.Sprintf("%d:%d", sets, gets))
	c.carry("data-offset")
	if expiry := c.text("expiry-range", "0-0"); expiry != "0-0" {
		// memtier takes a drawn 0 for no expiry, which knee cannot mix in.
		if high, fromZero := strings.CutPrefix(expiry, "0-"); fromZero {
			expiry = "1-" + high
			c.lose("--expiry-range from 0, which leaves some keys without an expiry")
		}
		c.set("expiry", strings.Replace(expiry, "-", "..", 1))
	}
}

func memtierValues(c *command) {
	span := strings.Replace(c.text("data-size-range", ""), "-", "..", 1)
	c.set("size", cmp.Or(c.text("data-size", ""), span, c.text("data-size-list", ""), "32"))
	if c.text("data-size-pattern", "R") == "S" {
		c.set("size-pattern", "key")
	}
	c.carry("random-data")
}
