package fanout

import (
	"time"

	"github.com/knee/knee/engine/protocol"
)

// causeMisrouted is the error of a receipt outside a message's audience.
const causeMisrouted = "a message reached a connection that it was not meant for"

// noticeGrace is how long past a message's time-out a late notice still makes it count as lost.
const noticeGrace = 5 * time.Second

// A Tracker follows the deliveries to one shard's connections. It is a protocol.DeliveryTracker.
type Tracker struct {
	*TrackerSet
	shard   protocol.Shard
	self    originID
	timeout time.Duration
	tags    tagger

	audiences map[audienceID]*audience
	departed  []*Member
	entries   entries
	latest    time.Duration // when the newest message known here was sent
	unheard   []Key         // own messages whose only receiver is the sender that the target skips
	owed      int           // deliveries pending for connected members

	sent       uint64 // the next sequence number
	outbox     update
	origins    map[originID]*peerTracker // the other trackers
	heardUntil time.Duration             // all messages sent before this have been announced
	mail       *mailbox
	finished   bool

	message Message
	stamped protocol.Request // attributes a delivery's counters to its message's period
}

// A Message is what a codec needs to write a send. It is valid until the next one.
type Message struct {
	Seq uint64
	Tag []byte
	// To names the audience as the target knows it: "all", a group, a user or an id.
	To []byte
}

// Send records a request that a member sends now.
func (t *Tracker) Send(m *Member, r *protocol.Request) *Message {
	n := notice{Stamp: r.Stamp, Key: Key{t.self, t.sent}, Sender: uint32(m.slot)}
	t.sent++
	n.Audience, t.message.To = t.address(m, t.plan.Mix[r.Op].Scenario, t.message.To[:0])
	t.message.Seq, t.message.Tag = n.Key.Seq, t.tags.append(t.message.Tag[:0], n)
	if t.queue {
		t.enqueue(n).request = r.ID
		return &t.message
	}
	t.open(n).request = r.ID
	if t.plan.SkipSender && t.onlyMember(m, n.Audience) {
		t.unheard = append(t.unheard, n.Key)
	}
	if len(t.origins) > 0 && n.Audience != t.audienceFor(m, oneConnection) {
		t.outbox.Notices = append(t.outbox.Notices, n)
	}
	return &t.message
}

// onlyMember reports whether a sender is the whole of a broadcast's or a group's audience.
func (t *Tracker) onlyMember(m *Member, audience audienceID) bool {
	slot, kind := int(m.slot), audience.kind()
	switch {
	case kind > oneGroup || t.audienceFor(m, kind) != audience:
		return false
	case kind == everyone:
		return t.directory.size() == 1
	}
	next := slot + max(t.plan.Groups, 1)
	return t.plan.FirstInGroup(slot) && (t.plan.GroupOf(next) != t.plan.GroupOf(slot) || next >= t.directory.size())
}

// Withdraw cancels a message of this tracker that the target refused.
func (t *Tracker) Withdraw(seq uint64) {
	t.cancel(Key{t.self, seq})
	if len(t.origins) > 0 {
		t.outbox.Withdrawn = append(t.outbox.Withdrawn, seq)
	}
}

// Scan reads a piece of a message that a member receives.
func (t *Tracker) Scan(m *Member, data []byte) {
	for {
		var found bool
		if data, found = m.finder.next(data); !found {
			return
		}
		n, ok := t.tags.parse(&m.finder.text)
		if !ok || int(n.Op) >= len(t.plan.Mix) {
			m.finder.retry()
			continue
		}
		if m.found && m.latest != n { // the target has put several messages in one
			t.receive(m, m.latest)
		}
		m.latest, m.found, m.finder.have = n, true, 0
	}
}

// HasTag reports whether the message that Scan is reading is one of this run's.
func (m *Member) HasTag() bool { return m.found }

// Received ends the message that Scan has read, which had this size.
func (t *Tracker) Received(m *Member, size int) {
	var r *protocol.Request
	if m.found {
		if t.receive(m, m.latest); !t.overdue(m.latest) {
			t.stamped.Stamp, r = m.latest.Stamp, &t.stamped
		}
	}
	CountOutbound(t.shard, r, size)
	m.found, m.finder.have = false, 0
}

func (t *Tracker) receive(m *Member, n notice) {
	if t.queue && !t.overdue(n) {
		t.forward(ack{n.Key, n.Stamp, t.shard.Now()})
		return
	}
	if !t.expects(m, n) || t.overdue(n) {
		return
	}
	kind := n.Audience.kind()
	if t.audienceFor(m, kind) != n.Audience {
		t.shard.RecordError(causeMisrouted)
		return
	}
	e := t.entries.byKey[n.Key]
	if e == nil && !t.announced(n.Key) {
		e = t.open(n)
	}
	switch {
	case e != nil && e.withdrawn:
	case e == nil || !e.owes(m.indices[kind]):
		if !t.plan.AckedEchoes || t.plan.Mix[n.Op].Scenario != Echo {
			t.shard.Duplicate(n.Stamp)
		}
	default:
		t.resolve(e, m.indices[kind])
		t.shard.Deliver(n.Stamp)
		if !e.delivered {
			e.delivered = true
			t.acknowledge(e)
		}
		t.close(e)
	}
}

func (t *Tracker) expects(m *Member, n notice) bool {
	skipped := t.plan.SkipSender && uint32(m.slot) == n.Sender && n.Audience.kind() <= oneGroup
	return m.present(n.Sent) && !skipped
}

func (t *Tracker) overdue(n notice) bool { return t.shard.Now()-n.Sent >= t.timeout }

// open adds an entry for a message, and expects it at each local member of its audience.
func (t *Tracker) open(n notice) *entry {
	e := t.entries.add(n, t.audiences[n.Audience])
	t.latest = max(t.latest, n.Sent)
	if e.audience == nil {
		return e
	}
	for index, m := range e.audience.members {
		if m != nil && t.expects(m, n) {
			e.owe(index)
			m.owed++
			if !m.gone {
				t.owed++
			}
		}
	}
	if e.left > 0 {
		t.shard.Expect(n.Stamp, e.left)
	}
	return e
}

// resolve marks one delivery as no longer pending.
func (t *Tracker) resolve(e *entry, index int32) {
	e.clear(index)
	m := e.audience.members[index]
	m.owed--
	if !m.gone {
		t.owed--
	}
}

// abandon drops and counts a message's pending deliveries: all, or only those to closed connections.
func (t *Tracker) abandon(e *entry, all bool) (n int) {
	if t.queue && all {
		return t.dequeue(e)
	}
	for index := range e.owing {
		if all || e.audience.members[index].gone {
			t.resolve(e, index)
			n++
		}
	}
	return n
}

func (t *Tracker) lose(e *entry, all bool) {
	if n := t.abandon(e, all); n > 0 {
		t.shard.Lose(e.Stamp, n)
	}
}

func (t *Tracker) cancel(key Key) {
	if e := t.entries.byKey[key]; e != nil {
		e.withdrawn = true
		if n := t.abandon(e, true); n > 0 {
			t.shard.Expect(e.Stamp, -n)
		}
	}
}

// close removes an entry that is complete. It must have been announced, since only then
// can a later receipt without an entry be taken for a duplicate.
func (t *Tracker) close(e *entry) {
	if e.left == 0 && e.request == 0 && !e.withdrawn && t.announced(e.Key) {
		t.entries.remove(e)
	}
}

// acknowledge tells the sender of a first delivery.
func (t *Tracker) acknowledge(e *entry) {
	if e.Key.Origin == t.self {
		t.accept(e)
	} else {
		t.forward(ack{Key: e.Key})
	}
}

func (t *Tracker) accept(e *entry) {
	if e.request == 0 {
		return
	}
	r := t.shard.Find(e.request)
	if e.request = 0; r != nil {
		t.shard.SucceedUntimed(r)
	}
}

// Tick exchanges notices with the other trackers, and counts what is overdue as lost.
func (t *Tracker) Tick() {
	t.publish()
	t.readUpdates()
	// No delivery will end these. Ending them at once would let a closed loop flood the target.
	for _, key := range t.unheard {
		if e := t.entries.byKey[key]; e != nil {
			t.accept(e)
		}
	}
	t.unheard = t.unheard[:0]
	tooOld := t.shard.Now() - t.timeout - noticeGrace
	for e := range t.entries.all {
		if !t.overdue(e.notice) {
			break
		}
		t.lose(e, true)
		if e.Sent < tooOld || t.announced(e.Key) {
			t.entries.remove(e)
		}
	}
	t.forget(tooOld)
}

// Pending returns the number of deliveries that may still come, plus 1 until the other trackers
// have announced their last message. It also announces this tracker's end.
func (t *Tracker) Pending() int {
	if t.outbox.Until != forever {
		t.outbox.Until = forever
		t.publish()
	}
	if t.readUpdates(); t.heardUntil != forever {
		return t.owed + 1
	}
	return t.owed
}

// Finish counts the last losses. If the run was cut short, deliveries that had not timed out
// count as neither received nor lost.
func (t *Tracker) Finish() {
	t.outbox.Until = forever
	t.publish()
	t.readUpdates()
	for e := range t.entries.all {
		t.lose(e, t.overdue(e.notice))
	}
	t.finished = true
	t.mail.shut()
	if t.relay != nil {
		t.relay.flush()
	}
}
