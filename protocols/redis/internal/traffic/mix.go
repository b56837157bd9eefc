package traffic

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/splitmix"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

// A Mix is the commands of a run, ready to be drawn.
type Mix struct {
	Commands []*Command // indexed as Plan.Operations
	Prefill  *Command   // nil if there is none
	// Probes are an EXISTS for the key of each command to which --expect-keys applies.
	Probes []*Command
}

// Build makes the mix. The capacity must be known by now, if it is needed.
func (p *CommandSet) Build(seed uint64, clients *keys.Clients) (*Mix, error) {
	parts := slices.Clone(p.parts)
	if p.Prefills() {
		l := *cmp.Or(p.prefillLine, new(p.writeLine()))
		l.pattern = new(keys.Sequential)
		parts = append(parts, part{l, p.Settings})
	}
	m, salts := new(Mix), splitmix.Rand(seed+uint64(clients.Agent)<<32)
	pools := map[*Settings]func() *values{}
	for _, part := range parts {
		s := part.settings
		if s.NeedsCapacity() {
			s.Capacity = p.Capacity
		}
		if err := s.check(); err != nil {
			return nil, err
		}
		if pools[s] == nil {
			pools[s] = sync.OnceValue(func() *values { return newValues(s, seed+uint64(clients.Agent)) })
		}
		c := newCommand(part.line, s, pools[s], clients)
		c.sameSlot = s.mget > 1 && c.lookup == eachElement
		if p.Placeholders.Varies() && slices.ContainsFunc(c.arguments, func(a argument) bool { return a.kind == templated }) {
			c.placeholders, c.salt = p.Placeholders, salts.Uint64()
		}
		m.Commands = append(m.Commands, c)
	}
	// The keys of a command that writes, or of the prefill, need not exist yet.
	var writers []*Settings
	for i, c := range m.Commands {
		if i == len(p.parts) || c.lookup == noLookup || c.blocks() > 0 || len(c.arguments) < 2 {
			writers = append(writers, parts[i].settings)
		}
	}
	if p.Prefills() {
		m.Commands, m.Prefill = m.Commands[:len(p.parts)], m.Commands[len(p.parts)]
	}
	for i, c := range m.Commands {
		if s := parts[i].settings; s.expectKeys && !slices.ContainsFunc(writers, s.sharesKeys) {
			l := line{pattern: c.pattern, arguments: []argument{{text: "EXISTS"}, parts[i].arguments[1]}}
			probe := newCommand(l, s, pools[s], clients)
			probe.placeholders = c.placeholders
			m.Probes = append(m.Probes, probe)
		}
	}
	return m, nil
}

// LocateKeys makes every command ready for a cluster.
func (m *Mix) LocateKeys(find KeyFinder) {
	for _, c := range slices.Concat(m.Commands, m.Probes, []*Command{m.Prefill}) {
		if c != nil {
			c.locateKey(find)
		}
	}
}

// A Generator draws the requests of one shard.
type Generator struct {
	commands []*Command
	credit   []float64
	total    float64
	random   splitmix.Rand
	take     protocol.Taker
}

// NewGenerator returns a generator whose choices follow from seed.
func (m *Mix) NewGenerator(seed uint64, take protocol.Taker) *Generator {
	g := &Generator{commands: m.Commands, credit: make([]float64, len(m.Commands)), random: splitmix.Rand(seed), take: take}
	for _, c := range m.Commands {
		g.total += c.weight
	}
	return g
}

// Next returns the next request.
func (g *Generator) Next() (op int, choice Choice) {
	if len(g.commands) > 1 {
		op = g.nextOp()
	}
	c := g.commands[op]
	position := c.chooser.Reserve(c.positions, &g.random, g.take)
	if c.placeholders != nil {
		return op, Choice{Key: c.placeholders.Next(g.random.Uint64(), g.take), Position: position}
	}
	return op, Choice{Key: c.chooser.Key(position), Position: position}
}

// nextOp is a smooth weighted round robin: the ratio is exact, and has no bursts.
func (g *Generator) nextOp() (op int) {
	most := math.Inf(-1)
	for i, c := range g.commands {
		if g.credit[i] += c.weight; g.credit[i] > most {
			op, most = i, g.credit[i]
		}
	}
	g.credit[op] -= g.total
	return op
}
