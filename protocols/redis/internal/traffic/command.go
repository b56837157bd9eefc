package traffic

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/splitmix"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/slot"
	"github.com/knee/knee/protocols/template"
)

const maxKeyDigits = 16 // of keys.Max

// A Choice is all that varies between two requests of one command.
type Choice struct {
	// Key is the number of the first key. A command with placeholders keeps its
	// sequence number here instead, and works the key out from Position.
	Key      uint64
	Position uint64 // decides the other keys and all that is random
	User     int32
}

// A Command writes the requests of one operation. After Mix.LocateKeys it is read-only.
type Command struct {
	line
	lookup    lookup
	positions uint64 // how many pattern positions a request uses
	keys      keys.Range
	width     int // to which key numbers are padded
	chooser   *keys.Chooser
	values    *values
	// The expiry is in the unit that the command names.
	expiryMin, expiryChoices uint64

	prefix       string
	placeholders *template.Set // nil unless an argument has some, other than fields
	salt         uint64        // makes their values differ between commands, agents and seeds

	steps []step
	tail  []byte

	routed   *argument    // the key that decides the slot; nil if there is none
	hasher   *slot.Hasher // for that key, unless it is templated
	sameSlot bool         // its keys should share a slot in a cluster
	slotKeys *slotIndex
}

// A step writes the fixed bytes up to a placeholder, and then the placeholder.
type step struct {
	argument
	lead []byte
	// leads, for a key, is lead plus the key's length header and prefix, indexed by its number of digits.
	leads [][]byte
}

func newCommand(l line, s *Settings, values func() *values, clients *keys.Clients) *Command {
	c := &Command{line: l, lookup: lookups[l.verb()], positions: max(l.keyCount(), 1), keys: s.Keys(), width: s.width, prefix: s.prefix}
	c.chooser = keys.NewChooser(*l.pattern, s.keySpace(), clients)
	unit, _ := s.expiryUnit()
	c.expiryMin, c.expiryChoices = uint64(s.expiryMin/unit), uint64((s.expiryMax-s.expiryMin)/unit)+1

	if l.hasValue() {
		c.values = values()
	}

	c.arguments = slices.Clone(l.arguments)
	var fixed []byte
	for _, arguments := range c.commands {
		fixed = resp.AppendHeader(fixed, '*', len(arguments))
		for i := range arguments {
			fixed = c.addArgument(fixed, &arguments[i])
		}
	}
	c.tail = fixed
	if c.blocks() > 0 && !strings.HasPrefix(c.verb(), "WAIT") {
		c.lookup = nullMisses
	}
	return c
}

// addArgument compiles a. fixed is the constant bytes since the last step; it returns them updated.
func (c *Command) addArgument(fixed []byte, a *argument) []byte {
	switch a.kind {
	case literal:
		return resp.AppendString(fixed, a.text)
	case key:
		a.text += c.prefix
		c.steps = append(c.steps, c.keyStep(fixed, *a))
		return []byte(a.after + "\r\n")
	}
	c.steps = append(c.steps, step{argument: *a, lead: fixed})
	return nil
}

func (c *Command) keyStep(fixed []byte, a argument) step {
	s := step{argument: a}
	for digits := range maxKeyDigits + 1 {
		before := a.text + strings.Repeat("0", max(c.width-digits, 0))
		lead := resp.AppendHeader(slices.Clone(fixed), '$', len(before)+digits+len(a.after))
		s.leads = append(s.leads, append(lead, before...))
	}
	return s
}

// expiryUnit is seconds, unless the expiry needs milliseconds.
func (s *Settings) expiryUnit() (unit time.Duration, verb string) {
	if s.expiryMin%time.Second != 0 || s.expiryMax%time.Second != 0 {
		return time.Millisecond, "PSETEX"
	}
	return time.Second, "SETEX"
}

// Append appends a request to buf. With a shard, large values are not copied.
func (c *Command) Append(buf []byte, choice Choice, shard protocol.Shard) []byte {
	var scratch [20]byte
	random := choice.stream()
	for i := range c.steps {
		switch s := &c.steps[i]; s.kind {
		case key:
			digits := strconv.AppendUint(scratch[:0], c.key(choice, s.nth), 10)
			buf = append(append(buf, s.leads[len(digits)]...), digits...)
		case data:
			value := c.values.pick(c.key(choice, 0), &random)
			if buf = resp.AppendHeader(append(buf, s.lead...), '$', len(value)); shard != nil {
				buf = append(shard.AppendShared(buf, value), '\r', '\n')
			} else {
				buf = append(append(buf, value...), '\r', '\n')
			}
		default:
			// The length comes first, but is known only once the text is written.
			start := len(buf) + len(s.lead)
			buf = c.appendText(append(buf, s.lead...), &s.argument, choice, &random)
			buf = append(slices.Insert(buf, start, resp.AppendHeader(scratch[:0], '$', len(buf)-start)...), '\r', '\n')
		}
	}
	return append(buf, c.tail...)
}

// Arguments returns the request that Append writes, as go-redis takes it.
func (c *Command) Arguments(choice Choice) []any {
	arguments := make([]any, len(c.arguments))
	random := choice.stream()
	for i := range c.arguments {
		switch a := &c.arguments[i]; a.kind {
		case literal:
			arguments[i] = a.text
		case data:
			arguments[i] = c.values.pick(c.key(choice, 0), &random)
		default:
			arguments[i] = string(c.appendText(nil, a, choice, &random))
		}
	}
	return arguments
}

// appendText appends a key, an expiry or a templated argument, without its framing.
func (c *Command) appendText(buf []byte, a *argument, choice Choice, random *splitmix.Rand) []byte {
	switch a.kind {
	case key:
		return append(c.appendNumber(append(buf, a.text...), c.key(choice, a.nth)), a.after...)
	case expiry:
		return strconv.AppendUint(buf, c.expiry(random), 10)
	}
	nth := a.nth
	r := protocol.Request{Key: choice.Key, Aux: choice.Position ^ c.salt, User: choice.User}
	return a.template.AppendWith(buf, &r, func(buf []byte, field int) []byte {
		switch field {
		case keyField:
			nth++
			return c.appendNumber(append(buf, c.prefix...), c.key(choice, nth-1))
		case sameKeyField:
			return c.appendNumber(append(buf, c.prefix...), c.key(choice, 0))
		}
		// A separate random stream lets this argument be rendered alone, for routing.
		own := splitmix.Rand(^r.Aux + nth)
		return append(buf, c.values.pick(c.key(choice, 0), &own)...)
	})
}

func (c *Command) appendNumber(buf []byte, number uint64) []byte {
	var scratch [20]byte
	digits := strconv.AppendUint(scratch[:0], number, 10)
	for range c.width - len(digits) {
		buf = append(buf, '0')
	}
	return append(buf, digits...)
}

// Nth returns the nth request of a command that is sent outside the load. For a
// prefill, n counts from the first key of this agent's share.
func (c *Command) Nth(n uint64) Choice {
	choice := Choice{Key: c.chooser.Key(n), Position: n}
	if c.placeholders != nil {
		choice.Key -= c.keys.First
		choice.User = int32(choice.Key % math.MaxInt32)
	}
	return choice
}

// stream is seeded apart from the key, so that sizes do not correlate with keys.
func (c Choice) stream() splitmix.Rand { return splitmix.Rand(^c.Position) }

func (c *Command) key(choice Choice, nth uint64) uint64 {
	switch {
	case nth == 0 && c.placeholders == nil:
		return choice.Key
	case c.slotKeys != nil:
		return c.slotKeys.sameSlot(choice, c.hasher.Slot(choice.Key), nth)
	}
	return c.chooser.Key(choice.Position + nth)
}

func (c *Command) expiry(random *splitmix.Rand) uint64 {
	return c.expiryMin + random.Below(c.expiryChoices)
}

// MaxValue is the size of the largest value that the command writes.
func (c *Command) MaxValue() int {
	if c.values == nil {
		return 0
	}
	return c.values.sizes.high
}

// A lookup says which replies of a command count as misses.
type lookup uint8

const (
	noLookup    lookup = iota
	nullMisses         // a null is a miss
	emptyMisses        // an empty reply is one too
	eachElement        // each element is a hit, or a null
)

var lookups = map[string]lookup{
	"GET": nullMisses, "GETEX": nullMisses, "GETDEL": nullMisses, "HGET": nullMisses,
	"LINDEX": nullMisses, "ZSCORE": nullMisses, "JSON.GET": nullMisses,
	"GETRANGE": emptyMisses, "HGETALL": emptyMisses, "SMEMBERS": emptyMisses, "LRANGE": emptyMisses, "ZRANGE": emptyMisses,
	"MGET": eachElement, "HMGET": eachElement, "ZMSCORE": eachElement, "JSON.MGET": eachElement,
}

// Lookups counts the hits and misses in a reply that is not an error.
func (c *Command) Lookups(reply *resp.Reply) (hits, misses int64) {
	switch {
	case c.lookup == noLookup:
		return 0, 0
	case reply.Null, reply.Empty && c.lookup == emptyMisses:
		return 0, 1
	case c.lookup == eachElement:
		return int64(reply.Elements - reply.Nulls), int64(reply.Nulls)
	}
	return 1, 0
}
