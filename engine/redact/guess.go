package redact

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"github.com/knee/knee/engine/lazyregexp"
)

// ShortPassword is the pattern of a name's end that abbreviates "password", as in userPass, but not in bypass.
const ShortPassword = `(?i:(\b|_)(user|login|admin|new|old)?(pass|pw)|pwd|(?-i:([a-xz\d]|[^bB]y)P(ass|ASS|w|W)))\d?`

var (
	secretName = lazyregexp.New(`(?i)token|secret|passw|passphrase|passcode|credential|signature|cookie|authoriz|authentic|` +
		`sess(ion|id)|csrf|xsrf|hmac|assertion|connection[-_]?string|card[-_]?number|(?-i:[a-z]Key$)|[-_.]key$|` +
		`(api|app|access|account|private|master|subscription|functions|auth|licen[sc]e)[-_.]?key|` +
		ShortPassword + `(\b|_)|pwd|(?-i:[a-z](Pin|Otp|Jwt|Cvv|Cvc|Ssn)$)|` +
		`(^|[-_.])(auth|pin|otp|sig|sid|jwt|bearer|ticket|cvv|cvc|ssn)($|[-_.])|^(key|code)$`)
	// harmlessName holds the exceptions to secretName.
	harmlessName = lazyregexp.New(`(?i)(idempotency|partition|row|sort|cache|routing|primary|foreign)[-_.]?key$|` +
		`^(max|min)\w*tokens$|token[-_]?type$`)
	// digitsName is the part of secretName whose values may be short numbers.
	digitsName = lazyregexp.New(`(?i)pass(word|code)$|(^|[-_.])(pin|otp)$|(?-i:[a-z](Pin|Otp)$)`)
	uuid       = lazyregexp.New(`(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
)

// SecretName reports whether a header, query parameter or variable of this name
// usually holds a secret.
func SecretName(name string) bool {
	return secretName.MatchString(name) && !harmlessName.MatchString(name)
}

// PINName reports whether even a short number under this name is a secret, rather than a size or a count.
func PINName(name string) bool { return digitsName.MatchString(name) }

// Random reports whether text holds a random-looking word, such as an API key. UUIDs do not count.
func Random(text string) bool {
	return slices.ContainsFunc(words(uuid.ReplaceAllString(text, "")), randomWord)
}

// MayBeSecret reports whether text holds more than plain words and numbers, and so
// may be a password.
func MayBeSecret(text string) bool {
	return slices.ContainsFunc(words(text), func(word string) bool {
		return len(word) >= 20 || len(word) >= 6 && digitChanges(word) > 0 || randomWord(word)
	})
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || !alphanumeric(byte(r)) })
}

func randomWord(word string) bool {
	if changes := digitChanges(word); len(word) >= 8 && changes >= 3 || len(word) >= 20 && changes >= 2 {
		return true
	}
	// Half of random letters are capitals, but under a third of those in camelCase.
	capitals := 0
	for _, r := range word {
		if unicode.IsUpper(r) {
			capitals++
		}
	}
	return len(word) >= 12 && 5*capitals > 2*len(word) && strings.ContainsFunc(word, unicode.IsLower)
}

// digitChanges counts the places where a digit meets a letter.
func digitChanges(word string) (n int) {
	for i := 1; i < len(word); i++ {
		if (word[i] <= '9') != (word[i-1] <= '9') {
			n++
		}
	}
	return n
}

func alphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// CommonWord reports whether word is common in error messages. Such a word is never masked: it reveals
// nothing, even if an input holds it too.
func CommonWord(word string) bool {
	return vocabulary()[strings.ToLower(strings.TrimFunc(word, unicode.IsPunct))]
}

var vocabulary = sync.OnceValue(func() map[string]bool {
	text := `account answer argument authentication authorization bearer body cannot certificate check client close closed
		code command connecting deadline delete dropped earlier error exceeded expected expired failed false field first frame
		free from handshake head header http https json kinds list login machine missing must null number options password
		patch ports post redirect reply response should status stream target that this token true unexpected unknown unsent
		user username value were with without wrong`
	for n := range 600 {
		text += " " + http.StatusText(n) + " " + syscall.Errno(n%140).Error()
	}
	all := map[string]bool{}
	for _, word := range words(strings.ToLower(text)) {
		all[word] = word[0] > '9'
	}
	return all
})
