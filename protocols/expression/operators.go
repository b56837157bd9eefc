package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/expr-lang/expr/vm/runtime"

	"github.com/knee/knee/engine/units"
)

// member evaluates from[key]. A missing JSON member or index is nil, not an error.
func member(from, key any) (any, error) {
	name, err := spelling(key)
	if err != nil {
		return nil, err
	}
	switch from := from.(type) {
	case nil, noEntry:
		return from, nil
	case Setting:
		return noEntry{fmt.Errorf("the value %w for %.40q: it is no table", ErrNoEntry, name)}, nil
	case Table:
		entry, err := from.LookUp(name)
		if errors.Is(err, ErrNoEntry) {
			return noEntry{err}, nil
		}
		return entry, err
	case map[string]any:
		return from[name], nil
	case []any:
		i, err := strconv.Atoi(name)
		if err != nil {
			return nil, errors.New("a list is looked into with a number, such as [0]")
		}
		if i < -len(from) || i >= len(from) {
			return nil, nil
		}
		return from[(i+len(from))%len(from)], nil
	}
	key, err = plain(key)
	if err != nil {
		return nil, err
	}
	return runtime.Fetch(from, key), nil
}

func isSetting(v any) bool { _, ok := v.(Setting); return ok }
func isString(v any) bool  { _, ok := v.(string); return ok }

func isTime(v any) bool {
	switch v.(type) {
	case time.Time, time.Duration:
		return true
	}
	return false
}

func equal(a, b any) (bool, error) {
	x, isX := asNumber(a)
	y, isY := asNumber(b)
	_, aIsBool := a.(bool)
	_, bIsBool := b.(bool)
	switch {
	case isSetting(a) || isSetting(b):
		p, errP := spelling(a)
		q, errQ := spelling(b)
		return Same(p, q), cmp.Or(errP, errQ)
	case isX && isY && (!isString(a) || !isString(b)):
		return runtime.Equal(x, y), nil
	case aIsBool && isString(b), bIsBool && isString(a):
		return fmt.Sprint(a) == fmt.Sprint(b), nil
	}
	return runtime.Equal(a, b), nil
}

func contains(list, item any) (bool, error) {
	items, ok := list.([]any)
	if !ok {
		if n, ok := asNumber(item); ok {
			if _, isRange := list.([]int); isRange {
				item = n
			}
		}
		item, err := plain(item)
		return err == nil && runtime.In(item, list), err
	}
	for _, other := range items {
		if same, err := equal(item, other); same || err != nil {
			return same, err
		}
	}
	return false, nil
}

var orderings = map[string]func(a, b any) bool{"<": runtime.Less, "<=": runtime.LessOrEqual, ">": runtime.More, ">=": runtime.MoreOrEqual}

// operate applies a binary operator. + concatenates two strings, or a string and any value unless both are numeric.
func operate(operator string, a, b any) (any, error) {
	for _, v := range []any{a, b} {
		if absent, ok := v.(noEntry); ok {
			return absent, nil
		}
	}
	_, isX := asNumber(a)
	_, isY := asNumber(b)
	ordering := orderings[operator]
	switch {
	case operator == "==" || operator == "!=":
		same, err := equal(a, b)
		return same == (operator == "=="), err
	case operator == "in":
		return contains(b, a)
	case operator == "+" && a != nil && b != nil && (isString(a) && (isString(b) || !isX || !isY) || isString(b) && (!isX || !isY)):
		p, errP := Text(a)
		q, errQ := Text(b)
		return p + q, cmp.Or(errP, errQ)
	case ordering != nil && (isTime(a) || isString(a) && isString(b) && (!isX || !isY)):
		return ordering(a, b), nil
	}
	x, y := a, b
	if !isTime(a) && !isTime(b) {
		var errX, errY error
		x, errX = number(a)
		if y, errY = number(b); errX != nil || errY != nil {
			return nil, cmp.Or(errX, errY)
		}
	}
	if ordering != nil {
		return ordering(x, y), nil
	}
	return calculate(operator, x, y)
}

var arithmetic = map[string]func(a, b any) any{
	"+": runtime.Add, "-": runtime.Subtract, "*": runtime.Multiply,
	"/": func(a, b any) any { return runtime.Divide(a, b) },
	"%": func(a, b any) any {
		if n, ok := a.(int); ok {
			if m, ok := b.(int); ok && m != 0 {
				return n % m
			}
		}
		return math.Mod(runtime.ToFloat64(a), runtime.ToFloat64(b))
	},
}

func calculate(operator string, x, y any) (any, error) {
	result := arithmetic[operator](x, y)
	if _, whole := result.(int); whole && operator != "%" {
		// Fall back to float64 where an int would overflow.
		if rough := arithmetic[operator](runtime.ToFloat64(x), runtime.ToFloat64(y)).(float64); math.Abs(rough) >= math.MaxInt64 {
			result = rough
		}
	}
	z, isFloat := result.(float64)
	switch {
	case !isFloat:
		return result, nil
	case math.IsNaN(z) || math.IsInf(z, 0):
		return nil, errOverflow
	case operator == "+" || operator == "-" || operator == "%":
		return tidy(z, max(math.Abs(z), math.Abs(runtime.ToFloat64(x)))), nil
	}
	return tidy(z, z), nil
}

// tidy drops the error of binary arithmetic, as in 0.1 + 0.2, from a result of numbers as large as scale.
// Digits above that error stay, as a timestamp's microseconds must.
func tidy(x, scale float64) float64 {
	if x == math.Trunc(x) {
		return x
	}
	if short := units.Rounded(x); math.Abs(short-x) <= math.Abs(scale)*0x1p-51 {
		return short
	}
	return x
}

// tidyTotal is tidy for a power, or a figure of a list, whose error may be that of many operations.
func tidyTotal(v any) (any, error) {
	if x, ok := v.(float64); ok {
		return tidy(x, 100*x), nil
	}
	return v, nil
}
