package shard

import "time"

// A wakeDelay is how far ahead of a deadline a shard sets its timer. A sleeping core takes tens of
// microseconds to wake, which would be recorded as latency. It tracks the 10th percentile of the
// delays seen, so that few sleeps end early and must be repeated.
type wakeDelay time.Duration

const (
	wakeDelayStep    = 250 * time.Nanosecond
	longestWakeDelay = 100 * time.Microsecond
)

// shorten leaves a short sleep as it is, or the shard would spin through it.
func (h wakeDelay) shorten(sleep time.Duration) time.Duration {
	if sleep < 2*time.Duration(h) {
		return sleep
	}
	return sleep - time.Duration(h)
}

func (h *wakeDelay) learn(asked, slept time.Duration) {
	switch start, delay := time.Duration(*h), slept-asked; {
	case asked == 0 || delay < 0: // the timer did not end that sleep
	case delay > start:
		*h = wakeDelay(min(start+wakeDelayStep, longestWakeDelay))
	default:
		*h = wakeDelay(max(start-9*wakeDelayStep, delay))
	}
}
