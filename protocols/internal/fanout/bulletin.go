package fanout

import (
	"slices"
	"sync"
	"time"
)

// A bulletin is what a book tells the others at each tick.
type bulletin struct {
	Origin    originID
	From, To  uint64 // the sequence numbers that it covers
	Notices   []notice
	Withdrawn []uint64
	Until     time.Duration // all that was sent before this has now been announced
}

// An origin is what a book knows of another.
type origin struct {
	next   uint64 // the first sequence number that it has not announced
	gaps   []gap
	until  time.Duration
	lastAt time.Duration // when it was last heard
}

// A gap holds the sequence numbers of bulletins that never came.
type gap struct {
	from, to uint64
	seenAt   time.Duration
}

// announced reports whether the notice of a message has been read.
func (b *Book) announced(key Key) bool {
	if key.Origin == b.self {
		return true
	}
	o := b.origins[key.Origin]
	return o != nil && key.Seq < o.next &&
		!slices.ContainsFunc(o.gaps, func(g gap) bool { return g.from <= key.Seq && key.Seq < g.to })
}

func (b *Book) publish() {
	if len(b.origins) == 0 {
		return
	}
	out := b.outbox
	out.Origin, out.To, out.Until = b.self, b.sent, max(out.Until, b.shard.Now())
	b.outbox = bulletin{From: out.To, Until: out.Until, Notices: make([]notice, 0, len(out.Notices))}
	b.deal(out)
	if b.relay != nil {
		b.relay.addBulletin(out)
	}
}

func (b *Book) readBulletins() {
	now := b.shard.Now()
	for _, in := range b.mail.takeBulletins() {
		b.read(in, now)
	}
	b.heardUntil = forever
	for id, o := range b.origins {
		for len(o.gaps) > 0 && now-o.gaps[0].seenAt > b.timeout+lateNotice {
			o.gaps = o.gaps[1:]
		}
		if id.agent() == b.agent || b.relay != nil && now-o.lastAt < b.relay.patience() {
			b.heardUntil = min(b.heardUntil, o.until)
		}
	}
}

func (b *Book) read(in bulletin, now time.Duration) {
	o := b.origins[in.Origin]
	if o == nil {
		o = new(origin)
		b.origins[in.Origin] = o
	}
	if in.From > o.next {
		o.gaps = append(o.gaps, gap{o.next, in.From, now})
	}
	o.next, o.until, o.lastAt = in.To, in.Until, now
	for _, n := range in.Notices {
		if e := b.entries.byKey[n.Key]; e != nil {
			b.close(e)
		} else if b.rooms[n.Room] != nil && now-n.Sent < b.timeout+lateNotice {
			b.close(b.open(n))
		}
	}
	for _, seq := range in.Withdrawn {
		b.cancel(Key{in.Origin, seq})
	}
}

// readAcks accepts the sends that were first delivered elsewhere.
func (b *Book) readAcks() {
	for _, seq := range b.mail.takeAcks() {
		if e := b.entries.byKey[Key{b.self, seq}]; e != nil {
			b.accept(e)
			b.close(e)
		}
	}
}

// A mailbox holds what has come for a book from other goroutines. Bulletins wait
// for its tick. An acknowledgement wakes it, because a closed loop waits for that.
type mailbox struct {
	mu         sync.Mutex
	bulletins  []bulletin
	acks, read []uint64
	wake       func()
	closed     bool
}

func (m *mailbox) addBulletin(in bulletin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.bulletins = append(m.bulletins, in)
	}
}

func (m *mailbox) takeBulletins() (taken []bulletin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken, m.bulletins = m.bulletins, nil
	return taken
}

func (m *mailbox) addAck(seq uint64) {
	m.mu.Lock()
	wake := m.wake
	if wake != nil {
		m.acks = append(m.acks, seq)
	}
	first := len(m.acks) == 1
	m.mu.Unlock()
	if wake != nil && first {
		wake()
	}
}

// takeAcks returns a slice that is valid until the next call.
func (m *mailbox) takeAcks() []uint64 {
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
