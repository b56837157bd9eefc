package redact

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

// A Span is the place of a secret in a text, with a name for it.
type Span struct {
	From, To int
	Name     string
}

var (
	hostAndPorts = lazyregexp.New(`^(\[[^\]]*\]|[^:]*)(:[0-9][-0-9.]*)?(,.*)?$`)
	// hostParameter is as in the connection string "host:6380,password=KEY,ssl=True".
	hostParameter = lazyregexp.New(`,([^=,/]+)=([^,]+)`)
	pathParameter = lazyregexp.New(`;([^=;/]+)=([^;/]+)`)
	urlParameter  = lazyregexp.New(`[?&#](?:([^=?&#]+)=)?([^&#]+)`)
	pathSegment   = lazyregexp.New(`[^/;]+`)
	// placeholder is filled in during the run, so it is no secret itself.
	placeholder  = lazyregexp.New(`^(\w+ )?\{[\w:.-]+\}$`)
	publicHeader = lazyregexp.New(`(?i)^(accept.*|content-.*|if-.*|sec-(ch|fetch)-.*|host|origin|user-agent|range|cache-control|` +
		`traceparent|.*(request|correlation|trace)-?id|cf-ray|etag|date|server|via|(www|proxy)-authenticate)$`)
	innerURL = lazyregexp.New(`[a-zA-Z][\w+.-]*://[^\s"'<>\\]+`)
	keyLike  = lazyregexp.New(`[\w+/.~-]{8,}=*`)
	login    = lazyregexp.New(`(?im)(?:^|\s)(?:auth|requirepass|masterauth) +(\S.*)|\bbearer +([^\s"'\\]+)`)
	// fieldName matches up to the value: in JSON, GraphQL, YAML and forms; in XML; and
	// where the name is itself a value, as in multipart forms.
	fieldName = lazyregexp.New(`(?i)name\W{1,4}([\w.-]+)\W{1,4}value\\*"?\s*[:=]\s*|name="([\w.-]+)"(?:\r?\n){2}|` +
		`<(?:\w+:)?([\w.-]+)(?:\s[^<>]*[^/])?>\s*(?:<value>\s*)?(?:<!\[CDATA\[)?|([\w.-]+)(?:\\*["']\s*[:=]\s*|\s*=\s*|:\s+|:\B)|[({,]\s*([\w.-]+):\b`)
	// quotedValue may also end with the text, which may have been cut short.
	quotedValue = lazyregexp.New(`^(?:\\+"(.*?)(?:\\+"|$)|"((?:[^"\\]|\\.)*)(?:"|\\?$)|'([^']*)(?:'|$))`)
)

// InURL finds the secrets in a URL: its login, and the parameters and parts of its
// path that are named or look like secrets. It works on text that net/url refuses.
func InURL(raw string) []Span {
	start := afterScheme(raw)
	authority := raw[start:]
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	// People paste passwords unescaped, so a / may not be the end of the host.
	at := strings.LastIndex(authority, "@")
	if host := authority[at+1:]; !hostAndPorts.MatchString(host) || (strings.HasPrefix(host, ":") || strings.HasPrefix(authority, ":")) && !strings.Contains(raw, "/@") {
		at = strings.LastIndex(raw[start:], "@")
	}
	return inURL(raw, start, at)
}

// InAddress is InURL for a scheme that has no paths, where all before the last @ is the login.
func InAddress(raw string) []Span {
	start := afterScheme(raw)
	if strings.HasPrefix(raw[start:], "/") { // a socket
		return inURL(raw, len(raw), -1)
	}
	return inURL(raw, start, strings.LastIndex(raw[start:], "@"))
}

func afterScheme(raw string) int {
	if at := strings.Index(raw, "://"); at >= 0 && !strings.ContainsAny(raw[:at], "/?#@:") {
		return at + len("://")
	}
	return 0
}

// inURL is given the length of the login that begins at start, or -1.
func inURL(raw string, start, length int) (spans []Span) {
	if rest := raw[start:]; length < 0 && start > 0 && strings.HasPrefix(rest, ":") && MayBeSecret(rest) {
		length = len(rest) // a password, and the host was forgotten
	}
	if length > 0 {
		// A user name without a password, or with an empty one, may itself be a token.
		user, password, _ := strings.Cut(raw[start:start+length], ":")
		if password != "" {
			spans = append(spans, Span{start + len(user) + 1, start + length, "password"})
		}
		if len(user) == length || Random(user) || password == "" && MayBeSecret(user) {
			spans = append(spans, Span{start, start + len(user), "password"})
		}
		start += length
	}
	query := start + strings.IndexAny(raw[start:]+"?", "?#")
	path := start + strings.Index(raw[start:query]+"/", "/")
	if strings.Contains(raw[start:path], "=") {
		return tidy(raw, append(spans, parameters(hostParameter, raw, start)...))
	}
	spans = slices.Concat(spans, parameters(pathParameter, raw[:query], path), parameters(urlParameter, raw, query))
	for _, at := range pathSegment.FindAllStringIndex(raw[path:query], -1) {
		if segment := raw[path+at[0] : path+at[1]]; Random(Unescape(segment)) {
			spans = append(spans, Span{path + at[0] + strings.Index(segment, "=") + 1, path + at[1], "path"})
		}
	}
	return tidy(raw, spans)
}

func parameters(pattern *lazyregexp.Regexp, raw string, from int) (spans []Span) {
	for _, at := range pattern.FindAllStringSubmatchIndex(raw[from:], -1) {
		name, value := "query", Unescape(raw[from+at[4]:from+at[5]])
		if at[2] >= 0 {
			name = Unescape(raw[from+at[2] : from+at[3]])
		}
		if SecretName(name) || MayBeSecret(value) || InText(value) != nil {
			spans = append(spans, Span{from + at[4], from + at[5], name})
		}
	}
	return spans
}

// InHeader finds the secrets in a "Name: value" line. The value of a header that
// knee does not know is one unless it is plain words and numbers.
func InHeader(line string) []Span {
	name, value, found := strings.Cut(line, ":")
	if !found {
		return InText(line)
	}
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	end := len(strings.TrimRight(line, " \t\r\n"))
	switch {
	case value == "" || publicHeader.MatchString(name):
		return nil
	case SecretName(name) || MayBeSecret(value) && !strings.Contains(value, "://"):
		return tidy(line, []Span{{end - len(value), end, name}})
	}
	return shifted(InText(line[end-len(value):]), end-len(value))
}

// InText finds the secrets in a body, a message or a command.
func InText(text string) (spans []Span) {
	for _, at := range fieldName.FindAllStringSubmatchIndex(text, -1) {
		from, to := group(at)
		name := text[from:to]
		// "key" and "code" are credentials in a URL, but ordinary data in a body.
		if SecretName(name) && !strings.HasSuffix(text[:from], "$") && name != "key" && name != "code" {
			from, to = fieldValue(text, at[1])
			spans = append(spans, Span{from, to, name})
		}
	}
	for _, at := range login.FindAllStringSubmatchIndex(text, -1) {
		from, to := group(at)
		spans = append(spans, Span{from, to, "password"})
	}
	rest := []byte(text)
	for _, at := range innerURL.FindAllStringIndex(text, -1) {
		spans = append(spans, shifted(InURL(text[at[0]:at[1]]), at[0])...)
		clear(rest[at[0]:at[1]])
	}
	for _, at := range keyLike.FindAllIndex(rest, -1) {
		if Random(text[at[0]:at[1]]) {
			spans = append(spans, Span{at[0], at[1], "secret"})
		}
	}
	return tidy(text, spans)
}

// fieldValue returns the ends of the value that begins at from.
func fieldValue(text string, from int) (int, int) {
	ends := " \t\r\n,})\""
	switch text[from-1] {
	case '=':
		ends = " \t\r\n&;\""
	case '>', '[':
		return from, from + strings.IndexAny(text[from:]+"<", "<]")
	case '\n':
		ends = "\r\n<"
	}
	if rest := text[from:]; strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{") {
		return from, from + nestedLength(rest)
	}
	if at := quotedValue.FindStringSubmatchIndex(text[from:]); at != nil {
		start, end := group(at)
		return from + start, from + end
	}
	value := text[from:]
	if end := strings.IndexAny(value, ends); end >= 0 {
		value = value[:end]
	}
	if slices.Contains([]string{"true", "false", "null"}, value) || text[from-1] != '=' && strings.HasPrefix(value, "$") {
		return from, from // no value, or a GraphQL variable
	}
	return from, from + len(value)
}

// nestedLength returns the length of the list or object that text begins with, or all of
// it if that is cut short. It may itself be inside a string, with its quotes escaped.
func nestedLength(text string) int {
	depth, backslashes, ofQuote, quoted := 0, 0, -1, false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\\':
			backslashes++
			continue
		case c == '"':
			if ofQuote < 0 {
				ofQuote = backslashes
			}
			quoted = quoted != (backslashes%(2*ofQuote+2) == ofQuote)
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
		backslashes = 0
	}
	return len(text)
}

// group returns the ends of the first group that took part in a match.
func group(match []int) (from, to int) {
	i := 2 + slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 })
	return match[i], match[i+1]
}

func shifted(spans []Span, by int) []Span {
	for i := range spans {
		spans[i].From += by
		spans[i].To += by
	}
	return spans
}

// tidy sorts spans, joins those that overlap, and drops those that hold no secret.
func tidy(text string, spans []Span) (kept []Span) {
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, s := range spans {
		switch last := len(kept) - 1; {
		case s.From >= s.To || placeholder.MatchString(text[s.From:s.To]):
		case last >= 0 && s.From < kept[last].To:
			kept[last].To = max(kept[last].To, s.To)
		default:
			kept = append(kept, s)
		}
	}
	return kept
}

// Masked returns text with Mask in place of each span.
func Masked(text string, spans []Span) string {
	for _, s := range slices.Backward(spans) {
		text = text[:s.From] + Mask + text[s.To:]
	}
	return text
}

// Values returns the text of each span, and the same without URL escapes.
func Values(text string, spans []Span) (values []string) {
	for _, s := range spans {
		values = append(values, text[s.From:s.To], Unescape(text[s.From:s.To]))
	}
	return slices.Compact(values)
}

// URL returns raw, cleaned, with its secrets masked.
func URL(raw string) string { return Clean(Masked(raw, InURL(raw))) }

// URLSecrets returns what URL masks, and the login as Basic authentication sends it.
func URLSecrets(raw string) []string {
	spans := InURL(raw)
	secrets := Values(raw, spans)
	if len(spans) > 0 && strings.HasPrefix(raw[spans[0].To:], "@") {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(Unescape(raw[afterScheme(raw):spans[0].To]))))
	}
	return secrets
}

// Unescape decodes percent signs, and leaves a text that has a bad one as it is.
func Unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// HeaderSecrets returns the secrets that InHeader finds, and also the token after a scheme such
// as Bearer or the value of each cookie.
func HeaderSecrets(line string) []string {
	secrets := Values(line, InHeader(line))
	if len(secrets) == 0 {
		return nil
	}
	if name := strings.ToLower(strings.TrimSpace(line)); strings.HasPrefix(name, "set-cookie") {
		cookie, _, _ := strings.Cut(secrets[0], ";")
		_, content, _ := strings.Cut(cookie, "=")
		secrets = append(secrets, content)
	} else if strings.HasPrefix(name, "cookie") {
		for cookie := range strings.SplitSeq(secrets[0], ";") {
			if _, content, _ := strings.Cut(cookie, "="); len(content) >= shortSecret {
				secrets = append(secrets, content)
			}
		}
	} else if scheme, token, found := strings.Cut(secrets[0], " "); found {
		secrets = append(secrets, strings.TrimSpace(token))
		if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(token)); err == nil && strings.EqualFold(scheme, "Basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			secrets = append(secrets, password)
		}
	}
	return secrets
}
