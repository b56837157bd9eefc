package plan

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"github.com/knee/knee/engine/watch"
)

// OwnConnections returns the source of what TCP knows of this process's connections to a
// target, or none if they cannot be told from those to the other target.
func (r *Run) OwnConnections(target int) []watch.Source {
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
