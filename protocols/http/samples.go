package http

import "github.com/knee/knee/engine/protocol"

// firstKept is how many replies per shard have their start kept in case they fail a check.
const firstKept = 16

// keepsStart reports whether to keep the start of a reply that has the expected status but may fail a check.
// After the first firstKept, it does so only once a failure sample has lacked a body.
func (w *worker) keepsStart(p *reply) bool {
	if p.bodyFound && len(p.request.expect.badHeaders) == 0 && !p.request.isInspected() {
		return false
	}
	if w.startsKept < firstKept {
		w.startsKept++
		return true
	}
	return w.startsWanted.Load() > 0
}

// startOf returns what has been kept of a failure's body, for its sample.
func (w *worker) startOf(p *reply) []byte {
	switch {
	case p.body != nil:
		return p.body
	case p.stream != nil && p.stream.said != "":
		return []byte(p.stream.said)
	case !p.expected:
		return p.kept
	case p.start != nil:
		w.startsWanted.Add(-1)
	default:
		w.startsWanted.Store(2) // keep a body for this cause's remaining samples
	}
	return p.start
}

func (p *reply) takeStart(data []byte) {
	p.start = append(p.start, data[:min(len(data), protocol.MaxBody-len(p.start))]...)
}
