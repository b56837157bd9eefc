// Package slot works out which slot of a Redis cluster holds a key.
package slot

import (
	"strconv"
	"strings"
)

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
func hashed(key string) (from, to int) {
	if open := strings.IndexByte(key, '{'); open >= 0 {
		if length := strings.IndexByte(key[open+1:], '}'); length > 0 {
			return open + 1, open + 1 + length
		}
	}
	return 0, len(key)
}

// Of returns the slot of a key.
func Of(key string) int {
	from, to := hashed(key)
	return int(update(0, key[from:to]) % Count)
}

// A Hasher finds the slots of keys that differ only in a number. The text before
// the number is hashed once.
type Hasher struct {
	crc   uint16
	width int
	after string
	fixed bool // the number lies outside the hash tag
}

// Fixed returns a hasher that gives the slot of key for every number.
func Fixed(key string) Hasher { return Hasher{crc: uint16(Of(key)), fixed: true} }

// Around returns the hasher for keys made of before, a number and after. Zeros
// pad the number to width digits.
func Around(before string, width int, after string) Hasher {
	sample, number := before+"0"+after, len(before)
	from, to := hashed(sample)
	if number < from || number >= to {
		return Fixed(sample)
	}
	return Hasher{crc: update(0, sample[from:number]), width: width, after: sample[number+1 : to]}
}

// IsFixed reports whether all the keys share a slot.
func (h *Hasher) IsFixed() bool { return h.fixed }

// Slot returns the slot of the key with this number.
func (h *Hasher) Slot(number uint64) int {
	if h.fixed {
		return int(h.crc)
	}
	var scratch [20]byte
	crc, digits := h.crc, strconv.AppendUint(scratch[:0], number, 10)
	for range h.width - len(digits) {
		crc = update(crc, "0")
	}
	return int(update(update(crc, digits), h.after) % Count)
}
