package plan

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/knee/knee/engine/watch"
)

// OwnConnections returns a watch source for the TCP statistics of this process's connections to a target.
// They are picked by port, so there is none if two targets run at once on the same port.
func (r *Built) OwnConnections(target int) []watch.Source {
	var ports []int
	for _, workload := range r.Engine.Workloads {
		address, port := workload.Describe().URL, 0
		if parsed, err := url.Parse(address); err == nil {
			port, _ = strconv.Atoi(parsed.Port())
		}
		ports = append(ports, cmp.Or(port, int(SchemeOf(address).Port)))
	}
	port := ports[target]
	if !r.Sequential && slices.Contains(slices.Delete(ports, target, target+1), port) {
		return nil
	}
	return []watch.Source{watch.OwnConnections(port)}
}
