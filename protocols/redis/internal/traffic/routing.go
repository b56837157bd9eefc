package traffic

import (
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

// maxIndexed bounds the memory and time of a slotIndex.
const maxIndexed = 1 << 22

// A KeyFinder asks the server for the index of a command's first key, which is 0
// if it has none. known is false if the server would not say.
type KeyFinder func(words []string) (index int, known bool)

// locateKey makes the command ready for a cluster, where its first key decides its slot.
// That need not be a placeholder: in "SADD set __key__" it is not.
func (c *Command) locateKey(find KeyFinder) {
	for _, arguments := range c.commands {
		if c.routed == nil && len(arguments) > 1 {
			c.routed = firstKey(arguments, find)
		}
	}
	switch a := c.routed; {
	case a == nil, a.kind == templated:
	case a.kind == literal:
		c.hasher = new(slot.Fixed(a.text))
	default:
		c.hasher = new(slot.Around(a.text, c.width, a.after))
		if (c.sameSlot || c.Replies() > 1 && c.positions > 1 && c.keysAreAlike()) && !c.hasher.IsFixed() {
			c.slotKeys, c.positions = newSlotIndex(c.hasher, c.keys), 1
		}
	}
}

// firstKey returns the argument that decides a command's slot, or nil.
func firstKey(arguments []argument, find KeyFinder) *argument {
	// The server answers with keys, not indexes. So each argument that varies is
	// given a text that no other has, and two equal words are in the same slot.
	words := make([]string, len(arguments))
	for i, a := range arguments {
		if words[i] = a.text; a.kind != literal {
			words[i] = "\x00argument " + strconv.Itoa(i)
		}
	}
	at, known := find(words)
	// A placeholder may be the number of keys, which the server has taken for 0. The first
	// key follows that number whatever it is, and without keys any primary will do.
	for i := 1; known && at == 0 && i < len(words)-1; i++ {
		if arguments[i].kind == templated {
			if key, _ := find(slices.Concat(words[:i], []string{"1"}, words[i+1:])); key > 0 {
				at = i + 1
			}
		}
	}
	if !known {
		at = usualKeyIndex(words)
	}
	if at <= 0 || at >= len(words) || arguments[at].kind == data || arguments[at].kind == expiry {
		return nil
	}
	return &arguments[at]
}

// Routed reports whether a key decides the slot.
func (c *Command) Routed() bool { return c.routed != nil }

// usualKeyIndex is where Redis's own commands have their first key.
func usualKeyIndex(words []string) int {
	afterCount := func(at int) int {
		if at >= len(words) || words[at] == "0" {
			return 0
		}
		return at + 1
	}
	switch strings.ToUpper(words[0]) {
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "FCALL", "FCALL_RO", "BLMPOP", "BZMPOP":
		return afterCount(2)
	case "ZUNION", "ZINTER", "ZDIFF", "ZINTERCARD", "SINTERCARD", "LMPOP", "ZMPOP", "MSETEX":
		return afterCount(1)
	case "XREAD", "XREADGROUP":
		return afterReadOption(words, "STREAMS")
	case "OBJECT", "MEMORY", "XINFO", "XGROUP", "BITOP":
		return 2
	}
	return 1
}

// afterReadOption returns the index of the word after an option of XREAD or XREADGROUP,
// or 0. A group, a consumer or a stream may have the name of an option.
func afterReadOption(words []string, name string) int {
	for i := 1; i < len(words); i++ {
		switch strings.ToUpper(words[i]) {
		case name:
			return i + 1
		case "GROUP":
			i += 2
		case "STREAMS":
			return 0
		}
	}
	return 0
}

// Slot returns the slot of a request. Those without a key spread over all slots.
// A templated key is written into scratch to be hashed.
func (c *Command) Slot(choice Choice, scratch *[]byte) int {
	switch {
	case c.hasher != nil:
		return c.hasher.Slot(c.key(choice, c.routed.nth))
	case c.routed != nil:
		*scratch = c.appendText((*scratch)[:0], c.routed, choice, nil)
		return slot.Of(*scratch)
	}
	random := choice.stream()
	return int(random.Below(slot.Count))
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
