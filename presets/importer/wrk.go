package importer

import (
	"slices"
	"strings"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/template"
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
		c.lose("%s (say what the script does with -X, -H, --body and placeholders)", u.typed)
	}
	url := c.url()
	if parts := urlParts.FindStringSubmatch(url); parts != nil { // wrk sends no login
		scheme, _, _ := strings.Cut(parts[1], "//")
		url = scheme + "//" + url[len(parts[1]):]
	}
	c.httpTarget(url)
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
	wrkHeaders(c)
	if strings.HasPrefix(url, "https:") {
		c.set("http1.1", "true")
		c.set("insecure", "true")
		c.note("--insecure is there because wrk checks no certificate")
	}
}

// wrkHeaders copies wrk's behaviour: Host is the only default header, and of two with one name the last wins.
func wrkHeaders(c *command) {
	uses := c.take("header")
	for i, u := range uses {
		name, value, _ := strings.Cut(u.value, ":")
		switch {
		case !strings.HasPrefix(value, " "):
			c.note("wrk ignores a header without a space after its colon, so one is left out")
		case slices.ContainsFunc(uses[i+1:], func(later *flagArg) bool { return strings.HasPrefix(later.value, name+": ") }):
		case strings.TrimSpace(value) == "":
			c.set("header", name+";")
		default:
			c.set("header", c.literal(u.value, template.Header))
		}
	}
	c.defaultHeader("User-Agent", "")
	c.defaultHeader("Accept", "")
}
