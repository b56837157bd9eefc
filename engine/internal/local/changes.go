package local

import (
	"time"

	"github.com/knee/knee/engine/backend"
)

// changeOptions has the workload take a spec's live options at the spec's time. That is done
// beside the shards, which must not wait while a large payload is made.
func (t *targetRun) changeOptions(spec backend.LoadSpec) {
	if spec.Changes == t.spec.Changes || t.description.Change == nil {
		return
	}
	apply, err := t.description.Change(spec.Changes)
	if err != nil { // the coordinator has checked them
		return
	}
	earlier, done := t.changed, make(chan struct{})
	t.changed = done
	time.AfterFunc(spec.At-t.backend.Now(), func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		apply()
	})
}
