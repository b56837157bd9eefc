package fanout

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"
	"sync"
	"time"
)

const (
	// intervalPerAgent spaces out the batches of a large fleet, since every agent reads them all.
	intervalPerAgent = 4 * time.Millisecond
	// maxBatch is far below NATS's default maximum payload.
	maxBatch   = 128 << 10
	noticeSize = 64
	smallSize  = 16
)

// A batch is what an agent tells the others in one interval.
type batch struct {
	Number  uint64 // from 1, so that a reader notices a missing one
	Updates []update
	Acks    []ack
	// Fresh means that Listings replace all earlier ones of this agent. Missed names agents that should send such a batch.
	Fresh    bool
	Listings []directoryUpdate
	Missed   []int

	size int
}

// A relay carries updates, acknowledgements and listings between agents.
type relay struct {
	trackers *TrackerSet
	interval time.Duration

	mu      sync.Mutex
	batches []batch
	written uint64
	peers   map[int]*peer
	relist  bool
}

type peer struct {
	number  uint64
	lastAt  time.Duration
	stale   bool // its listings are incomplete
	askedAt time.Duration
}

func newRelay(trackers *TrackerSet) *relay {
	_, agents := trackers.run.Agent()
	return &relay{trackers: trackers, interval: time.Duration(agents) * intervalPerAgent, peers: map[int]*peer{}}
}

// silenceLimit is how long an agent may be silent before it counts as lost.
func (r *relay) silenceLimit() time.Duration { return 3*time.Second + 2*r.interval }

// draft returns a batch that can take this many more bytes. The caller holds mu.
func (r *relay) draft(size int) *batch {
	if len(r.batches) == 0 || r.batches[len(r.batches)-1].size+size > maxBatch {
		r.batches = append(r.batches, batch{})
	}
	last := &r.batches[len(r.batches)-1]
	last.size += size
	return last
}

func (r *relay) addUpdate(out update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add := func(part update) {
		b := r.draft((1+len(part.Notices))*noticeSize + len(part.Withdrawn)*smallSize)
		b.Updates = append(b.Updates, part)
	}
	const most = maxBatch / noticeSize
	for len(out.Notices) > most {
		next := out.Notices[most]
		add(update{Origin: out.Origin, From: out.From, To: next.Key.Seq, Notices: out.Notices[:most], Until: next.Sent})
		out.From, out.Notices = next.Key.Seq, out.Notices[most:]
	}
	add(out)
}

func (r *relay) addAck(a ack) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.draft(noticeSize)
	b.Acks = append(b.Acks, a)
}

func (r *relay) addListing(change directoryUpdate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draftListing(change)
}

func (r *relay) draftListing(change directoryUpdate) {
	b := r.draft(smallSize + len(change.ID))
	b.Listings = append(b.Listings, change)
}

func (r *relay) keepSending(ctx context.Context) {
	ticker := time.NewTicker(r.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.flush()
		case <-ctx.Done():
			return
		}
	}
}

func (r *relay) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trackers.directory != nil {
		r.repairDirectory(r.trackers.directory)
	}
	var encoded bytes.Buffer
	for _, b := range r.batches {
		r.written++
		b.Number = r.written
		encoded.Reset()
		if gob.NewEncoder(&encoded).Encode(b) == nil {
			r.trackers.run.Peers().Broadcast(encoded.Bytes())
		}
	}
	r.batches = nil
}

// repairDirectory makes up for lost batches and lost agents.
func (r *relay) repairDirectory(d *directory) {
	now := r.trackers.run.Now()
	for agent, p := range r.peers {
		switch {
		case now-p.lastAt > r.silenceLimit():
			d.dropAgent(agent)
			delete(r.peers, agent)
		case p.stale && (p.askedAt == 0 || now-p.askedAt > time.Second+2*r.interval):
			b := r.draft(smallSize)
			b.Missed, p.askedAt = append(b.Missed, agent), now
		}
	}
	if r.relist {
		r.relist, r.batches = false, append(r.batches, batch{Fresh: true})
		for _, own := range d.ofAgent(r.trackers.agent) {
			r.draftListing(own)
		}
	}
}

func (r *relay) receive(agent int, message []byte) {
	var in batch
	if gob.NewDecoder(bytes.NewReader(message)).Decode(&in) != nil {
		return
	}
	for _, b := range in.Updates {
		r.trackers.distribute(b)
	}
	for _, a := range in.Acks {
		if from := a.Key.Origin; from.agent() == r.trackers.agent && from.shard() < len(r.trackers.localMailboxes()) {
			r.trackers.forward(a)
		}
	}
	if d := r.trackers.directory; d != nil {
		if wasStale := r.recordBatch(agent, in); wasStale && in.Fresh {
			d.dropAgent(agent)
		}
		for _, change := range in.Listings {
			d.apply(agent, change)
		}
	}
}

// recordBatch records a batch's arrival, and reports whether any before it is missing.
func (r *relay) recordBatch(agent int, in batch) (stale bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[agent]
	if p == nil {
		p = new(peer)
		r.peers[agent] = p
	}
	stale = p.stale || in.Number != p.number+1
	p.number, p.lastAt, p.stale = in.Number, r.trackers.run.Now(), stale && !in.Fresh
	r.relist = r.relist || slices.Contains(in.Missed, r.trackers.agent)
	return stale
}
