package importer

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

var curl = tool{
	name: "curl",
	flags: `url= request|X= header|H= user|u= oauth2-bearer= cookie|b= cookie-jar|c= user-agent|A= referer|e= range|r= compressed head|I get|G globoff|g
		data|d|data-ascii= data-raw= data-binary= data-urlencode= json= upload-file|T= form|F= form-string=
		insecure|k cacert= capath= cert|E= key= resolve= connect-to= unix-socket= interface= proxy|x= noproxy= proxy-user|U= ipv4|4 ipv6|6
		location|L|location-trusted max-redirs= http1.0|0 http1.1 http2 http2-prior-knowledge http3 tlsv1.2 tlsv1.3 ciphers=
		max-time|m= connect-timeout= retry= retry-delay= limit-rate= config|K= digest ntlm negotiate aws-sigv4=`,
	needless: `silent|s show-error|S verbose|v include|i output|o= remote-name|O dump-header|D= write-out|w= fail|f fail-with-body
		progress-bar|# no-progress-meter no-buffer|N path-as-is basic`,
	translate: translateCurl,
}

// Browsers escape these, which curl would take for a list or a range.
var globEscape = regexp.MustCompile(`\\([\[\]{}])`)

func translateCurl(c *command) {
	for _, u := range c.take("url") {
		c.operands = append(c.operands, u.value)
	}
	target, _, _ := strings.Cut(c.url(), "#")
	if !c.on("globoff") {
		target = globEscape.ReplaceAllString(target, "$1")
	}
	if file := c.text("upload-file", ""); file != "" && (strings.HasSuffix(target, "/") || strings.Count(target, "/") == 2) {
		target = strings.TrimSuffix(target, "/") + "/" + url.PathEscape(filepath.Base(file))
	}
	c.headers("header")
	curlHeaders(c)
	query, method := curlBody(c)
	if query != "" && strings.Contains(target, "?") {
		target += "&" + query
	} else if query != "" {
		target += "?" + query
	}
	c.target(literal(target))
	if c.on("head") {
		method = "HEAD"
	}
	if method = c.text("request", method); method != "" {
		c.set("method", method)
	}
	c.carry("user>basic-auth", "oauth2-bearer>bearer", "insecure", "cacert", "cert", "key", "unix-socket",
		"location", "max-redirs", "http1.1", "http2-prior-knowledge>http2", "max-time>timeout")
	for _, u := range c.take("resolve") {
		c.set("resolve", u.value)
	}
	if strings.HasPrefix(target, "https:") {
		c.take("http2") // both take HTTP/2 where TLS offers it
	}
}

func curlHeaders(c *command) {
	var cookies []string
	for _, u := range c.take("cookie") {
		// Without an equals sign it names a file.
		if u.taken = strings.Contains(u.value, "="); u.taken {
			cookies = append(cookies, u.value)
		}
	}
	if cookies != nil {
		c.defaultHeader("Cookie", strings.Join(cookies, "; "))
	}
	if u := c.last("user-agent"); u != nil {
		c.defaultHeader("User-Agent", u.value)
	}
	if u := c.last("referer"); u != nil {
		c.defaultHeader("Referer", strings.TrimSuffix(u.value, ";auto"))
	}
	if u := c.last("range"); u != nil {
		c.defaultHeader("Range", "bytes="+u.value)
	}
	if c.on("compressed") {
		c.defaultHeader("Accept-Encoding", "deflate, gzip, br, zstd")
	}
}

// curlBody sets the body, unless -G makes a query of it. method is empty where knee would choose the same.
func curlBody(c *command) (query, method string) {
	if file := c.text("upload-file", ""); file != "" {
		c.set("body", "@"+file)
		c.defaultHeader("Content-Type", "")
		return "", "PUT"
	}
	uses := c.take("data", "data-raw", "data-binary", "data-urlencode", "json")
	if uses == nil {
		return "", ""
	}
	separator, contentType := "&", "application/x-www-form-urlencoded"
	if uses[0].name == "json" {
		separator, contentType = "", "application/json"
		c.defaultHeader("Accept", contentType)
	}
	asQuery := c.on("get")
	if !asQuery {
		c.defaultHeader("Content-Type", contentType)
	}
	if only := uses[0]; len(uses) == 1 && !asQuery && strings.HasPrefix(only.value, "@") && (only.name == "data-binary" || only.name == "json") {
		c.set("body", only.value)
		return "", ""
	}
	parts := make([]string, len(uses))
	for i, u := range uses {
		parts[i] = curlData(c, u)
	}
	switch text := strings.Join(parts, separator); {
	case asQuery:
		return text, ""
	case text != "":
		c.body(text)
		return "", ""
	}
	return "", "POST"
}

func curlData(c *command, u *use) string {
	read := func(name string) string {
		content, err := c.inputs.ReadFile(name)
		if err != nil {
			c.fail("%s: %v", u.typed, err)
		}
		return string(content)
	}
	switch file, isFile := strings.CutPrefix(u.value, "@"); {
	case u.name == "data-urlencode":
		name, content, named := strings.Cut(u.value, "=")
		if !named {
			if name, file, isFile = strings.Cut(u.value, "@"); !isFile {
				return url.QueryEscape(u.value)
			}
			content = read(file)
		}
		return strings.TrimPrefix(name+"=", "=") + url.QueryEscape(content)
	case !isFile || u.name == "data-raw":
		return u.value
	case u.name == "data":
		return strings.NewReplacer("\r", "", "\n", "").Replace(read(file))
	default:
		return read(file)
	}
}
