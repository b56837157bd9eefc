package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/redis/internal/keys"
	"github.com/knee/knee/protocols/template"
)

const maxOperations = 256

// A CommandSet is checked settings. It becomes a Mix once the server is known.
type CommandSet struct {
	*Settings
	Placeholders *template.Set
	parts        []part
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
func NewPlan(s *Settings, named []Named, placeholders *template.Set) (*CommandSet, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	p := &CommandSet{Settings: s, Placeholders: placeholders}
	if len(named) == 0 {
		lines, err := s.operations()
		if err != nil {
			return nil, err
		}
		for _, l := range lines {
			if err := p.add(l, s); err != nil {
				return nil, err
			}
		}
	}
	for _, entry := range named {
		entry.Settings.target = s
		if err := entry.Settings.check(); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		lines, err := entry.Settings.operations()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		if len(lines) != 1 {
			return nil, fmt.Errorf("%s: an entry of a mix is one command or transaction, and this has %d", entry.Name, len(lines))
		}
		lines[0].name, lines[0].weight = entry.Name, entry.Weight
		if err := p.add(lines[0], entry.Settings); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	if len(p.parts) > maxOperations {
		return nil, fmt.Errorf("give at most %d commands", maxOperations)
	}
	if slices.ContainsFunc(p.parts, p.ignoresExpiryOrOffset) {
		return nil, errors.New("--expiry and --data-offset do not change a --command or --prefill-command: write them into it, as in 'SET __key__ __data__ EX 60'")
	}
	if l := s.prefillLine; l != nil {
		if err := l.compile(placeholders); err != nil {
			return nil, fmt.Errorf("--prefill-command: %w", err)
		}
		if l.keyCount() != 1 {
			return nil, errors.New("--prefill-command needs exactly one __key__; write __samekey__ to repeat it")
		}
	}
	return p, placeholders.Check()
}

// ignoresExpiryOrOffset reports whether a part has an --expiry or --data-offset that no built-in command uses.
func (p *CommandSet) ignoresExpiryOrOffset(own part) bool {
	same := func(s *Settings) bool {
		return s.offset == own.settings.offset && s.expiryMin == own.settings.expiryMin && s.expiryMax == own.settings.expiryMax
	}
	if same(new(Settings)) || p.Prefills() && p.prefillLine == nil && same(p.Settings) {
		return false
	}
	return !slices.ContainsFunc(p.parts, func(other part) bool { return other.words == nil && same(other.settings) })
}

func (p *CommandSet) add(l line, s *Settings) error {
	if err := l.compile(p.Placeholders); err != nil {
		return err
	}
	name := cmp.Or(l.name, l.verb())
	l.name = name
	for n := 2; slices.Contains(p.Operations(), l.name); n++ {
		l.name = name + " #" + strconv.Itoa(n)
	}
	l.pattern = cmp.Or(l.pattern, &s.otherPattern)
	p.parts = append(p.parts, part{l, s})
	return nil
}

// RequestBytes is about the most that a connection holds of one request. A value
// that is an argument of its own counts for no more than sharedLimit.
func (p *CommandSet) RequestBytes(sharedLimit int) (largest int) {
	for _, part := range p.parts {
		shared, copied := 0, 0
		for _, a := range part.arguments {
			switch copied += len(a.text); a.kind {
			case data:
				shared += part.settings.sizes.high
			case templated:
				copied += a.template.Count(dataField) * part.settings.sizes.high
			}
		}
		largest = max(largest, min(shared, sharedLimit)+copied)
	}
	return largest
}

// operations returns the user's commands, or those that the ratio stands for.
func (s *Settings) operations() (lines []line, err error) {
	if s.transaction {
		l, err := transactionOf(s.lines)
		return []line{l}, err
	}
	if len(s.lines) > 0 {
		return slices.Clone(s.lines), nil
	}
	if s.sets > 0 {
		lines = append(lines, s.writeLine())
	}
	if s.gets > 0 || s.sets == 0 {
		lines = append(lines, s.readLine())
	}
	return lines, nil
}

func (s *Settings) writeLine() line {
	l := line{weight: s.sets, pattern: &s.setPattern, arguments: []argument{{text: "SET"}, {kind: key, keys: 1}, {kind: data}}}
	if s.offset > 0 {
		l.arguments = []argument{{text: "SETRANGE"}, {kind: key, keys: 1}, {text: strconv.Itoa(s.offset)}, {kind: data}}
	}
	if _, verb := s.expiryUnit(); s.expiryMax > 0 {
		l.arguments = []argument{{text: verb}, {kind: key, keys: 1}, {kind: expiry}, {kind: data}}
	}
	return l
}

func (s *Settings) readLine() line {
	l := line{weight: max(s.gets, 1), arguments: []argument{{text: "GET"}, {kind: key, keys: 1}}}
	if s.offset > 0 {
		l.arguments = []argument{{text: "GETRANGE"}, {kind: key, keys: 1}, {text: strconv.Itoa(s.offset)}, {text: "-1"}}
	}
	if s.mget > 0 {
		l.arguments = []argument{{text: "MGET"}}
		for nth := range uint64(s.mget) {
			l.arguments = append(l.arguments, argument{kind: key, nth: nth, keys: 1})
		}
	}
	return l
}

// Operations returns the names under which the commands are reported.
func (p *CommandSet) Operations() (names []string) {
	for _, part := range p.parts {
		names = append(names, part.name)
	}
	return names
}

// Summary describes the traffic in a few words.
func (p *CommandSet) Summary() string {
	summary := strings.Join(p.Operations(), ":")
	var weights, sizes []string
	var keyed []part
	if p.Prefills() {
		sizes = append(sizes, p.sizes.String())
	}
	for _, part := range p.parts {
		weights = append(weights, units.Exact(part.weight))
		if size := part.settings.sizes.String(); part.hasValue() && !slices.Contains(sizes, size) {
			sizes = append(sizes, size)
		}
		if part.keyCount() > 0 {
			keyed = append(keyed, part)
		}
	}
	switch {
	case len(p.parts) > 3:
		summary = fmt.Sprintf("%d commands", len(p.parts))
	case len(p.parts) > 1:
		summary += " " + strings.Join(weights, ":")
	}
	switch {
	case len(sizes) > 1:
		summary += ", several sizes"
	case len(sizes) == 1:
		summary += ", " + sizes[0]
	}
	if keyed == nil {
		return summary
	}
	s := keyed[0].settings
	switch {
	case slices.ContainsFunc(keyed, func(other part) bool { return other.settings.Keys() != s.Keys() || !other.settings.sharesKeys(s) }):
		return summary + ", several key ranges"
	case s.NeedsCapacity():
		return summary + ", " + units.Percent(s.fill) + " full"
	case s.Keys().Len() == 1:
		return summary + ", 1 key"
	}
	summary += ", " + units.Count(s.Keys().Len())
	if pattern := *p.parts[len(p.parts)-1].pattern; pattern != keys.Uniform {
		summary += " " + pattern.String()
	}
	return summary + " keys"
}
