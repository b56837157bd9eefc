package presets

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/presets/plan"
	"github.com/knee/knee/protocols/expression"
)

// A scope holds what the expressions of a preset can name. Its texts are
// templates, in which references to the environment are left for plan.Build.
type scope struct {
	reader
	values map[string]value
	chosen []plan.Setting // see plan.Plan.Parameters
	dir    string         // of the preset's file; empty for a built-in one
	budget int            // bytes that expressions may still produce

	read  []string // the parameters that expressions have read since this was last cleared
	reads []settingReads
}

// settingReads holds the parameters that went into a setting, directly or through others.
type settingReads struct {
	setting    plan.Setting
	parameters []string
}

// noteReads ascribes to a setting what has been read since the one before.
func (s *scope) noteReads(setting plan.Setting) {
	s.reads, s.read = append(s.reads, settingReads{setting, s.read}), nil
}

var (
	placeholder = lazyregexp.New(`\$\$\{|\$\{(?:"[^"]*"|[^}])*\}?`)
	environment = lazyregexp.New(`^\$\{[A-Z_][A-Z0-9_]*(:-[^}]*)?\}$`)
)

// scope sets each parameter from the user's values, the demo's, or its default.
func (p *Preset) scope(values map[string]string, demo node) (*scope, error) {
	s := &scope{values: map[string]value{}, budget: 16 * maxSize}
	if p.Path != "" {
		s.dir = filepath.Dir(p.Path)
	}
	for _, table := range s.entries(p.top.get("tables")) {
		s.values[expression.Fold(table.key)] = value{table: table.node}
	}
	written := map[string]string{}
	for _, parameter := range p.Parameters {
		written[parameter.Name] = parameter.Default
	}
	for _, e := range s.entries(demo) {
		parameter, err := p.Parameter(e.key)
		if err != nil {
			s.fail(e.at.errorf("%w", err))
		}
		written[parameter.Name] = s.text(e.node)
	}
	if s.err != nil {
		return nil, s.err
	}
	given := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parameter, err := p.Parameter(name)
		if err != nil {
			return nil, err
		}
		written[parameter.Name], given[parameter.Name] = plan.Escape(values[name]), true
	}
	for _, parameter := range p.Parameters {
		s.read = []string{parameter.Flag()}
		text, err := s.fill(written[parameter.Name])
		if err != nil {
			return nil, parameter.at.errorf("%s: %w", parameter.Name, err)
		}
		if parameter.Choices != nil {
			i := slices.IndexFunc(parameter.Choices, func(choice string) bool { return expression.Same(choice, text) })
			if i < 0 {
				return nil, fmt.Errorf("%s cannot be %.40q: give one of %s", parameter.Name, text, strings.Join(parameter.Choices, ", "))
			}
			text = parameter.Choices[i]
		}
		s.values[expression.Fold(parameter.Name)] = value{text: text, from: s.read}
		// One that is named like a flag would otherwise be set by that flag.
		if _, isFlag := option.Find(plan.Options(), parameter.Flag()); isFlag || given[parameter.Name] {
			s.chosen = append(s.chosen, plan.Setting{Name: parameter.Flag(), Value: text, Refs: strings.Contains(text, "${")})
		}
	}
	return s, nil
}

// fill replaces the expressions in text with their values.
func (s *scope) fill(text string) (_ string, err error) {
	text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" || environment.MatchString(match) || err != nil {
			return match
		}
		source, closed := strings.CutSuffix(match[2:], "}")
		if !closed {
			err = errors.New("${ has no closing }: write $${ for the characters themselves")
			return ""
		}
		var result string
		result, err = s.evaluate(source)
		if s.budget -= len(result); s.budget < 0 {
			err = fmt.Errorf("the preset's expressions come to more than %s", units.Bytes(16*maxSize))
		}
		return result
	})
	return text, err
}

// fillAt is fill for the text of a node. After an error, every text is empty.
func (s *scope) fillAt(n node, text string) string {
	if s.err != nil {
		return ""
	}
	text, err := s.fill(text)
	if err != nil {
		s.fail(n.errorf("%w", err))
		return ""
	}
	return text
}

// template returns a single value with its expressions worked out.
func (s *scope) template(n node) string {
	return s.fillAt(n, s.text(n))
}

// literal returns a single value with its references to the environment read too.
// It is for names and numbers, which are shown, so a secret in it is masked.
func (s *scope) literal(n node) string {
	var secrets []string
	text, err := plan.Expand(s.template(n), option.System{}, func(name, value string) {
		if redact.SecretName(name) || redact.Random(value) {
			secrets = append(secrets, value)
		}
	})
	if err != nil {
		s.fail(n.errorf("%w", err))
	}
	return strings.TrimSpace(redact.Hide(text, secrets...))
}
