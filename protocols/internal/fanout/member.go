package fanout

import (
	"math"
	"time"
)

const (
	forever = time.Duration(math.MaxInt64)

	slotBits       = 26
	generationBits = 20
)

// An audienceID identifies a message's recipients: a kind, a slot or group, and for a single
// connection a generation, since slots are reused.
type audienceID uint64

type audienceKind uint8

const (
	everyone audienceKind = iota
	oneGroup
	oneName
	oneConnection
	audienceKinds
)

func audienceOf(kind audienceKind, number int, generation uint32) audienceID {
	return audienceID(generation)<<(2+slotBits) | audienceID(number)<<2 | audienceID(kind)
}

func (id audienceID) kind() audienceKind { return audienceKind(id & 3) }

// An audience holds a tracker's members with one audienceID. A member's index is reused only
// when no message for it can still arrive.
type audience struct {
	members []*Member
	free    []int32
}

// A Member is a connection's state in a tracker. Its codec holds it.
type Member struct {
	// It is expected to receive what is sent from since, and before until.
	since, until time.Duration
	slot         int32
	generation   uint32
	indices      [audienceKinds]int32
	owed         int32
	gone         bool

	finder finder
	found  bool // the message being read has a tag, which is in latest
	latest notice
}

func (m *Member) present(sent time.Duration) bool { return m.since <= sent && sent < m.until }

// audienceFor returns the member's own audience of a kind.
func (t *Tracker) audienceFor(m *Member, kind audienceKind) audienceID {
	switch kind {
	case oneGroup:
		return audienceOf(kind, t.plan.GroupOf(int(m.slot)), 0)
	case oneName:
		return audienceOf(kind, int(m.slot), 0)
	case oneConnection:
		return audienceOf(kind, int(m.slot), m.generation)
	}
	return audienceOf(everyone, 0, 0)
}

// Join adds a connection that the target already delivers to. id is the name that
// the target gave it, if any.
func (t *Tracker) Join(m *Member, slot int, id string) {
	// It must not expect a message whose recipients are already counted, even with clock skew.
	since := max(t.run.Now(), t.latest+1)
	*m = Member{since: since, until: forever, slot: int32(slot), generation: t.nextGeneration()}
	for _, kind := range t.kinds {
		id := t.audienceFor(m, kind)
		r := t.audiences[id]
		if r == nil {
			r = new(audience)
			t.audiences[id] = r
		}
		if last := len(r.free) - 1; last >= 0 {
			m.indices[kind], r.free = r.free[last], r.free[:last]
			r.members[m.indices[kind]] = m
		} else {
			m.indices[kind], r.members = int32(len(r.members)), append(r.members, m)
		}
	}
	t.list(directoryUpdate{Slot: m.slot, Generation: m.generation, ID: id, Open: true})
}

// Leave takes a member out of the audience, and reports whether it expects no more deliveries.
func (t *Tracker) Leave(m *Member) bool {
	if m.until == forever {
		t.list(directoryUpdate{Slot: m.slot, Generation: m.generation})
		m.until = max(t.run.Now()+t.grace(), t.latest) + 1
	}
	return t.finished || m.owed == 0 && min(t.heardUntil, t.shard.Now()) >= m.until
}

// Drop records that a member's connection has closed. Its pending deliveries will count as lost.
func (t *Tracker) Drop(m *Member) {
	if m.until == forever {
		t.list(directoryUpdate{Slot: m.slot, Generation: m.generation})
	}
	m.until, m.gone = min(m.until, t.shard.Now()+1), true
	t.owed -= int(m.owed)
	t.departed = append(t.departed, m)
}

// forget frees the indices of members that left before the given time and expect nothing.
func (t *Tracker) forget(before time.Duration) {
	for len(t.departed) > 0 && t.departed[0].until < before && t.departed[0].owed == 0 {
		m := t.departed[0]
		t.departed[0], t.departed = nil, t.departed[1:]
		for _, kind := range t.kinds {
			id := t.audienceFor(m, kind)
			r := t.audiences[id]
			r.members[m.indices[kind]], r.free = nil, append(r.free, m.indices[kind])
			if len(r.free) == len(r.members) {
				delete(t.audiences, id)
			}
		}
	}
}
