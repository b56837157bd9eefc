package cli

import (
	"slices"
	"testing"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/internal/doctor/headroom"
	"github.com/knee/knee/internal/fleet"
)

func TestLocalAgentsMultiplyTheFileLimit(t *testing.T) {
	limit := machine.FileLimit()
	if limit == 0 {
		t.Skip("this system has no file limit")
	}
	for _, c := range []struct {
		config fleet.Config
		short  bool
	}{
		{fleet.Config{}, true},
		{fleet.Config{Local: 2}, true},
		{fleet.Config{Local: 3}, false},
		{fleet.Config{Hosts: []string{"vm"}}, false},
	} {
		shortages := (&fleetFlags{c.config}).shortages([]headroom.Demand{{Connections: 2 * limit}})
		if slices.ContainsFunc(shortages, func(r headroom.Supply) bool { return r.Resource == headroom.Files }) != c.short {
			t.Errorf("%+v: %v", c.config, shortages)
		}
	}
}
