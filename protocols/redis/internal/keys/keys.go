// Package keys chooses key numbers.
//
// A pattern is an endless sequence of keys, and a key depends only on its position
// there, so a request that keeps its position can be written again after a redirect.
// Ordered patterns count their positions up; the others take them at random.
package keys

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/splitmix"
)

// Max is the highest key number. A float64 holds every number up to it exactly.
const Max = 1e15

// An ordered pattern's position has a count in its low bits, and the number of connections at the time
// in its high bits. So changing the connections does not change a position's key.
const (
	countBits = 44
	countMask = 1<<countBits - 1
)

// A Range is the key numbers from First to Last, inclusive.
type Range struct{ First, Last uint64 }

// Len returns the number of keys.
func (r Range) Len() uint64 { return r.Last + 1 - r.First }

// Share returns one of count parts that tile the range. It may be empty.
func (r Range) Share(index, count uint64) Range {
	width, longer := r.Len()/count, r.Len()%count
	start := func(i uint64) uint64 { return r.First + i*width + min(i, longer) }
	return Range{start(index), start(index+1) - 1}
}

// A Pattern is a way to choose keys.
type Pattern uint8

// The patterns. Those from Sequential on are ordered.
const (
	Uniform Pattern = iota
	Gaussian
	Zipf
	Sequential  // one walk through the range
	Partitioned // a walk through each of as many slices as there are connections
	Lockstep    // as many walks through the whole range as there are connections
)

var patterns = [...]struct{ name, letter string }{
	Uniform:     {"uniform", "r"},
	Gaussian:    {"gaussian", "g"},
	Zipf:        {"zipf", "z"},
	Sequential:  {"sequential", "s"},
	Partitioned: {"partitioned", "p"},
	Lockstep:    {"lockstep", "l"},
}

func (p Pattern) String() string { return patterns[p].name }

// ParsePattern reads a pattern's name, or its letter as in memtier_benchmark.
func ParsePattern(text string) (Pattern, error) {
	for p, pattern := range patterns {
		if strings.EqualFold(text, pattern.name) || strings.EqualFold(text, pattern.letter) {
			return Pattern(p), nil
		}
	}
	return 0, fmt.Errorf("%q is not a key pattern: use uniform, gaussian, zipf, sequential, partitioned or lockstep", text)
}

// A Space is a range with the parameters of the patterns over it.
type Space struct {
	Range
	Median   *float64 // of Gaussian; nil is the middle
	Stddev   float64  // of Gaussian; 0 is a sixth of the range
	Exponent float64  // of Zipf
	// ByNumber has Zipf weigh a key by its number, not by its place in the range.
	// Key 0 is then never drawn, unless it is the only one.
	ByNumber bool
}

// Check refuses parameters that do not fit the range.
func (s Space) Check() error {
	if s.Median != nil && (*s.Median < float64(s.First) || *s.Median > float64(s.Last)) {
		return fmt.Errorf("--key-median must lie within the keys, %d..%d", s.First, s.Last)
	}
	if s.Stddev > 10*float64(s.Len()) {
		return errors.New("--key-stddev is over ten times the number of keys: lower it, or use --key-pattern uniform")
	}
	return nil
}

// Clients are the agents and connections among which ordered patterns divide the keys.
type Clients struct {
	Agent, Agents int
	// Connections is the number wanted over all agents.
	Connections atomic.Int64
}

// A Chooser picks keys by one pattern. It is safe for concurrent use.
type Chooser struct {
	pattern        Pattern
	keys           Range
	median, stddev float64
	zipf           zipf
	clients        *Clients

	// One sequence serves all shards, so that no key is skipped when one is busier.
	walked protocol.Sequence
}

// NewChooser returns a chooser for a space that has passed Check.
func NewChooser(pattern Pattern, space Space, clients *Clients) *Chooser {
	c := &Chooser{pattern: pattern, keys: space.Range, clients: clients}
	switch pattern {
	case Gaussian:
		c.median = float64(space.First+space.Last) / 2
		if space.Median != nil {
			c.median = *space.Median
		}
		c.stddev = cmp.Or(space.Stddev, float64(space.Len())/6)
	case Zipf:
		first := uint64(1)
		if space.ByNumber && space.Last > 0 {
			first = max(space.First, 1)
			c.keys.First = first
		}
		c.zipf = newZipf(float64(first), float64(first+c.keys.Len()-1), space.Exponent)
	case Sequential, Partitioned:
		if share := space.Share(uint64(clients.Agent), uint64(clients.Agents)); share.Len() > 0 {
			c.keys = share
		}
	}
	return c
}

// Reserve reserves n positions in a row and returns the first.
func (c *Chooser) Reserve(n uint64, random *splitmix.Rand, take protocol.Taker) uint64 {
	if c.pattern < Sequential {
		return random.Uint64()
	}
	connections := min(max(c.clients.Connections.Load()/int64(c.clients.Agents), 1), 1<<(64-countBits)-1)
	return uint64(connections)<<countBits | take(&c.walked, n)&countMask
}

// Key returns the key of a position.
func (c *Chooser) Key(position uint64) uint64 {
	random, count := splitmix.Rand(position), c.keys.Len()
	taken, connections := position&countMask, max(position>>countBits, 1)
	switch c.pattern {
	case Gaussian:
		return c.gaussian(&random)
	case Zipf:
		return c.keys.First + c.zipf.rank(&random) - uint64(c.zipf.first)
	case Sequential:
		return c.keys.First + taken%count
	case Partitioned:
		step, slices := taken%count, min(connections, count)
		return c.keys.Share(step%slices, slices).First + step/slices
	case Lockstep:
		return c.keys.First + taken/connections%count
	}
	return c.keys.First + random.Below(count)
}

func (c *Chooser) gaussian(random *splitmix.Rand) uint64 {
	for {
		key := math.Round(c.median + c.stddev*normal(random))
		if key >= float64(c.keys.First) && key <= float64(c.keys.Last) {
			return uint64(key)
		}
	}
}
