package importer

import (
	"cmp"
	"encoding/json"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/units"
)

var fortio = tool{
	name:   "fortio",
	syntax: golang,
	flags: `qps= c= t= n= calc-qps
		payload= payload-file= payload-size= stream content-type= X= H= user= keepalive connection-reuse= h2 http1.0 halfclose compression L
		k|https-insecure cacert= cert= key= resolve= unix-socket= dns-method= resolve-ip-type=
		grpc health healthservice= ping grpc-ping-delay= grpc-method= grpc-compression s=`,
	harmless: `jitter nocatchup timeout= abort-on= json= a labels= runid= data-dir= access-log-file= access-log-format= no-reresolve`,
	needless: `uniform p= r= offset= stdclient httpbufferkb= httpccch maxpayloadsizekb= allow-initial-errors sequential-warmup
		gomaxprocs= quiet loglevel= log-errors logger-force-color logger-no-color logger-json`,
	translate: translateFortio,
}

func translateFortio(c *command) {
	if len(c.operands) == 0 || c.operands[0] != "load" {
		c.fail("only fortio load can be imported")
		return
	}
	c.operands = c.operands[1:]
	fortioLoad(c)
	if c.on("grpc") || c.on("ping") {
		fortioGRPC(c)
	} else {
		fortioHTTP(c)
	}
	c.carry("k>insecure", "cacert", "cert", "key", "resolve", "unix-socket", "labels>label", "json>fortio-json")
}

func fortioLoad(c *command) {
	rate, err := strconv.ParseFloat(c.text("qps", "8"), 64)
	if err != nil {
		c.fail("-qps takes a number, or 0 for no limit")
	}
	duration, calls := fortioTime(c, "t", "5s"), c.count("n", 0, 0)
	if c.on("calc-qps") {
		if calls == 0 || duration <= 0 {
			c.fail("-calc-qps needs both -n and -t")
		}
		rate = float64(calls) / duration.Seconds()
	}
	c.setCount("connections", c.count("c", 4, 1))
	if rate > 0 {
		c.set("rate", units.Exact(rate))
	}
	if calls > 0 {
		c.setCount("requests", calls)
	} else {
		c.set("duration", units.Duration(max(duration, 0)))
	}
}

func fortioTime(c *command, name, otherwise string) time.Duration {
	duration, err := units.ParseDuration(c.text(name, otherwise))
	if err != nil {
		c.fail("-%s takes a time such as 30s", name)
	}
	return duration
}

func fortioHTTP(c *command) {
	const uuid = "{uuid}" // the one placeholder that Fortio has too
	url := c.url()
	c.httpTarget(url, uuid)
	c.set("timeout", units.Duration(fortioTime(c, "timeout", "3s")))
	c.set("expect-status", "2xx,418")
	c.headers("H")

	contentType, hasBody := c.text("content-type", ""), true
	switch file, size, text := c.text("payload-file", ""), c.count("payload-size", 0, 0), c.text("payload", ""); {
	case file != "":
		c.bodyFile(file, uuid)
	case size > 0:
		c.setCount("size", size)
	case text != "":
		c.body(text, uuid)
	default:
		hasBody = false
	}
	if hasBody || contentType != "" {
		c.defaultHeader("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	}
	if method := c.text("X", ""); method != "" || contentType != "" && !hasBody {
		c.set("method", cmp.Or(method, "POST"))
	}
	if c.on("compression") {
		c.defaultHeader("Accept-Encoding", "gzip")
	}
	c.carry("user>basic-auth", "L>location", "h2>http2")
	if !c.on("h2") && strings.HasPrefix(url, "https:") {
		c.set("http1.1", "true")
	}
	if c.text("keepalive", "true") == "false" {
		c.set("no-keepalive", "true")
	} else if reuse := c.text("connection-reuse", ""); reuse != "" {
		low, high, _ := strings.Cut(reuse, ":")
		least, _ := strconv.Atoi(low)
		most, _ := strconv.Atoi(cmp.Or(high, low))
		if c.setCount("requests-per-connection", int64(least+most)/2); least != most {
			c.note("-connection-reuse becomes the middle of its range")
		}
	}
}

func fortioGRPC(c *command) {
	scheme, host, _ := strings.Cut(strings.TrimSuffix(c.url(), "/"), "://")
	if _, _, err := net.SplitHostPort(host); err != nil && c.err == nil {
		port := int64(8079)
		if scheme == "https" {
			port = 443
		} else if strings.HasPrefix(c.operands[0], "http://") {
			port = 80
		}
		host = address(host, port)
	}
	if scheme == "https" || c.last("cacert") != nil {
		c.target("grpcs://" + host)
	} else {
		c.target("grpc://" + host)
	}
	c.carry("s>pipeline", "timeout")
	c.headers("H")
	c.take("health")
	request := func(fields map[string]string) {
		text, _ := json.Marshal(fields) // a map of strings always can be
		c.body(string(text))
	}
	switch method, service := c.text("grpc-method", ""), c.text("healthservice", ""); {
	case method != "":
		c.set("method", method)
		if file := c.text("payload-file", ""); file != "" {
			c.bodyFile(file)
		} else if text := c.text("payload", ""); text != "" {
			c.body(text)
		}
	case c.on("ping"):
		c.set("method", "fgrpc.PingServer/Ping")
		c.carry("payload-size>size")
		delay := fortioTime(c, "grpc-ping-delay", "0")
		request(map[string]string{"payload": c.text("payload", ""), "delayNanos": strconv.FormatInt(int64(delay), 10)})
	case service != "":
		request(map[string]string{"service": service})
	}
}
