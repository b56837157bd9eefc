package fanout

import (
	"slices"
	"sync"
	"time"
)

// An update is what a tracker tells the others at each tick.
type update struct {
	Origin    originID
	From, To  uint64 // the sequence numbers that it covers
	Notices   []notice
	Withdrawn []uint64
	Until     time.Duration // all that was sent before this has now been announced
}

// A peerTracker is what a tracker knows of another.
type peerTracker struct {
	next   uint64 // the first sequence number that it has not announced
	gaps   []gap
	until  time.Duration
	lastAt time.Duration // when it was last heard
}

// A gap holds the sequence numbers of updates that never came.
type gap struct {
	from, to uint64
	seenAt   time.Duration
}

// announced reports whether the notice of a message has been read.
func (t *Tracker) announced(key Key) bool {
	if key.Origin == t.self {
		return true
	}
	o := t.origins[key.Origin]
	return o != nil && key.Seq < o.next &&
		!slices.ContainsFunc(o.gaps, func(g gap) bool { return g.from <= key.Seq && key.Seq < g.to })
}

func (t *Tracker) publish() {
	if len(t.origins) == 0 {
		return
	}
	out := t.outbox
	out.Origin, out.To, out.Until = t.self, t.sent, max(out.Until, t.shard.Now())
	t.outbox = update{From: out.To, Until: out.Until, Notices: make([]notice, 0, len(out.Notices))}
	t.distribute(out)
	if t.relay != nil {
		t.relay.addUpdate(out)
	}
}

func (t *Tracker) readUpdates() {
	now := t.shard.Now()
	for _, in := range t.mail.takeUpdates() {
		t.read(in, now)
	}
	t.heardUntil = forever
	for id, o := range t.origins {
		for len(o.gaps) > 0 && now-o.gaps[0].seenAt > t.timeout+noticeGrace {
			o.gaps = o.gaps[1:]
		}
		if id.agent() == t.agent || t.relay != nil && now-o.lastAt < t.relay.silenceLimit() {
			t.heardUntil = min(t.heardUntil, o.until)
		}
	}
}

func (t *Tracker) read(in update, now time.Duration) {
	o := t.origins[in.Origin]
	if o == nil {
		o = new(peerTracker)
		t.origins[in.Origin] = o
	}
	if in.From > o.next {
		o.gaps = append(o.gaps, gap{o.next, in.From, now})
	}
	o.next, o.until, o.lastAt = in.To, in.Until, now
	for _, n := range in.Notices {
		if e := t.entries.byKey[n.Key]; e != nil {
			t.close(e)
		} else if t.audiences[n.Audience] != nil && now-n.Sent < t.timeout+noticeGrace {
			t.close(t.open(n))
		}
	}
	for _, seq := range in.Withdrawn {
		t.cancel(Key{in.Origin, seq})
	}
}

// readAcks accepts the sends that were first delivered elsewhere.
func (t *Tracker) readAcks() {
	for _, a := range t.mail.takeAcks() {
		if t.queue {
			t.consumed(a)
		} else if e := t.entries.byKey[a.Key]; e != nil {
			t.accept(e)
			t.close(e)
		}
	}
}

// A mailbox passes messages from other goroutines to a tracker. Updates wait for its tick. An
// acknowledgement wakes it at once, because a closed-loop sender is waiting.
type mailbox struct {
	mu         sync.Mutex
	updates    []update
	acks, read []ack
	wake       func()
	closed     bool
}

func (m *mailbox) addUpdate(in update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.updates = append(m.updates, in)
	}
}

func (m *mailbox) takeUpdates() (taken []update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken, m.updates = m.updates, nil
	return taken
}

func (m *mailbox) addAck(a ack) {
	m.mu.Lock()
	wake := m.wake
	if wake != nil {
		m.acks = append(m.acks, a)
	}
	first := len(m.acks) == 1
	m.mu.Unlock()
	if wake != nil && first {
		wake()
	}
}

// takeAcks returns a slice that is valid until the next call.
func (m *mailbox) takeAcks() []ack {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.acks, m.read = m.read[:0], m.acks
	return m.read
}

func (m *mailbox) open(wake func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wake = wake
}

func (m *mailbox) shut() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wake, m.closed = nil, true
}
