package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

// Mask stands where a secret was.
const Mask = "***"

const (
	// A secret shorter than shortSecret also turns up inside ordinary words, so it
	// is hidden only where it stands alone.
	shortSecret = 4
	// prefixLength is how much of the start of a secret identifies it.
	prefixLength = 8
)

var (
	// chunk is a piece of text between spaces and quotes.
	chunk     = lazyregexp.New(`(?:\\.|[^\s"])+`)
	base64Run = lazyregexp.New(`[\w+/-]{6,}`)
	// escape is one character as JSON, a URL or HTML may write it.
	escape  = lazyregexp.New(`^(?:\\u\w{4}|\\.|%[0-7]\w|%[c-fC-F]\w(?:%[89abAB]\w)+|&#?\w{1,8};)`)
	urlSafe = strings.NewReplacer("-", "+", "_", "/")
)

// Hide replaces each of the secrets in text with Mask, also where it is cut short,
// escaped for a URL, JSON or HTML, or inside base64 or hex.
func Hide(text string, secrets ...string) string {
	var forms []string
	for _, secret := range secrets {
		if secret != "" {
			quoted, _ := json.Marshal(secret) // a string always encodes
			forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String(),
				string(quoted[1:len(quoted)-1]))
			if strings.Contains(secret, " ") && MayBeSecret(secret) {
				forms = append(forms, slices.DeleteFunc(strings.Fields(secret), func(word string) bool { return !Random(word) })...)
			}
		}
	}
	if forms == nil {
		return text
	}
	// Longest first, or a secret inside another would leave the rest of that one showing.
	slices.SortStableFunc(forms, func(a, b string) int { return len(b) - len(a) })
	forms = slices.Compact(forms)
	text = hideForms(text, forms)
	forms = slices.DeleteFunc(forms, func(form string) bool { return len(form) < shortSecret })
	return chunk.ReplaceAllStringFunc(text, func(piece string) string {
		if slices.ContainsFunc(decodings(piece), func(plain string) bool { return hideForms(plain, forms) != plain }) {
			return Mask
		}
		return piece
	})
}

// HideCaptured is Hide for values that a user has been given during a run. It also masks
// random words, since a target may quote a token that has been replaced meanwhile.
func HideCaptured(text string, values []string) string {
	if len(values) == 0 {
		return text
	}
	text = Hide(text, slices.DeleteFunc(slices.Clone(values), CommonWord)...)
	return keyLike.ReplaceAllStringFunc(text, func(word string) string {
		if Random(word) {
			return Mask
		}
		return word
	})
}

func hideForms(text string, forms []string) string {
	var hidden strings.Builder
	for at := 0; at < len(text); {
		longest := 0
		for _, form := range forms {
			longest = max(longest, matchAt(text, at, form), matchEscaped(text[at:], form))
		}
		if longest > 0 {
			hidden.WriteString(Mask)
		} else {
			hidden.WriteByte(text[at])
		}
		at += max(longest, 1)
	}
	return hidden.String()
}

// matchAt returns the length of the secret, or of a cut-short copy, at this place in text.
func matchAt(text string, at int, secret string) (n int) {
	for n < len(secret) && at+n < len(text) && text[at+n] == secret[n] {
		n++
	}
	rest := text[at+n:]
	switch {
	case n == 0:
	case n == len(secret):
		if n >= shortSecret || !inWord(text, at-1) && !inWord(text, at+n) {
			return n
		}
	case n < shortSecret || rest != "" && alphanumeric(rest[0]) || CommonWord(strings.TrimSpace(secret[:n])):
	case onlyFolders(secret, n):
	case n >= prefixLength || strings.HasPrefix(rest, "...") || strings.HasPrefix(rest, "…"):
		return n
	}
	return 0
}

// matchEscaped returns the length of a copy of the whole secret at the start of text, in which any
// characters may be escaped. Each server escapes a set of its own, and a cut-short match would leave the rest.
func matchEscaped(text, secret string) (n int) {
	for _, r := range secret {
		rest, want := text[n:], string(r)
		size := len(want)
		if escaped := escapeAt(rest); escaped != "" && slices.Contains(unescapings(escaped), want) {
			size = len(escaped)
		} else if len(secret) < shortSecret || !strings.HasPrefix(rest, want) && (r != ' ' || !strings.HasPrefix(rest, "+")) {
			return 0
		}
		n += size
	}
	return n
}

func escapeAt(text string) string {
	if text == "" || !strings.Contains(`\%&`, text[:1]) {
		return ""
	}
	return escape.FindString(text)
}

func unescapings(escaped string) []string {
	var unquoted string
	_ = json.Unmarshal([]byte(`"`+escaped+`"`), &unquoted) // most text is not JSON
	return []string{unquoted, Unescape(escaped), html.UnescapeString(escaped)}
}

// onlyFolders reports whether the first n bytes of a secret path or URL, such as a captured
// Location, are plain words up to a slash. Other requests to the target begin with those too.
func onlyFolders(secret string, n int) bool {
	start := secret[:n]
	return (secret[0] == '/' || afterScheme(secret) > 0) && (secret[n-1] == '/' || secret[n] == '/' || secret[n] == '?') &&
		!strings.ContainsAny(start, "@=") && !MayBeSecret(start)
}

func inWord(text string, at int) bool {
	return at >= 0 && at < len(text) && (alphanumeric(text[at]) || text[at] == '*')
}

// decodings returns what a piece of text may stand for, other than itself.
func decodings(piece string) []string {
	// An escape that was cut short at the end would spoil the whole.
	whole := piece
	if cut := strings.LastIndexAny(piece, `%\`); cut >= 0 && cut > len(piece)-6 {
		whole = piece[:cut]
	}
	var all []string
	for _, escaped := range slices.Compact([]string{piece, whole}) {
		all = append(append(all, unescapings(escaped)...), Unescape(Unescape(strings.ReplaceAll(escaped, "+", " "))))
	}
	for _, run := range base64Run.FindAllString(Unescape(piece), -1) {
		// The decoders return partial output on error. Try all four alignments, in case of a prefix.
		for start := range 4 {
			plain, _ := base64.RawStdEncoding.DecodeString(urlSafe.Replace(run[start:]))
			all = append(all, string(plain))
		}
		plain, _ := hex.DecodeString(run)
		all = append(all, string(plain))
	}
	return slices.DeleteFunc(all, func(plain string) bool { return plain == "" || plain == piece || plain == whole })
}
