package importer

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/template"
)

var locust = tool{
	name:  "locust",
	flags: `locustfile|f= config= config-users= host|H= users|u= spawn-rate|r= run-time|t= tags|T= exclude-tags|E= equal-weights worker`,
	harmless: `headless stop-timeout|s= reset-stats csv= csv-full-history html= json json-file= exit-code-on-error= autoquit=
		master master-host= master-port= master-bind-host= master-bind-port= expect-workers= expect-workers-max-wait= enable-rebalancing`,
	needless:  `only-summary print-stats loglevel|L= logfile= processes= autostart web-host= web-port|P= web-login skip-log-setup profile= otel`,
	translate: translateLocust,
}

func translateLocust(c *command) {
	setting := func(name, otherwise string) string {
		if value, set := c.inputs.LookupEnv("LOCUST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))); set {
			otherwise = value
		}
		return c.text(name, otherwise)
	}
	file := locustTasks(c, setting("locustfile", ""))
	host := cmp.Or(setting("host", ""), file.host)
	if host == "" {
		c.fail("knee found no host in the locustfile: add --host URL")
	}
	c.operands = []string{host}
	url := c.url()
	locustRequests(c, url, file)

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
	c.defaultHeader("Accept-Encoding", "gzip, deflate")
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

// locustTasks reads the locustfile. One that cannot be translated has no tasks.
func locustTasks(c *command, name string) *locustfile {
	if _, err := c.inputs.ReadFile("locust.conf"); err == nil {
		c.lose("locust.conf")
	}
	data, err := option.File(cmp.Or(name, "locustfile.py")).Read(c.inputs)
	if err != nil && name == "" {
		c.note("there is no locustfile, so each user gets the host's URL with no wait: say what its tasks do with --think, -X, --body, or a preset's mix")
		return new(locustfile)
	}
	var text string
	if err == nil {
		text, err = option.Decode(data)
	}
	var file *locustfile
	if err == nil {
		file, err = readLocustfile(text)
	}
	if err != nil {
		c.lose("the locustfile (%v; say what its tasks do with --think, -X, --body, or a preset's mix)", err)
		return new(locustfile)
	}
	return file
}

// locustRequests makes one task the target, and several a mix.
func locustRequests(c *command, url string, file *locustfile) {
	c.plan.Settings = append(c.plan.Settings, file.pacing...)
	parts := urlParts.FindStringSubmatch(url)
	if len(file.tasks) == 0 || parts == nil {
		c.httpTarget(url)
		return
	}
	c.httpTarget(parts[1] + parts[2])
	equal := c.on("equal-weights")
	for _, task := range file.tasks {
		var request plan.Plan
		request.Add("path", c.literal(strings.TrimSuffix(parts[3], "/")+task.path, template.URL))
		request.Add("method", task.method)
		if task.json != "" {
			request.Add("header", "Content-Type: application/json")
			request.Add("body", c.literal(task.json, template.JSON))
		}
		if equal {
			task.weight = 1
		}
		c.plan.Mix = append(c.plan.Mix, plan.Request{Name: task.function, Weight: task.weight, Settings: request.Settings})
	}
	if len(c.plan.Mix) == 1 {
		c.plan.Settings, c.plan.Mix = append(c.plan.Settings, c.plan.Mix[0].Settings...), nil
	}
}
