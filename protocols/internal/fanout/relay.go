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
	// beatPerAgent slows the letters of a large fleet, in which all read them all.
	beatPerAgent = 4 * time.Millisecond
	// maxLetter is far below what a NATS server takes by default.
	maxLetter    = 128 << 10
	noticeWeight = 64
	smallWeight  = 16
)

// A letter is what an agent tells the others in one beat.
type letter struct {
	Number    uint64 // from 1, so that a reader notices a missing one
	Bulletins []bulletin
	Acks      []Key
	// Fresh voids the writer's earlier listings. Missed names the agents that should send such a letter.
	Fresh    bool
	Listings []listing
	Missed   []int

	weight int
}

// A relay carries bulletins, acknowledgements and listings between agents.
type relay struct {
	ledger *Ledger
	beat   time.Duration

	mu      sync.Mutex
	letters []letter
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

func newRelay(ledger *Ledger) *relay {
	_, agents := ledger.run.Agent()
	return &relay{ledger: ledger, beat: time.Duration(agents) * beatPerAgent, peers: map[int]*peer{}}
}

// patience is the silence after which an agent is not waited for, nor sent to.
func (r *relay) patience() time.Duration { return 3*time.Second + 2*r.beat }

// draft returns a letter that has room for this much more. The caller holds mu.
func (r *relay) draft(weight int) *letter {
	if len(r.letters) == 0 || r.letters[len(r.letters)-1].weight+weight > maxLetter {
		r.letters = append(r.letters, letter{})
	}
	last := &r.letters[len(r.letters)-1]
	last.weight += weight
	return last
}

func (r *relay) addBulletin(out bulletin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add := func(part bulletin) {
		l := r.draft((1+len(part.Notices))*noticeWeight + len(part.Withdrawn)*smallWeight)
		l.Bulletins = append(l.Bulletins, part)
	}
	const most = maxLetter / noticeWeight
	for len(out.Notices) > most {
		next := out.Notices[most]
		add(bulletin{Origin: out.Origin, From: out.From, To: next.Key.Seq, Notices: out.Notices[:most], Until: next.Sent})
		out.From, out.Notices = next.Key.Seq, out.Notices[most:]
	}
	add(out)
}

func (r *relay) addAck(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.draft(smallWeight)
	l.Acks = append(l.Acks, key)
}

func (r *relay) addListing(change listing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draftListing(change)
}

func (r *relay) draftListing(change listing) {
	l := r.draft(smallWeight + len(change.ID))
	l.Listings = append(l.Listings, change)
}

func (r *relay) keepSending(ctx context.Context) {
	ticker := time.NewTicker(r.beat)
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
	if r.ledger.directory != nil {
		r.mendDirectory(r.ledger.directory)
	}
	var encoded bytes.Buffer
	for _, l := range r.letters {
		r.written++
		l.Number = r.written
		encoded.Reset()
		if gob.NewEncoder(&encoded).Encode(l) == nil {
			r.ledger.run.Peers().Broadcast(encoded.Bytes())
		}
	}
	r.letters = nil
}

// mendDirectory makes up for lost letters and lost agents.
func (r *relay) mendDirectory(d *directory) {
	now := r.ledger.run.Now()
	for agent, p := range r.peers {
		switch {
		case now-p.lastAt > r.patience():
			d.dropAgent(agent)
			delete(r.peers, agent)
		case p.stale && (p.askedAt == 0 || now-p.askedAt > time.Second+2*r.beat):
			l := r.draft(smallWeight)
			l.Missed, p.askedAt = append(l.Missed, agent), now
		}
	}
	if r.relist {
		r.relist, r.letters = false, append(r.letters, letter{Fresh: true})
		for _, own := range d.ofAgent(r.ledger.agent) {
			r.draftListing(own)
		}
	}
}

func (r *relay) receive(agent int, message []byte) {
	var in letter
	if gob.NewDecoder(bytes.NewReader(message)).Decode(&in) != nil {
		return
	}
	for _, b := range in.Bulletins {
		r.ledger.deal(b)
	}
	for _, key := range in.Acks {
		if key.Origin.agent() == r.ledger.agent && key.Origin.shard() < len(r.ledger.boxes()) {
			r.ledger.forward(key)
		}
	}
	if d := r.ledger.directory; d != nil {
		if wasStale := r.note(agent, in); wasStale && in.Fresh {
			d.dropAgent(agent)
		}
		for _, change := range in.Listings {
			d.apply(agent, change)
		}
	}
}

// note records a letter's arrival, and reports whether any before it is missing.
func (r *relay) note(agent int, in letter) (stale bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[agent]
	if p == nil {
		p = new(peer)
		r.peers[agent] = p
	}
	stale = p.stale || in.Number != p.number+1
	p.number, p.lastAt, p.stale = in.Number, r.ledger.run.Now(), stale && !in.Fresh
	r.relist = r.relist || slices.Contains(in.Missed, r.ledger.agent)
	return stale
}
