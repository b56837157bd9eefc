package accesslog

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/presets/importer/traffic"
)

// An entry is one line of a log. Its method is empty if what the client sent was no request.
type entry struct {
	host, method, resource string
	status                 int   // 0 if the log has none
	second                 int64 // likewise
}

// A parser remembers the last time that it read, which most lines repeat.
type parser struct {
	stamp  string
	second int64
}

func (p *parser) parse(line string) (entry, bool) {
	// A collector may have put its own prefix before the JSON.
	if start := strings.Index(line, `{"`); line[0] == '{' || start >= 0 && !strings.Contains(line[:start], `"`) {
		return p.parseJSON(line[strings.IndexByte(line, '{'):])
	}
	return p.parseText(line)
}

var virtualHost = lazyregexp.New(`^(?i)([a-z0-9-]+\.)+[a-z]+(:\d+)?$`)

// parseText reads the common format and all that add fields around its [time] "request" status.
func (p *parser) parseText(line string) (e entry, ok bool) {
	rest, before := line, ""
	for e.second == 0 {
		var stamp string
		if _, rest, ok = strings.Cut(rest, "["); !ok {
			return e, false
		}
		before = line[:len(line)-len(rest)-1]
		stamp, rest, _ = strings.Cut(rest, "]")
		if strings.Contains(stamp, ":") {
			e.second = p.time(stamp)
		}
	}
	_, rest, _ = strings.Cut(rest, `"`)
	request, rest, closed := strings.Cut(strings.ReplaceAll(rest, `\"`, "%22"), `" `)
	status, _, _ := strings.Cut(strings.TrimLeft(rest, ` "`), " ")
	var err error
	if e.status, err = strconv.Atoi(strings.TrimSuffix(status, `"`)); !closed || err != nil {
		return e, false
	}
	if first, _, _ := strings.Cut(before, " "); strings.Count(before, " ") == 4 && virtualHost.MatchString(first) {
		e.host = first
	}
	e.setRequest(request)
	return e, true
}

// setRequest takes a request line, whose URL old clients send with spaces.
func (e *entry) setRequest(line string) {
	method, url, _ := strings.Cut(line, " ")
	if end := strings.LastIndex(url, " HTTP/"); end >= 0 {
		url = url[:end]
	}
	if !strings.HasPrefix(url, "/") {
		var host string
		host, url = traffic.SplitURL(url)
		e.host = cmp.Or(host, e.host)
	}
	e.host = traffic.Hostname(strings.ToLower(e.host))
	if len(method) >= 3 && len(method) <= 20 && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" && method != "CONNECT" && strings.HasPrefix(url, "/") {
		e.method, e.resource = method, encode(url)
	}
}

// encode turns a log's \xC3 into %C3, and encodes what a request line cannot hold.
func encode(url string) string {
	if !strings.ContainsFunc(url, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' }) {
		return url
	}
	const hex = "0123456789ABCDEF"
	var encoded []byte
	for _, c := range []byte(strings.NewReplacer(`\\`, `\`, `\x`, "%").Replace(url)) {
		if c <= ' ' || c > '~' || c == '#' {
			encoded = append(encoded, '%', hex[c>>4], hex[c&15])
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}

// A field is something that a line of JSON may say.
type field int

const (
	requestField field = iota + 1
	methodField
	urlField
	pathField
	queryField
	statusField
	hostField
	timeField
	messageField
	fields
)

// fieldOf maps the JSON keys of nginx, Caddy, Traefik and log collectors, in lower case and without _, to fields.
var fieldOf = func() map[string]field {
	all := map[string]field{}
	for f, names := range map[field]string{
		requestField: "request requestline req",
		methodField:  "method requestmethod httpmethod verb",
		urlField:     "requesturi url requesturl",
		pathField:    "uri path requestpath",
		queryField:   "args query querystring requestquery",
		statusField:  "status statuscode response responsestatus responsecode httpstatus downstreamstatus",
		hostField:    "host httphost vhost servername requesthost",
		timeField:    "time timelocal timeiso8601 timestamp @timestamp msec ts date datetime startutc starttime",
		messageField: "log message",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = f
		}
	}
	return all
}()

func (p *parser) parseJSON(line string) (e entry, ok bool) {
	// Without escape=json, nginx writes escapes that JSON does not have.
	if line = strings.TrimSuffix(line, ","); !gjson.Valid(line) {
		if line = strings.ReplaceAll(line, `\x`, "%"); !gjson.Valid(line) {
			return e, false
		}
	}
	var found [fields]string
	gather(gjson.Parse(line), &found, 2)
	request, url := found[requestField], cmp.Or(found[urlField], found[pathField])
	if query := strings.TrimPrefix(found[queryField], "?"); query != "" && !strings.Contains(url, "?") {
		url += "?" + query
	}
	switch method := strings.ToUpper(found[methodField]); {
	case strings.Contains(request, " "):
	case method != "" && url+request != "":
		request = method + " " + cmp.Or(url, request)
	case found[messageField] != "":
		return p.parse(found[messageField]) // as Docker wraps it
	case found[statusField] == "" || url != "":
		return e, false
	}
	e.status, _ = strconv.Atoi(found[statusField])
	e.host, e.second = found[hostField], p.time(found[timeField])
	e.setRequest(request)
	return e, true
}

// gather takes an object's own members before those of the objects within it.
func gather(object gjson.Result, found *[fields]string, depth int) {
	var inner []gjson.Result
	object.ForEach(func(key, value gjson.Result) bool {
		f := fieldOf[strings.ToLower(strings.ReplaceAll(key.Str, "_", ""))]
		switch text := strings.TrimSpace(value.String()); {
		case value.IsObject() && depth > 0:
			inner = append(inner, value)
		case value.Type != gjson.JSON && text != "-" && found[f] == "":
			found[f] = text
		}
		return true
	})
	for _, value := range inner {
		gather(value, found, depth-1)
	}
}

var layouts = []string{"2/Jan/2006:15:04:05 -0700", time.RFC3339, "2/Jan/2006:15:04:05", "2006-01-02T15:04:05-0700", "2006-01-02T15:04:05", time.DateTime, "2/Jan/2006 15:04:05", time.RFC1123}

// time returns the second since 1970, or 0.
func (p *parser) time(stamp string) int64 {
	if stamp == p.stamp {
		return p.second
	}
	p.stamp, p.second = stamp, 0
	for _, layout := range layouts {
		if t, err := time.Parse(layout, stamp); err == nil {
			p.second = t.Unix()
			return p.second
		}
	}
	if n, err := strconv.ParseFloat(stamp, 64); err == nil && n > 1e8 && n < 1e19 {
		for n > 1e11 { // in thousandths, or smaller parts
			n /= 1000
		}
		p.second = int64(n)
	}
	return p.second
}
