package headroom

import (
	"testing"

	"github.com/knee/knee/engine/machine"
)

func TestTargetsShareFilesAndMemoryButNotPorts(t *testing.T) {
	want := map[Resource]int64{
		Files:  machine.ReservedFiles + 2000 + 300,
		Ports:  667,
		Memory: 2300*machine.ConnectionBytes + 300*tlsBytes + 300<<20,
	}
	for _, supply := range Check(Demand{Connections: 1000, Sockets: 2, Addresses: 3}, Demand{Connections: 300, TLS: true, RequestBytes: 1 << 20}) {
		if supply.Need != want[supply.Resource] {
			t.Errorf("%s: need %d, want %d", supply.Resource, supply.Need, want[supply.Resource])
		}
	}
}

func TestUnknownLimitIsNoShortage(t *testing.T) {
	if (Supply{Need: 5}).Short() || (Supply{Need: 5, Have: 5}).Short() || !(Supply{Need: 6, Have: 5}).Short() {
		t.Error("only a need above a known limit is a shortage")
	}
}
