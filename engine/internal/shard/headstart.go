package shard

import "time"

// A headStart is how much earlier than needed a shard asks to be woken. A sleeping
// core takes tens of microseconds to wake, which would be recorded as latency. It follows
// the lowest tenth of the delays seen, so that few sleeps end early and need a second.
type headStart time.Duration

const (
	headStartStep    = 250 * time.Nanosecond
	longestHeadStart = 100 * time.Microsecond
)

// shorten leaves a short sleep as it is, or the shard would spin through it.
func (h headStart) shorten(sleep time.Duration) time.Duration {
	if sleep < 2*time.Duration(h) {
		return sleep
	}
	return sleep - time.Duration(h)
}

func (h *headStart) learn(asked, slept time.Duration) {
	switch start, delay := time.Duration(*h), slept-asked; {
	case asked == 0 || delay < 0: // no alarm ended that sleep
	case delay > start:
		*h = headStart(min(start+headStartStep, longestHeadStart))
	default:
		*h = headStart(max(start-9*headStartStep, delay))
	}
}
