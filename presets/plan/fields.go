package plan

import (
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

var (
	uploadedFile = lazyregexp.New(`^[^=]+=[@<]"?(.*?)"?(?:; *(?:type|filename)=|$)`)
	// onlyPlaceholder is filled in during the run, so it is no secret itself.
	onlyPlaceholder = lazyregexp.New(`^\{[\w:.-]+\}$`)
)

// TakesFields reports whether an option's values are NAME=VALUE, which a preset may give as a mapping.
func TakesFields(o option.Option) bool { return o.Arg == "NAME=VALUE" }

// FileIn returns the place of a file's name in an option's value. It is empty if there is none.
func FileIn(o option.Option, value string) (from, to int) {
	switch {
	case o.Name == "multipart":
		if at := uploadedFile.FindStringSubmatchIndex(value); at != nil {
			return at[2], at[3]
		}
	case strings.HasPrefix(value, "@") && !strings.HasPrefix(value, "@@"):
		return 1, len(value)
	case o.Arg == "FILE":
		return 0, len(value)
	}
	return 0, 0
}

// fieldSecrets finds the secrets in NAME=VALUE. Unlike in a query string, VALUE runs to the end, even past an &.
func fieldSecrets(field string) []redact.Span {
	name, value, _ := strings.Cut(field, "=")
	secret := redact.SecretName(name) && name != "key" && name != "code"
	if secret && value != "" && !onlyPlaceholder.MatchString(value) {
		return []redact.Span{{From: len(name) + 1, To: len(field), Name: name}}
	}
	spans := redact.InText(value)
	for i := range spans {
		spans[i].From += len(name) + 1
		spans[i].To += len(name) + 1
	}
	return spans
}
