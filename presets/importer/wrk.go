package importer

import (
	"strings"

	"github.com/knee/knee/engine/units"
)

var wrk = tool{
	name:      "wrk",
	flags:     `connections|c= duration|d= threads|t= script|s= header|H= timeout|T= rate|R=`,
	needless:  `latency|L u_latency|U`,
	translate: translateWrk,
}

func translateWrk(c *command) {
	if u := c.last("script"); u != nil {
		c.operands = c.operands[:min(len(c.operands), 1)] // the rest are the script's
		c.note("%s has no equivalent, so knee sends a plain GET: say what the script does with -X, -H, --body and placeholders", u.typed)
	}
	url := c.url()
	c.target(literal(url))
	count := func(name, otherwise string) int64 {
		n, err := units.ParseCount(c.text(name, otherwise))
		if err != nil || n < 1 {
			c.fail("--%s takes a number such as 8 or 1k", name)
		}
		return max(n, 1)
	}
	threads, connections := count("threads", "2"), count("connections", "10")
	if connections < threads {
		c.fail("there are fewer connections than threads: raise -c or lower -t")
	}
	// Each of wrk's threads gets the same number of connections.
	c.setCount("connections", connections/threads*threads)
	c.set("duration", c.text("duration", "10s"))
	c.set("timeout", c.text("timeout", "2s"))
	c.carry("rate") // wrk2's
	c.headers("header")
	if strings.HasPrefix(url, "https:") {
		c.set("http1.1", "true")
		c.set("insecure", "true")
		c.note("--insecure is there because wrk checks no certificate")
	}
}
