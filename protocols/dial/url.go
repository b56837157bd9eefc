package dial

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/redact"
)

// A URL is a target. Beyond what net/url reads, it may name a range of ports and
// several hosts: ws://10.0.0.1,10.0.0.2:5084-5307/echo.
type URL struct {
	// URL has the first host and port, which name the service in Host headers
	// and certificates. Its port is absent if none was typed.
	url.URL
	// Servers holds every host, with its ports.
	Servers []Server
	// Resource is the path and query as typed, which may hold placeholders.
	Resource string
	// TLS says whether the scheme asks for it.
	TLS bool
}

// A Server is a host and the ports on which it listens.
type Server struct {
	Host        string
	First, Last uint16
}

// Address is the host and its first port, as net.Dial takes them.
func (s Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(int(s.First))) }

func (s Server) ports() int { return int(s.Last-s.First) + 1 }

// ParseURL reads a target that has one of the schemes. Its errors quote no secret.
func ParseURL(text string, schemes []protocol.Scheme) (*URL, error) {
	_, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme, known := protocol.FindScheme(schemes, text)
	if !found || !known {
		return nil, errors.New("the target needs a scheme, as in http://host:8080/")
	}
	if strings.ContainsFunc(rest, unicode.IsControl) {
		return nil, errors.New("the target holds a control character: remove it, or percent-encode it")
	}
	rest, _, _ = strings.Cut(rest, "#")
	authority, resource := rest, ""
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		authority, resource = rest[:end], rest[end:]
	}
	u := &URL{URL: url.URL{Scheme: scheme.Name}, Resource: resource, TLS: scheme.TLS}
	if err := u.setAuthority(authority, scheme.Port); err != nil {
		// What was taken for a host or port may be the start of a password.
		if strings.Count(text, "@") > strings.Count(authority, "@") {
			return nil, errors.New("cannot read the target's host: in a password, write / as %2F, ? as %3F and # as %23")
		}
		return nil, err
	}
	path, query, _ := strings.Cut(resource, "?")
	u.Path, u.RawQuery = path, query
	if plain, err := url.PathUnescape(path); err == nil && plain != path {
		u.Path, u.RawPath = plain, path
	}
	return u, nil
}

func (u *URL) setAuthority(authority string, port uint16) error {
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		name, password, hasPassword := strings.Cut(authority[:at], ":")
		u.User = url.User(redact.Unescape(name))
		if hasPassword {
			u.User = url.UserPassword(redact.Unescape(name), redact.Unescape(password))
		}
		authority = authority[at+1:]
	}
	for item := range strings.SplitSeq(authority, ",") {
		server, err := parseServer(item)
		if err != nil {
			return err
		}
		u.Servers = append(u.Servers, server)
	}
	// A host without a port takes that of the next host that has one.
	shared, typed := Server{First: port, Last: port}, false
	for i, server := range slices.Backward(u.Servers) {
		if server.First != 0 {
			shared, typed = server, true
		}
		u.Servers[i].First, u.Servers[i].Last = shared.First, shared.Last
	}
	u.Host = u.Servers[0].Address()
	if !typed {
		u.Host = u.Host[:strings.LastIndex(u.Host, ":")]
	}
	return nil
}

// parseServer leaves the ports 0 if text has none.
func parseServer(text string) (Server, error) {
	host, rest, err := cutHost(text)
	if err != nil || rest == "" {
		return Server{Host: host}, err
	}
	if strings.Contains(rest[1:], ":") || rest[0] != ':' {
		return Server{}, fmt.Errorf("cannot read %q as host:port; an IPv6 address goes in brackets, as in [::1]:8080", text)
	}
	from, to, isRange := strings.Cut(rest[1:], "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(from, 10, 16)
	last, errLast := strconv.ParseUint(to, 10, 16)
	if errFirst != nil || errLast != nil || first == 0 || last < first {
		return Server{}, fmt.Errorf("bad port %q: give a number from 1 to 65535, or a rising range such as 5084-5307", rest[1:])
	}
	return Server{Host: host, First: uint16(first), Last: uint16(last)}, nil
}

// cutHost splits text after the name or address with which it begins.
func cutHost(text string) (host, rest string, err error) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		host, rest, ok = strings.Cut(inner, "]")
		host = strings.Replace(host, "%25", "%", 1)
		if _, err := netip.ParseAddr(host); err != nil || !ok {
			return "", "", fmt.Errorf("bad IPv6 address %q: write it as in [::1]:8080", text)
		}
		return host, rest, nil
	}
	host = text
	if colon := strings.Index(text, ":"); colon >= 0 {
		host, rest = text[:colon], text[colon:]
	}
	if host == "" {
		return "", "", errors.New("the target has no host: write it as in 127.0.0.1:8080 or [::1]:8080")
	}
	ascii, err := idna.Punycode.ToASCII(strings.ToLower(host))
	if err != nil || strings.Trim(ascii, "abcdefghijklmnopqrstuvwxyz0123456789-._") != "" {
		return "", "", fmt.Errorf("bad host %q: a name has only letters, digits, dots, hyphens and underscores", host)
	}
	return ascii, rest, nil
}
