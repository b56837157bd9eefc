// Package cookie keeps one user's cookies by sections 5.2 to 5.4 of RFC 6265.
//
// net/http is no help here: it drops names and values that browsers and curl keep,
// and its jar takes a lock and allocates for every request.
package cookie

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"
)

// These are what the RFC asks a browser to hold at least.
const (
	maxCookies = 50
	maxSize    = 4096 // of a name and its value
)

// A Jar is one user's cookies. Its zero value is empty, and so is a nil *Jar. Only Set changes it.
type Jar struct {
	// Longer paths come first, then older cookies. An expired cookie stays until it is evicted,
	// because it still overrides one from the user's Cookie header.
	cookies []cookie
}

// A URL is where a request goes.
type URL struct {
	Host   string // in lower case, without port or brackets
	Path   []byte // as it is sent; a query is ignored
	Secure bool
	// Backend marks a server that users may reach through a proxy, under another name
	// and with TLS. It gets its own cookies back even if their Domain or Secure
	// attribute describes that proxy.
	Backend bool
}

type cookie struct {
	name, value      string
	domain, path     string
	expires          int64 // in Unix milliseconds
	hostOnly, secure bool
}

// Set replaces the jar by the result of With.
func (j *Jar) Set(header []byte, from URL, now time.Time) { *j = *j.With(header, from, now) }

// With takes the value of a Set-Cookie header in the reply from a URL, and returns a new
// jar. It returns j, and allocates nothing, if the header is bad or only renews a cookie.
func (j *Jar) With(header []byte, from URL, now time.Time) *Jar {
	s, valid := parse(header, now)
	domain, hostOnly, allowed := j.scope(from, s.domain)
	if !valid || !allowed {
		return j
	}
	if len(s.path) == 0 {
		s.path = from.directory()
	}
	held, millis, secure := j.all(), now.UnixMilli(), s.secure && (from.Secure || !from.Backend)
	i := slices.IndexFunc(held, func(c cookie) bool {
		return c.name == string(s.name) && c.domain == domain && c.path == string(s.path)
	})
	if i >= 0 && held[i].value == string(s.value) && held[i].hostOnly == hostOnly && held[i].secure == secure && held[i].expiresAbout(s.expires, millis) {
		return j
	}
	next := &Jar{slices.Clone(held)}
	c := cookie{string(s.name), string(s.value), domain, string(s.path), s.expires, hostOnly, secure}
	switch {
	case i >= 0:
		next.cookies[i] = c
	case next.makeRoom(millis, s.expires):
		next.cookies = append(next.cookies, c)
		slices.SortStableFunc(next.cookies, func(a, b cookie) int { return len(b.path) - len(a.path) })
	}
	return next
}

func (j *Jar) all() []cookie {
	if j == nil {
		return nil
	}
	return j.cookies
}

// expiresAbout tolerates 1% of the time left, so that a sliding session does not copy the jar on every reply.
func (c *cookie) expiresAbout(t, now int64) bool {
	return max(t, c.expires) <= now || now < c.expires && c.expires <= t && t-c.expires <= (c.expires-now)/100
}

// makeRoom evicts from a full jar an expired cookie, or else the oldest of those with
// the longest path, which the fewest requests carry. A live cookie is never evicted for an expired one.
func (j *Jar) makeRoom(now, expires int64) bool {
	if len(j.cookies) < maxCookies {
		return true
	}
	i := slices.IndexFunc(j.cookies, func(c cookie) bool { return c.expires <= now })
	if i < 0 && expires <= now {
		return false
	}
	i = max(i, 0)
	j.cookies = slices.Delete(j.cookies, i, i+1)
	return true
}

// Append adds to buf the value of the Cookie header for a URL, which may be empty. given
// is a Cookie header that the user wrote: each of its cookies is sent until the server
// sets or deletes that name for the URL. Append allocates nothing if buf has room.
func (j *Jar) Append(buf, given []byte, to URL, now time.Time) []byte {
	start, path, millis := len(buf), to.path(), now.UnixMilli()
	held := j.all()
	for i := range held {
		if c := &held[i]; millis < c.expires && c.matches(to, path) {
			buf = append(append(append(separate(buf, start), c.name...), '='), c.value...)
		}
	}
	for pair := range bytes.SplitSeq(given, []byte(";")) {
		name, _ := cutPair(pair)
		replaced := slices.ContainsFunc(held, func(c cookie) bool { return c.name == string(name) && c.matches(to, path) })
		if pair = trim(pair); len(pair) > 0 && !replaced {
			buf = append(separate(buf, start), pair...)
		}
	}
	return buf
}

func separate(buf []byte, start int) []byte {
	if len(buf) > start {
		return append(buf, "; "...)
	}
	return buf
}

func (c *cookie) matches(to URL, path []byte) bool {
	n := len(c.path)
	return (to.Secure || !c.secure || to.loopback()) &&
		(to.Host == c.domain || !c.hostOnly && isSubdomain(to.Host, c.domain)) &&
		len(path) >= n && string(path[:n]) == c.path && (len(path) == n || c.path[n-1] == '/' || path[n] == '/')
}

func isSubdomain(host, domain string) bool {
	rest, ok := strings.CutSuffix(host, domain)
	return ok && strings.HasSuffix(rest, ".")
}

// scope works out which hosts get a cookie with this Domain attribute.
func (j *Jar) scope(u URL, attribute []byte) (domain string, hostOnly, ok bool) {
	if len(attribute) == 0 {
		return u.Host, true, true
	}
	domain = u.Host[max(0, len(u.Host)-len(attribute)):]
	if !equalFold(attribute, domain) {
		return u.Host, true, u.Backend
	}
	if u.numeric() || j.isPublicSuffix(domain) {
		return u.Host, true, domain == u.Host || u.Backend
	}
	if domain == u.Host || isSubdomain(u.Host, domain) {
		return domain, false, true
	}
	return u.Host, true, u.Backend
}

// isPublicSuffix looks up only domains that are new to the jar, since the look-up allocates.
func (j *Jar) isPublicSuffix(domain string) bool {
	if slices.ContainsFunc(j.all(), func(c cookie) bool { return c.domain == domain && !c.hostOnly }) {
		return false
	}
	if !strings.Contains(domain, ".") {
		return true
	}
	suffix, _ := publicsuffix.PublicSuffix(domain)
	return suffix == domain
}

// numeric reports an IP address, since no name ends in a number.
func (u URL) numeric() bool {
	return strings.Contains(u.Host, ":") || strings.Trim(u.Host[strings.LastIndexByte(u.Host, '.')+1:], "0123456789") == ""
}

// loopback reports a host that curl and browsers treat as secure without TLS.
func (u URL) loopback() bool {
	if !u.numeric() {
		return u.Host == "localhost" || isSubdomain(u.Host, "localhost")
	}
	address, _ := netip.ParseAddr(u.Host)
	return address.IsLoopback()
}

var root = []byte("/")

func (u URL) path() []byte {
	if path, _, _ := bytes.Cut(u.Path, []byte("?")); bytes.HasPrefix(path, root) {
		return path
	}
	return root
}

// directory is the path of a cookie that states none.
func (u URL) directory() []byte {
	path := u.path()
	return path[:max(1, bytes.LastIndexByte(path, '/'))]
}

// Get returns the value of a cookie that has not expired.
func (j *Jar) Get(name string, now time.Time) (value string, ok bool) {
	for _, c := range j.all() {
		if c.name == name && now.UnixMilli() < c.expires {
			return c.value, true
		}
	}
	return "", false
}

// Values returns the values of all cookies.
func (j *Jar) Values() (values []string) {
	for _, c := range j.all() {
		values = append(values, c.value)
	}
	return values
}
