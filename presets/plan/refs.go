package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
)

// reference matches the escape $${, and ${NAME} or ${NAME:-fallback}.
var reference = lazyregexp.New(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// Escape returns the Value that stands for text in a setting with Refs.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// template returns the value as it is written with Refs.
func (s Setting) template() string {
	if s.Refs {
		return s.Value
	}
	return Escape(s.Value)
}

// Expand replaces the references in a value that has them. seen is told each
// variable that was read.
func Expand(template string, inputs option.Inputs, seen func(name, value string)) (text string, err error) {
	text = reference.ReplaceAllStringFunc(template, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "" {
			return "${"
		}
		value, ok := inputs.LookupEnv(name)
		if !ok && fallback == "" && err == nil {
			err = fmt.Errorf("the environment variable %s is not set: export %[1]s=... first", name)
		}
		seen(name, value)
		return cmp.Or(value, strings.TrimPrefix(fallback, ":-"))
	})
	return text, err
}

// Text returns the value with its references read from this machine's environment.
func (s Setting) Text() (string, error) {
	return Expand(s.template(), option.System{}, func(_, _ string) {})
}

// expand returns the plan without references, and the secrets among their values.
// A setting or a header that comes out empty is left out.
func (p Plan) expand(inputs option.Inputs) (_ Plan, secrets []string, err error) {
	p = p.each(func(s Setting) Setting {
		if !s.Refs {
			return s
		}
		read := map[string]string{}
		text, failure := Expand(s.Value, inputs, func(name, value string) { read[name] = value })
		if failure != nil && err == nil {
			err = fmt.Errorf("%s: %w", s.where(), failure)
		}
		s.Value, s.Refs = text, false
		for name, value := range read {
			secrets = append(secrets, variableSecrets(name, value, s)...)
		}
		if s.empty() && s.Origin == "" {
			s.Origin = "the environment"
		}
		return s
	})
	return p.WithoutEmpty(), secrets, err
}

func (s Setting) empty() bool {
	name, value, _ := strings.Cut(s.Value, ":")
	return s.Value == "" || s.Name == "header" && name != s.Value && strings.TrimSpace(value) == ""
}

// WithoutEmpty returns the plan less the settings that a preset left empty, and its headers
// that came out empty. An empty value given on the command line is kept.
func (p Plan) WithoutEmpty() Plan {
	return p.eachList(func(settings []Setting, captures bool) []Setting {
		return slices.DeleteFunc(settings, func(s Setting) bool {
			if captures || s.Origin == "" || !s.empty() {
				return false
			}
			o, _ := option.Find(Options(), s.Name)
			return !s.Literal || s.Value == "" && !o.MayBeEmpty
		})
	})
}
