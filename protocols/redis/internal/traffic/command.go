package traffic

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/protocols/internal/splitmix"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/slot"
)

const maxKeyDigits = 16 // of keys.Max

// A Choice is all that varies between two requests of one command.
type Choice struct {
	Key      uint64 // the number of the first key
	Position uint64 // decides the other keys, the values and the expiry
}

// A Command writes the requests of one operation. After Mix.Place it is read-only.
type Command struct {
	line
	lookup    lookup
	positions uint64 // that a request takes
	keys      keys.Range
	width     int // to which key numbers are padded
	chooser   *keys.Chooser
	values    *values
	// The expiry is in the unit that the command names.
	expiryMin, expiryChoices uint64

	steps []step
	tail  []byte

	hasher    *slot.Hasher // nil if the command has no key to route by
	routedKey uint64       // which of its keys the hasher takes
	sameSlot  bool         // its keys should share a slot in a cluster
	slotKeys  *slotIndex
}

// A step writes the fixed bytes up to a placeholder, and then the placeholder.
type step struct {
	kind kind
	nth  uint64
	lead []byte
	// leads, for a key, end with its length and prefix: one for each number of digits.
	leads [][]byte
}

func newCommand(l line, s *Settings, values func() *values, clients *keys.Clients) *Command {
	c := &Command{line: l, lookup: lookups[l.verb()], positions: max(l.keyCount(), 1), keys: s.Keys(), width: s.width}
	c.chooser = keys.NewChooser(*l.pattern, s.keySpace(), clients)
	unit, _ := s.expiryUnit()
	c.expiryMin, c.expiryChoices = uint64(s.expiryMin/unit), uint64((s.expiryMax-s.expiryMin)/unit)+1

	c.arguments = slices.Clone(l.arguments)
	fixed := resp.AppendHeader(nil, '*', len(c.arguments))
	for i := range c.arguments {
		a := &c.arguments[i]
		switch a.kind {
		case literal:
			fixed = resp.AppendString(fixed, a.text)
		case key:
			a.text += s.prefix
			c.steps = append(c.steps, c.keyStep(fixed, *a))
			fixed = []byte(a.after + "\r\n")
		case data:
			c.values = values()
			fallthrough
		case expiry:
			c.steps = append(c.steps, step{kind: a.kind, lead: fixed})
			fixed = nil
		}
	}
	c.tail = fixed
	return c
}

func (c *Command) keyStep(fixed []byte, a argument) step {
	s := step{kind: key, nth: a.nth}
	for digits := range maxKeyDigits + 1 {
		before := a.text + c.padding(digits)
		lead := resp.AppendHeader(slices.Clone(fixed), '$', len(before)+digits+len(a.after))
		s.leads = append(s.leads, append(lead, before...))
	}
	return s
}

func (c *Command) padding(digits int) string { return strings.Repeat("0", max(c.width-digits, 0)) }

// expiryUnit is seconds, unless the expiry needs milliseconds.
func (s *Settings) expiryUnit() (unit time.Duration, verb string) {
	if s.expiryMin%time.Second != 0 || s.expiryMax%time.Second != 0 {
		return time.Millisecond, "PSETEX"
	}
	return time.Second, "SETEX"
}

// Append appends a request to buf.
func (c *Command) Append(buf []byte, choice Choice) []byte {
	var scratch [20]byte
	random := choice.stream()
	for i := range c.steps {
		switch s := &c.steps[i]; s.kind {
		case key:
			digits := strconv.AppendUint(scratch[:0], c.key(choice, s.nth), 10)
			buf = append(append(buf, s.leads[len(digits)]...), digits...)
		case data:
			buf = resp.AppendString(append(buf, s.lead...), c.values.pick(choice.Key, &random))
		case expiry:
			buf = resp.AppendString(append(buf, s.lead...), strconv.AppendUint(scratch[:0], c.expiry(&random), 10))
		}
	}
	return append(buf, c.tail...)
}

// Arguments returns the request that Append writes, as go-redis takes it.
func (c *Command) Arguments(choice Choice) []any {
	arguments := make([]any, len(c.arguments))
	random := choice.stream()
	for i, a := range c.arguments {
		switch a.kind {
		case literal:
			arguments[i] = a.text
		case key:
			digits := strconv.FormatUint(c.key(choice, a.nth), 10)
			arguments[i] = a.text + c.padding(len(digits)) + digits + a.after
		case data:
			arguments[i] = c.values.pick(choice.Key, &random)
		case expiry:
			arguments[i] = c.expiry(&random)
		}
	}
	return arguments
}

// stream is seeded apart from the key, so that sizes do not correlate with keys.
func (c Choice) stream() splitmix.Stream { return splitmix.Stream(^c.Position) }

func (c *Command) key(choice Choice, nth uint64) uint64 {
	switch {
	case nth == 0:
		return choice.Key
	case c.slotKeys != nil:
		return c.slotKeys.sameSlot(choice, c.hasher.Slot(choice.Key), nth)
	}
	return c.chooser.Key(choice.Position + nth)
}

func (c *Command) expiry(random *splitmix.Stream) uint64 {
	return c.expiryMin + random.Below(c.expiryChoices)
}

// MaxValue is the size of the largest value that the command writes.
func (c *Command) MaxValue() int {
	if c.values == nil {
		return 0
	}
	return c.values.sizes.high
}

// A lookup says how a reply tells of a miss.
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
