// Package template varies requests. It compiles text with placeholders once, and
// writes it for each request without allocating.
//
// A value depends only on the request's Key, Aux and User, and on that user's variables,
// so a request that is sent again is the same request.
package template

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"strconv"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/splitmix"
)

// A Template is compiled text. Its zero value is the empty text.
type Template struct {
	parts []part
	tail  string
}

// A part is a placeholder and the text before it.
type part struct {
	before    string
	kind      kind
	salt      uint64 // makes the placeholders of one request independent
	low, span uint64 // of a number or a length
	cells     *cells
	field     int // its index among those given to Compile, or among the variables
	variables *Variables
	escaping  escaping // of a variable
	inner     *Template
}

type kind uint8

const (
	sequenceNumber kind = iota
	userNumber
	randomUUID
	randomNumber
	randomString
	randomCell
	cellInTurn
	cellOfUser
	cellOfJourney
	userVariable
	innerInBase64
	protocolField
)

// A Field is a placeholder that a protocol defines, and fills in [Template.AppendWith].
// Its value is not escaped.
type Field struct {
	Name   string // as it is typed, such as {payload} or __key__
	Number bool   // it takes no quotes where it is a JSON value of its own
}

// Literal returns a template that writes text as it is.
func Literal(text string) Template { return Template{tail: text} }

// Join returns a template that writes each of these in turn.
func Join(templates ...Template) Template {
	var joined Template
	for _, t := range templates {
		for _, p := range t.parts {
			p.before, joined.tail = joined.tail+p.before, ""
			joined.parts = append(joined.parts, p)
		}
		joined.tail += t.tail
	}
	return joined
}

// Base64 returns a template that writes t, which has no fields, in base64.
func Base64(t Template) Template {
	if text, constant := t.Constant(); constant {
		return Literal(base64.StdEncoding.EncodeToString([]byte(text)))
	}
	return part{kind: innerInBase64, inner: &t}.template(false)
}

// Constant returns the text, if it is the same for every request.
func (t *Template) Constant() (text string, ok bool) { return t.tail, len(t.parts) == 0 }

// Count returns how often the text holds a field.
func (t *Template) Count(field int) (n int) {
	for _, p := range t.parts {
		if p.kind == protocolField && p.field == field {
			n++
		}
	}
	return n
}

// Has reports whether the text holds a field.
func (t *Template) Has(field int) bool { return t.Count(field) > 0 }

// Around returns the text on both sides of a field, if that is the only placeholder.
func (t *Template) Around(field int) (before, after string, ok bool) {
	if len(t.parts) != 1 || !t.Has(field) {
		return "", "", false
	}
	return t.parts[0].before, t.tail, true
}

// LongestText returns the longest part that holds no placeholder.
func (t *Template) LongestText() string {
	longest := t.tail
	for _, p := range t.parts {
		if len(p.before) > len(longest) {
			longest = p.before
		}
	}
	return longest
}

// Varies reports whether two requests of one user can differ, other than in their fields.
func (t *Template) Varies() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool {
		return p.kind != userNumber && p.kind != cellOfUser && p.kind != userVariable && p.kind != protocolField
	})
}

// Append writes a text without fields, for a request that its [Set] has drawn.
func (t *Template) Append(buf []byte, r *protocol.Request) []byte { return t.AppendWith(buf, r, nil) }

// AppendWith writes a text with fields. fill appends the value of one, given its index.
func (t *Template) AppendWith(buf []byte, r *protocol.Request, fill func(buf []byte, field int) []byte) []byte {
	for i := range t.parts {
		p := &t.parts[i]
		if buf = append(buf, p.before...); p.kind == protocolField {
			buf = fill(buf, p.field)
		} else {
			buf = p.appendValue(buf, r)
		}
	}
	return append(buf, t.tail...)
}

func (p *part) appendValue(buf []byte, r *protocol.Request) []byte {
	random := splitmix.Rand(r.Aux ^ p.salt)
	switch p.kind {
	case sequenceNumber:
		return strconv.AppendUint(buf, r.Key+1, 10)
	case userNumber:
		return strconv.AppendInt(buf, int64(r.User)+1, 10)
	case randomUUID:
		// With the sequence number mixed in, two requests differ even if their Aux does not.
		return appendUUID(buf, random.Uint64(), random.Uint64()^r.Key)
	case randomNumber:
		return strconv.AppendInt(buf, int64(p.low+random.Below(p.span)), 10)
	case randomString:
		return appendString(buf, int(p.low+random.Below(p.span)), &random)
	case randomCell:
		return append(buf, p.cells.at(random.Below(p.span))...)
	case cellInTurn:
		return append(buf, p.cells.at(r.Key%p.span)...)
	case cellOfJourney:
		return append(buf, p.cells.at(p.variables.row(r.User)%p.span)...)
	case userVariable:
		return p.appendVariable(buf, r.User)
	case innerInBase64:
		start := len(buf)
		buf = p.inner.Append(buf, r)
		end := len(buf)
		buf = base64.StdEncoding.AppendEncode(buf, buf[start:end])
		return append(buf[:start], buf[end:]...)
	default:
		return append(buf, p.cells.at(uint64(r.User)%p.span)...)
	}
}

func appendUUID(buf []byte, high, low uint64) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], high)
	binary.BigEndian.PutUint64(id[8:], low)
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the RFC's variant
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		buf = append(hex.AppendEncode(buf, group), '-')
	}
	return hex.AppendEncode(buf, id[10:])
}

func appendString(buf []byte, length int, random *splitmix.Rand) []byte {
	const (
		alphabet       = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
		lettersPerDraw = 8
	)
	var rest, letter uint64
	for i := range length {
		if i%lettersPerDraw == 0 {
			rest = random.Uint64()
		}
		letter, rest = bits.Mul64(rest, uint64(len(alphabet)))
		buf = append(buf, alphabet[letter])
	}
	return buf
}
