package redact

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// An Index recognises the values in files, any of which may be a secret: there is
// no telling a password column from another. It keeps only the first bytes of each
// value, so that a million rows take 8 MB a column. A nil Index knows no values.
type Index struct {
	keys func() []uint64 // sorted
}

// NewIndex returns the index of what files returns. It is made when first needed.
func NewIndex(files func() []string) *Index {
	return &Index{sync.OnceValue(func() (keys []uint64) {
		for _, text := range files() {
			eachKey(text, func(key uint64, rest string) bool {
				if !strings.HasPrefix(rest, `":`) { // the name of a JSON field
					keys = append(keys, key)
				}
				return true
			})
		}
		slices.Sort(keys)
		return slices.Clone(slices.Compact(keys))
	})}
}

// Load makes the index now, so that Hide need not wait for it.
func (x *Index) Load() { x.keys() }

// Hide masks each piece of text that holds a value, in any of the forms that the
// function Hide knows.
func (x *Index) Hide(text string) string {
	if x == nil || len(x.keys()) == 0 {
		return text
	}
	// A number before the colon is a status or a close code, which a column of ids may hold too.
	own, _, _ := strings.Cut(text, ": ")
	return chunk.ReplaceAllStringFunc(text, func(piece string) string {
		value := strings.TrimRight(piece, ":,.;)")
		isCode := len(value) <= 4 && strings.Trim(value, "(0123456789") == "" && strings.Contains(own, value)
		if isCode || Ordinary(value) || !x.holds(piece) && !slices.ContainsFunc(decodings(piece), x.holds) {
			return piece
		}
		return Mask + piece[len(value):]
	})
}

func (x *Index) holds(text string) bool {
	has := func(key uint64) bool { _, found := slices.BinarySearch(x.keys(), key); return found }
	for at := 0; at+prefixLength <= len(text); at++ {
		if has(keyOf(text[at:])) {
			return true
		}
	}
	return !eachKey(text, func(key uint64, _ string) bool { return !has(key) }) ||
		slices.ContainsFunc(words(text), func(word string) bool { return len(word) >= shortSecret && !Ordinary(word) && has(keyOf(word)) })
}

// eachKey gives yield the key of each value in text, with the text after the value,
// and reports whether yield took them all. It guesses no format: a value begins
// after any separator, and has a second key in case the next separator is part of it.
func eachKey(text string, yield func(key uint64, rest string) bool) bool {
	for from := 0; from < len(text); {
		to := from
		for to < len(text) && !separators[text[to]] {
			to++
		}
		if to-from >= shortSecret && !yield(keyOf(text[from:to]), text[to:]) {
			return false
		}
		if long := text[from:min(from+prefixLength, len(text))]; to > from && to-from < prefixLength &&
			len(long) == prefixLength && !strings.ContainsAny(long, " \t\r\n\"") && !yield(keyOf(long), text[to:]) {
			return false
		}
		from = to + 1
	}
	return true
}

var separators = func() (is [256]bool) {
	for _, c := range " \t\r\n,;|\"'=&:<>" {
		is[c] = true
	}
	return is
}()

func keyOf(value string) uint64 {
	var start [prefixLength]byte
	copy(start[:], value)
	return binary.BigEndian.Uint64(start[:])
}
