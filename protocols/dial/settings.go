package dial

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
)

const maxSources = 1 << 16

// Settings say how to reach a target. A protocol's settings embed them.
type Settings struct {
	Insecure          bool
	CACert, Cert, Key option.File
	SNI               string
	UnixSocket        string
	Proxy             Proxy

	overrides []hostOverride
	sources   []netip.Addr
}

// A hostOverride gives a name its addresses, on one port or, with port 0, on all.
type hostOverride struct {
	host      string
	port      uint16
	addresses []netip.Addr
}

// Options binds the options that every protocol has.
func (s *Settings) Options() []option.Option {
	return append([]option.Option{
		{Name: "insecure", Short: "k", Help: "accept any TLS certificate, and older versions and ciphers", Set: option.Switch(&s.Insecure)},
		{Name: "cacert", Arg: "FILE", Help: "trust these PEM certificates instead of the system's", Set: option.Text(&s.CACert)},
		{Name: "cert", Arg: "FILE", Help: "PEM client certificate, which may hold its key too", Set: option.Text(&s.Cert)},
		{Name: "key", Arg: "FILE", Help: "PEM key of the client certificate", Set: option.Text(&s.Key)},
		{Name: "sni", Arg: "NAME", Help: "server name to ask for and verify in TLS", Set: option.Text(&s.SNI)},
		{Name: "resolve", Arg: "HOST:PORT:IP", Routes: true, Help: "use these addresses, separated by commas, for a name", Repeats: true, Set: s.addOverride},
		{Name: "unix-socket", Arg: "PATH", Routes: true, Help: "connect to this Unix socket instead of the host", Set: option.Text(&s.UnixSocket)},
		{Name: "source", Arg: "IP", Routes: true, Help: "local addresses to spread connections over: a list, or a range FIRST-LAST", Repeats: true, Set: s.addSources},
	}, s.Proxy.options()...)
}

// Rerouted reports whether the settings say where to connect, so that the target's name need not resolve.
func (s *Settings) Rerouted() bool {
	return s.overrides != nil || s.UnixSocket != "" || s.Proxy.Given()
}

// addOverride reads curl's HOST:PORT:IP[,IP...], or addresses alone for any name.
func (s *Settings) addOverride(text string) error {
	p := hostOverride{host: "*"}
	var ok bool
	if p.addresses, ok = parseAddresses(text); !ok {
		host, rest, _ := strings.Cut(text, ":")
		port, list, _ := strings.Cut(rest, ":")
		number, err := strconv.ParseUint(port, 10, 16)
		if p.addresses, ok = parseAddresses(list); !ok || host == "" || err != nil && port != "*" {
			return errors.New("write it as HOST:PORT:IP, such as example.com:443:10.0.0.5")
		}
		p.host, p.port = strings.ToLower(host), uint16(number)
	}
	s.overrides = append(s.overrides, p)
	return nil
}

func parseAddresses(list string) (addresses []netip.Addr, ok bool) {
	for item := range strings.SplitSeq(list, ",") {
		address, err := netip.ParseAddr(strings.Trim(item, "[] "))
		if err != nil {
			return nil, false
		}
		addresses = append(addresses, address.Unmap())
	}
	return addresses, true
}

func (s *Settings) addSources(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		ends, ok := parseAddresses(strings.Replace(item, "-", ",", 1))
		if !ok {
			return fmt.Errorf("%q is not an IP address, or a range such as 10.0.0.2-10.0.0.9", item)
		}
		first, last := ends[0], ends[len(ends)-1]
		if last.Less(first) || first.Is4() != last.Is4() {
			return fmt.Errorf("the range %q must rise, within IPv4 or IPv6", item)
		}
		for address := first; address.IsValid() && !last.Less(address); address = address.Next() {
			if len(s.sources) == maxSources {
				return fmt.Errorf("give at most %d addresses", maxSources)
			}
			s.sources = append(s.sources, address)
		}
	}
	return nil
}
