package protocols

import (
	"testing"

	"github.com/knee/knee/internal/option"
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
