package traffic

import (
	"path"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
)

// longestKey is the longest random word that counts as a secret. A longer one is taken for encoded data.
const longestKey = 512

var (
	uuid    = lazyregexp.New(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	version = lazyregexp.New(`^(?i)v\d+((alpha|beta|\.)\d*)*$`)
	// wellKnownToken is a JWT, or a key with its issuer's prefix.
	wellKnownToken = lazyregexp.New(`eyJ[\w-]{8,}\.[\w-]{8,}|\b([sr]k[-_](live|test|proj|ant)[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|AIza)[\w-]{10,}`)
	oneWord        = lazyregexp.New(`^[\w+/=.~:%|-]+$`)
	// dataName matches the names of fields whose values look random but are not secrets.
	dataName = lazyregexp.New(`(?i)(id|ids|hash|sha\d*|sum|rev|revision|version|etag|cursor|sku|slug|name|file|path|url|uri)\]?$|^(v|q|after|before|if-match)$`)
	// callerName matches the names of IDs that identify the caller, which many APIs accept as the only credential.
	callerName = lazyregexp.New(`(?i)(^|[-_.])(app(lication)?|api|access|auth|consumer|developer|dev|licen[cs]e|key|s+)[-_]?(key[-_]?)?id$`)
	answerName = lazyregexp.New(`(?i)(recovery|backup|security|verification).?(code|answer)|senha|kennwort|contrase|mot.?de.?passe|wachtwoord`)
	// resetToken matches Django's password reset token: a time and a hash.
	resetToken = lazyregexp.New(`^[0-9a-z]{3,8}-[0-9a-f]{20,32}$`)
	// anyKey matches names such as projectKey, which are as often IDs as credentials.
	anyKey        = lazyregexp.New(`(?i)key$|^code$`)
	credentialKey = lazyregexp.New(`(?i)api|app|access|account|private|master|subscription|functions|auth|licen[sc]e|secret|sess|token|pass|form|client|sign`)
	// secretStep matches a path segment that is usually followed by a token.
	secretStep = lazyregexp.New(`(?i)reset|verif|confirm|activat|invit|unsubscribe|magic|hook|login|signin|share`)

	staticExtensions = strings.Fields("js mjs css map png jpg jpeg gif webp avif svg ico bmp woff woff2 ttf otf eot mp4 webm mp3 ogg wasm webmanifest")
)

// StaticExtension returns the extension of a path that names a script, style, picture, font or film.
func StaticExtension(resource string) string {
	file, _, _ := strings.Cut(resource, "?")
	if extension := strings.ToLower(path.Ext(file)); extension != "" && slices.Contains(staticExtensions, extension[1:]) {
		return extension
	}
	return ""
}

// IsUUID reports whether text is a UUID.
func IsUUID(text string) bool { return len(text) == 36 && uuid.MatchString(text) }

// IsID reports whether a part of a path names one thing of many, such as 17, A-1042 or a hash.
func IsID(segment string) bool {
	digits := 0
	for _, c := range []byte(segment) {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	switch {
	case strings.Contains(segment, "@") || strings.Contains(segment, "%40"):
		return true
	case digits == 0:
		return len(segment) >= 16 && redact.Random(segment)
	case digits == len(segment):
		return true
	}
	last := len(strings.TrimRight(segment, "0123456789"))
	numbered := last < len(segment) && (segment[last-1] == '-' || segment[last-1] == '_')
	return (numbered || digits >= 3 || '0' <= segment[0] && segment[0] <= '9' && len(segment) > 3 || redact.Random(segment)) && !version.MatchString(segment)
}

// Shape returns a path without its query, and with {id} for each id.
func Shape(resource string) string {
	file, _, _ := strings.Cut(resource, "?")
	segments := strings.Split(file, "/")
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		segments[i] = segment
		if extension := path.Ext(segment); len(extension) <= 5 && !strings.ContainsAny(extension, "0123456789") && IsID(strings.TrimSuffix(segment, extension)) {
			segments[i] = "{id}" + extension
		} else if IsID(segment) || i > 0 && IsSecretSegment(segments[i-1], segment) {
			segments[i] = "{id}"
		}
	}
	return strings.Join(segments, "/")
}

// IsSecret reports whether a named field's value is a secret. Unlike the redaction of knee's
// output, it lets IDs pass, since traffic cannot be replayed without them.
func IsSecret(name, value string) bool {
	switch {
	case slices.Contains([]string{"", "true", "false", "null", "0", "1", "on", "off", "yes", "no"}, value):
		return false
	case answerName.MatchString(name), len(value) >= 16 && (IsUUID(value) || redact.Random(value)) && callerName.MatchString(name):
		return true
	case anyKey.MatchString(name) && !credentialKey.MatchString(name):
		return len(value) >= 10 && redact.MayBeSecret(value) && redact.SecretName(name) || wellKnownToken.MatchString(value)
	case redact.SecretName(name):
		return true
	}
	return len(value) >= 16 && (wellKnownToken.MatchString(value) || len(value) <= longestKey && redact.Random(value) && oneWord.MatchString(value) && value[0] != '/' && !dataName.MatchString(name))
}

// MayBeSecret reports whether a field's name alone can mark even a short value, under 16 characters, as a secret.
func MayBeSecret(name string) bool { return redact.SecretName(name) || answerName.MatchString(name) }

// IsSecretSegment judges a part of a path, given the one before it.
func IsSecretSegment(previous, segment string) bool {
	if len(segment) < 12 || StaticExtension(segment) != "" {
		return false
	}
	random := redact.Random(segment)
	return wellKnownToken.MatchString(segment) || random && resetToken.MatchString(segment) ||
		random && len(segment) >= 32 && strings.ToLower(segment) != segment && strings.Count(segment, "-")+strings.Count(segment, "_") < 4 && !strings.Contains(segment, "%") ||
		(random || IsUUID(segment)) && (secretStep.MatchString(previous) || redact.SecretName(previous))
}

// HoldsSecret looks into a value that has fields of its own, such as a URL or JSON.
func HoldsSecret(value string) bool {
	return strings.ContainsAny(value, "=:") && slices.ContainsFunc(redact.InText(value), func(s redact.Span) bool {
		// redact names a span "secret" or "path" when it only looks random.
		return s.Name != "secret" && s.Name != "path" && IsSecret(s.Name, value[s.From:s.To]) || strings.Contains(value[:s.From], "secret")
	})
}
