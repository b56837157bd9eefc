package traffic

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/splitmix"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

const maxOperations = 256

// A Plan is checked settings. It becomes a Mix once the server is known.
type Plan struct {
	*Settings
	parts []part
}

// A part is one operation, with the settings that give it keys and values.
type part struct {
	line
	settings *Settings
}

// A Named is one weighted entry of a preset's mix.
type Named struct {
	Name     string
	Weight   float64
	Settings *Settings
}

// NewPlan checks the settings. Named entries, if any, replace their commands.
func NewPlan(s *Settings, named []Named) (*Plan, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	p := &Plan{Settings: s}
	if len(named) == 0 {
		for _, l := range s.operations() {
			p.add(l, s)
		}
	}
	for _, entry := range named {
		if err := entry.Settings.check(); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		lines := entry.Settings.operations()
		if len(lines) != 1 {
			return nil, fmt.Errorf("%s: an entry of a mix is one command, and this has %d", entry.Name, len(lines))
		}
		lines[0].name, lines[0].weight = entry.Name, entry.Weight
		p.add(lines[0], entry.Settings)
	}
	if len(p.parts) > maxOperations {
		return nil, fmt.Errorf("give at most %d commands", maxOperations)
	}
	return p, nil
}

func (p *Plan) add(l line, s *Settings) {
	name := cmp.Or(l.name, l.verb())
	l.name = name
	for n := 2; slices.Contains(p.Operations(), l.name); n++ {
		l.name = name + " #" + strconv.Itoa(n)
	}
	l.pattern = cmp.Or(l.pattern, &s.otherPattern)
	p.parts = append(p.parts, part{l, s})
}

// MaxValue is the size of the largest value that the load writes.
func (p *Plan) MaxValue() (size int) {
	for _, part := range p.parts {
		if slices.ContainsFunc(part.arguments, func(a argument) bool { return a.kind == data }) {
			size = max(size, part.settings.sizes.high)
		}
	}
	return size
}

// operations returns the user's commands, or those that the ratio stands for.
func (s *Settings) operations() (lines []line) {
	if len(s.lines) > 0 {
		return slices.Clone(s.lines)
	}
	if s.sets > 0 {
		lines = append(lines, s.writeLine())
	}
	if s.gets > 0 || s.sets == 0 {
		lines = append(lines, s.readLine())
	}
	return lines
}

func (s *Settings) writeLine() line {
	l := line{weight: s.sets, pattern: &s.setPattern, arguments: []argument{{text: "SET"}, {kind: key}, {kind: data}}}
	if s.offset > 0 {
		l.arguments = []argument{{text: "SETRANGE"}, {kind: key}, {text: strconv.Itoa(s.offset)}, {kind: data}}
	}
	if _, verb := s.expiryUnit(); s.expiryMax > 0 {
		l.arguments = []argument{{text: verb}, {kind: key}, {kind: expiry}, {kind: data}}
	}
	return l
}

func (s *Settings) readLine() line {
	l := line{weight: max(s.gets, 1), arguments: []argument{{text: "GET"}, {kind: key}}}
	if s.offset > 0 {
		l.arguments = []argument{{text: "GETRANGE"}, {kind: key}, {text: strconv.Itoa(s.offset)}, {text: "-1"}}
	}
	if s.mget > 0 {
		l.arguments = []argument{{text: "MGET"}}
		for nth := range uint64(s.mget) {
			l.arguments = append(l.arguments, argument{kind: key, nth: nth})
		}
	}
	return l
}

// Operations returns the names under which the commands are reported.
func (p *Plan) Operations() (names []string) {
	for _, part := range p.parts {
		names = append(names, part.name)
	}
	return names
}

// Summary describes the traffic in a few words.
func (p *Plan) Summary() string {
	summary := strings.Join(p.Operations(), ":")
	var weights []string
	writes, keyed := p.Prefills(), false
	for _, part := range p.parts {
		weights = append(weights, units.Exact(part.weight))
		writes = writes || slices.Contains(part.arguments, argument{kind: data})
		keyed = keyed || part.keyCount() > 0
	}
	switch {
	case len(p.parts) > 3:
		summary = fmt.Sprintf("%d commands", len(p.parts))
	case len(p.parts) > 1:
		summary += " " + strings.Join(weights, ":")
	}
	if writes {
		summary += ", " + p.sizes.String()
	}
	if !keyed {
		return summary
	}
	if p.NeedsCapacity() {
		return summary + ", " + units.Percent(p.fill) + " full"
	}
	if p.Keys().Len() == 1 {
		return summary + ", 1 key"
	}
	summary += ", " + units.Count(p.Keys().Len())
	if pattern := *p.parts[len(p.parts)-1].pattern; pattern != keys.Uniform {
		summary += " " + pattern.String()
	}
	return summary + " keys"
}

// A Mix is the commands of a run, ready to be drawn.
type Mix struct {
	Commands []*Command // indexed as Plan.Operations
	Prefill  *Command   // nil if there is none
}

// Build makes the mix. The capacity must be known by now, if it is needed.
func (p *Plan) Build(seed uint64, clients *keys.Clients) (*Mix, error) {
	parts := slices.Clone(p.parts)
	if p.Prefills() {
		l := *cmp.Or(p.prefillLine, new(p.writeLine()))
		l.pattern = new(keys.Sequential)
		parts = append(parts, part{l, p.Settings})
	}
	m := new(Mix)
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
		m.Commands = append(m.Commands, c)
	}
	if p.Prefills() {
		m.Commands, m.Prefill = m.Commands[:len(p.parts)], m.Commands[len(p.parts)]
	}
	return m, nil
}

// Place makes every command ready for a cluster.
func (m *Mix) Place(find KeyFinder) {
	for _, c := range m.Commands {
		c.place(find)
	}
	if m.Prefill != nil {
		m.Prefill.place(find)
	}
}

// A Generator draws the requests of one shard.
type Generator struct {
	commands []*Command
	credit   []float64
	total    float64
	random   splitmix.Stream
}

// NewGenerator returns a generator whose choices follow from seed.
func (m *Mix) NewGenerator(seed uint64) *Generator {
	g := &Generator{commands: m.Commands, credit: make([]float64, len(m.Commands)), random: splitmix.Stream(seed)}
	for _, c := range m.Commands {
		g.total += c.weight
	}
	return g
}

// Next returns the next request.
func (g *Generator) Next() (op int, choice Choice) {
	if len(g.commands) > 1 {
		op = g.turn()
	}
	c := g.commands[op]
	position := c.chooser.Reserve(c.positions, &g.random)
	return op, Choice{Key: c.chooser.Key(position), Position: position}
}

// turn is a smooth weighted round robin: the ratio is exact, and has no bursts.
func (g *Generator) turn() (op int) {
	most := math.Inf(-1)
	for i, c := range g.commands {
		if g.credit[i] += c.weight; g.credit[i] > most {
			op, most = i, g.credit[i]
		}
	}
	g.credit[op] -= g.total
	return op
}
