package importer

import (
	"math"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
)

var locust = tool{
	name: "locust",
	flags: `locustfile|f= config= headless host|H= users|u= spawn-rate|r= run-time|t= stop-timeout|s= reset-stats
		csv= csv-full-history html= json json-file= exit-code-on-error= tags|T= exclude-tags|E=
		master worker master-host= master-port= master-bind-host= master-bind-port= expect-workers= autoquit=`,
	needless:  `only-summary print-stats loglevel|L= logfile= processes= autostart web-host= web-port|P=`,
	translate: translateLocust,
}

func translateLocust(c *command) {
	setting := func(name, otherwise string) string {
		if value, set := c.inputs.LookupEnv("LOCUST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); set {
			otherwise = value
		}
		return c.text(name, otherwise)
	}
	host := setting("host", "")
	if host == "" {
		c.fail("the host is in the locustfile, which knee does not read: add --host URL")
	}
	c.take("locustfile")
	c.note("the locustfile and its user classes are not read, so each user gets the host's URL with no wait: say what its tasks do with --think, -X, --body, or a preset's mix")
	c.operands = []string{host}
	url := c.url()
	c.target(literal(url))

	users, usersErr := units.ParseCount(setting("users", "1"))
	spawnRate, rateErr := units.ParseNumber(setting("spawn-rate", "1"))
	duration, timeErr := units.ParseDuration(setting("run-time", "0"))
	if usersErr != nil || rateErr != nil || timeErr != nil || spawnRate <= 0 {
		c.fail("--users and --spawn-rate take numbers above 0, and --run-time a time such as 90s or 1h30m")
		return
	}
	c.setCount("users", users)
	c.set("spawn-rate", units.Exact(spawnRate))
	// Locust's run time includes the ramp, and knee's leaves the warm-up out.
	if ramp := time.Duration(math.Ceil(float64(users)/spawnRate)) * time.Second; c.on("reset-stats") && (duration == 0 || ramp < duration) {
		c.set("warmup", units.Duration(ramp))
		duration = max(duration-ramp, 0)
	}
	c.set("duration", units.Duration(duration))

	// Each of its users is a browser-like session.
	c.set("cookies", "true")
	c.set("location", "true")
	if strings.HasPrefix(url, "https:") {
		c.set("http1.1", "true")
	}

	if headless, _ := units.ParseSwitch(setting("headless", "false")); headless {
		c.set("headless", "true")
	}
	c.carry("html")
	if prefix := setting("csv", ""); prefix != "" {
		c.set("csv", prefix+"_stats_history.csv")
		c.note("--csv writes only the history, with knee's columns")
	}
	if name := c.text("json-file", ""); name != "" {
		c.set("json", name+".json")
	} else if c.on("json") {
		c.set("json", "-")
	}
	if _, json := c.plan.Get("json"); json {
		c.note("the JSON is knee's report, not Locust's")
	}
}
