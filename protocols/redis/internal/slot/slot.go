// Package slot works out which slot of a Redis cluster holds a key.
package slot

import "fmt"

// Count is the number of slots in a cluster.
const Count = 16384

// crcTable is for CRC-16/XMODEM.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
		table[i] = crc
	}
	return table
}()

func update[Text string | []byte](crc uint16, text Text) uint16 {
	for i := range len(text) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^text[i]]
	}
	return crc
}

// hashed returns the part of a key that decides its slot: its hash tag, or all of it.
func hashed[Text string | []byte](key Text) (from, to int) {
	for i := range len(key) {
		switch {
		case key[i] == '{' && from == 0:
			from = i + 1
		case key[i] == '}' && from > 0:
			if i == from { // an empty tag is none
				return 0, len(key)
			}
			return from, i
		}
	}
	return 0, len(key)
}

// Of returns the slot of a key.
func Of[Text string | []byte](key Text) int {
	from, to := hashed(key)
	return int(update(0, key[from:to]) % Count)
}

// A Hasher finds the slots of keys that differ only in a number below 10^18.
//
// Among keys of one length a CRC is linear, so each group of three digits changes
// it by an amount that does not depend on the others. Those amounts are tabulated,
// so no key is formatted just to be hashed.
type Hasher struct {
	groups []group // the lowest first; none if all keys share a slot
	fixed  int
}

type group struct {
	leading [1000]uint16 // the CRC of the key that has only zeros after this group
	inner   [1000]uint16 // what this group changes in the CRC of a longer key
}

// Fixed returns a hasher that gives the slot of key for every number.
func Fixed(key string) Hasher { return Hasher{fixed: Of(key)} }

// Around returns the hasher for keys made of before, a number and after. Zeros
// pad the number to width digits.
func Around(before string, width int, after string) Hasher {
	sample, at := before+"0"+after, len(before)
	from, to := hashed(sample)
	if at < from || at >= to {
		return Fixed(sample)
	}
	start := update(0, sample[from:at])
	crc := func(number uint64) uint16 {
		return update(start, fmt.Sprintf("%0*d%s", width, number, sample[at+1:to]))
	}
	groups := make([]group, 6)
	for i, unit := 0, uint64(1); i < len(groups); i, unit = i+1, unit*1000 {
		longer := crc(1000 * unit)
		for digits := range uint64(1000) {
			groups[i].leading[digits] = crc(digits * unit)
			groups[i].inner[digits] = crc((1000+digits)*unit) ^ longer
		}
	}
	return Hasher{groups: groups}
}

// IsFixed reports whether all the keys share a slot.
func (h *Hasher) IsFixed() bool { return h.groups == nil }

// Slot returns the slot of the key with this number.
func (h *Hasher) Slot(number uint64) int {
	if h.IsFixed() {
		return h.fixed
	}
	var crc uint16
	i := 0
	for ; number >= 1000; i, number = i+1, number/1000 {
		crc ^= h.groups[i].inner[number%1000]
	}
	return int((crc ^ h.groups[i].leading[number]) % Count)
}
