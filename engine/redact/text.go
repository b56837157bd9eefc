// Package redact masks secrets in text from users and targets, and strips terminal escape sequences from it.
package redact

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/knee/knee/engine/lazyregexp"
)

// maxLine is the most characters that Line keeps.
const maxLine = 240

// escapes matches the sequences whose printable remains would only be noise.
var escapes = lazyregexp.New(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)`)

// Clean returns text as one line that a terminal only displays. Escape sequences
// and invisible characters are dropped, line breaks and tabs become spaces, and
// invalid UTF-8 becomes U+FFFD.
func Clean(text string) string {
	if strings.Contains(text, "\x1b") {
		text = escapes.ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf):
			return -1
		}
		return r
	}, text)
}

// Line cleans text, hides the secrets in it and cuts it to maxLine characters,
// in the order that leaves no part of a secret behind.
func Line(text string, secrets ...string) string {
	cleaned := make([]string, len(secrets))
	for i, secret := range secrets {
		cleaned[i] = Clean(secret)
	}
	text = Hide(Clean(Hide(text, secrets...)), cleaned...)
	return Cut(strings.TrimSpace(text), maxLine)
}

// Cut shortens text to at most limit characters, the last of which is then an ellipsis.
func Cut(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	kept := 0
	for at := range text {
		if kept++; kept == limit {
			return text[:at] + "…"
		}
	}
	return ""
}
