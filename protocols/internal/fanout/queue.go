package fanout

import (
	"time"

	"github.com/knee/knee/engine/protocol"
)

// In the Stream scenario a message goes to any one member of a group, on any shard or agent. So only
// the sender's tracker expects it, and the others forward their deliveries to it.

// An ack tells a sender of a message's first delivery on some tracker.
type ack struct {
	Key Key
	// Stamp and At, the time of the receipt, are set only in the Stream scenario.
	Stamp protocol.Stamp
	At    time.Duration
}

// enqueue expects one delivery of a message that this tracker sends.
func (t *Tracker) enqueue(n notice) *entry {
	e := t.entries.add(n, nil)
	e.left = 1
	t.owed++
	t.shard.Expect(n.Stamp, 1)
	return e
}

// dequeue stops expecting a message, and returns 1 if it was still expected.
func (t *Tracker) dequeue(e *entry) (n int) {
	n, e.left = e.left, 0
	t.owed -= n
	return n
}

// consumed records a receipt of a message that this tracker sent.
func (t *Tracker) consumed(a ack) {
	switch e := t.entries.byKey[a.Key]; {
	case e != nil && t.dequeue(e) == 1:
		// Exclude the acknowledgement's travel time from the latency.
		delay := t.shard.Now() - a.At
		a.Stamp.Due, a.Stamp.Sent = a.Stamp.Due+delay, a.Stamp.Sent+delay
		t.shard.Deliver(a.Stamp)
		t.accept(e)
		t.close(e)
	case e == nil && !t.overdue(notice{Stamp: a.Stamp}):
		t.shard.Duplicate(a.Stamp)
	}
}
