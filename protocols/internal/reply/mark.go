// Package reply matches messages to requests on a connection where the target may also send unsolicited ones. A
// [IDMatcher] matches by an id in the message. A [FIFOMatcher] matches by position, and counts the signs of a mismatch.
package reply

import (
	"bytes"
	"math/rand/v2"

	"github.com/knee/knee/engine/protocol"
)

// A mark is a prefix and 64 bits in base 32. It needs no escaping in JSON or a URL.
// The first byte of the prefix occurs nowhere else in it, so a search never backtracks.
const (
	markPrefix = "_ID"
	markDigits = "0123456789abcdefghijklmnopqrstuv"

	// MarkSize is the size of a mark.
	MarkSize = len(markPrefix) + 13
)

// An IDMatcher writes and resolves the marks of one shard's requests.
type IDMatcher struct {
	shard protocol.Shard
	salt  uint64
}

// NewIDMatcher returns the marker of a shard.
func NewIDMatcher(shard protocol.Shard) IDMatcher { return IDMatcher{shard, rand.Uint64()} }

// key differs between connections, shards and runs. Request ids alone do not, and a
// chat server sends each connection the marks of all the others.
func (m IDMatcher) key(slot int32) uint64 { return m.salt ^ uint64(slot)*0x9e3779b97f4a7c15 }

// Append appends the mark of a request that the connection in slot sends.
func (m IDMatcher) Append(buf []byte, slot int32, r *protocol.Request) []byte {
	buf = append(buf, markPrefix...)
	for value, shift := r.ID^m.key(slot), 60; shift >= 0; shift -= 5 {
		buf = append(buf, markDigits[value>>shift&31])
	}
	return buf
}

// Find reads on to the first mark of a request in flight on the connection in slot.
// It returns that request and the data behind the mark, or nil.
func (m IDMatcher) Find(s *Scanner, slot int32, data []byte) (r *protocol.Request, rest []byte) {
	for r == nil {
		var found bool
		if data, found = s.next(data); !found {
			return nil, nil
		}
		r = m.shard.Find(s.value ^ m.key(slot))
	}
	return r, data
}

// A Scanner is the state of a search for marks in one message, which may come in pieces.
type Scanner struct {
	value uint64
	have  uint8 // bytes of the current mark

	// Marked is set once the message has held a mark, even another connection's.
	Marked bool
}

func (s *Scanner) next(data []byte) (rest []byte, found bool) {
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case int(s.have) < len(markPrefix) && c == markPrefix[s.have]:
			s.value = 0
		case int(s.have) >= len(markPrefix) && '0' <= c && c <= '9':
			s.value = s.value<<5 | uint64(c-'0')
		case int(s.have) >= len(markPrefix) && 'a' <= c && c <= 'v':
			s.value = s.value<<5 | uint64(c-'a'+10)
		default:
			skip := bytes.IndexByte(data[i:], markPrefix[0])
			if s.have = 0; skip < 0 {
				return nil, false
			}
			i += skip
		}
		if s.have++; int(s.have) == MarkSize {
			s.have, s.Marked = 0, true
			return data[i+1:], true
		}
	}
	return nil, false
}
