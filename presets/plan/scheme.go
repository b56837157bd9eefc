package plan

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/protocols"
)

// ProtocolOf returns the protocol that has this scheme or name.
func ProtocolOf(scheme string) (protocol.Protocol, bool) {
	for _, p := range protocols.All() {
		if _, has := protocol.FindScheme(p.Schemes, scheme); has || strings.EqualFold(p.Name, scheme) {
			return p, true
		}
	}
	return protocol.Protocol{}, false
}

// Schemes lists the schemes of all protocols.
func Schemes() (all []protocol.Scheme) {
	for _, p := range protocols.All() {
		all = append(all, p.Schemes...)
	}
	return all
}

// SchemeNames lists the names of Schemes.
func SchemeNames() (names []string) {
	for _, s := range Schemes() {
		names = append(names, s.Name)
	}
	return names
}

// SchemeOf returns the scheme of a URL, which is zero if no protocol has it.
func SchemeOf(url string) protocol.Scheme {
	scheme, _ := protocol.FindScheme(Schemes(), url)
	return scheme
}

// Scheme returns that of the first target or, while that cannot be told, the preset's.
func (p Plan) Scheme() string {
	if len(p.Targets) > 0 {
		if url, _, err := resolve(p.Targets[0].URL, p.Protocol); err == nil {
			return SchemeOf(url).Name
		}
	}
	return p.Protocol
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
			return "", protocol.Protocol{}, fmt.Errorf("cannot tell the protocol of %q: begin it with a scheme, one of %s://",
				redact.URL(target), strings.Join(SchemeNames(), "://, "))
		}
	}
	scheme = strings.ToLower(scheme)
	proto, _ := ProtocolOf(scheme)
	if SchemeOf(scheme).Name == "" {
		return "", proto, fmt.Errorf("unknown scheme %.40q: %s", scheme,
			option.Hint(scheme, SchemeNames(), "use one of "+strings.Join(SchemeNames(), ", ")))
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
	guess := usualScheme(host, port)

	proto, hinted := ProtocolOf(hint)
	if !hinted && guess.Name == "" && local && (hasPath || port == "") {
		return Schemes()[0].Name
	}
	if _, fits := protocol.FindScheme(proto.Schemes, guess.Name); fits || !hinted {
		return guess.Name
	}
	scheme, named := protocol.FindScheme(proto.Schemes, hint)
	if !named {
		scheme = proto.Schemes[0]
	}
	secure := slices.IndexFunc(proto.Schemes, func(s protocol.Scheme) bool { return s.TLS })
	switch {
	case secure < 0:
	case guess.TLS:
		return proto.Schemes[secure].Name
	case port == "" && !local && proto.Schemes[secure].Port != proto.Schemes[0].Port:
		return "" // With or without TLS?
	}
	return scheme.Name
}

func usualScheme(host, port string) (usual protocol.Scheme) {
	for _, s := range Schemes() {
		if slices.ContainsFunc(s.UsualPorts, func(p uint16) bool { return strconv.Itoa(int(p)) == port }) {
			return s
		}
		if slices.ContainsFunc(s.UsualHosts, func(end string) bool { return strings.HasSuffix(host, end) }) {
			usual = s
		}
	}
	return usual
}

// checkScheme catches an http:// URL that was meant as signalr+http:// or the like, as when a hub's URL is
// copied from a browser. The clue is the preset's protocol, or a setting that only the other protocol has.
func (p Plan) checkScheme(url string, proto protocol.Protocol, settings []Setting) error {
	scheme, _, _ := strings.Cut(url, "://")
	meant, _ := ProtocolOf(p.Protocol)
	var fixes []string
	var cause string
	for _, other := range protocols.All() {
		at := slices.IndexFunc(other.Schemes, func(s protocol.Scheme) bool { return strings.HasSuffix(s.Name, "+"+scheme) })
		foreign := slices.IndexFunc(settings, func(s Setting) bool { return declares(other, s.Name) && !declares(proto, s.Name) })
		switch {
		case at < 0 || len(p.Targets) > 1 && meant.Name != other.Name:
		case meant.Name == other.Name:
			return fmt.Errorf("the preset %s is for %s: write the target as %s%s", p.Preset, other.Name, other.Schemes[at].Name, strings.TrimPrefix(redact.URL(url), scheme))
		case foreign >= 0:
			cause, fixes = settings[foreign].where(), append(fixes, other.Schemes[at].Name+":// for "+other.Name)
		}
	}
	if fixes == nil {
		return nil
	}
	return fmt.Errorf("%s is not for %s: leave it out, or begin the target with %s", cause, proto.Name, strings.Join(fixes, ", or "))
}
