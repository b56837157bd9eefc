package importer

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/protocols/template"
)

// A curl flag that is not listed here counts as unknown, and makes --run refuse the command.
var curl = tool{
	name: "curl",
	flags: `url= url-query= request|X= header|H= user|u= oauth2-bearer= cookie|b= user-agent|A= referer|e= range|r= compressed head|I get|G globoff|g
		data|d|data-ascii= data-raw= data-binary= data-urlencode= json= upload-file|T= form|F= form-string= path-as-is request-target=
		insecure|k cacert= cert|E= key= resolve= connect-to= unix-socket= interface= proxy|x= proxy-user|U= proxytunnel|p noproxy= socks5= socks5-hostname= ipv4|4 ipv6|6
		location|L|location-trusted max-redirs= http1.0|0 http1.1 http2 http2-prior-knowledge http3 ciphers= tls-max=
		limit-rate= config|K= digest ntlm negotiate anyauth netrc|n aws-sigv4= continue-at|C= time-cond|z=`,
	harmless: `max-time|m= connect-timeout= retry= retry-delay= retry-max-time= retry-all-errors retry-connrefused cookie-jar|c=
		capath= cert-status crlfile= pinnedpubkey= tlsv1|1 tlsv1.0 tlsv1.1 tlsv1.2 tlsv1.3 max-filesize= speed-limit|Y= speed-time|y=
		keepalive-time= no-keepalive proto= proto-redir=`,
	needless: `silent|s show-error|S verbose|v include|i|show-headers output|o= output-dir= create-dirs remote-name|O remote-header-name|J remote-time|R
		dump-header|D= write-out|w= fail|f fail-with-body fail-early progress-bar|# no-progress-meter no-buffer|N stderr= trace= trace-ascii= trace-time
		basic raw disable|q proxy-basic tcp-nodelay ssl-no-revoke ssl-revoke-best-effort`,
	translate: translateCurl,
}

var (
	// Unless they are escaped, as browsers do, curl takes these for a list or a range of URLs.
	glob       = lazyregexp.New(`(^|[^\\])(\{|\[\w+-\w+(:\d+)?\])`)
	globEscape = lazyregexp.New(`\\([\[\]{}])`)
	// urlParts are the scheme and login, the host and port, the path, and the query.
	urlParts = lazyregexp.New(`(?s)^([^/]*//(?:[^/?#]*@)?)([^/?#]*)([^?#]*)([^#]*)`)
	// certFile matches FILE in --cert FILE[:PASSPHRASE]. It may have a drive letter.
	certFile  = lazyregexp.New(`^([A-Za-z]:[\\/])?(\\:|[^:])*`)
	connectTo = lazyregexp.New(`^(\[.*?\]|[^:]*):(\d*):(\[.*?\]|[^:]*):(\d*)$`)
)

func translateCurl(c *command) {
	for _, u := range c.take("url") {
		c.operands = append(c.operands, u.value)
	}
	target := c.url()
	if !c.on("globoff") {
		if glob.MatchString(target) {
			c.lose("the list or range in the URL (knee's are {choice:a|b} and {int:1..9}; -g sends it as text)")
		}
		target = globEscape.ReplaceAllString(target, "$1")
	}
	parts := urlParts.FindStringSubmatch(target)
	if parts == nil {
		c.fail("give a URL such as http://localhost:8080/")
		return
	}
	start, host, path, query := parts[1], parts[2], curlPath(c, parts[3]), parts[4]
	secure := strings.HasPrefix(strings.ToLower(start), "https:")

	if slices.ContainsFunc(c.take("header"), func(u *flagArg) bool { return strings.Contains(u.value, "{target:origin}") }) {
		c.lose("{target:origin} as plain text")
	}
	c.headers("header")
	curlHeaders(c)
	data, method := curlBody(c)
	// Under -G, data takes the place of --url-query.
	var added []string
	for _, u := range c.take("url-query") {
		added = append(added, curlData(c, u))
	}
	if data = cmp.Or(data, strings.Join(added, "&")); data != "" {
		query = strings.Replace(cmp.Or(query, "?")+"&"+data, "?&", "?", 1)
	}
	c.httpTarget(start + curlHost(c, host, secure) + path + query)
	if c.on("head") {
		method = "HEAD"
	}
	if method = c.text("request", method); method != "" {
		c.set("method", method)
	}
	if u := c.last("oauth2-bearer"); u != nil {
		c.set("bearer", c.literal(u.value, template.Header))
	}
	if u := c.last("cert"); u != nil {
		file := certFile.FindString(u.value)
		if c.set("cert", strings.ReplaceAll(file, `\:`, ":")); file != u.value {
			c.lose("the passphrase in %s (knee takes a key that is not encrypted)", u.typed)
		}
	}
	c.carry("user>basic-auth", "insecure", "cacert", "key", "unix-socket",
		"location", "max-redirs", "http1.1", "http2-prior-knowledge>http2", "max-time>timeout")
	if c.on("location") && c.last("cookie-jar") != nil {
		c.set("cookies", "true")
	}
	if secure {
		c.take("http2") // both take HTTP/2 where TLS offers it
	}
}

func curlPath(c *command, path string) string {
	if !c.on("path-as-is") && strings.Contains(path, "/.") {
		if u, err := url.Parse("//host" + path); err == nil {
			path = u.ResolveReference(u).EscapedPath() // without . and ..
		}
	}
	if file := c.text("upload-file", ""); file != "" && (path == "" || strings.HasSuffix(path, "/")) {
		path = cmp.Or(path, "/") + url.PathEscape(filepath.Base(file))
	}
	return path
}

// curlHost carries over what decides where connections go, and returns the host and port to dial.
func curlHost(c *command, host string, secure bool) string {
	typed := url.URL{Host: host}
	name, port := typed.Hostname(), cmp.Or(typed.Port(), "80")
	if secure && typed.Port() == "" {
		port = "443"
	}
	for _, u := range c.take("resolve") {
		c.set("resolve", u.value)
	}
	proxied := curlProxy(c)
	if u := c.last("interface"); u != nil {
		if u.taken = isIP(u.value); u.taken {
			c.set("source", u.value)
		}
	}
	if isIP(name) {
		c.take("ipv4", "ipv6")
	}
	for _, u := range c.take("connect-to") {
		rule := connectTo.FindStringSubmatch(u.value)
		switch {
		case rule == nil:
			c.fail("write --connect-to as HOST:PORT:HOST:PORT")
		case c.on("location"):
			c.lose("--connect-to under -L")
		case (rule[1] == "" || strings.EqualFold(strings.Trim(rule[1], "[]"), name)) && cmp.Or(rule[2], port) == port:
			if c.defaultHeader("Host", host); secure {
				c.set("sni", name)
			} else if proxied {
				c.set("proxytunnel", "true")
			}
			return net.JoinHostPort(cmp.Or(strings.Trim(rule[3], "[]"), name), cmp.Or(rule[4], port))
		}
	}
	return host
}

func curlProxy(c *command) (proxied bool) {
	proxy, exceptions := c.last("proxy"), c.text("noproxy", "")
	if proxy == nil {
		return false
	}
	scheme, _, hasScheme := strings.Cut(proxy.value, "://")
	switch {
	case proxy.value == "" || exceptions == "*":
		c.take("proxy-user", "proxytunnel")
	case hasScheme && !strings.EqualFold(scheme, "http"):
		c.lose("%s with a SOCKS or HTTPS proxy", proxy.typed)
	case exceptions != "" || c.last("resolve") != nil: // curl leaves the target's name to the proxy
		c.lose("%s with --noproxy or --resolve", proxy.typed)
	default:
		c.carry("proxy", "proxy-user", "proxytunnel")
		return true
	}
	return false
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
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
		referer, follows := strings.CutSuffix(u.value, ";auto")
		if c.defaultHeader("Referer", referer); follows && c.on("location") {
			c.lose("%s with ;auto under -L", u.typed)
		}
	}
	if u := c.last("range"); u != nil {
		c.defaultHeader("Range", "bytes="+u.value)
	}
	if c.on("compressed") {
		c.defaultHeader("Accept-Encoding", "deflate, gzip, br, zstd")
	}
}
