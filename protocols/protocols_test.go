package protocols

import (
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/internal/option"
	"github.com/knee/knee/internal/testrig/loadtest"
)

func TestEachSchemeHasOneProtocol(t *testing.T) {
	owners := map[string]string{}
	for _, p := range All() {
		for _, scheme := range p.Schemes {
			if owner, taken := owners[scheme]; taken {
				t.Errorf("%s and %s both claim %s://", owner, p.Name, scheme)
			}
			owners[scheme] = p.Name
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
	for line, want := range map[string]int{
		"http size 1MB": 1 << 20, "ws size 1MB": 1 << 20, "signalr+http size 1MB": 1 << 20, "redis size 1..1MB ratio 1:1": 1 << 20,
		"redis size 1MB": 0, "ws size 1MB scenario hold": 0,
	} {
		words := strings.Fields(line)
		for _, p := range All() {
			if !slices.Contains(p.Schemes, words[0]) {
				continue
			}
			if got := loadtest.Workload(t, p, words[0]+"://host", words[1:]...).Describe().RequestBytes; got != want {
				t.Errorf("%s: %d bytes, want %d", line, got, want)
			}
		}
	}
}
