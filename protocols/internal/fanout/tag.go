package fanout

import (
	"bytes"
	"encoding/base64"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/knee/knee/engine/protocol"
)

// A tag is text that needs no escaping in JSON, so it survives any envelope that the target
// puts around the payload.
const (
	tagMark   = "knee"
	tagFields = 39
	tagCheck  = 3
	tagText   = (tagFields + tagCheck) / 3 * 4

	// TagSize is the size of a tag, and so the smallest payload that can be tracked.
	TagSize = len(tagMark) + tagText
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A notice is all that a tracker needs to know of a message.
type notice struct {
	protocol.Stamp
	Key      Key
	Audience audienceID
	Sender   uint32 // its slot
}

// A Key names a message.
type Key struct {
	Origin originID
	Seq    uint64
}

// An originID names a tracker: its agent, and its shard.
type originID uint32

func originOf(agent, shard int) originID { return originID(agent<<16 | shard) }
func (o originID) agent() int            { return int(o >> 16) }
func (o originID) shard() int            { return int(o & 0xffff) }

// A tagger writes and reads the tags of one run, and refuses those of any other.
type tagger struct {
	run uint32
	raw [tagFields + tagCheck]byte
}

func (t *tagger) append(buf []byte, n notice) []byte {
	raw := t.raw[:0]
	put := func(value uint64, size int) {
		for range size {
			raw, value = append(raw, byte(value)), value>>8
		}
	}
	put(uint64(n.Key.Origin), 4)
	put(n.Key.Seq, 5)
	put(uint64(n.Audience), 6)
	put(uint64(n.Sender), 4)
	put(uint64(n.Due), 7)
	put(uint64(n.Sent), 7)
	put(uint64(n.Period), 4)
	put(uint64(n.Op), 2)
	put(t.check(), tagCheck)
	return base64.RawURLEncoding.AppendEncode(append(buf, tagMark...), raw)
}

func (t *tagger) parse(text *[tagText]byte) (n notice, ok bool) {
	if size, err := base64.RawURLEncoding.Decode(t.raw[:], text[:]); err != nil || size != len(t.raw) {
		return n, false
	}
	raw := t.raw[:]
	get := func(size int) (value uint64) {
		for i := range size {
			value |= uint64(raw[i]) << (8 * i)
		}
		raw = raw[size:]
		return value
	}
	n.Key = Key{Origin: originID(get(4)), Seq: get(5)}
	n.Audience, n.Sender = audienceID(get(6)), uint32(get(4))
	n.Due, n.Sent = time.Duration(get(7)), time.Duration(get(7))
	n.Period, n.Op = protocol.Period(get(4)), uint16(get(2))
	return n, get(tagCheck) == t.check()
}

func (t *tagger) check() uint64 {
	return uint64(crc32.Update(t.run, castagnoli, t.raw[:tagFields])) % (1 << (8 * tagCheck))
}

// A finder looks for tags in a message that arrives in pieces.
type finder struct {
	text [tagText]byte
	have uint8 // bytes of the mark, and then of text
}

// next reads on to the end of the next candidate, which is then in text.
func (f *finder) next(data []byte) (rest []byte, found bool) {
	for len(data) > 0 && int(f.have) < len(tagMark) {
		if data[0] == tagMark[f.have] {
			f.have, data = f.have+1, data[1:]
			continue
		}
		start := bytes.IndexByte(data, tagMark[0])
		if f.have = 0; start < 0 {
			return nil, false
		}
		data = data[start:]
	}
	if len(data) == 0 {
		return nil, false
	}
	n := copy(f.text[int(f.have)-len(tagMark):], data)
	f.have += uint8(n)
	return data[n:], int(f.have) == TagSize
}

// retry rescans a false candidate, since a real tag may begin inside it.
func (f *finder) retry() {
	text := f.text
	f.have = 0
	f.next(text[:])
}

// Filler returns size bytes of text. It is random, so that proxies gain little by compressing
// it, and lacks a tag's first letter, so that the search skips it fast.
func Filler(size int) []byte {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijlmnopqrstuvwxyz0123456789"
	random := rand.New(rand.NewPCG(1, 2))
	filler := make([]byte, max(size, 0))
	for i := range filler {
		filler[i] = letters[random.IntN(len(letters))]
	}
	return filler
}
