package traffic

import (
	"slices"

	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

// maxIndexed bounds the memory and time of a slotIndex.
const maxIndexed = 1 << 22

// A KeyFinder asks the server which arguments of a request are keys. known is
// false if it would not say.
type KeyFinder func(arguments []any) (keys []string, known bool)

// place makes the command ready for a cluster, where its first key decides its slot.
// That need not be a placeholder: in "SADD set __key__" it is not.
func (c *Command) place(find KeyFinder) {
	at := c.firstKey(find)
	if at <= 0 {
		return
	}
	a := c.arguments[at]
	if a.kind != key {
		c.hasher = new(slot.Fixed(a.text))
		return
	}
	c.hasher, c.routedKey = new(slot.Around(a.text, c.width, a.after)), a.nth
	if c.sameSlot && !c.hasher.IsFixed() {
		c.slotKeys, c.positions = newSlotIndex(c.hasher, c.keys), 1
	}
}

// firstKey returns the position of the first key among the arguments, or 0 or less.
func (c *Command) firstKey(find KeyFinder) int {
	sample := c.Arguments(Choice{Key: c.keys.First})
	for i, a := range c.arguments {
		if a.kind == data {
			sample[i] = ""
		}
	}
	found, known := find(sample)
	if known && len(found) == 0 {
		return 0
	}
	if known {
		if at := slices.Index(sample[1:], any(found[0])); at >= 0 {
			return at + 1
		}
	}
	if at := slices.IndexFunc(c.arguments, func(a argument) bool { return a.kind == key }); at > 0 {
		return at
	}
	return min(len(c.arguments)-1, 1)
}

// Slot returns the slot of a request. Those without a key spread over all slots.
func (c *Command) Slot(choice Choice) int {
	if c.hasher == nil {
		random := choice.stream()
		return int(random.Below(slot.Count))
	}
	return c.hasher.Slot(c.key(choice, c.routedKey))
}

// A slotIndex lists the keys of each slot, so that an MGET can stay within one.
// Of a very large range it lists an even sample.
type slotIndex struct {
	first, stride uint64
	slots         [slot.Count][]uint32 // in strides from first
}

func newSlotIndex(hasher *slot.Hasher, all keys.Range) *slotIndex {
	index := &slotIndex{first: all.First, stride: (all.Len()-1)/maxIndexed + 1}
	for i, number := uint32(0), all.First; number <= all.Last; i, number = i+1, number+index.stride {
		list := &index.slots[hasher.Slot(number)]
		*list = append(*list, i)
	}
	return index
}

// sameSlot returns a request's nth key, from the slot of its first. Keys repeat only
// when the slot has too few.
func (x *slotIndex) sameSlot(choice Choice, inSlot int, nth uint64) uint64 {
	list := x.slots[inSlot]
	if len(list) == 0 {
		return choice.Key
	}
	own, _ := slices.BinarySearch(list, uint32((choice.Key-x.first)/x.stride))
	return x.first + uint64(list[(uint64(own)+nth)%uint64(len(list))])*x.stride
}
