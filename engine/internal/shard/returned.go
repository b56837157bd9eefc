package shard

import (
	"sync"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
)

// Returned holds requests that took a row or key from a sequence and were then not sent, as when users
// are retired. Any of the target's shards sends them next, so that none is skipped.
type Returned struct {
	count    atomic.Int64 // lets a shard check for none without the lock
	mu       sync.Mutex
	requests ring[protocol.Request]
}

func (r *Returned) add(request *protocol.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*r.requests.push() = *request
	r.count.Add(1)
}

// draw fills request from the oldest returned one, if there is any.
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

// returnNumbers moves the unused numbers of the shard's batches to Returned, so that none is skipped.
func (s *Shard) returnNumbers() {
	// Bounded, since an operation that has left the mix is never drawn.
	for tries := 0; len(s.batches.numbers) > 0 && tries < 100*batchSize; tries++ {
		var request protocol.Request
		s.worker.Draw(&request)
		s.config.Returned.add(&request)
	}
}
