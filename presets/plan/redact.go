package plan

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

var (
	// field matches "name": "value" in JSON and name=value in a form.
	field       = regexp.MustCompile(`("([\w.-]+)"\s*:\s*")(?:[^"\\]|\\.)+|(([\w.-]+)=)[^&;\s"]+`)
	lastName    = regexp.MustCompile(`([\w.-]+)(=|: |"\s*:\s*")$`)
	placeholder = regexp.MustCompile(`^\{[\w:.]+\}$`)
	nonWord     = regexp.MustCompile(`\W+`)
)

// Redacted returns the plan as it may be kept and shown: with a reference to the
// environment in place of each secret, and without the settings of Output.
func (p Plan) Redacted() Plan {
	for _, o := range new(Output).options() {
		p = p.Without(o.Name)
	}
	variables := map[string]string{}
	return p.each(func(s Setting) Setting {
		s.Origin = ""
		template := s.template()
		redacted := replaceSecrets(s.Name, template, func(name, secret string) string {
			if refersToEnvironment(secret) {
				return withoutFallbacks(secret)
			}
			stem := "KNEE_" + strings.ToUpper(nonWord.ReplaceAllString(name, "_"))
			variable := stem
			for n := 2; cmp.Or(variables[variable], secret) != secret; n++ {
				variable = stem + "_" + strconv.Itoa(n)
			}
			variables[variable] = secret
			return "${" + variable + "}"
		})
		if redacted != template {
			s.Value, s.Refs = redacted, true
		}
		return s
	})
}

func refersToEnvironment(template string) bool {
	return reference.MatchString(strings.ReplaceAll(template, "$${", ""))
}

// withoutFallbacks drops the fallbacks of references, which may be secrets themselves.
func withoutFallbacks(template string) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		if name, fallback, _ := strings.Cut(match, ":-"); len(fallback) > 1 {
			return name + "}"
		}
		return match
	})
}

// secrets lists the secrets that can be told from the text of a plan without references.
func (p Plan) secrets() (all []string) {
	p.each(func(s Setting) Setting {
		replaceSecrets(s.Name, s.Value, func(_, secret string) string {
			all = append(all, secret)
			return ""
		})
		return s
	})
	return all
}

// replaceSecrets returns an option's value with each secret in it replaced.
// replace is also given a name for the secret.
func replaceSecrets(name, value string, replace func(name, secret string) string) string {
	if o, _ := option.Find(Options(), name); o.Secret && value != "" {
		return replace(name, value)
	}
	switch {
	case name == "header":
		return replaceMasked(value, redact.Header(value), replace)
	case name == "target" || strings.Contains(value, "://") && !strings.ContainsAny(value, " \n\""):
		return replaceMasked(value, redact.URL(value), replace)
	}
	return field.ReplaceAllStringFunc(value, func(match string) string {
		parts := field.FindStringSubmatch(match)
		before, name := parts[1]+parts[3], parts[2]+parts[4]
		// In a URL these two are credentials, but in a body they are ordinary data.
		if !redact.SecretName(name) || name == "key" || name == "code" || placeholder.MatchString(match[len(before):]) {
			return match
		}
		return before + replace(name, match[len(before):])
	})
}

// replaceMasked replaces the parts of value that masked hides.
func replaceMasked(value, masked string, replace func(name, secret string) string) string {
	shown := strings.Split(masked, redact.Mask)
	if masked == value || len(shown) == 1 {
		return value
	}
	rest, text := strings.TrimPrefix(value, shown[0]), shown[0]
	for i, next := range shown[1:] {
		secret := strings.TrimSuffix(rest, next)
		if i+2 < len(shown) {
			secret, rest, _ = strings.Cut(rest, next)
		}
		name := "password"
		if parts := lastName.FindStringSubmatch(shown[i]); parts != nil {
			name = parts[1]
		}
		text += replace(name, secret) + next
	}
	return text
}
