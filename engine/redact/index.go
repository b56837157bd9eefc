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
	// A number before the colon is a status or a close code, which a column of ids may hold too.
	own, _, _ := strings.Cut(text, ": ")
	return x.mask(text, func(value string) int {
		if len(value) <= 4 && strings.Trim(value, "(0123456789") == "" && strings.Contains(own, value) {
			return len(value)
		}
		return 0
	})
}

// HideInPaths is Hide for a sentence of knee's own, in which only a path or a URL can quote the target.
func (x *Index) HideInPaths(text string) string {
	return x.mask(text, func(value string) int {
		if !strings.Contains(value, "/") {
			return len(value)
		}
		return x.beforeValues(value)
	})
}

// hideValues is Hide for a part of a message, which may be a URL or a form.
func (x *Index) hideValues(text string, isURL bool) string {
	if isURL {
		parameters := strings.Split(text, "&")
		for i, parameter := range parameters {
			parameters[i] = x.mask(parameter, x.beforeValues)
		}
		return strings.Join(parameters, "&")
	}
	return x.mask(text, func(value string) int {
		if strings.HasPrefix(value, ":") { // as before a number in JSON
			return 1
		}
		return 0
	})
}

// beforeValues returns the length of the segments and parameters of a URL that come before any value.
func (x *Index) beforeValues(url string) (length int) {
	for at := 0; at < len(url) && !x.begins(url[at:]); at++ {
		if strings.IndexByte("/?&=", url[at]) >= 0 {
			if x.holdsInAnyForm(url[length:at]) || x.begins(Unescape(url[length:])) {
				break
			}
			length = at + 1
		}
	}
	return length
}

// mask masks each piece of text that holds a value, except for its first shown(value) bytes.
func (x *Index) mask(text string, shown func(value string) int) string {
	if x == nil || len(x.keys()) == 0 {
		return text
	}
	return chunk.ReplaceAllStringFunc(text, func(piece string) string {
		value := strings.TrimRight(piece, ":,.;)]}")
		if CommonWord(value) || !x.holdsInAnyForm(piece) {
			return piece
		}
		if n := shown(value); n < len(value) {
			return piece[:n] + Mask + piece[len(value):]
		}
		return piece
	})
}

func (x *Index) holdsInAnyForm(text string) bool {
	return x.holds(text) || slices.ContainsFunc(decodings(text), x.holds)
}

func (x *Index) has(key uint64) bool {
	_, found := slices.BinarySearch(x.keys(), key)
	return found
}

// begins reports whether text begins with one of the longer values.
func (x *Index) begins(text string) bool { return len(text) >= prefixLength && x.has(keyOf(text)) }

func (x *Index) holds(text string) bool {
	for at := range len(text) {
		if x.begins(text[at:]) {
			return true
		}
	}
	return !eachKey(text, func(key uint64, _ string) bool { return !x.has(key) }) ||
		slices.ContainsFunc(words(text), func(word string) bool { return len(word) >= shortSecret && !CommonWord(word) && x.has(keyOf(word)) })
}

// eachKey gives yield the key of each value in text, with the text after the value, and reports
// whether yield took them all. It assumes no file format: a value begins after any separator. A short
// one gets a second key that runs past the next separator, in case that is part of it.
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
