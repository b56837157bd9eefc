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

// A TrackerSet joins the trackers of one workload, in this process and on other agents.
type TrackerSet struct {
	plan        *Scenarios
	run         protocol.Run
	agent       int
	runID       uint32
	kinds       []audienceKind // that the plan uses
	queue       bool           // the scenario is Stream
	generations atomic.Uint32

	directory *directory // nil if the plan needs none
	relay     *relay     // nil outside a fleet

	once      sync.Once
	mailboxes atomic.Pointer[[]mailbox] // by shard
}

// NewTrackerSet starts a set that lasts until ctx ends. target keeps apart the
// tags of two workloads in one run.
func NewTrackerSet(ctx context.Context, run protocol.Run, plan *Scenarios, target string) *TrackerSet {
	x := &TrackerSet{plan: plan, run: run, runID: rand.Uint32(), queue: plan.Has(Stream)}
	x.agent, _ = run.Agent()
	x.generations.Store(rand.Uint32())
	for _, part := range plan.Mix {
		if kind := plan.kindOf(part.Scenario); !slices.Contains(x.kinds, kind) {
			x.kinds = append(x.kinds, kind)
		}
	}
	if plan.Has(Connection, User) || plan.Has(Group, Stream) && !plan.OwnGroup && plan.Groups == 0 || plan.SkipSender {
		x.directory = &directory{seed: run.Seed()}
	}
	if run.Peers() != nil {
		x.runID = crc32.Update(uint32(run.Seed()^run.Seed()>>32), castagnoli, []byte(target))
		x.relay = newRelay(x)
		run.Peers().Listen(x.relay.receive)
		go x.relay.keepSending(ctx)
	}
	return x
}

// NewTracker returns the tracker of a shard.
func (x *TrackerSet) NewTracker(shard protocol.Shard) *Tracker {
	index, shards := shard.Index()
	x.once.Do(func() { x.mailboxes.Store(new(make([]mailbox, shards))) })
	t := &Tracker{
		TrackerSet: x, shard: shard, self: originOf(x.agent, index), timeout: x.run.Timeout(),
		tags: tagger{run: x.runID}, audiences: map[audienceID]*audience{}, latest: -1,
		origins: map[originID]*peerTracker{}, mail: &x.localMailboxes()[index],
	}
	t.entries.init()
	_, agents := x.run.Agent()
	for agent := range agents {
		t.origins[originOf(agent, 0)] = &peerTracker{lastAt: x.run.Now()}
	}
	for other := range shards {
		t.origins[originOf(x.agent, other)] = new(peerTracker)
	}
	delete(t.origins, t.self)
	readAcks := t.readAcks
	t.mail.open(func() { shard.Post(readAcks) })
	return t
}

func (x *TrackerSet) localMailboxes() []mailbox {
	if mailboxes := x.mailboxes.Load(); mailboxes != nil {
		return *mailboxes
	}
	return nil
}

// distribute gives an update to the trackers of this process.
func (x *TrackerSet) distribute(in update) {
	mailboxes := x.localMailboxes()
	for shard := range mailboxes {
		if originOf(x.agent, shard) != in.Origin {
			mailboxes[shard].addUpdate(in)
		}
	}
}

// forward takes an acknowledgement to the tracker that sent the message.
func (x *TrackerSet) forward(a ack) {
	if key, mailboxes := a.Key, x.localMailboxes(); key.Origin.agent() == x.agent && key.Origin.shard() < len(mailboxes) {
		mailboxes[key.Origin.shard()].addAck(a)
	} else if x.relay != nil {
		x.relay.addAck(a)
	}
}

func (x *TrackerSet) nextGeneration() uint32 { return x.generations.Add(1) % (1 << generationBits) }

// list updates every agent's directory when one of this agent's connections opens or closes.
func (x *TrackerSet) list(change directoryUpdate) {
	if x.directory == nil {
		return
	}
	x.directory.apply(x.agent, change)
	if x.relay != nil {
		x.relay.addListing(change)
	}
}

// grace is how long other agents may go on addressing a connection that is leaving.
func (x *TrackerSet) grace() time.Duration {
	if x.directory == nil || x.relay == nil {
		return 0
	}
	return 2*x.relay.interval + 500*time.Millisecond
}

func (p *Scenarios) kindOf(scenario Scenario) audienceKind {
	switch {
	case scenario == Broadcast:
		return everyone
	case scenario == Group, scenario == Stream:
		return oneGroup
	case scenario == User || p.ByName:
		return oneName
	}
	return oneConnection
}

// address chooses the audience for a member's message, and appends its name to buf.
func (t *Tracker) address(m *Member, scenario Scenario, buf []byte) (audienceID, []byte) {
	to := directoryUpdate{Slot: m.slot, Generation: m.generation}
	switch scenario {
	case Broadcast:
		return audienceOf(everyone, 0, 0), append(buf, EveryoneName...)
	case Group, Stream:
		group := t.plan.GroupOf(int(m.slot))
		if !t.plan.OwnGroup && t.plan.Groups == 0 {
			group = t.directory.groupFor(int(m.slot), t.plan.GroupSize)
		}
		return audienceOf(oneGroup, group, 0), AppendGroupName(buf, group)
	case Connection, User:
		to = t.directory.partnerOf(to)
	}
	if t.plan.kindOf(scenario) == oneName {
		return audienceOf(oneName, int(to.Slot), 0), AppendClientName(buf, int(to.Slot))
	}
	return audienceOf(oneConnection, int(to.Slot), to.Generation), append(buf, to.ID...)
}
