// Package headroom compares a wanted number of connections with this machine's limits.
package headroom

import (
	"fmt"
	"os"
	"runtime"

	"github.com/knee/knee/engine/machine"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/dial"
)

// tlsBytes is about what TLS adds to a connection.
const tlsBytes = 32 << 10

// A Demand is what one target asks of the machine.
type Demand struct {
	Connections  int
	Sockets      int // for each connection; 0 is 1
	Addresses    int // pairs of source and destination; 0 is 1
	TLS          bool
	RequestBytes int
	Servers      []dial.Server // targets that have one in common share its local ports
}

// Servers returns the hosts and ports of a target, or none if it has another kind of address.
func Servers(target string, scheme protocol.Scheme) []dial.Server {
	u, err := dial.ParseURL(target, []protocol.Scheme{scheme})
	if err != nil {
		return nil
	}
	return u.Servers
}

// A Resource is something that connections use up.
type Resource string

// The resources.
const (
	Files  Resource = "open files"
	Ports  Resource = "local ports"
	Memory Resource = "memory"
)

// A Supply says how much of a resource is needed, and how much there is.
type Supply struct {
	Resource   Resource
	Need, Have int64  // Have is 0 where there is no limit, or none is known
	Fix        string // what would lift the limit
}

// Short reports whether there is too little.
func (r Supply) Short() bool { return r.Have > 0 && r.Need > r.Have }

// String describes a shortage.
func (r Supply) String() string {
	need, have := units.Count(r.Need)+" "+string(r.Resource), units.Count(r.Have)
	if r.Resource == Memory {
		need, have = "about "+units.Bytes(r.Need)+" of memory", units.Bytes(r.Have)
	}
	return fmt.Sprintf("this machine will limit the run: it needs %s and has %s; %s", need, have, r.Fix)
}

// Check returns the supply of each resource, for targets that run at the same time.
func Check(demands ...Demand) []Supply {
	files, ports, memory := int64(machine.ReservedFiles), int64(0), int64(0)
	type destination struct {
		host string
		port int
	}
	taken := map[destination]int64{}
	for _, d := range demands {
		sockets := int64(d.Connections) * int64(max(d.Sockets, 1))
		addresses := int64(max(d.Addresses, 1))
		files += sockets
		each := (sockets + addresses - 1) / addresses
		ports = max(ports, each)
		for _, server := range d.Servers {
			for port := int(server.First); port <= int(server.Last); port++ {
				to := destination{server.Host, port}
				taken[to] += each
				ports = max(ports, taken[to])
			}
		}
		if memory += sockets*machine.ConnectionBytes + int64(d.Connections)*int64(d.RequestBytes); d.TLS {
			memory += sockets * tlsBytes
		}
	}
	return []Supply{
		{Files, files, int64(machine.FileLimit()), fmt.Sprintf("raise the limit with ulimit -n %d, or add --local-agents", files)},
		{Ports, ports, localPorts(), "spread the connections over more ports of the target or more --source addresses, or widen the system's port range"},
		{Memory, memory, machine.FreeMemory(), "use fewer connections or smaller requests, or more machines with --ssh"},
	}
}

// localPorts returns how many connections one pair of addresses can have.
func localPorts() int64 {
	if runtime.GOOS != "linux" {
		return 16384 // macOS and Windows both default to 49152-65535.
	}
	if ends := machine.Numbers(os.DirFS("/"), "proc/sys/net/ipv4/ip_local_port_range"); len(ends) == 2 {
		return ends[1] - ends[0] + 1
	}
	return 0
}
