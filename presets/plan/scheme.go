package plan

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols"
)

// usualSchemes gives the scheme for ports that have only one common use.
var usualSchemes = map[string]string{
	"80": "http", "3000": "http", "5000": "http", "8000": "http", "8080": "http",
	"443": "https", "8443": "https", "6379": "redis", "50051": "grpc",
}

// ProtocolOf returns the protocol that has this scheme or name.
func ProtocolOf(scheme string) (protocol.Protocol, bool) {
	for _, p := range protocols.All() {
		if slices.Contains(p.Schemes, strings.ToLower(scheme)) || strings.EqualFold(p.Name, scheme) {
			return p, true
		}
	}
	return protocol.Protocol{}, false
}

// Schemes lists the schemes of all protocols.
func Schemes() []string {
	var schemes []string
	for _, p := range protocols.All() {
		schemes = append(schemes, p.Schemes...)
	}
	return schemes
}

// resolve finds a target's protocol, and gives its URL a scheme if it has none.
func resolve(target, hint string) (string, protocol.Protocol, error) {
	target = strings.TrimSpace(target)
	scheme, rest, found := strings.Cut(target, "://")
	if !found || strings.ContainsAny(scheme, "/?@") {
		if rest = target; strings.HasPrefix(rest, ":") && !strings.Contains(rest, "@") {
			rest = "localhost" + rest
		}
		if scheme = guessScheme(rest, hint); scheme == "" {
			return "", protocol.Protocol{}, fmt.Errorf("cannot tell the protocol of %q: begin it with a scheme, such as http://, https:// or redis://",
				redact.URL(target))
		}
	}
	scheme = strings.ToLower(scheme)
	proto, _ := ProtocolOf(scheme)
	if !slices.Contains(proto.Schemes, scheme) {
		return "", proto, fmt.Errorf("unknown scheme %.40q: %s", scheme,
			option.Hint(scheme, Schemes(), "use one of "+strings.Join(Schemes(), ", ")))
	}
	return scheme + "://" + rest, proto, nil
}

// guessScheme returns "" where there is doubt. hint is a scheme or a protocol's name.
func guessScheme(target, hint string) string {
	authority, _, hasPath := strings.Cut(target, "/")
	authority = authority[strings.LastIndex(authority, "@")+1:]
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.Trim(authority, "[]")
	}
	local := host == "localhost" || net.ParseIP(host).IsLoopback()
	guess := usualSchemes[port]
	if strings.HasSuffix(host, ".redis.azure.net") || strings.HasSuffix(host, ".redis.cache.windows.net") {
		guess = cmp.Or(guess, "rediss")
	}

	proto, hinted := ProtocolOf(hint)
	switch {
	case !hinted && guess == "" && local && (hasPath || port == ""):
		return "http"
	case !hinted || slices.Contains(proto.Schemes, guess):
		return guess
	case !slices.Contains(proto.Schemes, hint):
		hint = proto.Schemes[0]
	}
	if guess == "https" && slices.Contains(proto.Schemes, hint+"s") {
		return hint + "s"
	}
	if port == "" && !local && !strings.HasPrefix(hint, "redis") {
		return "" // With or without TLS?
	}
	return hint
}
