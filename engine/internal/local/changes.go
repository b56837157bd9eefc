package local

import (
	"time"

	"github.com/knee/knee/engine/backend"
)

// changeOptions applies a spec's live options at spec.At. It does so on another goroutine, since
// shards must not wait while a large payload is built.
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
