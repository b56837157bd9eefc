package shard

import (
	"sync"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
)

// Returned holds what was drawn from a sequence and will not be sent by its shard, as when users
// are retired. Any of the target's shards sends it next, so that no row or key is left out.
type Returned struct {
	count    atomic.Int64 // all that a shard reads while there are none
	mu       sync.Mutex
	requests ring[protocol.Request]
}

func (r *Returned) add(request *protocol.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*r.requests.push() = *request
	r.count.Add(1)
}

// draw makes request what the oldest was to be, if there is one.
func (r *Returned) draw(request *protocol.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.requests.len() == 0 {
		return false
	}
	old := r.requests.pop()
	request.Op, request.Key, request.Aux, request.Endpoint = old.Op, old.Key, old.Aux, old.Endpoint
	r.count.Add(-1)
	return true
}

// returnNumbers draws what is left of the shard's batches, which it might never come to.
func (s *Shard) returnNumbers() {
	// An operation that is no longer in the mix keeps its numbers.
	for tries := 0; len(s.batches.numbers) > 0 && tries < 100*batchSize; tries++ {
		var request protocol.Request
		s.worker.Draw(&request)
		s.config.Returned.add(&request)
	}
}
