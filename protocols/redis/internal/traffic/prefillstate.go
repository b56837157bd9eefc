package traffic

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

// A PrefillState describes the keys that a prefill wrote, so that the next run of a table can reuse or remove them.
type PrefillState struct {
	Server string // a digest of the address
	Place  string // a digest of the database and of the names of the keys and fields
	Fills  bool   // --fill gave the number of keys, so the run removed what was beyond them
	Data   string // a digest of the values; empty if the load changes them, or they expire
	Keys   keys.Range
	// PerByte, if not 0, is keys per byte of capacity. It replaces Keys while the capacity is unknown.
	PerByte float64
}

// PrefillState describes the plan's prefill of a server. Call it before the server's capacity is set.
func (p *CommandSet) PrefillState(server string, database int) PrefillState {
	digest := func(parts ...any) string { return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts))) }
	var words []string
	if p.prefillLine != nil {
		words = p.prefillLine.words
	}
	var names any = words
	if undo := p.undo(); undo != nil {
		names = undo
	}
	left := PrefillState{Server: digest(server), Place: digest(database, p.prefix, p.width, names), Fills: p.keysByFill, Keys: p.Keys()}
	if p.NeedsCapacity() {
		left.Keys, left.PerByte = keys.Range{}, p.keysPerByte()
	}
	if p.keepsPrefill() {
		left.Data = digest(p.sizes, p.sizePattern, p.randomData, p.offset, words)
	}
	return left
}

// undo returns a command that removes what the prefill wrote for one key and nothing else, or nil
// if there is none. Most commands add to a key that may hold the user's own data.
func (p *CommandSet) undo() []argument {
	l := cmp.Or(p.prefillLine, new(p.writeLine()))
	if len(l.arguments) < 3 || l.arguments[1].kind != key || slices.ContainsFunc(l.words, isCondition) {
		return nil
	}
	switch verb, path := l.verb(), l.arguments[2]; {
	case verb == "SET", verb == "SETEX", verb == "PSETEX", verb == "JSON.SET" && (path == argument{text: "$"} || path == argument{text: "."}):
		return []argument{{text: "UNLINK"}, l.arguments[1]}
	case verb == "HSET", verb == "HMSET":
		undo := []argument{{text: "HDEL"}, l.arguments[1]}
		for pair := range slices.Chunk(l.arguments[2:], 2) {
			if pair[0].kind != literal && pair[0].kind != key {
				return nil
			}
			undo = append(undo, pair[0])
		}
		return undo
	}
	return nil
}

// appends reports whether a second prefill would add to the values of the first.
func (p *CommandSet) appends() bool {
	return p.prefillLine != nil && slices.Contains([]string{"APPEND", "LPUSH", "RPUSH", "XADD"}, p.prefillLine.verb())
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

// An earlierPrefill is that of an earlier run of the table.
type earlierPrefill struct {
	PrefillState
	failed bool
}

func (s *Settings) setEarlier(text string) error {
	var runs []protocol.PastPrefill
	if err := json.Unmarshal([]byte(text), &runs); err != nil {
		return err
	}
	s.earlier = make([]earlierPrefill, len(runs))
	for i, run := range runs {
		s.earlier[i].failed = run.Failed
		if err := json.Unmarshal([]byte(cmp.Or(run.Prefill, "{}")), &s.earlier[i].PrefillState); err != nil {
			return err
		}
	}
	return nil
}

// Prefilled reports whether the previous run left exactly what the prefill would write.
func (p *CommandSet) Prefilled(own PrefillState) bool {
	return own.Data != "" && len(p.earlier) > 0 && p.earlier[len(p.earlier)-1] == earlierPrefill{PrefillState: own}
}

// remaining returns the earlier prefills whose keys may still be in the server, and so count towards this run's --fill.
func (p *CommandSet) remaining(own PrefillState) (left []earlierPrefill) {
	for _, earlier := range p.earlier {
		// A run that failed wrote no key beyond those of an equal prefill that succeeded.
		if !own.Fills || earlier.Server != own.Server || earlier.failed && slices.Contains(left, earlierPrefill{PrefillState: earlier.PrefillState}) {
			continue
		}
		if earlier.Fills && !earlier.failed {
			left = nil
		}
		left = append(left, earlier)
	}
	return left
}

// CheckFill fails if earlier runs may have left data that would overfill the cache, and that knee cannot remove.
func (p *CommandSet) CheckFill(own PrefillState) error {
	for _, earlier := range p.remaining(own) {
		switch {
		case earlier.Place != own.Place:
			return errors.New("an earlier run's prefill has other keys or fields, which would stay and add to this --fill: " +
				"keep to one database, --key-prefix and --prefill-command in a table")
		case earlier.PerByte > 0 && own.PerByte == 0:
			return errors.New("an earlier run fills by the server's maxmemory: give --capacity to every run of the table, or to none")
		case p.appends() && !p.Prefilled(own):
			return errors.New("--prefill-command would add to the values of an earlier run, and so exceed this --fill: prefill with SET or HSET")
		case earlier.PerByte <= own.PerByte && earlier.Keys.Last <= own.Keys.Last: // all are written again
		case earlier.failed:
			return errors.New("an earlier run failed, and may have left more keys than this --fill: knee cannot tell which of them it wrote")
		case p.undo() == nil:
			return errors.New("an earlier run fills more, and knee cannot remove just what its prefill wrote: " +
				"vary --fill from small to large without --repeat, or prefill with a plain SET or HSET")
		}
	}
	return nil
}

// A Removal undoes a prefill for a range of keys.
type Removal struct {
	Command *Command
	Keys    keys.Range
}

// Removals undo what earlier runs wrote beyond this run's --fill. CheckFill must have passed.
func (p *CommandSet) Removals(own PrefillState, clients *keys.Clients) (removals []Removal) {
	for _, earlier := range p.remaining(own) {
		surplus := earlier.Keys
		if earlier.PerByte > 0 {
			surplus = filling(earlier.PerByte, p.Capacity)
		}
		if surplus.First = max(surplus.First, p.Keys().Last+1); surplus.First <= surplus.Last {
			s := *p.Settings
			s.keysByFill, s.space.Range = false, surplus
			l := line{pattern: new(keys.Sequential), arguments: p.undo()}
			removals = append(removals, Removal{newCommand(l, &s, nil, clients), surplus})
		}
	}
	return removals
}
