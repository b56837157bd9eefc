package protocol

import (
	"slices"
	"strings"
)

// A Scheme is a URL scheme of a protocol, with its defaults.
type Scheme struct {
	Name string
	Port uint16 // for a target that names none
	TLS  bool
	ALPN []string // to offer in the TLS handshake
	// Pathless marks URLs without a request path, where all before the last @ is credentials.
	Pathless bool
	// A target typed without a scheme gets this one if it has one of the UsualPorts,
	// or else if its host ends in one of the UsualHosts.
	UsualPorts []uint16
	UsualHosts []string
}

// FindScheme returns the scheme that text names, or that it begins with if it is a URL.
func FindScheme(schemes []Scheme, text string) (Scheme, bool) {
	name, _, _ := strings.Cut(strings.TrimSpace(text), "://")
	i := slices.IndexFunc(schemes, func(s Scheme) bool { return strings.EqualFold(s.Name, name) })
	if i < 0 {
		return Scheme{}, false
	}
	return schemes[i], true
}
