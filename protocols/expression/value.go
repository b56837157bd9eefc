package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm/runtime"

	"github.com/knee/knee/engine/units"
)

// A Setting is a text that a person typed, such as a preset's parameter. It may have a unit,
// and is compared with [Same].
type Setting struct {
	Name string // for errors
	Text string
	// Reference is the setting as written, if it refers to an environment variable. Such a value
	// may be a secret, so no other text may be derived from it.
	Reference string
}

// A Table is a value that can be indexed by a key.
type Table interface {
	// LookUp returns a Setting or a Table. Its error wraps ErrNoEntry if the key has none.
	LookUp(key string) (any, error)
}

// ErrNoEntry is the error of a look-up that finds nothing.
var ErrNoEntry = errors.New("has no entry")

// A noEntry is the result of a failed look-up. or() replaces it; any other use is an error.
type noEntry struct{ error }

var errOverflow = errors.New("an expression divides by zero or overflows")

// quantity reads a number in any unit: bytes, seconds, a rate per second or a share.
func quantity(text string) (float64, bool) {
	if rest, negative := strings.CutPrefix(text, "-"); negative {
		x, ok := quantity(rest)
		return -x, ok
	}
	// 5m is five minutes, and 5M five million.
	if span, err := units.ParseDuration(text); err == nil && strings.HasSuffix(text, "m") {
		return span.Seconds(), true
	}
	if x, err := units.ParseRate(text); err == nil {
		return x, true
	}
	if size, err := units.ParseSize(text); err == nil {
		return float64(size), true
	}
	if span, err := units.ParseDuration(text); err == nil {
		return span.Seconds(), true
	}
	x, err := units.ParseShare(text)
	return x, err == nil
}

var punctuation = strings.NewReplacer("-", "", "_", "", " ", "")

// Fold normalizes a name: lower case, without hyphens, underscores or spaces.
func Fold(name string) string { return strings.ToLower(punctuation.Replace(name)) }

// Same reports whether two settings mean the same name, boolean or quantity.
func Same(a, b string) bool {
	x, isX := quantity(a)
	y, isY := quantity(b)
	if isX && isY {
		p, errP := units.ParseCapacity(a)
		q, errQ := units.ParseCapacity(b)
		return x == y || errP == nil && errQ == nil && p == q
	}
	on, errA := units.ParseSwitch(a)
	also, errB := units.ParseSwitch(b)
	return Fold(a) == Fold(b) || errA == nil && errB == nil && on == also
}

// asNumber returns v as an int or a float64, if it is or spells one.
func asNumber(v any) (any, bool) {
	switch v := v.(type) {
	case int, float64:
		return v, true
	case int64:
		return int(v), true
	case json.Number:
		return asNumber(string(v))
	case Setting:
		x, ok := quantity(v.Text)
		if x = tidy(x, x); x == math.Trunc(x) && math.Abs(x) < 1<<53 {
			return int(x), ok
		}
		return x, ok
	case string:
		if n, err := strconv.Atoi(v); err == nil {
			return n, true
		}
		x, err := strconv.ParseFloat(v, 64)
		return x, err == nil && strings.Trim(v, "0123456789+-.eE") == ""
	}
	return nil, false
}

// number converts a value, or each item of a list, to a number or fails. A text may have a unit.
func number(v any) (any, error) {
	if n, ok := asNumber(v); ok {
		return n, nil
	}
	switch v := v.(type) {
	case []any:
		return each(v, number)
	case []int, time.Duration:
		return v, nil
	case noEntry:
		return nil, v.error
	case string:
		if x, ok := quantity(v); ok {
			return tidy(x, x), nil
		}
	case Setting:
		if v.Name != "" {
			return nil, fmt.Errorf("%s must be a number, such as 10 or 2k", v.Name)
		}
	case nil:
		return nil, errors.New("arithmetic on something that has no value: give it one, as in or(total, 0)")
	}
	return nil, errors.New("arithmetic needs numbers")
}

func each(list []any, convert func(any) (any, error)) (any, error) {
	converted := make([]any, len(list))
	for i, item := range list {
		var err error
		if converted[i], err = convert(item); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// plain unwraps a Setting for expr's built-ins, and refuses values that they must not get.
func plain(v any) (any, error) {
	switch v := v.(type) {
	case Setting:
		if v.Reference != "" {
			return nil, fmt.Errorf("%s comes from the environment, so a text made of it would be kept in reports: "+
				"write it by itself, as in ${%[1]s}, or make the text with set in a journey", v.Name)
		}
		return v.Text, nil
	case Table:
		return nil, errors.New("a table is not a value: look into it with [KEY]")
	case noEntry:
		return nil, v.error
	}
	return v, nil
}

// Text formats a value for a request. Lists and maps become JSON.
func Text(v any) (string, error) {
	v, err := plain(v)
	switch v := v.(type) {
	case nil:
		return "", err
	case string:
		return v, nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return "", errOverflow
		}
		return units.Exact(v), nil
	case time.Time:
		return v.Format(time.RFC3339), nil
	case fmt.Stringer:
		return v.String(), nil
	}
	return compactJSON(v)
}

func toJSON(v any) (any, error) {
	v, err := plain(v)
	if err != nil {
		return nil, err
	}
	return compactJSON(v)
}

func compactJSON(v any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// spelling is Text that also accepts a secret Setting. Use its result only to compare.
func spelling(v any) (string, error) {
	if setting, ok := v.(Setting); ok {
		return setting.Text, nil
	}
	return Text(v)
}

// FromJSON returns the value of a JSON text. Whole numbers keep all of their digits.
func FromJSON(text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var v any
	_ = decoder.Decode(&v) // invalid JSON gives nil
	return withNumbers(v)
}

func withNumbers(v any) any {
	switch v := v.(type) {
	case json.Number:
		if n, err := strconv.Atoi(string(v)); err == nil {
			return n
		}
		if x, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".eE") {
			return x
		}
	case []any:
		for i := range v {
			v[i] = withNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = withNumbers(v[key])
		}
	}
	return v
}

// Truth is false for no value, an empty text or list, 0 in any spelling, and the words for "off".
func Truth(v any) (bool, error) {
	switch v := v.(type) {
	case bool:
		return v, nil
	case []any, []int, []string, map[string]any:
		return present(v) != nil, nil
	}
	text, err := spelling(v)
	if n, ok := asNumber(v); ok {
		return runtime.ToFloat64(n) != 0, err
	}
	on, notSwitch := units.ParseSwitch(text)
	return on || notSwitch != nil && text != "", err
}

// present returns nil for the values that or() skips: missing or empty ones.
func present(v any) any {
	switch v := v.(type) {
	case noEntry:
		return nil
	case string, Setting:
		if text, _ := spelling(v); text == "" {
			return nil
		}
	case []any, []int, []string, map[string]any:
		if runtime.Len(v) == 0 {
			return nil
		}
	}
	return v
}
