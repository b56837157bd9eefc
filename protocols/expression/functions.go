package expression

import (
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"html"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm/runtime"
)

// functions are those that the rewriter calls.
func functions() []expr.Option {
	one := func(name string, f func(any) (any, error)) expr.Option {
		return define(name, func(values ...any) (any, error) { return f(values[0]) })
	}
	text := func(v any) (any, error) { return Text(v) }
	return []expr.Option{
		one("$number", number), one("$plain", plain), one("$text", text), one("$tidy", tidyTotal),
		one("$toJSON", toJSON), one("$floor", rounding(math.Floor)), one("$ceil", rounding(math.Ceil)), one("$round", rounding(math.Round)),
		one("$present", func(v any) (any, error) { return present(v), nil }),
		one("$texts", func(v any) (any, error) {
			if list, ok := v.([]any); ok {
				return each(list, text)
			}
			return plain(v)
		}),
		define("$truth", func(values ...any) (any, error) { return Truth(values[0]) }, new(func(any) bool)),
		define("$member", func(values ...any) (any, error) { return member(values[0], values[1]) }),
		define("$operate", func(values ...any) (any, error) { return operate(values[0].(string), values[1], values[2]) }),
		define("$call", func(values ...any) (any, error) {
			return library[values[0].(string)].call(values[1].(*rand.Rand), values[2:])
		}),
	}
}

// An ownError is an error of this package. It quotes no value, so it is safe to show.
type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

func define(name string, f func(...any) (any, error), types ...any) expr.Option {
	return expr.Function(name, func(values ...any) (any, error) {
		result, err := f(values...)
		if err != nil {
			err = ownError{err}
		}
		return result, err
	}, types...)
}

// libraryErrors are how the library's errors begin, ahead of the value that they quote.
var libraryErrors = []string{
	"invalid date", "time: invalid duration", "time: unknown unit", "time: missing unit", "unknown time zone", "error parsing regexp",
	"invalid character", "illegal base64 data", "invalid operation", "invalid argument", "cannot fetch", "cannot slice", "index out of range",
}

// WithoutValues returns the text of an Evaluate error with mask in place of any quoted value.
// Searching it for secrets instead would miss a truncated or transformed one.
func WithoutValues(err error, mask string) string {
	text := err.Error()
	if _, own := errors.AsType[ownError](err); own || errors.Is(err, errNoList) || errors.Is(err, errOverflow) || text == "memory budget exceeded" {
		return text
	}
	if i := slices.IndexFunc(libraryErrors, func(start string) bool { return strings.HasPrefix(text, start) }); i >= 0 {
		return libraryErrors[i] + " " + mask
	}
	return "it cannot be worked out for " + mask
}

// rounding leaves whole numbers alone, as a float64 may not hold all of their digits.
func rounding(round func(float64) float64) func(any) (any, error) {
	return func(v any) (any, error) {
		n, err := number(v)
		if _, whole := n.(int); whole || err != nil {
			return n, err
		}
		return round(runtime.ToFloat64(n)), nil
	}
}

// A function is one that knee adds to expr's built-ins.
type function struct {
	arguments int
	call      func(random *rand.Rand, values []any) (any, error)
}

var hashes = map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}

var library = map[string]function{
	"md5": digest("md5"), "sha1": digest("sha1"), "sha256": digest("sha256"), "sha384": digest("sha384"), "sha512": digest("sha512"),
	"hmac": {3, sign},

	"toHex":       encoder(func(text string) string { return hex.EncodeToString([]byte(text)) }),
	"toBase64URL": encoder(func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }),
	"toURL":       encoder(url.QueryEscape),
	"fromHTML":    encoder(html.UnescapeString),
	"fromHex":     decoder(hex.DecodeString),
	"fromURL":     decoder(url.PathUnescape),
	"fromBase64URL": decoder(func(text string) ([]byte, error) {
		return base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	}),

	"number":   {1, func(_ *rand.Rand, values []any) (any, error) { return number(values[0]) }},
	"fromUnix": {1, fromUnix},
	"random":   {2, between},
	"pick":     {1, pick},
	"shuffle":  {1, shuffle},
	"uuid":     {0, uuid},
}

func libraryNames() []string { return slices.Sorted(maps.Keys(library)) }

func decoder[T string | []byte](decode func(string) (T, error)) function {
	return function{1, func(_ *rand.Rand, values []any) (any, error) {
		text, err := Text(values[0])
		decoded, bad := decode(text)
		if bad != nil {
			bad = errors.New("a text is not in the encoding that it is read from")
		}
		return string(decoded), cmp.Or(err, bad)
	}}
}

func encoder(encode func(string) string) function {
	return decoder(func(text string) (string, error) { return encode(text), nil })
}

func hexSum(h hash.Hash, text string) string {
	h.Write([]byte(text))
	return hex.EncodeToString(h.Sum(nil))
}

func digest(name string) function {
	return encoder(func(text string) string { return hexSum(hashes[name](), text) })
}

func sign(_ *rand.Rand, values []any) (any, error) {
	name, errName := Text(values[0])
	key, errKey := Text(values[1])
	message, errMessage := Text(values[2])
	newHash := hashes[Fold(name)]
	if newHash == nil {
		return nil, errors.New(`write hmac("sha256", key, message), or name md5, sha1, sha384 or sha512`)
	}
	return hexSum(hmac.New(newHash, []byte(key)), message), cmp.Or(errName, errKey, errMessage)
}

func fromUnix(_ *rand.Rand, values []any) (any, error) {
	seconds, err := number(values[0])
	if err != nil {
		return nil, err
	}
	return time.UnixMilli(int64(runtime.ToFloat64(seconds) * 1000)).UTC(), nil
}

func between(random *rand.Rand, values []any) (any, error) {
	from, errFrom := number(values[0])
	to, errTo := number(values[1])
	if err := cmp.Or(errFrom, errTo); err != nil {
		return nil, err
	}
	low, high := runtime.ToInt(from), runtime.ToInt(to)
	if high < low || high-low+1 <= 0 {
		return nil, errors.New("random(low, high) takes the lower end first")
	}
	return low + random.IntN(high-low+1), nil
}

var errNoList = errors.New("it needs a list, such as a capture with pick: all")

// List returns a copy of the items of a list. No value is the empty list.
func List(v any) ([]any, error) {
	switch v := v.(type) {
	case nil:
		return nil, nil
	case []any:
		return slices.Clone(v), nil
	case []int:
		return anys(v), nil
	case []string:
		return anys(v), nil
	}
	return nil, errNoList
}

func anys[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

func pick(random *rand.Rand, values []any) (any, error) {
	list, err := List(values[0])
	if len(list) == 0 {
		return nil, err
	}
	return list[random.IntN(len(list))], nil
}

func shuffle(random *rand.Rand, values []any) (any, error) {
	list, err := List(values[0])
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list, err
}

func uuid(random *rand.Rand, _ []any) (any, error) {
	high, low := random.Uint64()&^0xf000|0x4000, random.Uint64()>>2|1<<63 // version 4, in the RFC's variant
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", high>>32, high>>16&0xffff, high&0xffff, low>>48, low&(1<<48-1)), nil
}
