package protocols

import (
	"strings"
	"testing"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestEachSchemeHasOneProtocol(t *testing.T) {
	owners := map[string]string{}
	for _, p := range All() {
		for _, scheme := range p.Schemes {
			if owner, taken := owners[scheme.Name]; taken {
				t.Errorf("%s and %s both claim %s://", owner, p.Name, scheme.Name)
			}
			owners[scheme.Name] = p.Name
		}
	}
}

func TestASchemeForTLSIsNotSentInPlainText(t *testing.T) {
	for _, p := range All() {
		for _, plain := range p.Schemes {
			if scheme, found := protocol.FindScheme(p.Schemes, plain.Name+"s"); found && !scheme.TLS {
				t.Errorf("%s:// would use no TLS", scheme.Name)
			}
		}
	}
}

func TestDefaultsAreValid(t *testing.T) {
	for _, p := range All() {
		if err := option.Apply(p.New().Options()); err != nil {
			t.Errorf("%s: %v", p.Name, err)
		}
	}
}

func TestLargeRequestsAreDeclared(t *testing.T) {
	const shared, framing = protocol.SharedBytes, 200
	for line, want := range map[string]int{
		"http size 1MB": shared, "ws size 1MB": shared, "signalr+http size 1MB": shared, "redis size 1..1MB ratio 1:1": shared,
		"redis size 1MB ratio 1:1 client go-redis": 1 << 20, "http body {string:1000000}": 1e6,
		"redis size 1MB": 0, "ws size 1MB scenario hold": 0,
	} {
		words := strings.Fields(line)
		for _, p := range All() {
			if _, found := protocol.FindScheme(p.Schemes, words[0]); !found {
				continue
			}
			if got := loadtest.Workload(t, p, words[0]+"://host", words[1:]...).Describe().RequestBytes; got < want || got > want+framing {
				t.Errorf("%s: %d bytes, want %d", line, got, want)
			}
		}
	}
}

// FuzzOptions reaches the parser of every setting of every protocol.
func FuzzOptions(f *testing.F) {
	for _, seed := range [][2]string{
		{"header", "X-A: {seq}"}, {"expect-status", "200,3xx,400-404"}, {"resolve", "host:*:127.0.0.1,[::1]"},
		{"source", "127.0.0.1-127.0.0.9"}, {"key-pattern", "S:Z"}, {"ratio", "1:10"}, {"expiry", "1s..2s"},
		{"arguments", `["{payload}", {int:1..9}]`}, {"first-reply", "abab"}, {"body", `{"a":1} {}`},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		for _, p := range All() {
			settings := p.New()
			if option.Apply(settings.Options(), name, value) != nil {
				continue
			}
			w, err := settings.Workload(protocol.Target{URL: p.Schemes[0].Name + "://host", Inputs: option.Recorded{}})
			if err == nil && len(w.Describe().Operations) == 0 {
				t.Errorf("%s takes --%s %q, and has nothing to send", p.Name, name, value)
			}
		}
	})
}
