// Package traffic decides what is sent to Redis: the commands, their keys and their values.
package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

const (
	maxMGet = 10_000
	// keyOverhead is what Microsoft's sizing method allows for a key beside its value.
	keyOverhead = 300
)

// Settings are the options that shape the traffic.
type Settings struct {
	// Capacity is the size of the cache in bytes, for --fill; 0 is not known.
	Capacity int64

	sets, gets               float64 // both 0 until a ratio is given
	mget                     int
	offset                   int
	expiryMin, expiryMax     time.Duration
	lines                    []line
	transaction              bool
	prefix                   string
	width                    int
	space                    keys.Space
	setPattern, otherPattern keys.Pattern
	sizes                    sizes
	sizePattern              string
	randomData               bool

	expectKeys  bool
	prefill     bool
	prefillLine *line
	earlier     []earlierPrefill // in a table, oldest first
	fill        float64
	keysByFill  bool      // --fill came after --keys, and so decides the number of keys
	target      *Settings // of an entry of a mix: its sizes are those that fill the cache
}

// Options binds the options to s.
func (s *Settings) Options() []option.Option {
	return []option.Option{
		{Name: "ratio", Arg: "SET:GET", Help: "mix of writes and reads; without it knee only reads", Basic: true, Writes: true, Set: s.setRatio},
		{Name: "keys", Arg: "N", Help: "key numbers: 1 to N, or a range A..B", Default: "100k", Basic: true, Set: s.setKeys},
		{Name: "key-prefix", Arg: "TEXT", Help: "text before each key number", Default: "knee:", MayBeEmpty: true, Set: option.Text(&s.prefix)},
		{Name: "key-digits", Arg: "N", Help: "pad key numbers with zeros to this many digits", Set: option.Count(&s.width, 0, 1000)},
		{Name: "key-pattern", Arg: "PATTERN", Help: "uniform, gaussian, zipf, sequential, partitioned or lockstep; or two, as SET:GET", Default: "uniform", Set: s.setPatterns},
		{Name: "key-median", Arg: "N", Help: "centre of gaussian keys, instead of the middle of the range", Set: s.setMedian},
		{Name: "key-stddev", Arg: "N", Help: "spread of gaussian keys, instead of a sixth of the range", Set: option.Number(&s.space.Stddev, 0.1, keys.Max)},
		{Name: "key-zipf-exp", Arg: "X", Help: "skew of zipf keys: the kth key has the weight 1/k^X", Default: "1", Set: option.Number(&s.space.Exponent, 0.01, 5)},
		{Name: "key-zipf-by-number", Help: "take a zipf key's own number for k, as memtier_benchmark does", Set: option.Switch(&s.space.ByNumber)},
		{Name: "size", Arg: "LIST", Help: "size of a value: 1KB, a range 100..2KB, or weights 100:9,2KB:1", Default: "32", Basic: true, Set: option.Parsed(&s.sizes, parseSizes)},
		{Name: "size-pattern", Arg: "PATTERN", Help: "how a size is taken from a range: at random, or growing with the key", Default: "random", Choices: []string{"random", "key"}, Set: option.Text(&s.sizePattern)},
		{Name: "random-data", Help: "write random bytes, which do not compress", Set: option.Switch(&s.randomData)},
		{Name: "data-offset", Arg: "SIZE", Help: "use SETRANGE and GETRANGE from this offset", Set: option.Size(&s.offset, 0, maxValue)},
		{Name: "expiry", Arg: "TIME", Help: "time to live of written keys: 60s, or a range 10s..1m", Writes: true, Set: s.setExpiry},
		{Name: "mget", Arg: "N", Help: "read this many keys at a time with MGET", Set: option.Count(&s.mget, 0, maxMGet)},
		{Name: "command", Arg: "COMMAND", Help: "send this instead of SET and GET, such as 'weight=3 HSET __key__ f __data__'", Repeats: true, Writes: true, Set: s.addLine},
		{Name: "transaction", Help: "send the --commands together, between MULTI and EXEC", Writes: true, Set: option.Switch(&s.transaction)},
		{Name: "prefill", Help: "write every key once before the measurement", Basic: true, Writes: true, Set: option.Switch(&s.prefill)},
		{Name: "prefill-command", Arg: "COMMAND", Help: "prefill with this instead of SET, such as 'HSET __key__ f __data__'", Writes: true, Set: s.setPrefillLine},
		{Name: protocol.EarlierPrefill, Arg: "NOTE", Hidden: true, Help: "what earlier runs left in the server", Set: s.setEarlier},
		{Name: "expect-keys", Help: "do not start a load that only reads if none of its keys exists", Set: option.Switch(&s.expectKeys)},
		{Name: "fill", Arg: "SHARE", Help: "prefill as many keys as fill this share of the capacity", Writes: true, Set: s.setFill},
		{Name: "capacity", Arg: "SIZE", Help: "size of the cache for --fill, instead of the server's maxmemory", Writes: true, Set: option.Parsed(&s.Capacity, units.ParseCapacity)},
	}
}

func (s *Settings) setRatio(text string) error {
	first, second, _ := strings.Cut(text, ":")
	sets, errSets := units.ParseCount(first)
	gets, errGets := units.ParseCount(second)
	if errSets != nil || errGets != nil || max(sets, gets) == 0 {
		return errors.New("give two whole numbers as SET:GET, such as 1:10; one of them may be 0")
	}
	s.sets, s.gets = float64(sets), float64(gets)
	return nil
}

func (s *Settings) setKeys(text string) error {
	first, last, err := units.ParseRange(text, units.ParseCount)
	if err != nil {
		return err
	}
	if !strings.Contains(text, "..") {
		first = 1
	}
	if last < first || last > keys.Max {
		return fmt.Errorf("give from 1 to %s keys", units.Count(int64(keys.Max)))
	}
	s.space.Range, s.keysByFill = keys.Range{First: uint64(first), Last: uint64(last)}, false
	return nil
}

func (s *Settings) setPatterns(text string) (err error) {
	sets, others, found := strings.Cut(text, ":")
	if !found {
		others = sets
	}
	if s.setPattern, err = keys.ParsePattern(sets); err == nil {
		s.otherPattern, err = keys.ParsePattern(others)
	}
	return err
}

func (s *Settings) setMedian(text string) error {
	s.space.Median = new(float64)
	return option.Number(s.space.Median, 0, keys.Max)(text)
}

func (s *Settings) setExpiry(text string) (err error) {
	s.expiryMin, s.expiryMax, err = units.ParseRange(text, units.ParseDuration)
	if err == nil && s.expiryMax > 0 && s.expiryMin < time.Millisecond {
		return errors.New("a key must live for at least 1ms")
	}
	return err
}

func (s *Settings) addLine(text string) error {
	l, err := parseLine(text)
	s.lines = append(s.lines, l)
	return err
}

func (s *Settings) setPrefillLine(text string) error {
	l, err := parseLine(text)
	s.prefillLine = &l
	return err
}

func (s *Settings) setFill(text string) (err error) {
	s.fill, err = units.ParseShare(text)
	s.keysByFill = s.fill > 0
	return err
}

// Prefills reports whether every key is to be written before the load.
func (s *Settings) Prefills() bool { return s.prefill || s.fill > 0 || s.prefillLine != nil }

// SamePrefill reports whether both have the same options for the prefill.
func (s *Settings) SamePrefill(other *Settings) bool {
	return s.prefill == other.prefill && s.fill == other.fill && s.Capacity == other.Capacity && reflect.DeepEqual(s.prefillLine, other.prefillLine)
}

// sharesKeys reports whether both draw some of the same keys.
func (s *Settings) sharesKeys(other *Settings) bool {
	a, b := s.Keys(), other.Keys()
	return s.prefix == other.prefix && s.width == other.width && a.First <= b.Last && b.First <= a.Last
}

// NeedsCapacity reports whether the keys depend on a capacity that is not known yet.
func (s *Settings) NeedsCapacity() bool { return s.keysByFill && s.Capacity == 0 }

// Fill returns the share of the cache that the keys should fill, or 0 if --keys counts them.
func (s *Settings) Fill() float64 {
	if !s.keysByFill {
		return 0
	}
	return s.fill
}

// Keys returns the key numbers.
func (s *Settings) Keys() keys.Range {
	if !s.keysByFill {
		return s.space.Range
	}
	return filling(s.keysPerByte(), s.Capacity)
}

func (s *Settings) keysPerByte() float64 {
	return s.fill / (cmp.Or(s.target, s).sizes.mean() + keyOverhead)
}

func filling(keysPerByte float64, capacity int64) keys.Range {
	count := math.Round(keysPerByte * float64(capacity))
	return keys.Range{First: 1, Last: uint64(min(max(count, 1), keys.Max))}
}

func (s *Settings) keySpace() keys.Space {
	space := s.space
	space.Range = s.Keys()
	return space
}

// Message returns the prefix of channels and the size of a message, for a workload that sends no commands.
func (s *Settings) Message() (prefix string, size int, err error) {
	switch {
	case len(s.lines) > 0 || s.transaction || s.sets+s.gets > 0 || s.mget > 0 || s.offset > 0 || s.expiryMax > 0 || s.Prefills():
		err = errors.New("--scenario replaces commands: leave out --command, --transaction, --ratio, --mget, --data-offset, --expiry, --prefill and --fill")
	case s.sizes.low != s.sizes.high:
		err = errors.New("all messages of a --scenario have one size: give one, such as --size 1KB")
	}
	return s.prefix, s.sizes.high, err
}

// check refuses options that contradict one another.
func (s *Settings) check() error {
	switch own := len(s.lines) > 0; {
	case s.transaction && !own:
		return errors.New("--transaction needs its commands, as in --command 'INCR __key__' --command 'EXPIRE __samekey__ 60'")
	case own && (s.sets+s.gets > 0 || s.mget > 0):
		return errors.New("--command replaces --ratio and --mget: weigh commands as in --command 'weight=9 GET __key__'")
	case s.offset > 0 && (s.mget > 0 || s.expiryMax > 0):
		return errors.New("--data-offset uses SETRANGE and GETRANGE, so it cannot go with --mget or --expiry")
	case s.sizePattern == "key" && len(s.sizes.weighted) > 0:
		return errors.New("--size-pattern key needs a range of sizes, such as --size 100..2KB")
	case s.Capacity > 0 && s.fill == 0:
		return errors.New("--capacity only serves --fill: add --fill 75%")
	case s.NeedsCapacity():
		return nil
	}
	return s.keySpace().Check()
}
