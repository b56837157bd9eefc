package headroom

import (
	"testing"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol"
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

func TestTargetsOnOneAddressSharePorts(t *testing.T) {
	to := func(target string, addresses int) Demand {
		return Demand{Connections: 20000, Addresses: addresses, Servers: Servers(target, protocol.Scheme{Name: "http"})}
	}
	for want, second := range map[int64]Demand{40000: to("http://h:8080/b", 1), 30000: to("http://h:8079-8080/", 2), 20000: to("http://h:8081/", 1)} {
		if got := Check(to("http://h:8080/a", 1), second)[1]; got.Need != want {
			t.Errorf("%d %s with %v, want %d", got.Need, got.Resource, second.Servers, want)
		}
	}
}
