package fanout

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// A Ledger joins the books of one workload, in this process and on other agents.
type Ledger struct {
	plan   *Plan
	run    protocol.Run
	agent  int
	runID  uint32
	kinds  []roomKind // that the plan uses
	visits atomic.Uint32

	directory *directory // nil if the plan addresses nobody by it
	relay     *relay     // nil outside a fleet

	once      sync.Once
	mailboxes atomic.Pointer[[]mailbox] // by shard
}

// NewLedger starts the accounts of a run, which last until ctx ends. Two workloads
// of one run differ in target.
func NewLedger(ctx context.Context, run protocol.Run, plan *Plan, target string) *Ledger {
	l := &Ledger{plan: plan, run: run, runID: rand.Uint32()}
	l.agent, _ = run.Agent()
	l.visits.Store(rand.Uint32())
	for _, part := range plan.Mix {
		if kind := plan.kindOf(part.Scenario); !slices.Contains(l.kinds, kind) {
			l.kinds = append(l.kinds, kind)
		}
	}
	if plan.Has(Connection, User) || plan.Has(Group) && !plan.OwnGroup && plan.Groups == 0 {
		l.directory = &directory{seed: run.Seed()}
	}
	if run.Peers() != nil {
		l.runID = crc32.Update(uint32(run.Seed()^run.Seed()>>32), castagnoli, []byte(target))
		l.relay = newRelay(l)
		run.Peers().Listen(l.relay.receive)
		go l.relay.keepSending(ctx)
	}
	return l
}

// NewBook returns the book of a shard.
func (l *Ledger) NewBook(shard protocol.Shard) *Book {
	index, shards := shard.Index()
	l.once.Do(func() { l.mailboxes.Store(new(make([]mailbox, shards))) })
	b := &Book{
		Ledger: l, shard: shard, self: originOf(l.agent, index), timeout: l.run.Timeout(),
		tags: tagger{run: l.runID}, rooms: map[roomID]*room{}, latest: -1,
		origins: map[originID]*origin{}, mail: &l.boxes()[index],
	}
	b.entries.init()
	_, agents := l.run.Agent()
	for agent := range agents {
		b.origins[originOf(agent, 0)] = &origin{lastAt: l.run.Now()}
	}
	for other := range shards {
		b.origins[originOf(l.agent, other)] = new(origin)
	}
	delete(b.origins, b.self)
	readAcks := b.readAcks
	b.mail.open(func() { shard.Post(readAcks) })
	return b
}

func (l *Ledger) boxes() []mailbox {
	if boxes := l.mailboxes.Load(); boxes != nil {
		return *boxes
	}
	return nil
}

// deal gives a bulletin to the books of this process.
func (l *Ledger) deal(in bulletin) {
	boxes := l.boxes()
	for shard := range boxes {
		if originOf(l.agent, shard) != in.Origin {
			boxes[shard].addBulletin(in)
		}
	}
}

// forward takes an acknowledgement to the book that sent the message.
func (l *Ledger) forward(key Key) {
	if boxes := l.boxes(); key.Origin.agent() == l.agent && key.Origin.shard() < len(boxes) {
		boxes[key.Origin.shard()].addAck(key.Seq)
	} else if l.relay != nil {
		l.relay.addAck(key)
	}
}

func (l *Ledger) nextVisit() uint32 { return l.visits.Add(1) % (1 << visitBits) }

// list tells every sender that one of this agent's connections has come or is going.
func (l *Ledger) list(change listing) {
	if l.directory == nil {
		return
	}
	l.directory.apply(l.agent, change)
	if l.relay != nil {
		l.relay.addListing(change)
	}
}

// grace is how long other agents may go on addressing a connection that is leaving.
func (l *Ledger) grace() time.Duration {
	if l.directory == nil || l.relay == nil {
		return 0
	}
	return 2*l.relay.beat + 500*time.Millisecond
}

func (p *Plan) kindOf(scenario Scenario) roomKind {
	switch {
	case scenario == Broadcast:
		return everyone
	case scenario == Group:
		return oneGroup
	case scenario == User || p.ByName:
		return oneName
	}
	return oneLink
}

// address chooses the room for a member's message, and appends its name to buf.
func (b *Book) address(m *Member, scenario Scenario, buf []byte) (roomID, []byte) {
	to := listing{Seat: m.seat, Visit: m.visit}
	switch scenario {
	case Broadcast:
		return roomOf(everyone, 0, 0), append(buf, "all"...)
	case Group:
		group := b.plan.GroupOf(int(m.seat))
		if !b.plan.OwnGroup && b.plan.Groups == 0 {
			group = b.directory.groupFor(int(m.seat), b.plan.GroupSize)
		}
		return roomOf(oneGroup, group, 0), AppendGroupName(buf, group)
	case Connection, User:
		to = b.directory.partnerOf(to)
	}
	if b.plan.kindOf(scenario) == oneName {
		return roomOf(oneName, int(to.Seat), 0), AppendClientName(buf, int(to.Seat))
	}
	return roomOf(oneLink, int(to.Seat), to.Visit), append(buf, to.ID...)
}
