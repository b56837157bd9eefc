package http

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/knee/knee/protocols/dial"
)

// A forwarder is the state of a connection to a proxy that forwards requests without a tunnel.
type forwarder struct {
	*dial.Forwarding
	replies int
}

// proxyReuse notices a proxy that closes each connection after one reply without saying
// so, as tinyproxy does. All shards share it.
type proxyReuse struct{ reuses, closes atomic.Bool }

func (h *proxyReuse) oneRequestEach() bool { return h.closes.Load() && !h.reuses.Load() }

// forward puts the request at buf[start:] in absolute form and appends the proxy's header. More headers may follow.
func (f *forwarder) forward(buf []byte, start int) []byte {
	path := start + bytes.IndexByte(buf[start:], ' ') + 1
	return append(slices.Insert(buf, path, []byte(f.Origin)...), f.Header...)
}

func (h *http1Codec) countForwarded() {
	if h.proxy.replies++; h.proxy.replies == 2 {
		h.worker.proxyReuse.reuses.Store(true)
	}
}

// proxyHungUp reports that the proxy closed right after its first reply, so later requests were not processed.
func (h *http1Codec) proxyHungUp() bool {
	return h.proxy != nil && h.proxy.replies == 1 && !h.worker.proxyReuse.reuses.Load() &&
		h.worker.shard.Now()-h.idle.since < raceWindow
}
