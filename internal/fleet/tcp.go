package fleet

import (
	"slices"

	"github.com/knee/knee/engine/backend"
	"github.com/knee/knee/engine/watch"
	"github.com/knee/knee/presets/plan"
)

// withTCP adds the kernel's TCP statistics of an agent's connections to its reports. Only the first agent
// does so: round-trip times mixed from several network paths could not be compared between loads.
type withTCP struct {
	backend.Backend
	watchers []*watch.Watcher // for each target
}

func watchTCP(shards backend.Backend, run *plan.Built) backend.Backend {
	w := withTCP{Backend: shards}
	for target := range run.Targets {
		w.watchers = append(w.watchers, watch.Start(nil, run.OwnConnections(target)...))
	}
	return w
}

func (w withTCP) Collect() backend.Collected {
	collected := w.Backend.Collect()
	for i, watcher := range w.watchers {
		state := &collected.Targets[i].State
		state.Readings = slices.Concat(state.Readings, watcher.Readings())
	}
	return collected
}

func (w withTCP) Halt() {
	for _, watcher := range w.watchers {
		watcher.Stop()
	}
	w.Backend.Halt()
}
