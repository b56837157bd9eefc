package traffic

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/protocols/redis/internal/keys"
)

// A PrefillState describes the keys that a prefill wrote, so that the next run of a table can reuse or remove them.
type PrefillState struct {
	Place string // a digest of the server and of the keys' names
	Data  string // a digest of the values; empty if the load changes them, or they expire
	Keys  keys.Range
	// PerByte, if not 0, is keys per byte of capacity. It replaces Keys while the capacity is unknown.
	PerByte float64
}

// PrefillState describes the plan's prefill of a server. Call it before the server's capacity is set.
func (p *CommandSet) PrefillState(server string) PrefillState {
	digest := func(parts ...any) string { return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts))) }
	var words []string
	if p.prefillLine != nil {
		words = p.prefillLine.words
	}
	names := words
	if written, known := p.prefilledKey(); known {
		names = []string{written.text, written.after}
	}
	left := PrefillState{Place: digest(server, p.prefix, p.width, names), Keys: p.Keys()}
	if p.NeedsCapacity() {
		left.Keys, left.PerByte = keys.Range{}, p.keysPerByte()
	}
	if p.keepsPrefill() {
		left.Data = digest(p.sizes, p.sizePattern, p.randomData, p.offset, words)
	}
	return left
}

// creators are the commands that write the key in their first argument.
var creators = strings.Fields("SET SETEX PSETEX SETRANGE SETBIT APPEND INCR INCRBY HSET HMSET LPUSH RPUSH SADD ZADD XADD PFADD GEOADD JSON.SET")

// prefilledKey returns the name of the keys that the prefill is known to write. In a user's command,
// __key__ may be part of a name, a field or a member, or may stand for a key that is left alone.
func (p *CommandSet) prefilledKey() (written argument, known bool) {
	l := cmp.Or(p.prefillLine, new(p.writeLine()))
	if !slices.Contains(creators, l.verb()) || l.arguments[1].kind != key || slices.ContainsFunc(l.words, isCondition) {
		return argument{}, false
	}
	return l.arguments[1], true
}

func isCondition(word string) bool {
	return slices.Contains([]string{"NX", "XX", "IFEQ", "IFNE", "IFDEQ", "IFDNE", "NOMKSTREAM"}, strings.ToUpper(word))
}

// keepsPrefill reports whether the load only reads, or writes what the prefill wrote.
func (p *CommandSet) keepsPrefill() bool {
	if l := p.prefillLine; p.expiryMax > 0 || l != nil && (slices.ContainsFunc(l.words, expires) ||
		slices.ContainsFunc(l.arguments, func(a argument) bool { return a.kind == templated })) {
		return false
	}
	return !slices.ContainsFunc(p.parts, func(part part) bool {
		builtIn := part.words == nil && part.settings == p.Settings
		reads := lookups[part.verb()] != noLookup && part.verb() != "GETDEL" && part.verb() != "GETEX"
		return !builtIn && !reads
	})
}

func expires(word string) bool {
	return slices.ContainsFunc([]string{"SETEX", "PSETEX", "EX", "PX", "EXAT", "PXAT"}, func(name string) bool { return strings.EqualFold(name, word) })
}

func (l PrefillState) String() string {
	text, _ := json.Marshal(l) // plain fields always encode
	return string(text)
}

func (s *Settings) setEarlier(text string) error { return json.Unmarshal([]byte(text), &s.earlier) }

// Prefilled reports whether the previous run left exactly what the prefill would write.
func (p *CommandSet) Prefilled(own PrefillState) bool { return own.Data != "" && p.earlier == own }

// surplus returns the keys that the previous run wrote beyond this run's --fill, and which
// would overfill the cache. The range may be empty.
func (p *CommandSet) surplus(own PrefillState) keys.Range {
	earlier := p.earlier.Keys
	if p.earlier.PerByte > 0 {
		earlier = filling(p.earlier.PerByte, p.Capacity)
	}
	first := max(p.Keys().Last+1, earlier.First)
	if !p.keysByFill || p.earlier.Place != own.Place || earlier.Last < first {
		return keys.Range{First: first, Last: first - 1}
	}
	return keys.Range{First: first, Last: earlier.Last}
}

// Removal returns a command that unlinks the surplus keys, or nil, and their range.
func (p *CommandSet) Removal(own PrefillState, clients *keys.Clients) (*Command, keys.Range, error) {
	s := *p.Settings
	if s.keysByFill, s.space.Range = false, p.surplus(own); s.space.Len() == 0 {
		return nil, s.space.Range, nil
	}
	written, known := p.prefilledKey()
	if !known {
		return nil, s.space.Range, errors.New("the run before filled more, and knee cannot tell which keys its --prefill-command wrote: " +
			"vary --fill from small to large, or prefill with a plain write such as 'HSET __key__ f __data__'")
	}
	l := line{pattern: new(keys.Sequential), arguments: []argument{{text: "UNLINK"}, written}}
	return newCommand(l, &s, nil, clients), s.space.Range, nil
}
