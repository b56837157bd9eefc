package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "***"

// A secret shorter than this also turns up inside ordinary words, so it is
// hidden only where it stands alone.
const shortSecret = 4

var (
	secretName = regexp.MustCompile(`(?i)token|secret|passw|passphrase|credential|signature|cookie|authoriz|authentic|session|` +
		`(api|access|account|private|subscription|functions|auth)[-_.]?key|` +
		`(^|[-_.])(auth|pass|pwd|sig|jwt|bearer)($|[-_.])|^(key|code)$`)
	hostAndPorts = regexp.MustCompile(`^(\[[^\]]*\]|[^:]*)(:[0-9][-0-9.]*)?(,.*)?$`)
	urlParameter = regexp.MustCompile(`[?&#]([^=?&#]+)=([^&#]+)`)
	// hostParameter is as in the connection string "host:6380,password=KEY,ssl=True".
	hostParameter = regexp.MustCompile(`,([^=,]+)=([^,]+)`)
)

// SecretName reports whether a header, query parameter or variable of this name
// usually holds a secret.
func SecretName(name string) bool { return secretName.MatchString(name) }

// Hide replaces each of the secrets in text with Mask, also where it is URL-escaped.
func Hide(text string, secrets ...string) string {
	var forms []string
	for _, secret := range secrets {
		if secret != "" {
			forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String())
		}
	}
	// Longest first, or a secret inside another would leave the rest of that one showing.
	slices.SortStableFunc(forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range slices.Compact(forms) {
		if len(form) < shortSecret {
			text = hideWord(text, form)
		} else {
			text = strings.ReplaceAll(text, form, Mask)
		}
	}
	return text
}

func hideWord(text, word string) string {
	var hidden strings.Builder
	for at := 0; at < len(text); {
		if strings.HasPrefix(text[at:], word) && !inWord(text, at-1) && !inWord(text, at+len(word)) {
			hidden.WriteString(Mask)
			at += len(word)
		} else {
			hidden.WriteByte(text[at])
			at++
		}
	}
	return hidden.String()
}

func inWord(text string, at int) bool {
	if at < 0 || at >= len(text) {
		return false
	}
	c := text[at]
	return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '*'
}

// URL returns raw, cleaned, with its password and token-like parameters masked.
// It works on text that net/url refuses.
func URL(raw string) string {
	masked, _ := splitURL(raw)
	return Clean(masked)
}

// URLSecrets returns what URL masks, in each form in which a target might echo it.
func URLSecrets(raw string) []string {
	_, secrets := splitURL(raw)
	return secrets
}

func splitURL(raw string) (masked string, secrets []string) {
	scheme, rest := "", raw
	if at := strings.Index(raw, "://"); at >= 0 && !strings.ContainsAny(raw[:at], "/?#@:") {
		scheme, rest = raw[:at+3], raw[at+3:]
	}
	login, end, parameters := "", loginEnd(rest), urlParameter
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(scheme)), "redis") && !strings.HasPrefix(rest, "/") {
		end = redisLoginEnd(rest)
		if !strings.Contains(rest[max(end, 0):], "?") {
			parameters = hostParameter
		}
	}
	if end > 0 {
		// A lone name is a password to redis-cli, and a token to many services.
		user, password, paired := strings.Cut(rest[:end], ":")
		switch {
		case !paired:
			login, secrets = Mask, spellings(user)
		case password == "":
			login = rest[:end]
		default:
			basic := base64.StdEncoding.EncodeToString([]byte(unescape(user) + ":" + unescape(password)))
			login, secrets = user+":"+Mask, append(spellings(password), basic)
		}
		rest = rest[end:]
	}
	rest = parameters.ReplaceAllStringFunc(rest, func(parameter string) string {
		name, value, _ := strings.Cut(parameter, "=")
		if !SecretName(unescape(name[1:])) {
			return parameter
		}
		secrets = append(secrets, spellings(value)...)
		return name + "=" + Mask
	})
	return scheme + login + rest, secrets
}

// loginEnd finds the @ that ends the user and password, which people paste unescaped.
func loginEnd(rest string) int {
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	at := strings.LastIndex(authority, "@")
	if !hostAndPorts.MatchString(authority[at+1:]) {
		return strings.LastIndex(rest, "@")
	}
	return at
}

// redisLoginEnd is for URLs that have no @ in their path, and keys that may look
// like a host and a path. With no user and no @, the host was forgotten.
func redisLoginEnd(rest string) int {
	at := strings.LastIndex(rest, "@")
	if at < 0 && strings.HasPrefix(rest, ":") && strings.Trim(rest, ":/0123456789") != "" {
		return len(rest)
	}
	return at
}

func spellings(escaped string) []string { return slices.Compact([]string{escaped, unescape(escaped)}) }

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Header returns a "Name: value" line with the value masked if the name is secret.
func Header(line string) string {
	if name, _, _ := strings.Cut(line, ":"); len(HeaderSecrets(line)) > 0 {
		return name + ": " + Mask
	}
	return line
}

// HeaderSecrets returns the secrets of a "Name: value" line: the value, and the
// token after a scheme such as Bearer or the value of each cookie.
func HeaderSecrets(line string) []string {
	name, value, _ := strings.Cut(line, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if value == "" || !SecretName(name) {
		return nil
	}
	secrets := []string{value}
	if strings.EqualFold(name, "Cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			if _, content, _ := strings.Cut(cookie, "="); len(content) >= shortSecret {
				secrets = append(secrets, content)
			}
		}
	} else if _, token, found := strings.Cut(value, " "); found {
		secrets = append(secrets, strings.TrimSpace(token))
	}
	return secrets
}
