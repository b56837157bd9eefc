package option

import (
	"cmp"
	"fmt"
	"time"

	"github.com/knee/knee/engine/units"
)

// The functions in this file make an Option's Set.

// Parsed sets field to what parse returns.
func Parsed[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

// Switch sets a switch. A bare flag gives it "true".
func Switch(field *bool) func(string) error { return Parsed(field, units.ParseSwitch) }

// Text keeps the text as it is. With Choices, it gets the choice as spelt there.
func Text[T ~string](field *T) func(string) error {
	return func(text string) error {
		*field = T(text)
		return nil
	}
}

// List adds the text to a list, for an option that Repeats.
func List[T ~string](field *[]T) func(string) error {
	return func(text string) error {
		*field = append(*field, T(text))
		return nil
	}
}

// Count sets a whole number from low to high.
func Count[T ~int | ~int64](field *T, low, high T) func(string) error {
	return bounded(field, units.ParseCount, int64(low), int64(high), units.Count)
}

// Size sets a number of bytes from low to high. KB is 1024.
func Size[T ~int | ~int64](field *T, low, high T) func(string) error {
	return bounded(field, units.ParseSize, int64(low), int64(high), units.Bytes)
}

// Number sets a number from low to high.
func Number(field *float64, low, high float64) func(string) error {
	return bounded(field, units.ParseNumber, low, high, units.Number)
}

// Rate sets a rate per second.
func Rate(field *float64) func(string) error { return Parsed(field, units.ParseRate) }

// Duration sets a duration, which may be 0.
func Duration(field *time.Duration) func(string) error { return Parsed(field, units.ParseDuration) }

// Range sets both ends of LOW..HIGH. One value sets both.
func Range[T cmp.Ordered](low, high *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		from, to, err := units.ParseRange(text, parse)
		if err == nil {
			*low, *high = from, to
		}
		return err
	}
}

func bounded[F ~int | ~int64 | ~float64, T int64 | float64](
	field *F, parse func(string) (T, error), low, high T, format func(T) string,
) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		if value < low || value > high {
			return fmt.Errorf("%.40q is out of range: give %s to %s", text, format(low), format(high))
		}
		*field = F(value)
		return nil
	}
}
