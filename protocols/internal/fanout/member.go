package fanout

import (
	"math"
	"time"
)

const (
	forever = time.Duration(math.MaxInt64)

	seatBits  = 26
	visitBits = 20
)

// A roomID names those whom a message is for: a kind, a seat or group, and for a
// single connection the visit that tells it from others on the same seat.
type roomID uint64

type roomKind uint8

const (
	everyone roomKind = iota
	oneGroup
	oneName
	oneLink
	roomKinds
)

func roomOf(kind roomKind, number int, visit uint32) roomID {
	return roomID(visit)<<(2+seatBits) | roomID(number)<<2 | roomID(kind)
}

func (id roomID) kind() roomKind { return roomKind(id & 3) }

// A room holds a book's members of one audience. Each keeps its slot until no
// message from its time can turn up.
type room struct {
	slots []*Member
	free  []int32
}

// A Member is a connection's place in a book. Its codec holds it.
type Member struct {
	// It is expected to receive what is sent from since, and before until.
	since, until time.Duration
	seat         int32
	visit        uint32
	slots        [roomKinds]int32
	owed         int32
	gone         bool

	finder finder
	found  bool // the message at hand holds latest
	latest notice
}

func (m *Member) present(sent time.Duration) bool { return m.since <= sent && sent < m.until }

// roomFor returns the member's own room of a kind.
func (b *Book) roomFor(m *Member, kind roomKind) roomID {
	switch kind {
	case oneGroup:
		return roomOf(kind, b.plan.GroupOf(int(m.seat)), 0)
	case oneName:
		return roomOf(kind, int(m.seat), 0)
	case oneLink:
		return roomOf(kind, int(m.seat), m.visit)
	}
	return roomOf(everyone, 0, 0)
}

// Join adds a connection that the target already delivers to. id is the name that
// the target gave it, if any.
func (b *Book) Join(m *Member, seat int, id string) {
	// A message that has been booked without it stays so, whatever the clocks say.
	since := max(b.run.Now(), b.latest+1)
	*m = Member{since: since, until: forever, seat: int32(seat), visit: b.nextVisit()}
	for _, kind := range b.kinds {
		id := b.roomFor(m, kind)
		r := b.rooms[id]
		if r == nil {
			r = new(room)
			b.rooms[id] = r
		}
		if last := len(r.free) - 1; last >= 0 {
			m.slots[kind], r.free = r.free[last], r.free[:last]
			r.slots[m.slots[kind]] = m
		} else {
			m.slots[kind], r.slots = int32(len(r.slots)), append(r.slots, m)
		}
	}
	b.list(listing{Seat: m.seat, Visit: m.visit, ID: id, Open: true})
}

// Leave takes a member out of the audience, and reports whether it has all that it is owed.
func (b *Book) Leave(m *Member) bool {
	if m.until == forever {
		b.list(listing{Seat: m.seat, Visit: m.visit})
		m.until = max(b.run.Now()+b.grace(), b.latest) + 1
	}
	return b.finished || m.owed == 0 && min(b.heardUntil, b.shard.Now()) >= m.until
}

// Drop tells that a member's connection has closed. What it is owed will be lost.
func (b *Book) Drop(m *Member) {
	if m.until == forever {
		b.list(listing{Seat: m.seat, Visit: m.visit})
	}
	m.until, m.gone = min(m.until, b.shard.Now()+1), true
	b.owed -= int(m.owed)
	b.departed = append(b.departed, m)
}

// forget frees the slots of members who left before any message that still counts.
func (b *Book) forget(before time.Duration) {
	for len(b.departed) > 0 && b.departed[0].until < before && b.departed[0].owed == 0 {
		m := b.departed[0]
		b.departed[0], b.departed = nil, b.departed[1:]
		for _, kind := range b.kinds {
			id := b.roomFor(m, kind)
			r := b.rooms[id]
			r.slots[m.slots[kind]], r.free = nil, append(r.free, m.slots[kind])
			if len(r.free) == len(r.slots) {
				delete(b.rooms, id)
			}
		}
	}
}
