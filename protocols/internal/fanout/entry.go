package fanout

import "math/bits"

// maxSpareEntries limits the free list that remains after a burst.
const maxSpareEntries = 4096

// An entry is one tracker's state for a message.
type entry struct {
	notice
	audience  *audience
	owed      []uint64 // a bit for each member that has yet to receive it
	left      int
	request   uint64 // the send's request ID, in the sender's tracker until accepted; else 0
	delivered bool
	withdrawn bool

	previous, next *entry
}

func (e *entry) owe(index int) {
	for len(e.owed) <= index/64 {
		e.owed = append(e.owed, 0)
	}
	e.owed[index/64] |= 1 << (index % 64)
	e.left++
}

func (e *entry) owes(index int32) bool {
	return int(index/64) < len(e.owed) && e.owed[index/64]&(1<<(index%64)) != 0
}

func (e *entry) clear(index int32) {
	e.owed[index/64] &^= 1 << (index % 64)
	e.left--
}

// owing yields the indices of members yet to receive the message. They may be cleared meanwhile.
func (e *entry) owing(yield func(index int32) bool) {
	for i, word := range e.owed {
		for ; word != 0; word &= word - 1 {
			if !yield(int32(i*64 + bits.TrailingZeros64(word))) {
				return
			}
		}
	}
}

// entries holds a tracker's messages in the order in which it learnt of them.
type entries struct {
	byKey map[Key]*entry
	ring  entry // its next is the oldest
	spare []*entry
}

func (es *entries) init() {
	es.byKey = map[Key]*entry{}
	es.ring.previous, es.ring.next = &es.ring, &es.ring
}

func (es *entries) add(n notice, r *audience) *entry {
	var e *entry
	if last := len(es.spare) - 1; last >= 0 {
		e, es.spare = es.spare[last], es.spare[:last]
	} else {
		e = new(entry)
	}
	*e = entry{notice: n, audience: r, owed: e.owed[:0], previous: es.ring.previous, next: &es.ring}
	e.previous.next, e.next.previous = e, e
	es.byKey[n.Key] = e
	return e
}

func (es *entries) remove(e *entry) {
	e.previous.next, e.next.previous = e.next, e.previous
	e.previous, e.next, e.audience = nil, nil, nil
	delete(es.byKey, e.Key)
	if len(es.spare) < maxSpareEntries {
		es.spare = append(es.spare, e)
	}
}

// all yields the entries, oldest first. The current one may be removed.
func (es *entries) all(yield func(*entry) bool) {
	for e := es.ring.next; e != &es.ring; {
		next := e.next
		if !yield(e) {
			return
		}
		e = next
	}
}
