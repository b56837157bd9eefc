package fanout

import (
	"time"

	"github.com/knee/knee/engine/protocol"
)

// causeMisrouted is the error of a receipt outside a message's audience.
const causeMisrouted = "a message reached a connection that it was not meant for"

// lateNotice is how long after its time-out a message can still be booked as lost.
const lateNotice = 5 * time.Second

// A Book follows the deliveries to one shard's connections. It is a protocol.Keeper.
type Book struct {
	*Ledger
	shard   protocol.Shard
	self    originID
	timeout time.Duration
	tags    tagger

	rooms    map[roomID]*room
	departed []*Member
	entries  entries
	latest   time.Duration // when the newest message booked here was sent
	owed     int           // to members who are still connected

	sent       uint64 // the next sequence number
	outbox     bulletin
	origins    map[originID]*origin // the other books
	heardUntil time.Duration        // no message sent before this is still unknown
	mail       *mailbox
	finished   bool

	message Message
	stamped protocol.Request // lets a receipt be counted with its message
}

// A Message is what a codec needs to write a send. It is valid until the next one.
type Message struct {
	Seq uint64
	Tag []byte
	// To names the audience as the target knows it: "all", a group, a user or an id.
	To []byte
}

// Send books a request that a member sends now.
func (b *Book) Send(m *Member, r *protocol.Request) *Message {
	n := notice{Stamp: r.Stamp, Key: Key{b.self, b.sent}, Sender: uint32(m.seat)}
	b.sent++
	n.Room, b.message.To = b.address(m, b.plan.Mix[r.Op].Scenario, b.message.To[:0])
	b.message.Seq, b.message.Tag = n.Key.Seq, b.tags.append(b.message.Tag[:0], n)
	b.open(n).request = r.ID
	if len(b.origins) > 0 && n.Room != b.roomFor(m, oneLink) {
		b.outbox.Notices = append(b.outbox.Notices, n)
	}
	return &b.message
}

// Withdraw takes back a message of this book that the target refused.
func (b *Book) Withdraw(seq uint64) {
	b.cancel(Key{b.self, seq})
	if len(b.origins) > 0 {
		b.outbox.Withdrawn = append(b.outbox.Withdrawn, seq)
	}
}

// Scan reads a piece of a message that a member receives.
func (b *Book) Scan(m *Member, data []byte) {
	for {
		var found bool
		if data, found = m.finder.next(data); !found {
			return
		}
		n, ok := b.tags.parse(&m.finder.text)
		if !ok || int(n.Op) >= len(b.plan.Mix) {
			m.finder.retry()
			continue
		}
		if m.found && m.latest != n { // the target has put several messages in one
			b.receive(m, m.latest)
		}
		m.latest, m.found, m.finder.have = n, true, 0
	}
}

// Received ends the message that Scan has read, which had this size.
func (b *Book) Received(m *Member, size int) {
	var r *protocol.Request
	if m.found {
		b.receive(m, m.latest)
		b.stamped.Stamp, r = m.latest.Stamp, &b.stamped
	}
	CountOutbound(b.shard, r, size)
	m.found, m.finder.have = false, 0
}

func (b *Book) receive(m *Member, n notice) {
	if !b.expects(m, n) || b.overdue(n) {
		return
	}
	kind := n.Room.kind()
	if b.roomFor(m, kind) != n.Room {
		b.shard.RecordError(causeMisrouted)
		return
	}
	e := b.entries.byKey[n.Key]
	if e == nil && !b.announced(n.Key) {
		e = b.open(n)
	}
	switch {
	case e != nil && e.withdrawn:
	case e == nil || !e.owes(m.slots[kind]):
		b.shard.Duplicate(n.Stamp)
	default:
		b.settle(e, m.slots[kind])
		b.shard.Deliver(n.Stamp)
		if !e.delivered {
			e.delivered = true
			b.acknowledge(e)
		}
		b.close(e)
	}
}

func (b *Book) expects(m *Member, n notice) bool {
	skipped := b.plan.SkipSender && uint32(m.seat) == n.Sender && n.Room.kind() <= oneGroup
	return m.present(n.Sent) && !skipped
}

func (b *Book) overdue(n notice) bool { return b.shard.Now()-n.Sent >= b.timeout }

// open books the deliveries that a message should make here.
func (b *Book) open(n notice) *entry {
	e := b.entries.add(n, b.rooms[n.Room])
	b.latest = max(b.latest, n.Sent)
	if e.room == nil {
		return e
	}
	for slot, m := range e.room.slots {
		if m != nil && b.expects(m, n) {
			e.owe(slot)
			m.owed++
			if !m.gone {
				b.owed++
			}
		}
	}
	if e.left > 0 {
		b.shard.Expect(n.Stamp, e.left)
	}
	return e
}

// settle strikes one delivery from what is owed.
func (b *Book) settle(e *entry, slot int32) {
	e.strike(slot)
	m := e.room.slots[slot]
	m.owed--
	if !m.gone {
		b.owed--
	}
}

// writeOff strikes what a message still owes, to all or only to those who are gone.
func (b *Book) writeOff(e *entry, all bool) (n int) {
	for slot := range e.owing {
		if all || e.room.slots[slot].gone {
			b.settle(e, slot)
			n++
		}
	}
	return n
}

func (b *Book) lose(e *entry, all bool) {
	if n := b.writeOff(e, all); n > 0 {
		b.shard.Lose(e.Stamp, n)
	}
}

func (b *Book) cancel(key Key) {
	if e := b.entries.byKey[key]; e != nil {
		e.withdrawn = true
		if n := b.writeOff(e, true); n > 0 {
			b.shard.Expect(e.Stamp, -n)
		}
	}
}

// close removes an entry that has nothing more to tell: a later receipt of an
// announced message that has no entry is known for a duplicate.
func (b *Book) close(e *entry) {
	if e.left == 0 && e.request == 0 && !e.withdrawn && b.announced(e.Key) {
		b.entries.remove(e)
	}
}

// acknowledge tells the sender of a first delivery.
func (b *Book) acknowledge(e *entry) {
	if e.Key.Origin == b.self {
		b.accept(e)
	} else {
		b.forward(e.Key)
	}
}

func (b *Book) accept(e *entry) {
	if e.request == 0 {
		return
	}
	r := b.shard.Find(e.request)
	if e.request = 0; r != nil {
		b.shard.Accept(r)
	}
}

// Tick exchanges notices with the other books, and books what is overdue as lost.
func (b *Book) Tick() {
	b.publish()
	b.readBulletins()
	tooOld := b.shard.Now() - b.timeout - lateNotice
	for e := range b.entries.all {
		if !b.overdue(e.notice) {
			break
		}
		b.lose(e, true)
		if e.Sent < tooOld || b.announced(e.Key) {
			b.entries.remove(e)
		}
	}
	b.forget(tooOld)
}

// Pending counts the deliveries that may still come, and one more until the other
// books have announced their last message.
func (b *Book) Pending() int {
	if b.outbox.Until != forever {
		b.outbox.Until = forever
		b.publish()
	}
	if b.readBulletins(); b.heardUntil != forever {
		return b.owed + 1
	}
	return b.owed
}

// Finish books the last losses. When the end was not waited for, deliveries that
// still had time stay undecided.
func (b *Book) Finish() {
	b.outbox.Until = forever
	b.publish()
	b.readBulletins()
	for e := range b.entries.all {
		b.lose(e, b.overdue(e.notice))
	}
	b.finished = true
	b.mail.shut()
	if b.relay != nil {
		b.relay.flush()
	}
}
