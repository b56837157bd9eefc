package fanout

import (
	"math/bits"
	"sync"
)

// maxProbes bounds the search for a partner while most connections are down.
const maxProbes = 256

// A directoryUpdate says that a connection has opened or closed.
type directoryUpdate struct {
	Slot       int32
	Generation uint32
	ID         string
	Open       bool
}

// A directory lists the connections of all shards and agents, by slot.
type directory struct {
	seed uint64

	mu    sync.RWMutex
	slots []listed // trimmed so that the last is open
}

type listed struct {
	directoryUpdate
	agent int
}

func (d *directory) apply(agent int, change directoryUpdate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch slot := int(change.Slot); {
	case slot < 0 || slot >= maxSlots:
	case change.Open:
		d.slots = append(d.slots, make([]listed, max(0, slot+1-len(d.slots)))...)
		d.slots[slot] = listed{change, agent}
	case slot < len(d.slots) && d.slots[slot].Generation == change.Generation:
		d.slots[slot] = listed{}
		d.trim()
	}
}

func (d *directory) trim() {
	for len(d.slots) > 0 && !d.slots[len(d.slots)-1].Open {
		d.slots = d.slots[:len(d.slots)-1]
	}
}

// size is one more than the highest slot that is open.
func (d *directory) size() int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return len(d.slots)
}

// dropAgent removes all of an agent's connections.
func (d *directory) dropAgent(agent int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for slot := range d.slots {
		if d.slots[slot].agent == agent {
			d.slots[slot] = listed{}
		}
	}
	d.trim()
}

func (d *directory) ofAgent(agent int) (own []directoryUpdate) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, l := range d.slots {
		if l.Open && l.agent == agent {
			own = append(own, l.directoryUpdate)
		}
	}
	return own
}

// groupFor picks a sender's group. Senders have the lowest slots, so they are spread over all groups.
func (d *directory) groupFor(slot, size int) int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	group := slot % max(1, (len(d.slots)+size-1)/size)
	for member := group * size; member < min(group*size+min(size, maxProbes), len(d.slots)); member++ {
		if d.slots[member].Open {
			return group
		}
	}
	return slot / size
}

// partnerOf returns the next open connection in a shuffled ring, so that each connection has
// one sender. A lone connection is its own partner.
func (d *directory) partnerOf(sender directoryUpdate) directoryUpdate {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if int(sender.Slot) >= len(d.slots) {
		return sender
	}
	circle := shuffle{seed: d.seed, size: uint32(len(d.slots))}
	place := circle.apply(uint32(sender.Slot), true)
	for range min(maxProbes, len(d.slots)) {
		place = (place + 1) % circle.size
		if partner := d.slots[circle.apply(place, false)]; partner.Open {
			return partner.directoryUpdate
		}
	}
	if own := d.slots[sender.Slot]; own.Open {
		return own.directoryUpdate
	}
	return sender
}

// A shuffle is a permutation of the numbers below size. It is a Feistel network, so
// that it needs no table that every new connection would invalidate.
type shuffle struct {
	seed uint64
	size uint32
}

func (s shuffle) apply(n uint32, inverse bool) uint32 {
	const rounds = 4
	half := (bits.Len32(s.size) + 1) / 2
	mask := uint32(1)<<half - 1
	for {
		left, right := n>>half, n&mask
		for round := range uint64(rounds) {
			if inverse {
				round = rounds - 1 - round
			}
			high, low := bits.Mul64(s.seed^(round+1)<<32^uint64(right), 0x9e3779b97f4a7c15)
			left, right = right, left^uint32((high^low)*0xbf58476d1ce4e5b9>>32)&mask
		}
		if n = right<<half | left; n < s.size {
			return n
		}
	}
}
